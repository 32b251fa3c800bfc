from collections import Counter

import numpy as np
import pytest

from cbir.graph import grouping
from cbir.graph.edges import Edge, Pairs, adjacency, edges_of
from cbir.graph.footprints import footprints
from cbir.graph.near_copies import varied
from cbir.graph.pairing import choose_pairs
from cbir.options import GroupOptions
from cbir.spatial import area_ratio
from cbir.spatial.affine_fit import Matches


def random_links(seed, count=30):
    rng = np.random.default_rng(seed)
    ends = rng.integers(count, size=(count, 2))
    ends = ends[ends[:, 0] != ends[:, 1]]
    return grouping.strongest(ends, rng.random(len(ends)))


@pytest.mark.parametrize("seed", range(5))
def test_the_forest_is_what_the_papers_growing_gives(seed):
    links = random_links(seed)
    left, grown = dict(zip(map(frozenset, links.ends.tolist()), links.weights, strict=True)), set()
    while left:
        inside = set(max(left, key=left.get))
        grown.add(frozenset(inside))
        while reaching := [pair for pair in left if len(pair & inside) == 1]:
            grown.add(best := max(reaching, key=left.get))
            inside |= best
        left = {pair: weight for pair, weight in left.items() if not pair & inside}
    forest = grouping.forest(links, 30)
    assert {frozenset((i, p)) for i, p in enumerate(forest.parent.tolist()) if p >= 0} == grown
    assert grown <= set(map(frozenset, choose_pairs(links, forest, links)))


def groups_from(edges, doubtful=()):
    """The verified groups, given (image, image, inliers) for edges and for doubtful fits."""
    points = np.random.default_rng(0).integers(256, size=(99, 4), dtype=np.uint8)
    graph = adjacency(edges_of([Edge(*edge, np.eye(3)[:2], points) for edge in edges]), 9)
    table = np.array(doubtful, np.int32).reshape(-1, 3)
    pairs = Pairs(table[:, :2], *[table[:, 2]] * 4)
    prints, usable = footprints(graph.starts, graph.points), np.ones(len(edges), bool)
    hints = grouping.hints_of(graph, usable, pairs, GroupOptions())
    links = grouping.verified_links(graph, prints, usable, hints, GroupOptions())
    centre = grouping.forest(links, 9).centre
    return sorted(np.flatnonzero(centre == c).tolist() for c, n in Counter(centre).items() if n > 1)


TWO = [(0, 1, 90), (1, 2, 90), (3, 4, 90), (4, 5, 90)]


def test_one_weak_edge_adds_an_image_but_joins_no_scenes():
    assert groups_from([*TWO, (2, 3, 20), (5, 6, 20)]) == [[0, 1, 2], [3, 4, 5, 6]]
    assert groups_from([*TWO, (2, 3, 40)]) == [[0, 1, 2, 3, 4, 5]]
    assert groups_from([*TWO, (2, 3, 11), (2, 4, 11)]) == [[0, 1, 2, 3, 4, 5]]


def test_doubtful_fits_bear_out_a_weak_edge_between_two_sides_of_a_building():
    assert groups_from([*TWO, (2, 3, 23)], [(2, 4, 28)]) == [[0, 1, 2, 3, 4, 5]]
    assert groups_from([*TWO, (2, 3, 23)], [(2, 4, 9)]) == [[0, 1, 2], [3, 4, 5]]


def test_hints_adopt_a_lone_image_only_if_they_point_one_way():
    one_way = [(6, 0, 18), (6, 1, 18)]
    assert groups_from(TWO, one_way) == [[0, 1, 2, 6], [3, 4, 5]]
    for hints in ([*one_way, (6, 3, 19)], [(6, 0, 60)], [(3, 0, 30), (3, 1, 30)]):
        assert groups_from(TWO, hints) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("seed", range(5))
def test_the_area_ratio_keeps_the_matches_of_an_affine_map(seed):
    rng = np.random.default_rng(seed)
    points, wrong = rng.uniform(0, 800, (2, 90)), np.arange(90) % 3 == 2
    mapped = (np.eye(2) + rng.uniform(-0.3, 0.3, (2, 2))) @ points + rng.normal(0, 0.5, (2, 90))
    mapped[:, wrong] = rng.uniform(0, 800, (2, 30))
    kept = area_ratio.survivors(Matches(*map(np.float32, (points, mapped, *np.zeros((2, 90))))))
    assert kept[~wrong].all()
    assert kept[wrong].sum() <= 2


@pytest.mark.parametrize("seed", range(10))
def test_candidates_are_the_best_with_few_of_a_family(seed):
    rng = np.random.default_rng(seed)
    scores = rng.integers(40, size=200).astype(np.float32)
    leaders = np.where(rng.random(200) < 0.7, rng.integers(3, size=200), np.arange(200))
    leaders[:3], taken, expected = range(3), Counter(), []
    for image in np.argsort(-scores, kind="stable"):
        taken[leaders[image]] += leaders[image] != image
        if scores[image] and (leaders[image] == image or taken[leaders[image]] <= 6):
            expected.append(image)
    assert varied(scores, leaders.astype(np.int32), 30).images.tolist() == expected[:30]
