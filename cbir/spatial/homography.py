"""Refining an affine fit to a homography, which outlines a flat object seen at a slant."""

import numpy as np

from cbir.arrays import BoolArray, Float32Array, Float64Array, FloatArray
from cbir.coordinates import WorkingPixels
from cbir.jit import kernel
from cbir.spatial.affine_fit import Matches

_LEAST_INLIERS = 30  # fewer cannot pin down the perspective terms
_TOLERANCES = (14.0, 14.0, 10.0, 10.0, 6.0, 6.0, 4.0, 3.0)  # pixels, round by round
_USUAL_SLANT = 0.2  # a prior on the perspective terms, against overfitting a patch of points


def refine(
    matches: Matches, inliers: BoolArray, transform: Float64Array, corners: WorkingPixels
) -> Float64Array:
    """A homography near `transform` if the matches bear one out, or else `transform` itself.

    The homography must be sound all over `corners`, (4, 2).
    """
    unit = float(np.abs(corners).max())
    homography = np.eye(3)
    points = np.concatenate([matches.query, matches.image]) / np.float32(unit)
    if not _refit(points, inliers.copy(), 1 / unit, homography):
        return transform
    homography[:2, 2] *= unit
    homography[2, :2] /= unit
    depths = corners @ homography[2, :2] + homography[2, 2]
    return homography if depths.min() > depths.max() / 4 else transform


def project(transform: FloatArray, points: FloatArray) -> FloatArray:
    """Where a 3×3 transform takes points, (n, 2)."""
    mapped = points @ transform[:, :2].T + transform[:, 2]
    projected: Float64Array = mapped[:, :2] / mapped[:, 2:]
    return projected


@kernel
def _refit(points: Float32Array, inliers: BoolArray, pixel: float, h: Float64Array) -> bool:
    """Fit and select in turn, ever more strictly, for as long as enough inliers are left."""
    fitted = False
    for tolerance in _TOLERANCES:
        count = 0
        for flag in inliers:
            count += flag
        if count < _LEAST_INLIERS:
            break
        _least_squares(points, inliers, (tolerance * pixel / _USUAL_SLANT) ** 2, h)
        fitted = True
        near = (tolerance * pixel) ** 2 * abs(h[0, 0] * h[1, 1] - h[0, 1] * h[1, 0])
        for i in range(len(inliers)):
            x, y = points[0, i], points[1, i]
            depth = h[2, 0] * x + h[2, 1] * y + 1
            du = (h[0, 0] * x + h[0, 1] * y + h[0, 2]) / depth - points[2, i]
            dv = (h[1, 0] * x + h[1, 1] * y + h[1, 2]) / depth - points[3, i]
            inliers[i] = du * du + dv * dv < max(near, (2 * pixel) ** 2)
    return fitted


@kernel
def _least_squares(points: Float32Array, inliers: BoolArray, pull: float, h: Float64Array) -> None:
    """The direct linear transform with h[2, 2] = 1, by elimination on its normal equations."""
    system, row = np.zeros((8, 9)), np.zeros(9)
    for i in range(len(inliers)):
        for axis in range(2 if inliers[i] else 0):
            x, y, target = points[0, i], points[1, i], points[2 + axis, i]
            row[:6] = 0
            row[3 * axis], row[3 * axis + 1], row[3 * axis + 2] = x, y, 1
            row[6], row[7], row[8] = -x * target, -y * target, target
            for a in range(8):
                for b in range(9):
                    system[a, b] += row[a] * row[b]
    for a in range(8):
        system[a, a] += pull if a >= 6 else 1e-10
    for a in range(8):
        for other in range(8):
            share = system[other, a] / system[a, a] if other != a else 0.0
            for b in range(9):
                system[other, b] -= share * system[a, b]
    for a in range(8):
        h[a // 3, a % 3] = system[a, 8] / system[a, a]
