import os
import shutil
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

import cbir
from benchmarks.synthetic import leaves
from cbir.jobs.build import pipeline
from cbir.jobs.build.batches import compacted
from cbir.storage.sources.listing import list_images
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.root_files import Plan, read_plan
from cbir.storage.workspace.store import Store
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


def test_with_nothing_changed_no_cluster_is_started(original, workspace, capsys):
    images = original / "images"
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
    lasting = {key: folder for key, folder in before.items() if key.startswith("encode")}
    assert lasting.items() <= folders(workspace).items()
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
    assert stages(changed) - {"scan"} == steps
    assert ("encode/vectors" in changed) == option.startswith("vlad")
    assert ("encode/words" in changed) == option.startswith(("encode", "vocabulary"))
    assert build(images, workspace).info()["options"][option] == value


def test_pages_of_one_size_and_time_keep_their_pictures_when_renumbered(tmp_path, build, capsys):
    pages = [tmp_path / f"i/{number}.bmp" for number in range(4)]
    for number, page in enumerate(pages):
        os.utime(save(page, leaves(number)), (0, 0))
    build(tmp_path / "i", tmp_path / "w")
    for earlier, later in pairwise(pages):
        later.replace(earlier)
    collection = build(tmp_path / "i", tmp_path / "w", progress=True)
    assert "3 files, 0 new or changed, 3 renamed, 1 gone" in capsys.readouterr().err
    found = [matched(collection, leaves(number)) for number in range(4)]
    assert found == [set(), {"0.bmp"}, {"1.bmp"}, {"2.bmp"}]


def test_a_file_cut_short_while_it_is_read_comes_back(images, workspace, build, monkeypatch):
    path = save(images / "new.jpg", leaves(33))
    whole, status, scan = path.read_bytes(), path.stat(), pipeline._STAGES["scan"]

    def scan_and_cut(job):
        scan(job)
        os.truncate(path, 500)

    with monkeypatch.context() as patch:
        patch.setitem(pipeline._STAGES, "scan", scan_and_cut)
        assert "tried again" in build(images, workspace).info()["skipped"][0]["reason"]
    path.write_bytes(whole)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert matched(build(images, workspace), leaves(33)) == {"new.jpg"}


def test_heavy_loss_is_measured_against_the_published_collection(images, workspace, build):
    shutil.copytree(images, images / "a mistake")
    shutil.copytree(images / "scene-0", images / "another")
    build(images, workspace, until="scan")
    for name in ("a mistake", "another", "scene-0", "scene-1", "scene-2"):
        shutil.rmtree(images / name)
    build(images, workspace, until="scan")
    for name in ("scene-3", "scene-4"):
        shutil.rmtree(images / name)
    with pytest.raises(cbir.CbirError, match="15 of the collection's 24 files"):
        build(images, workspace)


def test_a_removed_image_is_in_no_file_once_the_build_ends(images, tmp_path, build):
    write_scenes(images, [9])
    (images / "scene-9/view-0.jpg").rename(images / "Secret.jpg")
    (images / "Secret too.jpg").write_text("cannot be decoded")
    listed, workspace = images / "list.csv", tmp_path / "w"

    def built():
        paths = [path.relative_to(images) for path in images.rglob("*.jpg")]
        listed.write_text("path,note\n" + "".join(f"{p},About {p}\n" for p in paths))
        return build(listed, workspace)

    def stored():
        files = contents(workspace)
        tables = [pq.read_table(path).to_pylist() for path in files if path.suffix == ".parquet"]
        return b"".join(files.values()) + str(tables).encode()

    opened, before = built(), folders(workspace)
    thumbnail = opened.picture("Secret.jpg")
    assert thumbnail in stored()
    for path in images.glob("Secret*"):
        path.unlink()
    collection = built()
    assert b"Secret" not in stored()
    assert thumbnail not in stored()
    assert not redone(workspace, before) & {"encode/words", "index/segment", "graph/edges"}
    assert collection.picture("scene-0/view-0.jpg") == opened.picture("scene-0/view-0.jpg")
    assert matched(opened, leaves(9)) == views(9) - {"scene-9/view-0.jpg"}
    before = folders(workspace)
    built()
    assert folders(workspace) == before


def test_a_merge_drops_the_features_of_every_removed_image():
    entries = [Entry(number, f"{number}.jpg", 1, "v", "large") for number in range(200)]
    entries[7] = entries[7].erased()
    entries += [Entry(200 + number, f"{number}.png", 1, "v", "late") for number in range(200)]
    plan = Plan(batches=[[], [], [], [], ["large"], ["late"]])
    assert {entry.id for entry in compacted(plan, entries)} == set(range(400)) - {7}


def test_images_in_a_zip_file(images, tmp_path, build):
    (images / "scene-0/view-1.jpg").rename(images / "scene-0/a::b %41.jpg")
    archive = shutil.make_archive(tmp_path / "box [1]", "zip", images)
    collection = build(f"zip://scene-0::{archive}", tmp_path / "w")
    assert collection.paths == ["a::b %41.jpg", "view-0.jpg", "view-2.jpg"]
    assert len(collection.picture("a::b %41.jpg", True)) > len(collection.picture("a::b %41.jpg"))
    assert len(list_images(f"zip://::{archive}").files) == 24


def test_an_outgrown_vocabulary_is_retrained(tmp_path, build, capsys):
    small = build(write_scenes(tmp_path / "i", [0]), tmp_path / "w").info()
    grown = build(write_scenes(tmp_path / "i", range(8)), tmp_path / "w", progress=True)
    assert "outgrown its vocabulary" in capsys.readouterr().err
    assert grown.info()["words"] > 4 * small["words"]
    assert grown.info()["batches"] == 1
    assert all(matched(grown, leaves(scene)) == views(scene) for scene in range(8))


def test_many_small_additions_are_compacted(images, workspace, build):
    counts = []
    for number in range(14):
        save(images / f"new-{number}.jpg", leaves(40 + number // 2), quality=80 + number)
        collection = build(images, workspace)
        counts.append(len(read_plan(Store(workspace)).batches))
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
    cbir.build(images, workspace, progress=False)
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
    assert collection.snapshot.manifest.outputs["quantiser"].summary == {"images": 18}


def test_an_open_collection_outlives_the_builds_that_clear_its_files(images, workspace, build):
    uses = [
        lambda opened: matched(opened, leaves(1)) == views(1),
        lambda opened: len(opened.groups()) == 8,
        lambda opened: opened.outliers() == [],
        lambda opened: opened.picture("scene-1/view-0.jpg"),
        lambda opened: len(opened.compare(leaves(1), "scene-1/view-1.jpg")) > 10,
        lambda opened: opened.export("pairs", images.parent / "pairs.txt") == [],
    ]
    collections = [cbir.open(workspace) for _ in uses]
    for features in (700, 800):
        build(images, workspace, options={"extract.features": features})
    for use, opened in zip(uses, collections, strict=True):
        assert use(opened)
    assert len(list(workspace.glob("outputs/train/vocabulary-*"))) == 1


def test_a_model_follows_its_options_and_then_rests(original, tmp_path, build):
    images, workspace = write_scenes(tmp_path / "i", [30]), tmp_path / "w"
    build(images, workspace, vocabulary=original / "workspace")
    before = folders(workspace)
    build(images, workspace, options={"vectors.adapt_centres": True})
    assert "train/quantiser" in redone(workspace, before)
    build(images, workspace, options={"vlad.power": 0.4})
    before = folders(workspace)
    build(images, workspace)
    assert folders(workspace) == before
