import csv
import shutil
from itertools import product

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import cbir
from benchmarks import synthetic
from benchmarks.marks import MARKS
from benchmarks.synthetic import leaves, pasted
from cbir.jobs.demo import another_view
from cbir.spatial.homography import project
from tests.helpers import DATA, json_lines, matched, needs_shared, save, views, write_scenes


def sets(collection, level="verified"):
    return {frozenset(group.images) for group in collection.groups(level)}


def scenes(numbers, count=3):
    return {frozenset(views(number, count)) for number in numbers}


def test_each_scene_is_a_group_with_a_spanning_tree(collection):
    assert sets(collection) == sets(collection, "fine") == scenes(range(8))
    assert all(any(scene <= g for g in sets(collection, "coarse")) for scene in scenes(range(8)))
    for group in collection.groups():
        assert [image for _, image, _ in group.tree] == list(group.images[1:])
        assert group.centre in {parent for parent, _, _ in group.tree}


def test_groups_keep_up_with_changes_and_set_outliers_aside(images, workspace, build, command):
    shutil.rmtree(images / "scene-0")
    (images / "scene-1/view-2.jpg").unlink()
    save(images / "stranger.jpg", leaves(99))
    collection = build(write_scenes(images, [2], views=4), workspace)
    assert sets(collection) == scenes([1], 2) | scenes([2], 4) | scenes(range(3, 8))
    lines = json_lines(command("groups", workspace, "--json").out)
    assert [len(line["images"]) for line in lines] == [4, 3, 3, 3, 3, 3, 2]
    assert command("groups", workspace, "--outliers").out == "stranger.jpg\n"
    assert command("groups", workspace, "--level", "finest").status == 2
    assert command("groups", workspace, "--save", sheet := images.parent / "sheet.png").status == 0
    assert Image.open(sheet).height > 7 * 192


