import numpy as np

from cbir.graph.diffusion import DiffusionOptions, Seeds, diffuse
from cbir.graph.edges import Edges, adjacency, among, best_attempts

BOX = np.array([0.1, 0.1, 0.3, 0.3])


def edges(*rows):
    """Each row: source, target, inliers, their x in the source, and the shift to the target."""
    source, target, inliers, x, shift = map(np.array, zip(*rows, strict=True))
    transforms = np.array([[[1, 0, s], [0, 1, 0]] for s in shift], np.float32)
    points = np.repeat(np.c_[x, 0 * x + 0.2, x + shift, 0 * x + 0.2] * 256, inliers, axis=0)
    starts = np.cumsum([0, *inliers])
    return Edges(*np.int32([source, target, inliers]), transforms, starts, points.astype(np.uint8))


def from_image_0(graph, count, **options):
    seeds = Seeds(np.int32([0]), np.float32([49]), np.array([True]), np.eye(3)[None], BOX[None])
    return diffuse(
        adjacency(graph, count),
        seeds,
        BOX,
        np.zeros(len(graph.source), bool),
        DiffusionOptions(**options),
    )


def test_the_box_is_carried_either_way_along_edges_and_matches_stop_at_two():
    reached = from_image_0(
        edges((0, 1, 20, 0.2, 0.3), (2, 1, 20, 0.7, -0.2), (2, 3, 20, 0.7, 0)), 4
    )
    assert reached.images.tolist() == [0, 1, 2, 3]
    assert reached.hops.tolist() == [0, 1, 2, -1]
    np.testing.assert_allclose(reached.transforms[:, 0, 2], [0, 0.3, 0.5, 0.5], atol=1e-6)


def test_options_set_how_far_matches_and_ranking_go():
    chain = edges(*[(n, n + 1, 20, 0.2, 0) for n in range(5)])
    assert from_image_0(chain, 6, link_hops=1, most_reached=4).hops.tolist() == [0, 1, -1, -1]


def test_edges_elsewhere_in_the_image_are_not_followed_and_weak_ones_only_rank():
    reached = from_image_0(edges((0, 1, 100, 0.8, 0), (0, 2, 4, 0.2, 0)), 3)
    assert dict(zip(reached.images, reached.hops, strict=True)) == {0: 0, 2: -1}


def test_scores_agree_with_the_formula():
    reached = from_image_0(edges((0, 1, 19, 0.2, 0), (1, 2, 12, 0.2, 0), (0, 2, 28, 0.2, 0)), 3)
    weights = np.array([[0, 4, 5], [4, 0, 3], [5, 3, 0]])
    weights = weights / np.sqrt(np.outer(weights.sum(0), weights.sum(0)))
    f = y = np.sqrt([49 - 3, 0, 0])
    for _ in range(20):
        f = 0.9 * weights @ f + 0.1 * y
    np.testing.assert_allclose(reached.scores, f[reached.images])


def test_adjacency_keeps_the_stronger_direction_and_drops_the_removed():
    given = edges((0, 1, 10, 0.2, 0), (1, 0, 12, 0.2, 0), (1, 0, 8, 0.6, 0), (1, 2, 30, 0.2, 0))
    given = given.where(among(given, np.array([True, True, False])))
    never = np.zeros(3, bool)
    graph = adjacency(given.where(best_attempts(given, never, never)), 3)
    assert graph.inliers.tolist() == [12, 8]
    assert graph.first.tolist() == [0, 2, 4, 4]
    assert graph.neighbour.tolist() == [1, 1, 0, 0]
