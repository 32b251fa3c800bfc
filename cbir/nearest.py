"""Nearest centres by matrix products: the inner loop of k-means, the tree and VLAD."""

from typing import NamedTuple

import numpy as np

from cbir.jit import Array, frozen, kernel

_ROWS = 128  # points in one product, so that their scores stay in the processor's cache
_FEW = 4  # fewer points than this are not worth a call to BLAS


class Level(NamedTuple):
    """Centres in cells: cell i owns `centres[starts[i]:starts[i + 1]]`."""

    centres: Array  # (count, dimensions) float32
    halves: Array  # (count,) float32: half of each centre's squared length
    starts: Array  # (cells + 1,) int64

    @classmethod
    def of(cls, cells: list[Array]) -> "Level":
        centres = np.concatenate(cells).astype(np.float32)
        halves = np.einsum("ij,ij->i", centres, centres) / 2
        return cls(centres, halves, np.cumsum([0, *map(len, cells)]))


def nearest_in_cells(points: Array, cells: Array, level: Level, keep: int) -> Array:
    """For each point, the `keep` nearest centres among those of its cells, nearest first.

    Points and centres are at most 1 long. `cells` is (n, paths) int32 and the result is
    (n, keep) int32; in both, -1 fills the places left over.
    """
    found = np.full((len(points), keep), -1, np.int32)
    distances = np.full((len(points), keep), np.iinfo(np.int32).max, np.int32)
    centres, halves, starts = map(frozen, level)
    _search(points, cells, centres, halves, starts, found, distances)
    return found


def nearest(points: Array, centres: Array) -> Array:
    """The index of each point's nearest centre."""
    one_cell = np.zeros((len(points), 1), np.int32)
    return nearest_in_cells(points, one_cell, Level.of([centres]), 1)[:, 0]


@kernel
def _search(
    points: Array,
    cells: Array,
    centres: Array,
    halves: Array,
    starts: Array,
    found: Array,
    distances: Array,
) -> None:
    ends, members = _group(cells, len(starts) - 1)
    widest = 1
    for cell in range(len(starts) - 1):
        widest = max(widest, starts[cell + 1] - starts[cell])
    gathered = np.empty((_ROWS, points.shape[1]), np.float32)
    room, keys = np.empty(_ROWS * widest, np.float32), np.empty(widest, np.int32)
    for cell in range(len(starts) - 1):
        first, last = starts[cell], starts[cell + 1]
        for start in range(ends[cell], ends[cell + 1], _ROWS):
            rows = members[start : min(start + _ROWS, ends[cell + 1])]
            for r in range(len(rows)):
                source, target = points[rows[r]], gathered[r]
                for d in range(len(source)):
                    target[d] = source[d]
            products = room[: len(rows) * (last - first)].reshape(len(rows), last - first)
            _multiply(gathered[: len(rows)], centres[first:last], products)
            _keep_nearest(products, halves[first:last], first, rows, keys, found, distances)


@kernel
def _group(cells: Array, count: int) -> tuple[Array, Array]:
    """The points of cell i are `members[ends[i]:ends[i + 1]]`."""
    ends = np.zeros(count + 2, np.int64)
    for cell in cells.ravel():
        if cell >= 0:
            ends[cell + 2] += 1
    for i in range(count):
        ends[i + 2] += ends[i + 1]
    members = np.empty(ends[-1], np.int32)
    for point in range(len(cells)):
        for cell in cells[point]:
            if cell >= 0:
                members[ends[cell + 1]] = point
                ends[cell + 1] += 1
    return ends, members


@kernel
def _multiply(points: Array, centres: Array, out: Array) -> None:
    if len(points) >= _FEW:
        np.dot(points, centres.T, out)
        return
    for r in range(len(points)):
        for c in range(len(centres)):
            total = np.float32(0)
            for d in range(points.shape[1]):
                total += points[r, d] * centres[c, d]
            out[r, c] = total


@kernel
def _keep_nearest(
    products: Array,
    halves: Array,
    first: int,
    rows: Array,
    keys: Array,
    found: Array,
    distances: Array,
) -> None:
    """Merge one cell's centres into each point's sorted list of the nearest so far.

    A key holds a distance in its high bits and the centre in its low ones, so that finding the
    nearest is a plain minimum, which vectorises.
    """
    width, keep = len(halves), found.shape[1]
    low = np.int32(1023)
    while low < width:
        low = np.int32(2 * low + 1)
    for r in range(len(rows)):
        point, key = rows[r], np.int32(2**31 - 1)
        for c in range(width):
            distance = np.int32((halves[c] - products[r, c]) * np.float32(2**30))
            keys[c] = np.int32(distance & ~low) | np.int32(c)
            key = min(key, keys[c])
        for taken in range(min(keep, width)):
            if taken:
                previous, key = key, np.int32(2**31 - 1)
                for c in range(width):
                    key = min(key, keys[c] if keys[c] > previous else np.int32(2**31 - 1))
            place = keep - 1
            if key >= distances[point, place]:
                break
            while place and key < distances[point, place - 1]:
                distances[point, place] = distances[point, place - 1]
                found[point, place] = found[point, place - 1]
                place -= 1
            distances[point, place], found[point, place] = key, first + (key & low)