@pytest.mark.parametrize("count", [2, 8])
def test_a_watermark_joins_nothing_and_is_found_by_a_box(count, tmp_path, build):
    views_each = 16 // count + 1
    for path in write_scenes(tmp_path / "i", range(count), views_each).rglob("*.jpg"):
        save(path, pasted(np.asarray(Image.open(path)), leaves(500, 130, 50), 260, 240))
    collection = build(tmp_path / "i", tmp_path / "w")
    assert sets(collection) == scenes(range(count), views_each)
    query = tmp_path / "i/scene-1/view-0.jpg"
    assert matched(collection, query) == views(1, views_each)
    assert matched(collection, query, (260, 240, 390, 290)) == set(collection.paths)
    gains = collection.snapshot.augmentation
    assert len(gains.image) >= len(collection)
    assert (gains.image // views_each == gains.neighbour // views_each).all()
    assert not matched(collection, pasted(leaves(77), leaves(500, 130, 50), 260, 240))


@pytest.mark.parametrize("names", [("middle", "translucent", "logo"), ("tiled", "frame")])
def test_five_strangers_with_one_mark_make_no_group_and_no_match(names, tmp_path, build):
    for seed, (name, number) in enumerate(product(names, range(5))):
        photo = Image.fromarray(leaves(100 + seed, 480, 360, grain=3))
        save(tmp_path / f"i/{name}-{number}.jpg", np.asarray(MARKS[name](photo)))
    collection = build(tmp_path / "i", tmp_path / "w")
    assert sets(collection) == set()
    assert all(matched(collection, tmp_path / "i" / path) == {path} for path in collection.paths)


@pytest.mark.parametrize("name", ["middle", "frame"])
def test_a_heavy_mark_neither_joins_nor_splits_scenes(name, tmp_path, build):
    for path in write_scenes(tmp_path / "i", range(5)).rglob("*.jpg"):
        save(path, np.asarray(MARKS[name](Image.open(path))))
    collection = build(tmp_path / "i", tmp_path / "w")
    assert sets(collection) == scenes(range(5))
    assert matched(collection, tmp_path / "i/scene-1/view-0.jpg") == views(1)


def test_a_collage_does_not_merge_its_scenes(images, workspace, build):
    save(images / "collage.jpg", np.hstack([leaves(0), leaves(1)]))
    found = sets(build(images, workspace))
    assert {group - {"collage.jpg"} for group in found} == scenes(range(8))


@pytest.mark.parametrize("segment", [10_000, 10**7])
def test_near_copies_do_not_crowd_out_other_views(segment, images, tmp_path, build):
    """The other views have near-copies too, so that no one's candidates could lead across."""
    for view in range(2):
        original = Image.open(images / f"scene-0/view-{view}.jpg")
        for seed in range(20):
            synthetic.near_copy(original, seed).save(images / f"frame-{view}-{seed}.jpg")
    (images / "scene-0/view-2.jpg").unlink()
    options = {"graph.candidates": 16, "index.segment_features": segment}
    collection = build(images, tmp_path / "w", options=options)
    assert len(collection.groups()[0].images) == 42


def test_pairs_close_a_loop_of_500_frames(tmp_path, build):
    for number, frame in enumerate(synthetic.walk(500)):
        save(tmp_path / f"i/{number}.jpg", frame)
    collection = build(tmp_path / "i", tmp_path / "w", options={"extract.features": 400})
    collection.export("pairs", tmp_path / "pairs.txt")
    pairs = np.array((tmp_path / "pairs.txt").read_text().replace(".jpg", "").split(), int)
    first, last = np.sort(pairs.reshape(-1, 2)).T
    assert len(first) <= 3 * 500
    assert (last - first > 490).any()
    assert all(((first <= cut) & (cut < last) & (last - first < 10)).any() for cut in range(499))


def test_odd_names_survive_every_list(images, workspace, tmp_path, build, command):
    odd = ["=1+1.jpg", "два слова " * 13 + ".jpg", "#line\nbreak.jpg"]
    for view, name in enumerate(odd):
        (images / f"scene-0/view-{view}.jpg").rename(images / name)
    collection = build(images, workspace)
    done = command("export", "pairs", workspace, tmp_path / "pairs.txt")
    assert "pairs-links" in done.err
    pairs = [line.split(" ") for line in (tmp_path / "pairs.txt").read_text().splitlines()]
    named = {(tmp_path / "pairs-links" / name).resolve() for a, b in pairs for name in (a, b)}
    assert named == {images / path for path in collection.paths}
    (tmp_path / "mine-links").mkdir()
    assert command("export", "pairs", workspace, tmp_path / "mine.txt", "--overwrite").status == 2
    assert not list((tmp_path / "mine-links").iterdir())
    collection.export("groups", tmp_path / "lists")
    assert [len(p.read_text().split()) for p in (tmp_path / "lists").glob("*.txt")] == [3] * 8
    collection.export("groups", tmp_path / "groups.csv")
    with (tmp_path / "groups.csv").open(encoding="utf-8-sig", newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    assert "./=1+1.jpg" in paths
    assert {images / path for path in paths} == named


def test_exported_edges_and_matches_are_in_upright_pixels(tmp_path, build):
    view, transform = another_view(leaves(0), np.random.default_rng(0))
    save(write_scenes(tmp_path / "i", [1, 2], 1) / "a.jpg", leaves(0))
    (exif := Image.Exif())[274] = 6
    save(tmp_path / "i/b.jpg", np.rot90(view), exif=exif)
    collection = build(tmp_path / "i", tmp_path / "w")
    for what in ("graph", "matches"):
        collection.export(what, tmp_path / what)
    (row,) = pq.read_table(tmp_path / "matches").to_pylist()
    assert [row[k] for k in ("image2", "width2", "orientation2")] == ["b.jpg", 400, 6]
    ours, theirs = (np.column_stack([row[f"x{end}"], row[f"y{end}"]]) for end in (1, 2))
    assert np.median(np.linalg.norm(project(transform, ours) - theirs, axis=1)) < 1.5
    edge = pq.read_table(tmp_path / "graph").to_pylist()[0]
    ours, theirs = (ours, theirs) if edge["image1"] == "a.jpg" else (theirs, ours)
    affine = np.reshape([*edge["affine"], 0, 0, 1], (3, 3))
    assert np.median(np.linalg.norm(project(affine, ours) - theirs, axis=1)) < 8


@needs_shared
def test_colmap_reconstructs_a_scene_from_our_pairs(tmp_path, build):
    from benchmarks.papers.reconstruction import extracted, registered

    for path in sorted(DATA.glob("scenes/fountain/*"))[:5]:
        save(tmp_path / "i" / path.name, np.asarray(Image.open(path).reduce(2)))
    collection = build(tmp_path / "i", tmp_path / "w")
    collection.export("pairs", tmp_path / "pairs.txt")
    features = extracted(tmp_path / "i", collection.paths, tmp_path / "features.db", 1000)
    assert registered(tmp_path / "i", features, tmp_path / "model", tmp_path / "pairs.txt", 5) == 5


def test_a_compact_collection_says_why_it_has_no_groups(original, tmp_path, build):
    with pytest.raises(cbir.UsageError, match="is compact"):
        build(original / "images", tmp_path / "w", preset="compact").groups()
