"""Servers on loopback, for tests and benchmarks."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import fsspec

SECRET = "not-a-real-secret"


@contextmanager
def running(*command, **how):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command)], **quiet, **how) as process:
        try:
            yield process
        finally:
            process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(port):
    for _ in range(600):
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def bucket(cache):
    """An S3 server with `s3://bucket`, and an environment that leads there and nowhere else."""
    port = free_port()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")} | {
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "CBIR_CACHE_DIR": str(cache),
    }
    server = sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port
    with patch.dict(os.environ, environment, clear=True), running(*server):
        wait_for(port)
        system = fsspec.filesystem("s3", use_listings_cache=False)
        system.mkdir("bucket")
        yield system


@contextmanager
def served(workspace, *flags):
    """`cbir serve`. Yields the link that it prints, and its process."""
    command = [Path(sys.executable).with_name("cbir"), "serve", workspace, "--port=0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            link = re.search(r"http://\S+", line)
            if not link:
                raise RuntimeError(line + process.stderr.read())
            yield link[0], process
        finally:
            process.kill()
