"""Nearest centres by matrix products: the inner loop of k-means, the tree and VLAD."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import AnyArray, Float32Array, Int32Array, Int64Array
from cbir.jit import frozen, kernel

_ROWS = 128  # points in one product, so that their scores stay in the processor's cache
_FEW = 4  # fewer points than this are not worth a call to BLAS
# The kernel holds |centre|² / 2 − point · centre in fixed point, from −2 to 2, in steps of 2⁻²⁰.
_LONGEST = 1.15  # a longer point or centre could overflow that
_LEAST_SPREAD = 0.02  # centres that differ by less in every coordinate are too few steps apart
_LARGEST_EXPONENT = 490  # of two: scaled to this, the squares of doubles have room on both sides


class Level(NamedTuple):
    """Centres in cells: cell i owns `centres[starts[i]:starts[i + 1]]`."""

    centres: Float32Array  # (count, dimensions)
    halves: Float32Array  # (count,): half of each centre's squared length
    starts: Int64Array  # (cells + 1,)

    @classmethod
    def of(cls, cells: list[Float32Array]) -> "Level":
        centres = np.concatenate(cells).astype(np.float32)
        halves = np.einsum("ij,ij->i", centres, centres) / 2
        if halves.max(initial=0) > _LONGEST**2 / 2:
            raise ValueError("A centre is too long. Scale points and centres to at most 1.")
        return cls(centres, halves, np.cumsum([0, *map(len, cells)]))


def nearest_in_cells(
    points: Float32Array, cells: Int32Array, level: Level, keep: int
) -> Int32Array:
    """For each point, the `keep` nearest centres among those of its cells, nearest first.

    Points and centres are at most 1 long. `cells` is (n, paths) int32 and the result is
    (n, keep) int32; in both, -1 fills the places left over.
    """
    found, longest = _in_fixed_point(points, cells, level, keep)
    if longest > _LONGEST:
        raise ValueError(f"A point is {longest:.3g} long. Scale points and centres to at most 1.")
    return found


def nearest(points: AnyArray, centres: AnyArray) -> Int32Array:
    """The index of each point's nearest centre, (n,) int32, for finite vectors of any length.

    It is quickest for float32 vectors of about unit length, as descriptors are. Among those,
    squared distances that differ by a few millionths count as equal.
    """
    if len(centres) == 1:
        return np.zeros(len(points), np.int32)
    if points.dtype == centres.dtype == np.float32 and _suit_fixed_point(centres):
        one_cell = np.zeros((len(points), 1), np.int32)
        found, longest = _in_fixed_point(points, one_cell, Level.of([centres]), 1)
        if longest <= _LONGEST:
            return found[:, 0]
    return _in_double_precision(points, centres)


def _suit_fixed_point(centres: Float32Array) -> bool:
    is_short = np.einsum("ij,ij->i", centres, centres).max() <= _LONGEST**2
    return bool(is_short and np.abs(centres - centres[0]).max() >= _LEAST_SPREAD)


def _in_fixed_point(
    points: Float32Array, cells: Int32Array, level: Level, keep: int
) -> tuple[Int32Array, float]:
    """The nearest centres, and the length of the longest point, by which to trust them or not."""
    found = np.full((len(points), keep), -1, np.int32)
    distances = np.full((len(points), keep), np.iinfo(np.int32).max, np.int32)
    centres, halves, starts = frozen(level.centres), frozen(level.halves), frozen(level.starts)
    return found, _search(points, cells, centres, halves, starts, found, distances)


def _in_double_precision(points: AnyArray, centres: AnyArray) -> Int32Array:
    from scipy.spatial.distance import cdist

    points, centres = np.asarray(points, np.float64), np.asarray(centres, np.float64)
    largest = max(np.abs(points).max(initial=0), np.abs(centres).max())
    shift = _LARGEST_EXPONENT - np.frexp(largest)[1]
    points, centres = np.ldexp(points, shift), np.ldexp(centres, shift)
    found = np.empty(len(points), np.int32)
    for start in range(0, len(points), _ROWS):
        rows = slice(start, start + _ROWS)
        found[rows] = cdist(points[rows], centres, "sqeuclidean").argmin(axis=1)
    return found


@kernel
def _search(
    points: Float32Array,
    cells: Int32Array,
    centres: Float32Array,
    halves: Float32Array,
    starts: Int64Array,
    found: Int32Array,
    distances: Int32Array,
) -> float:
    """Fill `found` and `distances`, and return the length of the longest point."""
    ends, members = _group(cells, len(starts) - 1)
    widest, largest_square = 1, np.float32(0)
    for cell in range(len(starts) - 1):
        widest = max(widest, starts[cell + 1] - starts[cell])
    gathered = np.empty((_ROWS, points.shape[1]), np.float32)
    room, keys = np.empty(_ROWS * widest, np.float32), np.empty(widest, np.int32)
    for cell in range(len(starts) - 1):
        first, last = starts[cell], starts[cell + 1]
        for start in range(ends[cell], ends[cell + 1], _ROWS):
            rows = members[start : min(start + _ROWS, ends[cell + 1])]
            for r in range(len(rows)):
                source, target, square = points[rows[r]], gathered[r], np.float32(0)
                for d in range(len(source)):
                    target[d] = source[d]
                    square += source[d] * source[d]
                largest_square = max(largest_square, square)
            products = room[: len(rows) * (last - first)].reshape(len(rows), last - first)
            _multiply(gathered[: len(rows)], centres[first:last], products)
            _keep_nearest(products, halves[first:last], first, rows, keys, found, distances)
    return float(np.sqrt(largest_square))


@kernel
def _group(cells: Int32Array, count: int) -> tuple[Int64Array, Int32Array]:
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
def _multiply(points: Float32Array, centres: Float32Array, out: Float32Array) -> None:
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
    products: Float32Array,
    halves: Float32Array,
    first: int,
    rows: Int32Array,
    keys: Int32Array,
    found: Int32Array,
    distances: Int32Array,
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
