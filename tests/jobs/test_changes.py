import os
import shutil

import pytest

import cbir
from benchmarks.synthetic import leaves
from cbir.storage.store import Store
from cbir.storage.workspace import read_plan
from tests.helpers import (
    answers,
    contents,
    edges,
    folders,
    matched,
    redone,
    save,
    stages,
    views,
    write_scenes,
)


def test_with_nothing_changed_no_cluster_is_started(images, workspace, capsys):
    before = folders(workspace)
    cbir.build(images, workspace)
    said = capsys.readouterr().err
    assert "up to date" in said
    assert "Dask" not in said
    assert folders(workspace) == before


def test_additions_changes_and_removals_are_taken_in(images, workspace, build):
    before = folders(workspace)
    write_scenes(images, [0], views=4)
    write_scenes(images, [20])
    shutil.rmtree(images / "scene-1")
    save(images / "scene-2/view-0.jpg", leaves(21))
    collection = build(images, workspace)
    assert matched(collection, leaves(0)) == views(0, 4)
    assert matched(collection, leaves(20)) == views(20)
    assert matched(collection, leaves(21)) == {"scene-2/view-0.jpg"}
    assert matched(collection, leaves(2)) == views(2) - {"scene-2/view-0.jpg"}
    for method in ("asmk", "vlad"):
        ranked = [hit.path for hit in collection.search(leaves(1), method=method, top=99)]
        assert len(ranked) == len(set(ranked))
        assert not views(1).intersection(ranked)
    linked = edges(collection)
    assert ("scene-0/view-0.jpg", "scene-0/view-3.jpg") in linked
    assert not {a for a, _ in linked} & {"", "scene-2/view-0.jpg", *views(1)}
    assert before.items() <= folders(workspace).items()
    assert "train" not in stages(redone(workspace, before))


def test_moved_and_copied_images_cost_nothing(images, workspace, collection, tmp_path, build):
    (images / "broken.jpg").write_text("not a picture")
    build(images, workspace)
    moved = shutil.copytree(images, tmp_path / "moved", copy_function=shutil.copyfile)
    shutil.rmtree(images)
    before = folders(workspace)
    rebuilt = cbir.build(moved, workspace, progress=False)
    assert stages(redone(workspace, before)) == {"scan"}
    shutil.rmtree(moved)
    assert answers(rebuilt) == answers(collection)


def test_renamed_files_cost_nothing_and_come_back_under_their_new_names(images, workspace):
    before = folders(workspace)
    (images / "tidy").mkdir()
    for scene in range(7):
        (images / f"scene-{scene}").rename(images / f"tidy/scene-{scene}")
    collection = cbir.build(images, workspace, progress=False)
    assert matched(collection, leaves(3)) == {f"tidy/{path}" for path in views(3)}
    assert stages(redone(workspace, before)) == {"scan", "index"}


def test_a_change_of_content_at_the_same_size_is_noticed(images, workspace, build):
    save(images / "x.bmp", leaves(30))
    build(images, workspace)
    save(images / "x.bmp", leaves(31))
    assert matched(build(images, workspace), leaves(31)) == {"x.bmp"}


@pytest.mark.parametrize(
    ("option", "value", "steps"),
    [
        ("graph.candidates", 1, {"graph", "augment", "group"}),
        ("index.segment_features", 10_000, {"index", "graph", "augment"}),
        ("phrases.rows", 4, {"index"}),
        ("vlad.power", 0.3, {"train", "encode", "index"}),
        ("encode.paths", 4, {"encode", "index", "graph", "augment", "group"}),
        ("vocabulary.words", 900, {"train", "encode", "index", "graph", "augment", "group"}),
    ],
)
def test_an_option_reruns_only_what_it_affects_and_stays(
    images, workspace, build, option, value, steps
):
    before = folders(workspace)
    build(images, workspace, options={option: value})
    changed = redone(workspace, before)
    assert stages(changed) == steps
    assert ("encode/vectors" in changed) == option.startswith("vlad")
    assert ("encode/words" in changed) == option.startswith(("encode", "vocabulary"))
    assert build(images, workspace).info()["options"][option] == value


def test_the_scan_says_how_many_files_are_gone(images, workspace, build, capsys):
    (images / "scene-0/view-1.jpg").unlink()
    build(images, workspace, until="scan", progress=True)
    assert "23 files, 0 new or changed, 1 gone" in capsys.readouterr().err


def test_an_outgrown_vocabulary_is_retrained(tmp_path, build, capsys):
    small = build(write_scenes(tmp_path / "i", [0]), tmp_path / "w").info()
    grown = build(write_scenes(tmp_path / "i", range(8)), tmp_path / "w", progress=True)
    assert "outgrown its vocabulary" in capsys.readouterr().err
    assert grown.info()["words"] > 4 * small["words"]
    assert grown.info()["batches"] == 1
    assert all(matched(grown, leaves(scene)) == views(scene) for scene in range(8))


