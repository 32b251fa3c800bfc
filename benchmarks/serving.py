"""Running `cbir serve` as a process, for tests and benchmarks."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def served(workspace, *flags):
    """Yields the link that it prints, and its process."""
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
