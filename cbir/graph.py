"""The match graph: verified edges between images, and their adjacency for search.

Positions and transforms are in units of each image's longer side.
"""

from typing import NamedTuple

import numpy as np

from cbir.jit import Array
from cbir.verification import LEAST_INLIERS, Fit

EDGE_POINTS = 128  # inliers whose places an edge keeps


class Edges(NamedTuple):
    """One row for each transform verified between two images. A pair can have several."""

    source: Array  # (edges,) int32
    target: Array  # (edges,) int32
    inliers: Array  # (edges,) int32
    transform: Array  # (edges, 2, 3) float32: from the source to the target
    starts: Array  # (edges + 1,) int64: each edge's rows in `points`
    points: Array  # (n, 4) uint8: a sample of inliers; x, y in the source, then the target, of 256


class Pairs(NamedTuple):
    """One row for each image and each of its candidates, verified or not."""

    ends: Array  # (pairs, 2) int32
    similarity: Array  # float32, by ASMK*
    matches: Array  # uint16: features of the same word that match; 0 if the pair was not tried
    survivors: Array  # uint16: those that meet the area-ratio constraint
    doubtful: Array  # uint16: the inliers of a fit that was too doubtful to make an edge, or 0


class Adjacency(NamedTuple):
    """Every edge from both its ends. Image i's are rows `first[i]` to `first[i + 1]`."""

    first: Array  # (images + 1,) int64
    neighbour: Array  # (rows,) int32
    edge: Array  # (rows,) int32: twice the edge's number, plus 1 if seen from its target
    inliers: Array  # the rest is as in `Edges`
    transform: Array
    starts: Array
    points: Array

    @property
    def faint(self) -> Array:
        """Flags the edges that are mere guesses, and serve only to rank."""
        flags: Array = self.inliers < LEAST_INLIERS
        return flags


def adjacency(edges: Edges, alive: Array) -> Adjacency:
    """Link the images that are `alive`, a flag for every id.

    A pair that was verified from both ends keeps the edges of the end that found more inliers.
    """
    source, target = edges.source.astype(np.int64), edges.target.astype(np.int64)
    directed, which = np.unique(source * len(alive) + target, return_inverse=True)
    strength = np.bincount(which, edges.inliers, len(directed))
    one, other = np.divmod(directed, len(alive))
    pair = np.minimum(one, other) * len(alive) + np.maximum(one, other)
    order = np.lexsort((-strength, pair))
    chosen = np.zeros(len(directed), bool)
    chosen[order[np.unique(pair[order], return_index=True)[1]]] = True
    kept = chosen[which] & alive[source] & alive[target]

    sizes = np.diff(edges.starts)
    ends = np.column_stack([source[kept], target[kept]])
    rows = np.argsort(ends.ravel(), kind="stable")
    return Adjacency(
        np.searchsorted(ends.ravel()[rows], np.arange(len(alive) + 1)),
        ends[:, ::-1].ravel()[rows].astype(np.int32),
        rows.astype(np.int32),
        edges.inliers[kept],
        edges.transform[kept],
        np.concatenate([[0], np.cumsum(sizes[kept])]),
        edges.points[np.repeat(kept, sizes)],
    )


def edge_of(source: int, target: int, fit: Fit) -> tuple[tuple[int, int, int], Array, Array]:
    """The little that is kept of a fit."""
    inliers = fit.points
    sample = inliers[:: -(-len(inliers) // EDGE_POINTS)]
    points = (sample * 256).clip(0, 255).astype(np.uint8)
    return (source, target, fit.inliers), fit.transform[:2], points


def edges_of(rows: list[tuple[tuple[int, int, int], Array, Array]]) -> Edges:
    ends, transforms = [row[0] for row in rows], [row[1] for row in rows]
    points = [np.empty((0, 4), np.uint8), *(row[2] for row in rows)]
    sources, targets, counts = np.array(ends, np.int32).reshape(-1, 3).T.copy()
    return Edges(
        sources,
        targets,
        counts,
        np.array(transforms, np.float32).reshape(-1, 2, 3),
        np.cumsum([len(sample) for sample in points]),
        np.concatenate(points),
    )


def inward_transforms(graph: Adjacency, rows: Array) -> Array:
    """For some rows of one image, the transforms from each neighbour to it: (rows, 3, 3)."""
    edge, from_target = np.divmod(graph.edge[rows], 2)
    transforms = np.tile(np.eye(3), (len(edge), 1, 1))
    transforms[:, :2] = graph.transform[edge]
    return np.where(from_target[:, None, None], transforms, np.linalg.inv(transforms))


def edge_ends(graph: Adjacency) -> Array:
    """Every edge's source and target: (edges, 2)."""
    ends = np.empty(len(graph.edge), np.int32)
    ends[graph.edge ^ 1] = graph.neighbour
    return ends.reshape(-1, 2)


def components(ends: Array, count: int) -> Array:
    """For each of `count` ids, the number of its connected component under pairs, (n, 2)."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(ends), bool), ends.T), (count, count))
    labels: Array = csgraph.connected_components(links, directed=False)[1]
    return labels
