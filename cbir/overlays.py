"""Overlays: a watermark, date stamp, colour chart or frame that many unrelated images share.

A footprint is the cells of a 16×16 grid that some points lie in, as 256 bits in four uint64. Like
the points, the grid spans the image's longer side.
"""

from typing import NamedTuple

import numpy as np

from cbir.graph import Adjacency, components, edge_ends
from cbir.jit import Array, frozen, kernel
from cbir.verification import MATCH_INLIERS

_STRANGERS = 5  # unrelated scenes that must share a region before it is an overlay
_SMALL = 0.15  # of an image's cells
_CENTRE_SHARE = 0.3  # of the cells away from the border: more than any overlay covers
_COPY_SHARE = 0.25  # of an image's features: so many agree only between copies
_SQUARE = 0.02  # radians: an axis that turns less than this was stamped on, not seen by a camera
_SAME_PLACE = 0.05  # of an image's width and height
_WITHIN = 0.7  # of a fit's inliers, for it to rest on an overlay
_RIGID = 0.015  # the most stretch or shear between two prints of one overlay
_SPREADING = 3  # rounds


class Overlays(NamedTuple):
    regions: Array  # (ids, 4) uint64: each image's footprint of overlays
    edges: Array  # (edges,) bool: whether each rests on one


def find_overlays(graph: Adjacency, shapes: Array, features: Array) -> Overlays:
    """`shapes`, (ids, 2), are widths and heights over the longer side; `features` are counts.

    The edges that no overlay could have made give provisional scenes. A region through which an
    image is linked to many other such scenes is an overlay, as is one that recurs at the same
    place in many images of any other scene. So is whatever matches an overlay.
    """
    ends, prints = edge_ends(graph), footprints(frozen(graph.starts), frozen(graph.points))
    inner = _middles(shapes)[ends]
    share = _cells(prints) / (256 * shapes[ends].prod(axis=2))
    central = _cells(prints & inner) / _cells(inner).clip(1)
    (a, b), (c, d) = graph.transform[:, :, :2].transpose(1, 2, 0)
    square = (abs(c) < _SQUARE * a) | (abs(b) < _SQUARE * d)
    suspect = (square | (share.max(axis=1) < _SMALL)) & (central.max(axis=1) < _CENTRE_SHARE)
    suspect &= graph.inliers < _COPY_SHARE * features[ends].max(axis=1)
    plain, suspect = ~suspect & ~graph.faint, suspect & ~graph.faint
    strong = graph.inliers >= MATCH_INLIERS
    telling = suspect & strong & (np.hypot(a - d, b + c) < _RIGID * np.hypot(a + d, b - c))
    places = _centroids(graph.starts, graph.points).reshape(-1, 2, 2) / shapes[ends]
    stamped = square & (abs(places[:, 0] - places[:, 1]).max(axis=1) < _SAME_PLACE)

    def given(related: Array) -> Overlays:
        scenes = components(ends[related], len(shapes))
        regions = _shared_regions(graph, prints, telling, stamped, scenes)
        resting = np.zeros(len(ends), bool)
        for _ in range(_SPREADING if regions.any() else 0):
            spreading = resting & suspect & (scenes[ends[:, 0]] != scenes[ends[:, 1]])
            regions = _spread(graph.starts, graph.points, ends, regions, spreading)
            resting = _rests(
                _share_inside(graph.starts, graph.points, ends, regions), graph.inliers
            )
        return Overlays(regions, resting)

    found = given(plain)
    # Distant views of one building look like strangers too, until their other edges are counted.
    return given(plain | (strong & ~found.edges)) if found.edges.any() else found


def rests_on(region: Array, points: Array) -> bool:
    """Whether a fit's inliers, (n, 2), owe too much to an image's footprint of overlays."""
    x, y = (points * 16).astype(int).clip(0, 15).T
    cells = np.unpackbits(region.view(np.uint8), bitorder="little")
    return bool(_rests(cells[16 * y + x].mean(), len(points)))


def _rests(share: Array, inliers: Array | int) -> Array:
    resting: Array = (share >= _WITHIN) | (share > 0.2) & ((1 - share) * inliers < MATCH_INLIERS)
    return resting


