import io

import numpy as np
import pytest
from PIL import Image

import cbir
from benchmarks.synthetic import colour_chart, leaves, lexicon, page, pasted
from cbir.jobs.demo import another_view
from cbir.spatial.homography import project
from tests.helpers import answers, edges, matched, save, views, write_scenes


def test_a_new_view_finds_its_scene_and_outlines_the_box(collection):
    view, transform = another_view(leaves(3), np.random.default_rng(99))
    results = collection.search(view, box=(100, 60, 300, 240))
    assert {hit.path for hit in results.matches} == views(3)
    assert [hit.score for hit in results] == sorted((hit.score for hit in results), reverse=True)
    assert all(hit.region is None for hit in results[3:])
    hit = next(hit for hit in results if hit.path == "scene-3/view-0.jpg")
    corners = np.array([[100, 60], [300, 60], [300, 240], [100, 240]])
    np.testing.assert_allclose(hit.region, project(np.linalg.inv(transform), corners), atol=2)


@pytest.mark.parametrize("box", [(150, 100, 250, 200), (120, 90, 200, 170), (170, 110, 290, 220)])
def test_the_querys_own_picture_is_first_however_small_the_box(collection, box):
    paths = [f"scene-{scene}/view-0.jpg" for scene in range(8)]
    assert [collection.search(path, box)[0].path for path in paths] == paths


def test_a_stranger_and_a_blank_match_nothing(collection):
    assert matched(collection, leaves(1000)) == set()
    blank = collection.search(np.zeros((200, 200), np.uint8))
    assert (blank.features, len(blank)) == (0, 0)


def test_a_query_may_be_a_path_bytes_an_image_or_an_array(collection, original):
    path = original / "images/scene-2/view-1.jpg"
    image = Image.open(io.BytesIO(path.read_bytes()))
    for source in (
        path,
        str(path),
        "scene-2/view-1.jpg",
        path.read_bytes(),
        image,
        np.array(image),
    ):
        assert collection.search(source, top=1)[0].path == "scene-2/view-1.jpg"


def test_vlad_ranks_and_can_be_verified(collection):
    bare = collection.search(leaves(5), method="vlad", top=24)
    assert (bare[0].path, bare.matches, len(bare)) == ("scene-5/view-0.jpg", [], 24)
    assert matched(collection, leaves(5), method="vlad", verify=24) == views(5)


def test_a_match_beyond_the_verified_is_linked_with_its_region(collection):
    direct, linked = (collection.search(leaves(4), (120, 90, 280, 210), verify=n) for n in (24, 1))
    assert [hit.match for hit in linked.matches] == ["verified", "linked", "linked"]
    regions = {hit.path: hit.region for hit in direct}
    for hit in linked.matches:
        np.testing.assert_allclose(hit.region, regions[hit.path], atol=15)


@pytest.mark.parametrize("count", [1, 3, 50])
def test_small_collections_build_and_search(count, tmp_path, build):
    collection = build(write_scenes(tmp_path / "i", range(count), views=1), tmp_path / "w")
    view = another_view(leaves(0), np.random.default_rng(5))[0]
    assert matched(collection, view) == {"scene-0/view-0.jpg"}
    assert matched(collection, leaves(777)) == set()
    assert collection.search(leaves(0), method="vlad")[0].path == "scene-0/view-0.jpg"


def test_a_collection_of_blanks_builds_and_matches_nothing(tmp_path, build):
    save(tmp_path / "i/blank.png", np.zeros((50, 50), np.uint8))
    collection = build(tmp_path / "i", tmp_path / "w")
    assert len(collection) == 1
    assert (
        len(collection.search(leaves(0))) == len(collection.search(leaves(0), method="vlad")) == 0
    )


@pytest.mark.parametrize(
    "how",
    [
        {"preset": "upright"},
        {"options": {"extract.detector": "opencv-sift"}},
        {"options": {"extract.size": 256, "extract.features": 400}},
        {"options": {"vocabulary.levels": 4, "index.segment_features": 10_000}},
    ],
)
def test_other_options_search_too(how, original, tmp_path, build):
    collection = build(original / "images", tmp_path / "w", **how)
    assert matched(collection, leaves(6)) == views(6)
    assert ("scene-0/view-0.jpg", "scene-0/view-2.jpg") in edges(collection)


def test_hits_beyond_doubt_stand_in_the_order_of_their_inliers(collection):
    for scene in range(8):
        inliers = [hit.inliers for hit in collection.search(leaves(scene)) if hit.inliers >= 25]
        assert len(inliers) >= 2
        assert inliers == sorted(inliers, reverse=True)


def test_the_larger_tasks_of_a_large_batch_find_the_same(
    original, collection, tmp_path, build, monkeypatch
):
    monkeypatch.setattr("cbir.jobs.build.stages.graph._LEAST_TASKS", 1)
    monkeypatch.setattr("cbir.jobs.build.stages.index._ONE_SEGMENT", 1000)
    other = build(original / "images", tmp_path / "w")
    assert len(list(tmp_path.glob("w/markers/graph/edges-*"))) == 2
    first, second = (len(segment.ids) for segment in other.snapshot.segments)
    assert abs(first - second) <= 8
    assert (answers(other), edges(other)) == (answers(collection), edges(collection))


