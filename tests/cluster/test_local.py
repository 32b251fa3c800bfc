import subprocess
import sys
import time
from contextlib import nullcontext
from functools import partial

import psutil
import pytest

import cbir
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from tests.helpers import answers, edges


def test_the_local_cluster_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for process in processes for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


def test_results_come_in_order_and_errors_are_retried_then_raised(client, tmp_path):
    def fails_once():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise TimeoutError
        return "again"

    runner = Runner(lambda: nullcontext(client), Progress(False))
    pieces = [Piece(partial(pow, n, 2)) for n in range(120)]
    assert runner.map("a", "b", [*pieces, Piece(fails_once)]) == [n**2 for n in range(120)] + [
        "again"
    ]
    with pytest.raises(ZeroDivisionError):
        runner.map("a", "b", [Piece(partial(divmod, 1, 0))])


def test_pieces_start_in_the_order_given(client):
    def started():
        time.sleep(0.02)
        return time.time()

    times = Runner(lambda: nullcontext(client), Progress(False)).map(
        "a", "b", [Piece(started)] * 40
    )
    assert max(times[:10]) < min(times[30:])


def test_a_script_with_no_guard_builds_on_one_worker_what_two_build(original, collection, tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys, cbir\n"
        "os.environ.pop('MALLOC_TRIM_THRESHOLD_', None)\n"
        "print('started')\n"
        "print(len(cbir.build(sys.argv[1], 'workspace', workers=1)))\n"
        "assert 'MALLOC_TRIM_THRESHOLD_' not in os.environ\n"
    )
    command = [sys.executable, "script.py", original / "images"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "started\n24\n"), done.stderr
    assert "Dask dashboard: http://127.0.0.1:" in done.stderr
    assert "extract            24 images in" in done.stderr
    assert "\x1b" not in done.stderr
    alone = cbir.open(tmp_path / "workspace")
    assert (answers(alone), edges(alone)) == (answers(collection), edges(collection))
