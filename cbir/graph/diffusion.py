"""Diffusion that follows the object: spread a query's evidence along the match graph.

The query's box is carried from the verified results along edges. Only edges whose inliers lie
in the box count, or a search for a poster would return every picture of the street where it hung.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    FloatArray,
    Int32Array,
    Int64Array,
    IntArray,
)
from cbir.coordinates import SideUnits
from cbir.graph.edges import TARGET, Adjacency, edge_number, near_end
from cbir.jit import frozen, kernel
from cbir.spatial.verification import MATCH_INLIERS


@dataclass(frozen=True)
class DiffusionOptions:
    link_hops: int = 2
    """Edges in a chain that is called a match. The box drifts a little at each."""

    link_inliers: int = 6
    """In the box, on each edge of such a chain: as many as a fit needs to be more than a guess."""

    link_margin: float = 0.05
    """Of the box: how far such a chain may stray from its previous inliers.

    Elsewhere the transform is a guess, and may point at another object.
    """

    ranking_inliers: int = 3
    """In the box, on an edge that only ranks. Fewer may have fallen there by chance."""

    alpha: float = 0.9
    """The share of its score that an image takes from its neighbours, rather than the query."""

    rounds: int = 20
    """Of spreading. The order of the scores hardly changes after so many."""

    most_reached: int = 4000
    """Images. This bounds the time of a query, however large its scene."""

    chance_rank: int = 20
    """Among the images that are no match, the score at this rank is taken for mere chance."""


_DEFAULTS = DiffusionOptions()


class _Passage(NamedTuple):
    """What an edge needs for the box to be carried over it."""

    inliers: int
    inliers_in_box: int
    margin: float  # of the box: those count only so near to where the evidence lay so far
    most_reached: int


class Seeds(NamedTuple):
    """The images that agreed with the query directly."""

    images: Int32Array  # (n,)
    inliers: Float32Array  # (n,)
    matched: BoolArray  # (n,): verified, rather than merely likely
    transforms: Float64Array  # (n, 3, 3): affine, from the query to each
    extents: FloatArray  # (n, 4): the bounding box of each one's inliers in the query


class Reached(NamedTuple):
    """The images that the box was carried to, the seeds among them."""

    images: IntArray
    scores: FloatArray
    hops: Int64Array  # from a verified image over strong edges: 0, 1 or 2; -1 if not so linked
    parents: Int32Array  # the row from which each was reached; -1 for a seed
    transforms: Float64Array  # (n, 3, 3): from the query to each

    def chain(self, row: int) -> list[int]:
        """The images through which a row was reached, from its seed on."""
        parent = self.parents[row]
        return [] if parent < 0 else [*self.chain(parent), int(self.images[parent])]


def diffuse(
    graph: Adjacency,
    seeds: Seeds,
    box: SideUnits,
    barred: BoolArray,
    options: DiffusionOptions = _DEFAULTS,
) -> Reached:
    """Rank by f ← α·W·f + (1 − α)·y, with y the weights of the seeds' inliers.

    `box` is x1, y1, x2, y2 in the query. W holds the weights of the edges' inliers within it,
    normalised symmetrically. The edges flagged as `barred` are left out.
    """
    room = options.most_reached + len(seeds.images)
    walk = _Walk(
        np.zeros(len(graph.first) - 1, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.int32),
        np.empty((room, 3, 3)),
        np.empty((room, 4)),
        frozen(barred),
    )

    def plant(chosen: BoolArray, count: int) -> int:
        chosen = chosen & (walk.rows[seeds.images] == 0)
        span = slice(count, count + int(chosen.sum()))
        walk.images[span], walk.parents[span] = seeds.images[chosen], -1
        walk.transforms[span] = seeds.transforms[chosen]
        walk.extents[span] = seeds.extents[chosen]
        walk.rows[walk.images[span]] = np.arange(span.start, span.stop) + 1
        return int(span.stop)

    linking = _Passage(
        MATCH_INLIERS, options.link_inliers, options.link_margin, options.most_reached
    )
    ranking = _Passage(0, options.ranking_inliers, 1.0, options.most_reached)
    hops = np.full(room, -1)
    start, count = 0, plant(seeds.matched, 0)
    hops[:count] = 0
    for hop in range(1, options.link_hops + 1):
        start, count = count, _step(graph, box, walk, start, count, linking)
        hops[start:count] = hop
    start, count = 0, plant(~seeds.matched, count)
    while start < count:
        start, count = count, _step(graph, box, walk, start, count, ranking)

    evidence = np.zeros(count)
    evidence[walk.rows[seeds.images] - 1] = _weight(seeds.inliers)
    rows, columns, inliers = _weights(graph, box, walk, count, options.ranking_inliers)
    weights = _normalised(rows, columns, _weight(inliers), count)
    scores = _iterate(rows, columns, weights, evidence, options.alpha, options.rounds)
    return Reached(
        walk.images[:count], scores, hops[:count], walk.parents[:count], walk.transforms[:count]
    )


def prominence(
    scores: FloatArray, floor: FloatArray, options: DiffusionOptions = _DEFAULTS
) -> Float64Array:
    """A ranking method's own `scores`, in the units of diffusion.

    An image that does not verify can still stand far out in the first ranking, and is then a
    better guess than one that weak edges barely reach. `floor` holds the best scores of images
    that are no match, in order: most of those are chance.
    """
    chance = floor[: options.chance_rank + 1][-1] if len(floor) else scores.min()
    weights: Float64Array = 0.01 * (scores.clip(0).astype(float) / max(chance, 1e-9)) ** 4
    return weights


class _Walk(NamedTuple):
    rows: Int32Array  # for every id: 1 + its row in the arrays below, or 0 if it is not reached
    images: Int32Array
    parents: Int32Array
    transforms: Float64Array
    extents: Float64Array
    barred: BoolArray


def _weight(inliers: FloatArray) -> FloatArray:
    """Any three matches fit an affine map, so those are next to no evidence."""
    weights: FloatArray = np.sqrt(np.maximum(inliers - 3, 0.25))
    return weights


def _normalised(
    rows: Int32Array, columns: Int32Array, weights: FloatArray, count: int
) -> Float64Array:
    degrees = np.bincount(rows, weights, count) + np.bincount(columns, weights, count)
    normalised: Float64Array = weights / np.sqrt(degrees[rows] * degrees[columns])
    return normalised


@kernel
def _iterate(
    rows: Int32Array,
    columns: Int32Array,
    weights: Float64Array,
    evidence: Float64Array,
    alpha: float,
    rounds: int,
) -> Float64Array:
    scores = evidence.copy()
    for _ in range(rounds):
        spread = np.zeros(len(scores))
        for i in range(len(rows)):
            spread[rows[i]] += weights[i] * scores[columns[i]]
            spread[columns[i]] += weights[i] * scores[rows[i]]
        for i in range(len(scores)):
            scores[i] = alpha * spread[i] + (1 - alpha) * evidence[i]
    return scores


@kernel
def _in_box(
    graph: Adjacency, row: int, box: FloatArray, t: Float64Array, least: int, extent: Float64Array
) -> float:
    """How many of an edge's inliers lie in the box, which `t` takes to the edge's near end.

    An edge keeps a sample of its inliers, so this is an estimate; it is 0 unless `least` of the
    sample are inside. `extent` receives their bounding box in the query.
    """
    edge, end = edge_number(graph.edge[row]), 2 * near_end(graph.edge[row])
    f = np.float32
    det, u, v = t[0, 0] * t[1, 1] - t[0, 1] * t[1, 0], 0.5 - 256 * t[0, 2], 0.5 - 256 * t[1, 2]
    a, b, c, d = (
        t[1, 1] / det / 256,
        -t[0, 1] / det / 256,
        -t[1, 0] / det / 256,
        t[0, 0] / det / 256,
    )
    xs, ys = (f(a), f(b), f(a * u + b * v)), (f(c), f(d), f(c * u + d * v))
    x1, y1, x2, y2 = f(box[0]), f(box[1]), f(box[2]), f(box[3])
    inside, left, top, right, bottom = 0, x2, y2, x1, y1
    sample = graph.points[graph.starts[edge] : graph.starts[edge + 1]].ravel()[end:]
    for i in range((len(sample) + 3) // 4):
        across, down = f(sample[4 * i]), f(sample[4 * i + 1])
        x, y = xs[0] * across + xs[1] * down + xs[2], ys[0] * across + ys[1] * down + ys[2]
        within = (x1 < x) & (x < x2) & (y1 < y) & (y < y2)
        inside += 1 if within else 0
        left, top = min(left, x if within else x2), min(top, y if within else y2)
        right, bottom = max(right, x if within else x1), max(bottom, y if within else y1)
    extent[0], extent[1], extent[2], extent[3] = left, top, right, bottom
    if inside < least:
        return 0.0
    return float(inside * graph.inliers[edge] / (graph.starts[edge + 1] - graph.starts[edge]))


@kernel
def _carry(graph: Adjacency, row: int, before: Float64Array, out: Float64Array) -> None:
    """Extend the transform `before` over an edge."""
    t = graph.transform[edge_number(graph.edge[row])]
    a, b, e, c, d, f = t[0, 0], t[0, 1], t[0, 2], t[1, 0], t[1, 1], t[1, 2]
    if near_end(graph.edge[row]) == TARGET:
        det = a * d - b * c
        a, b, c, d = d / det, -b / det, -c / det, a / det
        e, f = -a * e - b * f, -c * e - d * f
    for k in range(3):
        out[0, k] = a * before[0, k] + b * before[1, k] + e * before[2, k]
        out[1, k] = c * before[0, k] + d * before[1, k] + f * before[2, k]
        out[2, k] = before[2, k]


@kernel
def _step(
    graph: Adjacency, box: SideUnits, walk: _Walk, start: int, stop: int, passage: _Passage
) -> int:
    """Reach the neighbours of rows `start` to `stop`, each by its best edge; count all rows."""
    least, margin = passage.inliers_in_box, passage.margin
    strength, count = np.zeros(len(walk.images)), stop
    focus, extent = np.empty(4), np.empty(4)
    for parent in range(start, stop):
        for k in range(2):
            reach = margin * (box[k + 2] - box[k])
            focus[k] = max(box[k], walk.extents[parent, k] - reach)
            focus[k + 2] = min(box[k + 2], walk.extents[parent, k + 2] + reach)
        image = walk.images[parent]
        for row in range(graph.first[image], graph.first[image + 1]):
            neighbour = graph.neighbour[row]
            at = walk.rows[neighbour] - 1
            if 0 <= at < stop or (at < 0 and count >= passage.most_reached):
                continue
            if walk.barred[edge_number(graph.edge[row])]:
                continue
            if graph.inliers[edge_number(graph.edge[row])] < passage.inliers:
                continue
            inliers = _in_box(graph, row, focus, walk.transforms[parent], least, extent)
            if inliers > 0 and at < 0:
                at, count = count, count + 1
                walk.images[at], walk.rows[neighbour] = neighbour, count
            if inliers > 0 and inliers > strength[at]:
                strength[at], walk.parents[at] = inliers, parent
                _carry(graph, row, walk.transforms[parent], walk.transforms[at])
                for k in range(4):
                    walk.extents[at, k] = extent[k]
    return count


@kernel
def _weights(
    graph: Adjacency, box: SideUnits, walk: _Walk, count: int, least: int
) -> tuple[Int32Array, Int32Array, Float64Array]:
    """The edges among the rows reached, with their inliers in the box at the earlier row."""
    most = 0
    for image in walk.images[:count]:
        most += graph.first[image + 1] - graph.first[image]
    rows, columns, weights = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most)
    kept, extent = 0, np.empty(4)
    for at in range(count):
        image = walk.images[at]
        for row in range(graph.first[image], graph.first[image + 1]):
            other = walk.rows[graph.neighbour[row]] - 1
            if other > at and not walk.barred[edge_number(graph.edge[row])]:
                rows[kept], columns[kept] = at, other
                weights[kept] = _in_box(graph, row, box, walk.transforms[at], least, extent)
                kept += weights[kept] > 0
    return rows[:kept], columns[:kept], weights[:kept]
