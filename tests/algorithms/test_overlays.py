"""Each test of an overlay, on edges and matches that are made for it."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from cbir.extractor.features import pack_frames
from cbir.graph.edges import Edge, edges_of, grid_points
from cbir.graph.overlay_finding import Images, InPlace, find_overlays
from cbir.graph.overlays import resting_edges
from cbir.graph.stamps import Picture, fit_in_place, is_whole_picture
from cbir.spatial.verification import Verifier, View
from cbir.vocabulary.signatures import Signed

COUNT = 10
RNG = np.random.default_rng(0)
MARK = RNG.uniform((0.3, 0.45), (0.7, 0.55), (60, 2))  # across the middle
CORNER = RNG.uniform(0.03, 0.15, (40, 2))
SCENE = RNG.uniform(0.1, 0.8, (60, 2))
STILL = np.eye(3)[:2]
MOVED = np.array([[0.9, 0.1, 0], [-0.15, 0.95, 0.15]])


def shifted(x, y=0):
    return np.array([[1, 0, x], [0, 1, y]])


def edge(source, target, points, transform=STILL):
    carried = points @ transform[:, :2].T + transform[:, 2]
    return Edge(source, target, len(points), transform, grid_points(np.hstack([points, carried])))


def overlays(stamps=(), edges=(), copies=()):
    frames = np.zeros((1, 4), np.uint16)
    images = Images(np.ones((COUNT, 2)), np.full(COUNT, 2000), lambda image: frames)
    copies = np.array(copies, int).reshape(-1, 2)
    in_place = InPlace(edges_of(stamps), copies, np.zeros(len(edges), bool))
    return find_overlays(edges_of(edges), in_place, images)


def carriers(*given, **more):
    found = overlays(*given, **more)
    return [image for image in range(COUNT) if found.of(image)]


TRIANGLE = [edge(0, 1, MARK), edge(1, 2, MARK), edge(2, 0, MARK)]


def test_a_stamp_on_which_three_pictures_agree_is_a_mark_and_a_chain_of_two_is_not():
    assert carriers(TRIANGLE) == [0, 1, 2]
    assert carriers(TRIANGLE[:2]) == []


def test_two_pictures_share_a_mark_only_if_they_agree_weakly_and_to_the_pixel():
    assert carriers([edge(0, 1, MARK[:12])]) == [0, 1]
    assert carriers([edge(0, 1, MARK[:12], shifted(0.015))]) == []
    assert carriers([edge(0, 1, MARK)]) == []


def test_photos_of_a_landmark_that_agree_in_place_by_chance_carry_no_mark():
    assert carriers(TRIANGLE, [edge(image, 5, SCENE, MOVED) for image in range(3)]) == []


def test_what_a_camera_sees_from_another_side_is_no_mark():
    assert carriers(TRIANGLE, [edge(0, 5, MARK, MOVED), edge(1, 6, MARK, MOVED)]) == []


def test_the_frames_of_a_time_lapse_carry_no_mark():
    assert carriers(TRIANGLE, copies=[(0, 5), (5, 1), (1, 6), (6, 2)]) == []


def test_whatever_matches_a_mark_is_one_too():
    assert carriers(TRIANGLE, [edge(2, 7, MARK, shifted(0.1, 0.3))]) == [0, 1, 2, 7]


def insets(pairs):
    """The same small thing, a little further right in each image."""
    return [edge(a, b, np.add(CORNER, (0.1 * a, 0)), shifted(0.1 * (b - a))) for a, b in pairs]


def test_a_small_thing_in_any_place_is_an_overlay_once_it_links_five_scenes_to_one_another():
    assert carriers(edges=insets(combinations(range(5), 2))) == [0, 1, 2, 3, 4]
    assert carriers(edges=insets(combinations(range(4), 2))) == []
    assert carriers(edges=insets(pairwise(range(8)))) == []


def test_a_small_thing_within_one_scene_is_no_overlay():
    views = [edge(image, 9, SCENE, MOVED) for image in range(6)]
    assert carriers(edges=insets(combinations(range(6), 2)) + views) == []


@pytest.mark.parametrize(
    ("points", "transform", "rests"),
    [
        (MARK, STILL, True),
        (MARK[:12] + 0.006, shifted(0.05), True),  # like letters, by other features
        (MARK[:12] + 0.006, MOVED, False),  # the scene, seen through the mark
        (SCENE, MOVED, False),
        (np.vstack([MARK, SCENE]), STILL, False),  # the scene agrees as well
    ],
)
def test_what_rests_on_a_mark(points, transform, rests):
    tried = edges_of([edge(0, 1, points, transform)])
    assert resting_edges(tried, overlays(TRIANGLE)).tolist() == [rests]


def pictures(shared, scale, shift, size):
    """Two pictures that each have 400 features of their own, or none, beside those `shared`."""
    rng, made = np.random.default_rng(1), []
    own = 0 if len(shared) > 200 else 400
    for n, (whole, points) in enumerate([((800, 600), shared), (size, shared * scale + shift)]):
        points = np.vstack([points, rng.uniform(0, whole, (own, 2))])
        frames = np.c_[points, np.full(len(points), 5 * scale**n), np.zeros(len(points))]
        words = np.arange(len(points), dtype=np.int32)
        words[len(shared) :] += 1000 * n
        signed = Signed(words, np.zeros((len(words), 2), np.uint64))
        signed = signed if n else Signed(*(part[:, None] for part in signed))
        made.append(
            Picture(View(pack_frames(frames, max(whole)), signed, float(max(whole))), whole)
        )
    return Verifier(made[0].view).tentative(made[1].view), *made


@pytest.mark.parametrize(
    ("scale", "shift", "size", "found"),
    [
        (1, (0, 0), (800, 600), True),
        (1, (200, 100), (1000, 700), True),  # of a fixed size, from the bottom right corner
        (0.5, (0, 0), (400, 500), True),  # in proportion to the width
        (1, (60, 0), (800, 600), False),
        (0.8, (0, 0), (800, 600), False),
    ],
)
def test_a_fit_is_in_place_only_as_a_program_would_put_it(scale, shift, size, found):
    tentative, query, image = pictures(MARK * 600, scale, shift, size)
    fit = fit_in_place(tentative, query, image)
    assert (fit is not None) == found
    assert not (fit and is_whole_picture(fit, query, image))


def test_a_copy_is_no_stamp():
    tentative, query, image = pictures(
        np.random.default_rng(2).uniform(0, (800, 600), (300, 2)), 1, 0, (800, 600)
    )
    assert is_whole_picture(fit_in_place(tentative, query, image), query, image)
