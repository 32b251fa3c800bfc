"""What the peers' scripts share. Each runs in an environment of its own, without cbir.

Its argument is a folder with `job.json`, and it leaves `result.json` there.
"""

import json
import sys
import time
from contextlib import contextmanager
from pathlib import Path

FOLDER = Path(sys.argv[1])
JOB = json.loads((FOLDER / "job.json").read_text())
PATHS = [Path(JOB["root"], name) for name in JOB["images"]]
_result = {"seconds": {"extract": 0, "train": 0, "index": 0}, "searches": {}}


@contextmanager
def timing(step):
    start = time.perf_counter()
    yield
    _result["seconds"][step] += time.perf_counter() - start


def run_queries(name, search):
    """`search(path, box)` returns the numbers of images, best first."""
    rankings, seconds = [], []
    for path, box in JOB["queries"]:
        start = time.perf_counter()
        rankings.append(search(path, [round(v) for v in box]))
        seconds.append(time.perf_counter() - start)
    record(name, rankings, seconds)


def record(name, rankings, seconds):
    _result["searches"][name] = {"rankings": [r.tolist() for r in rankings], "seconds": seconds}


def finish(*files):
    _result["bytes"] = sum(file.stat().st_size for file in files)
    (FOLDER / "result.json").write_text(json.dumps(_result))
