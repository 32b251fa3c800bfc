"""A workspace of each released format opens, whole, in every later version.

`format-1.zip` was built from `write_scenes(folder, range(3))` with `extract.features = 90`,
`vlad.centres = 2` and `vlad.dimensions = 16`. It is never made again.
"""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import cbir
from benchmarks.synthetic import leaves
from cbir.jobs.export.registry import EXPORTS
from cbir.storage.workspace.store import Store
from tests.helpers import folders, matched, redone, stages, views, write_scenes


@pytest.fixture
def frozen(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/format-1.zip", tmp_path / "frozen")
    return tmp_path / "frozen"


def test_format_1_is_whole_and_every_method_searches_it(frozen, tmp_path, command, client):
    assert command("check", frozen).status == 0
    collection = cbir.open(frozen)
    assert {frozenset(g.images) for g in collection.groups()} == {
        frozenset(views(scene)) for scene in range(3)
    }
    for method in ("asmk", "bow", "gvp", "fsf-gvp", "vlad", "object-bank"):
        assert matched(collection, leaves(1), method=method, verify=9) == views(1)
    assert matched(collection, leaves(2), augment="spatial", expand="average") == views(2)
    assert matched(collection, "scene-0/view-1.jpg") == views(0)
    for what in EXPORTS:
        where = {"client": client, "progress": False} if what == "duplicates" else {}
        collection.export(what, tmp_path / what, **where)
    assert collection.duplicates(client=client, progress=False).unjudged == []


def test_format_1_takes_in_new_images(frozen, tmp_path, build):
    collection = build(write_scenes(tmp_path / "images", range(4)), frozen)
    assert [matched(collection, leaves(scene)) for scene in (0, 3)] == [views(0), views(3)]


def test_format_1_keeps_its_keys(frozen, tmp_path, build):
    before = folders(frozen)
    build(write_scenes(tmp_path / "images", range(3)), frozen)
    assert stages(redone(frozen, before)) == {"scan", "index", "graph", "augment", "group"}
    assert {step for step in redone(frozen, before) if "index" in step} == {"index/directory"}


def test_shards_without_block_checksums_gain_them(images, workspace, build):
    store = Store(workspace)
    before = {key: output for key, output in store.finished().items() if output.blocks}
    before = {
        key: output for key, output in before.items() if key.startswith(("extract", "encode"))
    }
    assert before
    for output in before.values():
        store.mark(replace(output, blocks={}))
    assert matched(build(images, workspace), leaves(0)) == views(0)
    assert before.items() <= store.finished().items()
