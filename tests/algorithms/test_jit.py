"""The kernels' cache, which stands on Numba's private names."""

import os
import subprocess
import sys
from ast import literal_eval

import numba
import pytest

HELPERS = """
from numba.extending import register_jitable
STEP = {step}

@register_jitable
def scaled(x):
    return x * {factor}
"""
MAIN = """
from ours import limits
from cbir.jit import kernel
from ours.helpers import STEP, scaled

@kernel
def compute(x):
    return scaled(x) + STEP + limits.OFFSET
"""


@pytest.fixture
def run(tmp_path):
    """Whether the kernel awaited caching, its result, and whether that came from the cache."""
    (tmp_path / "ours").mkdir()

    def run(step=10, offset=100, factor=2, **environment):
        (tmp_path / "ours/helpers.py").write_text(HELPERS.format(step=step, factor=factor))
        (tmp_path / "ours/limits.py").write_text(f"OFFSET = {offset}")
        (tmp_path / "ours/main.py").write_text(MAIN)
        code = (
            "from ours.main import compute; from cbir.jit import awaits_caching;"
            "print((awaits_caching(compute), compute(1), bool(compute.stats.cache_hits)))"
        )
        command = [sys.executable, "-B", "-c", code]
        output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | environment)
        return literal_eval(output.decode())

    return run


def test_the_cache_is_dropped_when_anything_compiled_in_changes(run):
    assert run() == (True, 112, False)
    assert run() == (False, 112, True)
    assert run(step=20) == (True, 122, False)
    assert run(offset=200) == (True, 212, False)
    assert run(factor=3) == (True, 113, False)
    assert run(NUMBA_CPU_NAME="generic") == (True, 112, False)


def test_numba_still_has_the_hook_that_we_replace():
    assert callable(numba.njit(lambda: None)._compilation_chain_init_hook)
