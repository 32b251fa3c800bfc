"""The Hessian detector: blobs and saddles as extrema of the Hessian's determinant over scale."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, FloatArray, Int64Array, UInt8Array
from cbir.extractor.scale_space import LEVELS, SIGMA, STEPS, ScaleSpace
from cbir.jit import kernel

_BORDER = 4  # pixels of an octave in which nothing is detected
_GRID = 8  # cells along each side, for spreading keypoints
_EVEN_SHARE = 0.5  # of the keypoints kept, the share promised evenly to the cells


class Keypoints(NamedTuple):
    """Positions in the image's pixels, with (0, 0) at the centre of the first."""

    x: FloatArray
    y: FloatArray
    sigma: FloatArray
    strength: FloatArray

    def take(self, index: Int64Array) -> "Keypoints":
        return Keypoints(*(column[index] for column in self))


def detect(space: ScaleSpace, threshold: float) -> Keypoints:
    """Every extremum whose scale-normalised determinant exceeds `threshold` in size."""
    found = [np.empty((0, 4), np.float32)]
    for number in range(len(space.octaves)):
        levels = space.octave(number)
        room = np.empty((levels[0].size // 8, 4), np.float32)
        peaks = room[: _extrema(levels, np.float32(threshold), room)]
        peaks[:, :3] *= 2**number
        found.append(peaks)
    return Keypoints(*np.concatenate(found).T.copy())


def strongest(keypoints: Keypoints, count: int) -> Keypoints:
    """Keep `count` keypoints, so that strong texture cannot starve the rest of the image.

    Each cell of a grid keeps its own strongest few; the remaining places go by strength alone.
    """
    if len(keypoints.x) <= count:
        return keypoints
    order = np.argsort(-keypoints.strength, kind="stable")
    column, row = (
        ((v[order] - v.min()) * (_GRID / (np.ptp(v) + 1))).astype(np.uint8)
        for v in (keypoints.x, keypoints.y)
    )
    cell = row * _GRID + column
    by_cell = np.argsort(cell, kind="stable")
    rank_in_cell = np.empty(len(order), np.int64)
    rank_in_cell[by_cell] = np.arange(len(order)) - np.searchsorted(cell[by_cell], cell[by_cell])
    unpromised = rank_in_cell >= int(_EVEN_SHARE * count / _GRID**2)
    return keypoints.take(np.sort(order[np.argsort(unpromised, kind="stable")[:count]]))


@kernel
def _determinant_row(level: Float32Array, y: int, norm: np.float32, out: Float32Array) -> None:
    """The size of the Hessian's determinant along row `y`, times `norm`."""
    above, row, below = level[y - 1], level[y], level[y + 1]
    for x in range(len(row) - 2):
        twice = row[x + 1] + row[x + 1]
        xx = row[x] + row[x + 2] - twice
        yy = above[x + 1] + below[x + 1] - twice
        xy = (above[x] - above[x + 2] - below[x] + below[x + 2]) * np.float32(0.25)
        out[x + 1] = abs(xx * yy - xy * xy) * norm


@kernel
def _flag_peaks(
    above: Float32Array,
    row: Float32Array,
    below: Float32Array,
    threshold: np.float32,
    out: UInt8Array,
) -> None:
    """Flag the values of `row` that top their eight neighbours and the threshold."""
    for x in range(len(row) - 2):
        before = max(max(above[x], above[x + 1]), max(above[x + 2], row[x]))
        after = max(max(below[x], below[x + 1]), max(below[x + 2], row[x + 2]))
        out[x + 1] = (row[x + 1] > max(before, threshold)) & (row[x + 1] >= after)


@kernel
def _vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three values turns, relative to the middle one."""
    return 0.5 * (before - after) / min(before + after - 2 * peak, -1e-20)


@kernel
def _extrema(levels: Float32Array, threshold: np.float32, out: Float32Array) -> int:
    """Fill `out` with rows of x, y, sigma and strength in one octave, and count them.

    Only three rows of responses a level are held, which keeps them in the processor's cache.
    """
    height, width = levels.shape[1:]
    ring = np.zeros((LEVELS, 3, width), np.float32)
    flags = np.zeros((width + 7) // 8 * 8, np.uint8)
    eights = flags.view(np.uint64)
    count = 0
    for y in range(_BORDER - 2, height - _BORDER):
        up, mid, down = (y - 1) % 3, y % 3, (y + 1) % 3
        for s in range(LEVELS):
            norm = np.float32(SIGMA**4 * 2.0 ** (4 * s / STEPS))
            _determinant_row(levels[s], y + 1, norm, ring[s, down])
        if y < _BORDER:
            continue
        for s in range(1, LEVELS - 1):
            _flag_peaks(ring[s, up], ring[s, mid], ring[s, down], threshold, flags)
            for eight in range(len(eights)):
                if eights[eight] == 0:
                    continue
                for x in range(max(8 * eight, _BORDER), min(8 * eight + 8, width - _BORDER)):
                    if not flags[x]:
                        continue
                    peak, rival = ring[s, mid, x], np.float32(0)
                    for r in range(3):
                        for c in range(x - 1, x + 2):
                            rival = max(rival, max(ring[s - 1, r, c], ring[s + 1, r, c]))
                    if peak <= rival or count == len(out):
                        continue
                    scale = s + _vertex(ring[s - 1, mid, x], peak, ring[s + 1, mid, x])
                    out[count, 0] = x + _vertex(ring[s, mid, x - 1], peak, ring[s, mid, x + 1])
                    out[count, 1] = y + _vertex(ring[s, up, x], peak, ring[s, down, x])
                    out[count, 2] = SIGMA * 2.0 ** (scale / STEPS)
                    out[count, 3] = peak
                    count += 1
    return count
