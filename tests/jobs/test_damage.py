"""Damage to a workspace is never answered from, never built on, and always repaired."""

import os
import shutil
import subprocess

import numpy as np
import pytest

import cbir
from benchmarks.synthetic import leaves
from cbir.storage.workspace import reading
from tests.helpers import COMMAND, answers, edges, folders, redone, stages, write_scenes

DAMAGE = {
    "deleted": lambda path, data: path.unlink(),
    "short": lambda path, data: os.truncate(path, len(data) // 2),
    "flipped": lambda path, data: path.write_bytes(data[:-9] + bytes([data[-9] ^ 4]) + data[-8:]),
}


def one_file_of_each_kind(workspace):
    kinds = {}
    for path in sorted(workspace.glob("outputs/*/*/**/*")):
        _, stage, step, *name = path.relative_to(workspace).parts
        if path.is_file():
            kinds.setdefault((stage, step.partition("-")[0], *name), path)
    records = ("markers/encode/words-*", "manifest.json", "plan.json", "cbir-*")
    return [*kinds.values(), *(min(workspace.glob(pattern)) for pattern in records)]


def outcome(use, workspace):
    """What `use` gives for the workspace, or None if it is refused with the way to repair it."""
    try:
        return use(cbir.open(workspace))
    except cbir.CbirError as error:
        message = str(error)
    assert "`cbir check`" in message
    return None


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_to_any_kind_of_file_is_refused_and_named(kind, workspace, command, collection):
    expected, refusals = answers(collection), 0
    pristine = shutil.copytree(workspace, workspace.with_name("pristine"))
    for path in one_file_of_each_kind(workspace):
        DAMAGE[kind](path, path.read_bytes())
        found = outcome(answers, workspace)
        assert found in (expected, None), path
        refusals += found is None
        checked = command("check", workspace)
        assert (checked.status, str(path.relative_to(workspace)) in checked.out) == (1, True), path
        shutil.rmtree(workspace)
        shutil.copytree(pristine, workspace)
    assert refusals >= 8


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_to_every_kind_of_file_is_repaired(
    kind, original, workspace, build, command, collection
):
    for path in one_file_of_each_kind(workspace):
        if "spare" not in path.parent.name and path.name != "manifest.json":
            DAMAGE[kind](path, path.read_bytes())
    assert command("check", workspace).status == 1
    repaired = build(original / "images", workspace)
    assert (answers(repaired), edges(repaired)) == (answers(collection), edges(collection))
    assert command("check", workspace).status == 0


def test_a_repair_redoes_only_what_was_damaged(original, workspace, build, command):
    path = next(workspace.glob("outputs/encode/words-*/*"))
    DAMAGE["flipped"](path, path.read_bytes())
    before = folders(workspace)
    command("check", workspace)
    build(original / "images", workspace)
    assert stages(redone(workspace, before)) == {"encode", "index"}


def everything(collection):
    recipes = [{}, {"method": "gvp"}, {"method": "object-bank"}]
    recipes += [{"augment": "spatial", "expand": "average"}]
    query = "scene-1/view-1.jpg"
    hits = [collection.search(query, **recipe).to_json() for recipe in recipes]
    return hits, collection.groups(), collection.picture(query), collection.info()["images"]


@pytest.mark.parametrize("checked_before", [False, True])
def test_garbage_anywhere_gives_the_right_answer_or_the_way_to_repair(
    checked_before, workspace, collection, command
):
    if checked_before:
        assert command("check", workspace).status == 0
    expected, rng = everything(collection), np.random.default_rng(checked_before)
    for path in one_file_of_each_kind(workspace):
        data = path.read_bytes()
        start = int(rng.integers(len(data)) * rng.random() ** 2)
        garbage = rng.bytes(min(int(rng.integers(1, 4000)), len(data) - start))
        path.write_bytes(data[:start] + garbage + data[start + len(garbage) :])
        assert outcome(everything, workspace) in (expected, None), path
        path.write_bytes(data)


def zero_half(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 4)
        file.write(bytes(path.stat().st_size // 2))


def test_an_open_collection_notices_damage_to_what_it_has_mapped(workspace):
    opened = cbir.open(workspace)
    opened.search(leaves(0))
    zero_half(next(workspace.glob("outputs/index/segment-*/*")))
    with pytest.raises(cbir.CbirError, match="cbir check"):
        opened.search(leaves(0))


def test_a_search_reads_through_only_files_that_may_have_changed(
    original, workspace, command, monkeypatch
):
    read_local, trusted = reading.read_local, []

    def watched(path, expected, refusal, is_trusted):
        trusted.append(is_trusted)
        return read_local(path, expected, refusal, is_trusted)

    def trust(place):
        trusted.clear()
        cbir.open(place).search(leaves(0))
        return set(trusted)

    monkeypatch.setattr("cbir.storage.workspace.store.read_local", watched)
    assert (trust(original / "workspace"), trust(workspace)) == ({True}, {False})
    command("check", workspace)
    assert trust(workspace) == {True}


def test_nothing_is_built_from_a_damaged_segment(images, workspace, build, command):
    zero_half(next(workspace.glob("outputs/index/segment-*/*")))
    write_scenes(images, [0], views=4)
    with pytest.raises(cbir.CbirError, match="cbir check"):
        build(images, workspace)
    assert command("check", workspace).status == 1
    assert ("scene-0/view-0.jpg", "scene-0/view-3.jpg") in edges(build(images, workspace))


def test_a_build_notices_a_short_file_without_a_check(images, workspace, build, collection):
    os.truncate(next(workspace.glob("outputs/index/segment-*/*")), 1000)
    with pytest.raises(cbir.CbirError, match="wrong size"):
        cbir.open(workspace).search(leaves(0))
    assert answers(build(images, workspace)) == answers(collection)


def test_a_closed_pipe_costs_neither_the_status_nor_the_sheet(original, workspace, tmp_path):
    def status(*words):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as pipe:
            return subprocess.run([COMMAND, *words], stdout=pipe, stderr=pipe).returncode

    query, sheet = original / "images/scene-0/view-0.jpg", tmp_path / "hits.jpg"
    assert status("search", workspace, query, "--save", sheet) == 0
    assert sheet.exists()
    zero_half(next(workspace.glob("outputs/index/segment-*/*")))
    assert status("check", workspace) == 1
