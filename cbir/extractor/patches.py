"""Sampling affine patches from a scale space.

Patches are laid out as (row, column, keypoint), so that every inner loop here and in the
modules that use them runs over keypoints and fills the processor's vector lanes.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, Int32Array, UInt64Array
from cbir.extractor.hessian import Keypoints
from cbir.extractor.scale_space import LEVELS, SIGMA, STEPS, ScaleSpace
from cbir.jit import kernel


class Sites(NamedTuple):
    """Where keypoints lie in the levels that their patches are read from."""

    place: (
        Float32Array  # (5, n) float32: x, y, sigma in the level's pixels; its last column and row
    )
    level: Int32Array  # (2, n): the level's start in the scale space, and its width

    def block(self, span: slice) -> "Sites":
        return Sites(self.place[:, span].copy(), self.level[:, span].copy())


def locate(space: ScaleSpace, keypoints: Keypoints, blur: float) -> Sites:
    """For each keypoint, the level whose blur is nearest to `blur` times its sigma."""
    step = np.rint(STEPS * np.log2(keypoints.sigma * (blur / SIGMA))).astype(np.int64).clip(0)
    octave = np.minimum(step // STEPS, len(space.octaves) - 1)
    level = np.minimum(step - STEPS * octave, LEVELS - 1)
    start, height, width = space.octaves[octave].T
    shrink = 0.5**octave
    place = [keypoints.x * shrink, keypoints.y * shrink, keypoints.sigma * shrink]
    return Sites(
        np.array([*place, width - 1.01, height - 1.01], np.float32),
        np.array([start + level * height * width, width], np.int32),
    )


def sample(
    space: ScaleSpace, sites: Sites, shapes: Float32Array, spacing: float, out: Float32Array
) -> None:
    """Fill `out`, (side, side, n), bilinearly, with samples `spacing` sigmas apart.

    `shapes` is (4, n): the matrices [[a, b], [c, d]] that take a patch's axes to the image's.
    """
    # Item i of this view holds pixels i and i + 1, so two loads fetch a sample's four neighbours.
    pairs = np.ndarray(len(space.pixels) - 1, np.uint64, space.pixels, strides=(4,))
    _sample(pairs, sites.place, sites.level, shapes, np.float32(spacing), out)


@kernel
def _sample(
    pairs: UInt64Array,
    place: Float32Array,
    level: Int32Array,
    shapes: Float32Array,
    spacing: np.float32,
    out: Float32Array,
) -> None:
    side, n = out.shape[1:]
    index = np.empty(n, np.uint32)
    across, down = np.empty(n, np.float32), np.empty(n, np.float32)
    upper_pairs, lower_pairs = np.empty(n, np.uint64), np.empty(n, np.uint64)
    upper, lower = upper_pairs.view(np.float32), lower_pairs.view(np.float32)
    for row in range(side):
        v = np.float32(row - (side - 1) / 2) * spacing
        for column in range(side):
            u = np.float32(column - (side - 1) / 2) * spacing
            for k in range(n):
                x = place[0, k] + place[2, k] * (shapes[0, k] * u + shapes[1, k] * v)
                y = place[1, k] + place[2, k] * (shapes[2, k] * u + shapes[3, k] * v)
                x = min(max(x, np.float32(0)), place[3, k])
                y = min(max(y, np.float32(0)), place[4, k])
                left, top = np.int32(x), np.int32(y)
                across[k], down[k] = x - np.float32(left), y - np.float32(top)
                index[k] = level[0, k] + top * level[1, k] + left
            for k in range(n):
                upper_pairs[k] = pairs[index[k]]
                lower_pairs[k] = pairs[index[k] + np.uint32(level[1, k])]
            for k in range(n):
                a = upper[2 * k] + across[k] * (upper[2 * k + 1] - upper[2 * k])
                b = lower[2 * k] + across[k] * (lower[2 * k + 1] - lower[2 * k])
                out[row, column, k] = a + down[k] * (b - a)


@kernel
def polar_gradients(patches: Float32Array, magnitude: Float32Array, turns: Float32Array) -> None:
    """The gradient at each inner sample: its size, and its direction from 0 to 1 full turn.

    `patches` is (side + 2, side + 2, n); the outputs are (side, side, n).
    """
    side, n = magnitude.shape[1:]
    for row in range(side):
        for column in range(side):
            left, right = patches[row + 1, column], patches[row + 1, column + 2]
            above, below = patches[row, column + 1], patches[row + 2, column + 1]
            for k in range(n):
                dx, dy = right[k] - left[k], below[k] - above[k]
                wide, tall = abs(dx), abs(dy)
                ratio = min(wide, tall) / (max(wide, tall) + np.float32(1e-12))
                # arctan(ratio) / 2π to within a quarter of a degree
                angle = ratio * (np.float32(0.16845) - np.float32(0.04345) * ratio)
                angle = np.float32(0.25) - angle if tall > wide else angle
                angle = np.float32(0.5) - angle if dx < 0 else angle
                turns[row, column, k] = np.float32(1) - angle if dy < 0 else angle
                magnitude[row, column, k] = np.sqrt(dx * dx + dy * dy)


def gaussian_window(side: int, sigma: float) -> Float32Array:
    """(side, side) weights, with `sigma` in samples."""
    line = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / sigma) ** 2)
    return np.outer(line, line).astype(np.float32)
