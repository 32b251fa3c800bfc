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
_STEPS = FOLDER / "seconds.json"  # of the finished steps, so that a long run can be resumed
SECONDS = json.loads(_STEPS.read_text()) if _STEPS.exists() else {}
_result = {"seconds": SECONDS, "searches": {}}


@contextmanager
def timing(step):
    start = time.perf_counter()
    yield
    SECONDS[step] = time.perf_counter() - start
    _STEPS.write_text(json.dumps(SECONDS))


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
    _STEPS.unlink()
