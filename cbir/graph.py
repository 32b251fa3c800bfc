"""The match graph: verified edges between images, and their adjacency for search.

Positions and transforms are in units of each image's longer side.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cbir.jit import Array
from cbir.verification import Fit

EDGE_POINTS = 128  # inliers whose places an edge keeps


class Edges(NamedTuple):
    """One row for each transform verified between two images. A pair can have several."""

    source: Array  # (edges,) int32
    target: Array  # (edges,) int32
    inliers: Array  # (edges,) int32
    transform: Array  # (edges, 2, 3) float32: from the source to the target
    starts: Array  # (edges + 1,) int64: each edge's rows in `points`
    points: Array  # (n, 4) uint8: a sample of inliers; x, y in the source, then the target, of 256


class Adjacency(NamedTuple):
    """Every edge from both its ends. Image i's are rows `first[i]` to `first[i + 1]`."""

    first: Array  # (images + 1,) int64
    neighbour: Array  # (rows,) int32
    edge: Array  # (rows,) int32: twice the edge's number, plus 1 if seen from its target
    inliers: Array  # the rest is as in `Edges`
    transform: Array
    starts: Array
    points: Array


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


def edges_of(fits: Iterable[tuple[int, int, Fit]]) -> Edges:
    """An edge for each source, target and fit between them."""
    ends, transforms, points = [], [], [np.empty((0, 4), np.uint8)]
    for source, target, fit in fits:
        ends.append((source, target, fit.inliers))
        transforms.append(fit.transform[:2])
        inliers = fit.points
        sample = inliers[:: -(-len(inliers) // EDGE_POINTS)]
        points.append((sample * 256).clip(0, 255).astype(np.uint8))
    sources, targets, counts = np.array(ends, np.int32).reshape(-1, 3).T.copy()
    return Edges(
        sources,
        targets,
        counts,
        np.array(transforms, np.float32).reshape(-1, 2, 3),
        np.cumsum([len(sample) for sample in points]),
        np.concatenate(points),
    )


def inward_transforms(graph: Adjacency, rows: slice) -> Array:
    """For some rows of one image, the transforms from each neighbour to it: (rows, 3, 3)."""
    edge, from_target = np.divmod(graph.edge[rows], 2)
    transforms = np.tile(np.eye(3), (len(edge), 1, 1))
    transforms[:, :2] = graph.transform[edge]
    return np.where(from_target[:, None, None], transforms, np.linalg.inv(transforms))
