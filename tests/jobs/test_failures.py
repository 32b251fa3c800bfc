import functools
import http.server
import json
import os
import resource
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psutil
import pytest
from distributed import WorkerPlugin

import cbir
from benchmarks.synthetic import leaves
from cbir.jobs import tasks
from cbir.options import STAGES
from cbir.storage.outputs import seal, unseal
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
            from PIL import Image

            self.honest = Image.open

            def faulty(file, **how):
                image = self.honest(file, **how)
                if image.format == "PNG" or (image.format == "BMP" and not once.exists()):
                    once.touch()
                    os.kill(os.getpid(), signal.SIGKILL)
                return image

            Image.open = faulty

        def teardown(self, worker):
            from PIL import Image

            Image.open = self.honest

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


@pytest.fixture
def server(images):
    """Serves the images. Its `errors` give a status for some methods and paths."""
    errors = {}

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            status = errors.get((self.command, self.path))
            return self.send_error(status) if status else super().send_head()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=images)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}", errors
        serving.shutdown()


def test_a_file_that_could_not_be_read_is_tried_again(server, tmp_path, build):
    url, errors = server
    paths = [f"/{path}" for scene in (0, 1) for path in sorted(views(scene))]
    (tmp_path / "list.txt").write_text("".join(f"{url}{path}\n" for path in paths))
    given = tmp_path / "list.txt", tmp_path / "w"
    errors |= {("GET", path): 503 for path in paths[:4]}
    with pytest.raises(cbir.CbirError, match=r"Most files.*503"):
        build(*given)
    errors.clear()
    errors["GET", paths[0]] = 403
    (skipped,) = build(*given).info()["skipped"]
    assert "tried again: 403" in skipped["reason"]
    errors.clear()
    assert len(build(*given)) == 6
    errors |= {(method, paths[1]): 503 for method in ("HEAD", "GET")}
    assert len(build(*given)) == 6, "a file that gives an error is not known to be gone"


DAMAGE = {
    "deleted": lambda path, data: path.unlink(),
    "short": lambda path, data: path.write_bytes(data[: len(data) // 2]),
    "flipped": lambda path, data: path.write_bytes(data[:-9] + bytes([data[-9] ^ 4]) + data[-8:]),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_to_any_kind_of_file_is_named_and_repaired(
    kind, images, workspace, build, command, collection
):
    patterns = [
        f"outputs/{step.parent.name}/{step.name.split('-')[0]}-*/**/*"
        for step in workspace.glob("outputs/*/*")
    ]
    patterns += [
        "outputs/extract/*/*/c.0.0",
        "markers/encode/words-*",
        "*manifest.json",
        "plan.json",
        "cbir-*",
    ]
    expected = answers(collection)
    for pattern in sorted(set(patterns))[list(DAMAGE).index(kind) :: 2]:
        path = min(path for path in workspace.glob(pattern) if path.is_file())
        DAMAGE[kind](path, path.read_bytes())
        if kind != "flipped":
            with suppress(cbir.CbirError):
                assert answers(cbir.open(workspace)) == expected
        before, checked = folders(workspace), command("check", workspace)
        assert (checked.status, str(path.relative_to(workspace)) in checked.out) == (1, True), path
        with suppress(cbir.CbirError):
            assert answers(cbir.open(workspace)) == expected
        assert answers(build(images, workspace)) == expected
        assert len(stages(redone(workspace, before)) - {"index"}) <= 1, path
        assert command("check", workspace).status == 0, path


def test_a_build_notices_a_short_file_without_a_check(images, workspace, build, collection):
    os.truncate(next(workspace.glob("outputs/index/segment-*/*")), 1000)
    with pytest.raises(cbir.CbirError, match="wrong size"):
        cbir.open(workspace).search(leaves(0))
    assert answers(build(images, workspace)) == answers(collection)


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
    (images / "scene-0").rename(tmp_path / "away")
    (images / "scene-0").symlink_to("scene-0")  # fails as a stale mount does
    os.utime(images / "scene-1/view-0.jpg")

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("cbir.jobs.scan.fetch", refuse)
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