def _cells(prints: Array) -> Array:
    counts: Array = np.bitwise_count(prints).sum(axis=-1)
    return counts


def _middles(shapes: Array) -> Array:
    """For each shape, the footprint of the cells away from its border."""
    distinct, which = np.unique(shapes.round(2).clip(0.01), axis=0, return_inverse=True)
    centres = (np.mgrid[:16, :16][::-1].reshape(2, 256) + 0.5) / 16
    cells = (abs(centres / distinct[:, :, None] - 0.5) < 0.33).all(axis=1)
    middles: Array = np.packbits(cells, axis=1, bitorder="little").view(np.uint64)[which]
    return middles


@kernel
def _centroids(starts: Array, points: Array) -> Array:
    out = np.zeros((len(starts) - 1, 4), np.float32)
    for edge in range(len(out)):
        for i in range(starts[edge], starts[edge + 1]):
            for k in range(4):
                out[edge, k] += points[i, k] / (256 * (starts[edge + 1] - starts[edge]))
    return out


@kernel
def footprints(starts: Array, points: Array) -> Array:
    """Of every edge's inliers, in its source and in its target: (edges, 2, 4)."""
    out = np.zeros((len(starts) - 1, 2, 4), np.uint64)
    for edge in range(len(out)):
        for i in range(starts[edge], starts[edge + 1]):
            for end in range(2):
                part, bit = _cell(points, i, end)
                out[edge, end, part] |= bit
    return out


@kernel
def _shared_regions(
    graph: Adjacency, prints: Array, telling: Array, stamped: Array, scenes: Array
) -> Array:
    regions = np.zeros((len(scenes), 4), np.uint64)
    seen, counts = np.empty((256, _STRANGERS), np.int64), np.empty(256, np.int64)
    for image in range(len(scenes)):
        counts[:] = 0
        for row in range(graph.first[image], graph.first[image + 1]):
            edge, scene = graph.edge[row], scenes[graph.neighbour[row]]
            stranger = -1 - graph.neighbour[row] if stamped[edge >> 1] else scene
            for cell in range(256 if telling[edge >> 1] and scene != scenes[image] else 0):
                bit = np.uint64(1) << np.uint64(cell & 63)
                new = counts[cell] < _STRANGERS and prints[edge >> 1, edge & 1, cell >> 6] & bit > 0
                for k in range(counts[cell] if new else 0):
                    new &= seen[cell, k] != stranger
                if new:
                    seen[cell, counts[cell]] = stranger
                    counts[cell] += 1
                    if counts[cell] == _STRANGERS:
                        regions[image, cell >> 6] |= bit
    return regions


@kernel
def _cell(points: Array, row: int, end: int) -> tuple[int, np.uint64]:
    """Where a footprint keeps a point's cell: which of its numbers, and which bit."""
    cell = (points[row, 2 * end + 1] >> 4) * 16 + (points[row, 2 * end] >> 4)
    return cell >> 6, np.uint64(1) << np.uint64(cell & 63)


@kernel
def _spread(starts: Array, points: Array, ends: Array, regions: Array, chosen: Array) -> Array:
    """The regions, with each inlier of the `chosen` edges whose other end lies in one."""
    out = regions.copy()
    for edge in range(len(ends)):
        for i in range(starts[edge], starts[edge + 1] if chosen[edge] else 0):
            for end in range(2):
                part, bit = _cell(points, i, end)
                if regions[ends[edge, end], part] & bit:
                    part, bit = _cell(points, i, 1 - end)
                    out[ends[edge, 1 - end], part] |= bit
    return out


@kernel
def _share_inside(starts: Array, points: Array, ends: Array, regions: Array) -> Array:
    """Of each edge's inliers, the share in the region of either end."""
    shares = np.zeros(len(ends))
    for edge in range(len(ends)):
        for i in range(starts[edge], starts[edge + 1]):
            inside = np.uint64(0)
            for end in range(2):
                part, bit = _cell(points, i, end)
                inside |= regions[ends[edge, end], part] & bit
            shares[edge] += (inside > 0) / (starts[edge + 1] - starts[edge])
    return shares
