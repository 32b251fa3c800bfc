"""The match graph: verified edges between images, and their adjacency for search.

Positions and transforms are in units of each image's longer side.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from cbir.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    FloatArray,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt16Array,
)
from cbir.spatial.verification import LEAST_INLIERS, Fit

EDGE_POINTS = 128  # inliers whose places an edge keeps
SOURCE, TARGET = 0, 1  # the ends of an edge


class Edge(NamedTuple):
    """One row of `Edges`."""

    source: int
    target: int
    inliers: int
    transform: Float64Array
    points: UInt8Array


class Edges(NamedTuple):
    """One row for each transform verified between two images. A pair can have several."""

    source: Int32Array  # (edges,)
    target: Int32Array  # (edges,)
    inliers: Int32Array  # (edges,)
    transform: Float32Array  # (edges, 2, 3): from the source to the target
    starts: Int64Array  # (edges + 1,): each edge's rows in `points`
    points: (
        UInt8Array  # (n, 4) uint8: a sample of inliers; x, y in the source, then the target, of 256
    )

    @property
    def ends(self) -> Int32Array:
        return np.column_stack([self.source, self.target])

    def shares(self, flags: BoolArray) -> Float64Array:
        """Given a flag for each row of `points`, the share of each edge's that are set."""
        shares: Float64Array = np.add.reduceat(flags, self.starts[:-1], dtype=int) / np.diff(
            self.starts
        )
        return shares

    def where(self, kept: BoolArray) -> "Edges":
        sizes = np.diff(self.starts)
        return Edges(
            self.source[kept],
            self.target[kept],
            self.inliers[kept],
            self.transform[kept],
            np.concatenate([[0], np.cumsum(sizes[kept])]),
            self.points[np.repeat(kept, sizes)],
        )


class Pairs(NamedTuple):
    """One row for each image and each of its candidates, verified or not."""

    ends: Int32Array  # (pairs, 2)
    similarity: Float32Array  # by ASMK*
    matches: UInt16Array  # features of the same word that match; 0 if the pair was not tried
    survivors: UInt16Array  # those that meet the area-ratio constraint
    doubtful: UInt16Array  # the inliers of a fit that was too doubtful to make an edge, or 0


class Adjacency(NamedTuple):
    """Every edge from both its ends. Image i's are rows `first[i]` to `first[i + 1]`."""

    first: Int64Array  # (images + 1,)
    neighbour: Int32Array  # (rows,)
    edge: Int32Array  # (rows,): to be read by `edge_number` and `near_end`
    inliers: Int32Array  # the rest is as in `Edges`
    transform: Float32Array
    starts: Int64Array
    points: UInt8Array

    @property
    def faint(self) -> BoolArray:
        """Flags the edges that are mere guesses, and serve only to rank."""
        flags: BoolArray = self.inliers < LEAST_INLIERS
        return flags


# Kernels call these two as well. They are the stored format, so no cached kernel can outlive them.
@register_jitable  # type: ignore[untyped-decorator]
def edge_number(directed: Any) -> Any:
    """Which edge a value of `Adjacency.edge` stands for. It may be an array of them."""
    return directed >> 1


@register_jitable  # type: ignore[untyped-decorator]
def near_end(directed: Any) -> Any:
    """The end from which a value of `Adjacency.edge` sees its edge: SOURCE or TARGET."""
    return directed & 1


def joined(parts: Sequence[Edges]) -> Edges:
    sizes = np.concatenate([np.diff(part.starts) for part in parts])
    edges = Edges(*map(np.concatenate, zip(*parts, strict=True)))
    return edges._replace(starts=np.concatenate([[0], np.cumsum(sizes)]))


def among(edges: Edges, alive: BoolArray) -> BoolArray:
    """Flag the edges between images that are `alive`, a flag for every id."""
    flags: BoolArray = alive[edges.source] & alive[edges.target]
    return flags


def best_attempts(edges: Edges, second_look: BoolArray, on_overlay: BoolArray) -> BoolArray:
    """Flag the edges to keep, so that no transform is kept twice. The arguments flag edges too.

    A pair may be verified from both ends, and from each a second time. The attempt that found the
    most inliers is kept: once for the pair's overlays, and once for what else it shares.
    """
    low, high = np.sort(edges.ends, axis=1).astype(np.int64).T
    subjects = np.unique(low << 32 | high, return_inverse=True)[1] * 2 + on_overlay
    attempts = (edges.source > edges.target) + 2 * second_look
    strength = np.zeros((subjects.max(initial=0) + 1, 4), np.int32)
    np.add.at(strength, (subjects, attempts), edges.inliers)
    flags: BoolArray = strength.argmax(axis=1)[subjects] == attempts
    return flags


def adjacency(edges: Edges, count: int) -> Adjacency:
    """Link `count` ids by all of `edges`, which keep their order."""
    ends = edges.ends
    rows = np.argsort(ends.ravel(), kind="stable")
    return Adjacency(
        np.searchsorted(ends.ravel()[rows], np.arange(count + 1)),
        ends[:, ::-1].ravel()[rows].astype(np.int32),
        rows.astype(np.int32),
        edges.inliers,
        edges.transform,
        edges.starts,
        edges.points,
    )


def grid_points(points: FloatArray) -> UInt8Array:
    """From units of the longer side to the 256ths of it that an edge keeps."""
    return (points * 256).clip(0, 255).astype(np.uint8)


def edge_of(source: int, target: int, fit: Fit, sampled: bool = True) -> Edge:
    """The little that is kept of a fit."""
    inliers = fit.points
    step = ceil(len(inliers) / EDGE_POINTS) if sampled else 1
    return Edge(source, target, fit.inliers, fit.transform[:2], grid_points(inliers[::step]))


def edges_of(rows: Sequence[Edge]) -> Edges:
    points = [np.empty((0, 4), np.uint8), *(row.points for row in rows)]
    return Edges(
        np.array([row.source for row in rows], np.int32),
        np.array([row.target for row in rows], np.int32),
        np.array([row.inliers for row in rows], np.int32),
        np.array([row.transform for row in rows], np.float32).reshape(-1, 2, 3),
        np.cumsum([len(sample) for sample in points]),
        np.concatenate(points),
    )


def inward_transforms(graph: Adjacency, rows: Int64Array) -> Float64Array:
    """For some rows of one image, the transforms from each neighbour to it: (rows, 3, 3)."""
    edge, from_target = edge_number(graph.edge[rows]), near_end(graph.edge[rows]) == TARGET
    transforms = np.tile(np.eye(3), (len(edge), 1, 1))
    transforms[:, :2] = graph.transform[edge]
    return np.where(from_target[:, None, None], transforms, np.linalg.inv(transforms))


def edge_ends(graph: Adjacency) -> Int32Array:
    """Every edge's source and target: (edges, 2)."""
    ends = np.empty((len(graph.inliers), 2), np.int32)
    far_end = TARGET - near_end(graph.edge)
    ends[edge_number(graph.edge), far_end] = graph.neighbour
    return ends
