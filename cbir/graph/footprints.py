"""Where in an image some inliers lie, finely and coarsely.

A *place* is a square of a 256×256 grid over the image's longer side, as one uint16. It is about
as fine as one feature. A *footprint* is the cells of a 16×16 grid that some places lie in, as 256
bits in four uint64.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt16Array,
    UInt64Array,
)
from cbir.extractor.features import POSITION_STEPS
from cbir.graph.edges import Edges, grid_points
from cbir.jit import kernel

CELLS = 16  # along the longer side


def places_at(points: UInt8Array) -> UInt16Array:
    """Of points on the fine grid, (n, 2) uint8, as an edge keeps them."""
    return np.asarray(points[:, 1].astype(np.uint16) << 8 | points[:, 0], np.uint16)


def feature_places(frames: UInt16Array) -> UInt16Array:
    """Of an image's packed frames."""
    return places_at(grid_points(frames[:, :2] / POSITION_STEPS))


def cells_of(places: UInt16Array) -> UInt16Array:
    """The number of each place's cell, row by row."""
    cells: UInt16Array = (places >> 12) * CELLS + (places >> 4) % CELLS
    return cells


def among_places(places: UInt16Array, chosen: UInt16Array) -> BoolArray:
    return np.isin(places, chosen, kind="table")


def packed(flags: BoolArray) -> UInt64Array:
    """From a flag for each cell, (..., 256), to footprints, (..., 4)."""
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint64)


def places_in(footprint: UInt64Array) -> UInt16Array:
    """Every place in a footprint's cells, sorted."""
    places = np.arange(2**16, dtype=np.uint16)
    flags = np.unpackbits(footprint.view(np.uint8), bitorder="little").view(bool)
    inside: UInt16Array = places[flags[cells_of(places)]]
    return inside


def cell_count(prints: UInt64Array) -> UInt64Array:
    counts: UInt64Array = np.bitwise_count(prints).sum(axis=-1)
    return counts


class Places(NamedTuple):
    """Some places of every id. Image i's are `places[starts[i] : starts[i + 1]]`, and sorted."""

    starts: Int64Array  # (ids + 1,)
    places: UInt16Array  # (n,)

    def of(self, image: int) -> UInt16Array:
        start, stop = self.starts[image : image + 2].tolist()
        own: UInt16Array = self.places[start:stop]
        return own

    def held(self, edges: Edges) -> BoolArray:
        """Flag the edges' inliers that have either end at one of these places."""
        return _held(edges.ends, edges.starts, _inlier_places(edges), *self)

    def near(self, edges: Edges) -> BoolArray:
        """Flag the edges' inliers that have either end in a cell with one of these places."""
        cells = _by_image(self._images, cells_of(self.places), len(self.starts) - 1)
        return _held(edges.ends, edges.starts, cells_of(_inlier_places(edges)), *cells)

    def with_inliers(self, edges: Edges, chosen: BoolArray | slice = slice(None)) -> "Places":
        """These places, and both ends of the edges' `chosen` inliers."""
        ends = np.repeat(edges.ends, np.diff(edges.starts), axis=0)[chosen]
        images = np.concatenate([self._images, ends.ravel()])
        places = np.append(self.places, _inlier_places(edges)[chosen])
        return _by_image(images, places, len(self.starts) - 1)

    @property
    def _images(self) -> Int64Array:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))


def inlier_places(edges: Edges, count: int) -> Places:
    """Where the edges' inliers lie, in each of `count` ids."""
    return Places(np.zeros(count + 1, np.int64), np.empty(0, np.uint16)).with_inliers(edges)


def _inlier_places(edges: Edges) -> UInt16Array:
    """(inliers, 2): in the source, and in the target."""
    return places_at(edges.points.reshape(-1, 2)).reshape(-1, 2)


def _by_image(images: Int64Array, places: UInt16Array, count: int) -> Places:
    keys = np.unique(images << 16 | places)
    return Places(np.searchsorted(keys >> 16, np.arange(count + 1)), keys.astype(np.uint16))


def overlapping(edges: Edges) -> Int64Array:
    """Label the edges, alike for any that a chain joins in which each two share a cell."""
    ends = edges.ends.ravel()
    by_image = np.argsort(ends, kind="stable")
    prints = footprints(edges.starts, edges.points).reshape(-1, 4)
    return _overlapping(ends[by_image], by_image // 2, prints[by_image])


@kernel
def footprints(starts: Int64Array, points: UInt8Array) -> UInt64Array:
    """Of every edge's inliers, in its source and in its target: (edges, 2, 4)."""
    out = np.zeros((len(starts) - 1, 2, 4), np.uint64)
    for edge in range(len(out)):
        for i in range(starts[edge], starts[edge + 1]):
            for end in range(2):
                cell = (points[i, 2 * end + 1] >> 4) * CELLS + (points[i, 2 * end] >> 4)
                out[edge, end, cell >> 6] |= np.uint64(1) << np.uint64(cell & 63)
    return out


@kernel
def _held(
    ends: Int32Array, rows: Int64Array, at: UInt16Array, starts: Int64Array, places: UInt16Array
) -> BoolArray:
    flags = np.zeros(len(at), np.bool_)
    for edge in range(len(ends)):
        for end in range(2):
            own = places[starts[ends[edge, end]] : starts[ends[edge, end] + 1]]
            if len(own):
                for i in range(rows[edge], rows[edge + 1]):
                    flags[i] |= _holds(own, at[i, end])
    return flags


@kernel
def _holds(places: UInt16Array, place: int) -> bool:
    """A binary search. Numba's own takes seconds to compile."""
    low, high = 0, len(places) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if places[middle] < place else (low, middle)
    return bool(places[low] == place)


@kernel
def _overlapping(images: Int32Array, edges: Int64Array, prints: UInt64Array) -> Int64Array:
    """A union-find over rows that each give one end of an edge, in the order of the images."""
    parents = np.arange(len(edges) // 2)
    first_edge = np.empty(CELLS * CELLS, np.int64)  # to reach each cell of the present image
    for row in range(len(edges)):
        if row == 0 or images[row] != images[row - 1]:
            first_edge[:] = -1
        for cell in range(len(first_edge)):
            if prints[row, cell >> 6] >> np.uint64(cell & 63) & np.uint64(1):
                if first_edge[cell] < 0:
                    first_edge[cell] = edges[row]
                parents[_root(parents, edges[row])] = _root(parents, first_edge[cell])
    for edge in range(len(parents)):
        parents[edge] = _root(parents, edge)
    return parents


@kernel
def _root(parents: Int64Array, member: int) -> int:
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member
