import multiprocessing
import operator
import shutil
from typing import NamedTuple

import pytest
from dask.system import CPU_COUNT

import cbir
from cbir import precompilation
from cbir.cluster.local import local_client
from cbir.ui.cli import main
from tests.helpers import write_scenes


def pytest_configure(config):
    """On a fresh machine, or each process of each cluster would compile the same kernels."""
    if not hasattr(config, "workerinput") and (warm_ups := precompilation.outstanding()):
        with multiprocessing.get_context("spawn").Pool(min(4, CPU_COUNT)) as pool:
            pool.map(operator.call, warm_ups, chunksize=1)


@pytest.fixture(scope="session")
def client():
    with local_client(2) as connected:
        yield connected


@pytest.fixture(scope="session")
def build(client):
    def run(images, workspace, **how):
        return cbir.build(images, workspace, **{"client": client, "progress": False} | how)

    return run


@pytest.fixture(scope="session")
def original(tmp_path_factory, build):
    """Holds `images`, three views each of eight scenes, and their `workspace`. Read only."""
    folder = tmp_path_factory.mktemp("original")
    build(write_scenes(folder / "images", range(8)), folder / "workspace")
    return folder


@pytest.fixture(scope="session")
def collection(original):
    return cbir.open(original / "workspace")


@pytest.fixture
def images(original, tmp_path):
    return shutil.copytree(original / "images", tmp_path / "images")


@pytest.fixture
def workspace(original, tmp_path):
    return shutil.copytree(original / "workspace", tmp_path / "workspace")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    def run(*words):
        capsys.readouterr()
        try:
            status = main([*map(str, words)])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