def test_many_small_additions_are_compacted_by_copying(images, workspace, build):
    counts = []
    for number in range(14):
        path = save(images / f"new-{number}.jpg", leaves(40 + number // 2), quality=80 + number)
        collection = build(images, workspace)
        counts.append(len(read_plan(Store(workspace)).batches))
        stamp = path.stat()
        path.write_bytes(bytes(stamp.st_size))  # extracting it again would now fail
        os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert max(counts) <= 5
    assert sum(map(len, read_plan(Store(workspace)).batches)) <= 11
    for number in range(0, 14, 2):
        pair = (f"new-{number}.jpg", f"new-{number + 1}.jpg")
        assert matched(collection, leaves(40 + number // 2)) == set(pair)
        assert pair in edges(collection)


def test_losing_most_files_changes_nothing_until_confirmed(images, workspace, build):
    for scene in range(5):
        shutil.rmtree(images / f"scene-{scene}")
    before = contents(workspace)
    for folder in (images, images / "gone"):
        with pytest.raises(cbir.CbirError, match="--accept-losses"):
            build(folder, workspace)
    assert contents(workspace) == before
    collection = build(images, workspace, accept_losses=True)
    assert (len(collection), matched(collection, leaves(7))) == (9, views(7))
    assert collection.info()["stages"]["extract"]["bytes"] < 0.5 * sum(
        len(data) for path, data in before.items() if "extract" in path.parts
    )


def test_a_folder_that_is_no_workspace_is_never_written_to(images, build):
    before = contents(images)
    with pytest.raises(cbir.CbirError, match="not a cbir workspace"):
        build(images, images / "scene-0")
    assert contents(images) == before


def test_awkward_names_and_a_workspace_among_the_images(tmp_path, build, command):
    names = [
        "a b.jpg",
        "é.jpg",
        "e\u0301.jpg",
        "写真.jpg",
        'it\'s "q".jpg',
        "new\nline.jpg",
        "[x]*?.jpg",
    ]
    names += [os.fsdecode(b"\xff\xfe.jpg"), "a.jpg", "a.png", "x/1.jpg", "y/1.jpg", "a::b.jpg"]
    folder = tmp_path / "my [photos]"
    for seed, name in enumerate(names):
        save(folder / name, leaves(seed))
    build(folder, folder / "index")
    collection = build(folder, folder / "index")
    assert collection.paths == sorted(names)
    assert collection.info()["other_files"] == {}
    for name in names:
        assert matched(collection, folder / name) == {name}
    shown = command("search", folder / "index", folder / names[7], folder / names[5], "--top", 1)
    assert (shown.status, len(shown.out.splitlines())) == (0, 4)


def test_a_lists_columns_come_back_and_changing_them_recomputes_nothing(images, workspace):
    paths = sorted(path.relative_to(images) for path in images.rglob("*.jpg"))
    for title in ("Old", "New"):
        before = folders(workspace)
        (images / "list.csv").write_text(
            "path,title\n" + "".join(f"{p},{title} {p}\n" for p in paths)
        )
        hit = cbir.build(images / "list.csv", workspace, progress=False).search(leaves(0))[0]
        assert hit.to_json()["columns"] == {"title": f"{title} scene-0/view-0.jpg"}
        assert redone(workspace, before) == {"index/directory", "manifest/inventory"}


def test_until_leaves_its_work_for_the_next_build(images, tmp_path, build, command):
    assert build(images, tmp_path / "w", until="extract") is None
    assert "the train stage has not finished" in command("search", tmp_path / "w", "x.jpg").err
    assert "24 of 24 files extracted" in command("info", tmp_path / "w").out
    before = folders(tmp_path / "w")
    build(images, tmp_path / "w")
    assert stages(redone(tmp_path / "w", before)) == {
        "train",
        "encode",
        "index",
        "graph",
        "augment",
        "group",
    }


def test_a_borrowed_model_is_never_retrained(original, tmp_path, build):
    lender = original / "workspace"
    build(write_scenes(tmp_path / "i", [30]), tmp_path / "w", vocabulary=lender)
    collection = build(write_scenes(tmp_path / "i", range(30, 36)), tmp_path / "w")
    assert collection.info()["vocabulary_from"] == str(lender)
    assert collection.info()["words"] == cbir.open(lender).info()["words"]
    assert read_plan(Store(tmp_path / "w")).idf_images == 18, "the idf is this collection's own"
    assert matched(collection, leaves(34)) == views(34)


def test_an_open_collection_outlives_the_builds_that_clear_its_files(images, workspace, build):
    opened = cbir.open(workspace)
    for words in (700, 800):
        build(images, workspace, options={"vocabulary.words": words})
    assert matched(opened, leaves(1)) == views(1)
    assert len(list(workspace.glob("outputs/train/vocabulary-*"))) == 2
