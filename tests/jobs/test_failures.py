import functools
import json
import os
import resource
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from distributed import WorkerPlugin

import cbir
from benchmarks.synthetic import leaves
from cbir.jobs.build import tasks
from cbir.options import STAGES
from cbir.storage.workspace.outputs import seal, unseal
from tests.helpers import (
    COMMAND,
    answers,
    edges,
    folders,
    matched,
    redone,
    save,
    stages,
    views,
    write_scenes,
)


def started_until(stage, images, workspace, *more):
    """A build in a process group of its own, once it has written something in `stage`."""
    process = subprocess.Popen(
        [COMMAND, "build", images, workspace, *more],
        start_new_session=True,
        # A shell's background job inherits a deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    )
    known = set(workspace.glob(f"markers/{stage}/*.json"))
    while set(workspace.glob(f"markers/{stage}/*.json")) <= known and process.poll() is None:
        time.sleep(0.001)
    return process


def test_kill_9_in_each_stage_loses_no_finished_work(images, tmp_path, build, collection):
    workspace, before = tmp_path / "w", {}
    for stage in STAGES:
        process = started_until(stage, images, workspace)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        assert before.items() <= folders(workspace).items()
        before = folders(workspace)
    resumed = build(images, workspace)
    assert (answers(resumed), edges(resumed)) == (answers(collection), edges(collection))
    assert all(before.get(key, folder) == folder for key, folder in folders(workspace).items())


def test_ctrl_c_leaves_no_process_and_a_second_build_waits_its_turn(images, workspace, build):
    process = started_until("extract", images, workspace, "--set", "extract.size=4000")
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGSTOP)  # or it might finish before it is interrupted
    with pytest.raises(cbir.CbirError, match="Another build is running"):
        build(images, workspace)
    assert matched(cbir.open(workspace), leaves(2)) == views(2)
    process.send_signal(signal.SIGCONT)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert "Interrupted" in said
    assert "Traceback" not in said
    for member in psutil.wait_procs(family, timeout=5)[1]:
        with suppress(psutil.NoSuchProcess):
            assert member.status() == psutil.STATUS_ZOMBIE
    assert len(build(images, workspace, options={"extract.size": 1024})) == 24


@pytest.fixture
def sabotage(client, tmp_path):
    """Makes workers die as a faulty decoder would: on any PNG, and once on any BMP."""
    once = tmp_path / "died"

    class Sabotage(WorkerPlugin):
        def setup(self, worker):
            from cbir.storage.sources import pictures

            self.honest = pictures.decode

            def faulty(file, *arguments, **keywords):
                signature = file.read(2)
                file.seek(0)
                if signature == b"\x89P" or (signature == b"BM" and not once.exists()):
                    once.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return self.honest(file, *arguments, **keywords)

            pictures.decode = faulty

        def teardown(self, worker):
            from cbir.storage.sources import pictures

            pictures.decode = self.honest

    client.register_plugin(Sabotage(), name="sabotage")
    yield once
    client.wait_for_workers(2)
    with suppress(ValueError):
        client.unregister_worker_plugin("sabotage")


def test_a_build_outlives_a_killed_worker(images, workspace, build, sabotage):
    save(images / "new.bmp", leaves(50))
    collection = build(images, workspace)
    assert sabotage.exists()
    assert (collection.info()["skipped"], matched(collection, leaves(50))) == ([], {"new.bmp"})


def test_an_image_that_always_crashes_is_found_and_skipped(
    images, workspace, build, sabotage, client
):
    write_scenes(images, [60])
    save(images / "scene-60/poison.png", leaves(61))
    collection = build(images, workspace)
    (skipped,) = collection.info()["skipped"]
    assert (skipped["path"], "crashes" in skipped["reason"]) == ("scene-60/poison.png", True)
    assert matched(collection, leaves(60)) == views(60)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("sabotage")
    assert build(images, workspace).info()["skipped"] == [skipped]
    assert matched(build(images, workspace, retry_skipped=True), leaves(61)) == {skipped["path"]}


def test_a_failed_write_is_explained_and_the_old_collection_stays(images, workspace, build, client):
    write_scenes(images, [70])
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    client.run(resource.setrlimit, resource.RLIMIT_FSIZE, (20_000, usual[1]))
    try:
        with pytest.raises(cbir.CbirError, match="no space left"):
            build(images, workspace)
    finally:
        client.run(resource.setrlimit, resource.RLIMIT_FSIZE, usual)
    assert matched(cbir.open(workspace), leaves(1)) == views(1)
    assert matched(build(images, workspace), leaves(70)) == views(70)


def test_undecodable_files_are_listed_and_only_a_flood_fails_the_build(images, workspace, build):
    (images / "empty.jpg").touch()
    (images / "half.jpg").write_bytes((images / "scene-0/view-0.jpg").read_bytes()[:9000])
    (images / "page.png").write_text("<html>404</html>")
    (images / "notes.xyz").write_text("no image")
    facts = build(images, workspace).info()
    assert [file["path"] for file in facts["skipped"]] == ["empty.jpg", "half.jpg", "page.png"]
    assert (facts["images"], facts["other_files"]) == (24, {".xyz": 1})
    for number in range(30):
        (images / f"bad-{number}.jpg").touch()
    with pytest.raises(cbir.CbirError, match="Most files"):
        build(images, workspace)
    assert len(build(images, workspace, accept_losses=True)) == 24


def test_a_newer_format_and_another_extractor_are_refused(images, workspace, build):
    manifest = workspace / "manifest.json"
    manifest.write_bytes(seal(unseal(manifest.read_bytes()) | {"extractor": 99}))
    with pytest.raises(cbir.CbirError, match="version 99 of the extractor"):
        cbir.open(workspace)
    (workspace / "cbir-workspace.json").write_text(json.dumps({"format": 99}))
    for use in (cbir.open, functools.partial(build, images)):
        with pytest.raises(cbir.CbirError, match="newer format 99"):
            use(workspace)


def test_images_stay_while_their_folder_or_their_new_copies_cannot_be_read(
    images, workspace, build, tmp_path, monkeypatch
):
    build(images, workspace)  # notes the stamps of these copies
    (images / "scene-0").rename(tmp_path / "away")
    (images / "scene-0").symlink_to("scene-0")  # fails as a stale mount does
    os.utime(images / "scene-1/view-0.jpg")

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("cbir.jobs.build.changes.fetch", refuse)
    before = folders(workspace)
    collection = build(images, workspace)
    assert len(collection) == 24
    assert [f["path"] for f in collection.info()["skipped"]] == ["scene-0", "scene-1/view-0.jpg"]
    assert "extract" not in stages(redone(workspace, before))


def test_new_training_code_gets_a_new_model(images, workspace, build, monkeypatch):
    before = folders(workspace)
    monkeypatch.setitem(tasks._VERSIONS, "train", 2)
    build(images, workspace)
    assert {"train/vocabulary", "train/vlad"} <= redone(workspace, before)