def test_a_poster_is_found_without_the_street_where_it_hung(tmp_path, build):
    poster, street, rng = leaves(50, 110, 90), leaves(51, 640, 480), np.random.default_rng(0)
    write_scenes(tmp_path / "i", range(4))
    for number in range(5):
        save(tmp_path / f"i/street-{number}.jpg", another_view(street, rng)[0])
    hosts = [street, leaves(52), leaves(53), leaves(54)]
    for number, host in enumerate(hosts):
        save(tmp_path / f"i/poster-{number}.jpg", pasted(host, poster, 260 - 50 * number, 190))
    collection = build(tmp_path / "i", tmp_path / "w")
    expected = {f"poster-{number}.jpg" for number in range(4)}
    assert matched(collection, poster) == expected
    assert matched(collection, tmp_path / "i/poster-0.jpg", (260, 190, 370, 280)) == expected
    assert ("poster-0.jpg", "street-0.jpg") in edges(collection)


def test_pages_of_text_match_by_their_ornament_alone(tmp_path, build):
    words, ornament = lexicon(0, 3000), leaves(60, 130, 110)
    for number in range(300):
        pixels = page(number, words)
        if number % 60 == 0:
            pixels = pasted(pixels, ornament, 50 + number, 80 + 2 * number)
        save(tmp_path / f"i/{number}.jpg", pixels)
    collection = build(tmp_path / "i", tmp_path / "w")
    found = matched(collection, tmp_path / "i/0.jpg", (45, 75, 185, 195))
    assert found == {f"{number}.jpg" for number in range(0, 300, 60)}
    strangers = collection.search_many((page(number, words), None) for number in range(300, 400))
    assert sum(bool(results.matches) for results in strangers) <= 1
    retaken = another_view(page(7, words), np.random.default_rng(0))[0]
    assert matched(collection, retaken) == {"7.jpg"}


def test_a_small_picture_has_edges_beside_a_colour_charts(tmp_path, build):
    for number in range(20):
        pixels = pasted(leaves(100 + number, 640, 480), colour_chart(), 20, 320)
        if number < 3:
            pixels = pasted(pixels, leaves(70, 90, 80), 250 + 120 * number, 40 + 90 * number)
        save(tmp_path / f"i/{number}.jpg", pixels)
    collection = build(tmp_path / "i", tmp_path / "w")
    linked = edges(collection)
    assert ("5.jpg", "6.jpg") in linked
    assert all(linked[f"{a}.jpg", f"{b}.jpg"] >= 2 for a, b in ((0, 1), (0, 2), (1, 2)))
    followed = matched(collection, tmp_path / "i/0.jpg", (250, 40, 340, 120), verify=1)
    assert followed == {"0.jpg", "1.jpg", "2.jpg"}


def test_a_panorama_and_a_huge_scan_are_found_from_crops(tmp_path, build):
    write_scenes(tmp_path / "i", range(3))
    panorama = Image.fromarray(leaves(80, 2400, 300)).resize((12_000, 1500))
    panorama.save(tmp_path / "i/panorama.jpg")
    scan = Image.fromarray(leaves(81, 800, 640)).convert("L")
    scan.resize((16_000, 12_800), Image.Resampling.NEAREST).save(tmp_path / "i/scan.jpg")
    collection = build(tmp_path / "i", tmp_path / "w")
    (hit,) = collection.search(panorama.crop((7000, 200, 8600, 1400))).matches
    assert hit.path == "panorama.jpg"
    np.testing.assert_allclose(hit.region[::2], [(7000, 200), (8600, 1400)], atol=20)
    (hit,) = collection.search(scan.crop((400, 320, 800, 640))).matches
    np.testing.assert_allclose(hit.region[::2], [(8000, 6400), (16_000, 12_800)], atol=60)


def test_a_box_outside_the_image_is_refused_and_one_overhanging_is_cut(collection):
    with pytest.raises(cbir.UsageError, match="outside"):
        collection.search(leaves(0), (500, 0, 600, 100))
    assert collection.search(leaves(0), (-20, 50, 900, 250)).box == (0, 50, 400, 250)


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        (3, r"collection.image\(3\)"),
        (["a.jpg", "b.jpg"], "search_many"),
        (None, "not NoneType"),
        (np.ones(128, np.float32), "is an image"),
        (np.ones((1, 128), np.float32), "is an image"),
    ],
)
def test_what_is_no_image_is_refused_with_advice(collection, query, advice):
    with pytest.raises(cbir.UsageError, match=advice):
        collection.search(query)


def test_an_image_of_another_collection_is_refused(collection, tmp_path, build):
    other = build(write_scenes(tmp_path / "images", [20]), tmp_path / "workspace")
    with pytest.raises(cbir.UsageError, match="another collection"):
        collection.search(other.image(0))
    assert other.search(other.image(0))[0].path == other.image(0).path


def test_several_images_are_looked_up_as_one_is(collection):
    wanted = ["scene-2/view-1.jpg", 0]
    assert collection.images(wanted) == [collection.image(each) for each in wanted]
