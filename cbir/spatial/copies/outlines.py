"""Where one picture's outline lies in another. Each function also takes stacks of its arguments."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from cbir.arrays import BoolArray, FloatArray, Int64Array

_CONTAINED = 0.88  # of one picture must lie in the other: frames of a pan do not
MOST_SKEW = 0.02  # editing turns and stretches, but does not shear as a new viewpoint does
_LEAST_OVERLAP = 0.09  # a crop must keep about a tenth
_SAMPLES = (np.mgrid[:8, :8].reshape(2, -1) + 0.5) / 8
CORNERS = np.array([[0, 1, 1, 0], [0, 0, 1, 1]])


def extent(size: ArrayLike) -> FloatArray:
    """A width and height in units of the longer one."""
    sides: FloatArray = np.divide(size, np.max(size, axis=-1, keepdims=True))
    return sides


def moved(transform: FloatArray, points: FloatArray) -> FloatArray:
    """`points`, (2, n), under an affine transform."""
    result: FloatArray = transform[..., :2, :2] @ points + transform[..., :2, 2:]
    return result


def skew(transform: FloatArray) -> FloatArray:
    """The tangent of the angle by which a right angle is bent."""
    across, down = transform[..., :2, 0], transform[..., :2, 1]
    area = np.abs(np.linalg.det(transform[..., :2, :2]))
    tangent: FloatArray = np.abs((across * down).sum(axis=-1)) / np.maximum(area, 1e-12)
    return tangent


def roughly_nested(
    one: Int64Array, other: Int64Array, transform: FloatArray, most_skew: float
) -> BoolArray:
    """Flags the rough transforms, (n, 3, 3), that may be a copy's, given sizes, (n, 2).

    A fit to features is a few per cent out, so this is lenient.
    """
    ours, theirs = extent(one), extent(other)
    points = moved(transform, _SAMPLES * ours[..., None])
    inside = ((points >= 0) & (points <= theirs[..., None])).all(axis=-2).mean(axis=-1)
    area = np.abs(np.linalg.det(transform[..., :2, :2])) * ours.prod(-1) / theirs.prod(-1)
    flags: BoolArray = (skew(transform) < most_skew) & (np.maximum(inside, inside * area) >= 0.8)
    return flags


def shown(one: ArrayLike, other: ArrayLike, transform: FloatArray) -> float:
    """The share of a picture of size `one` that `transform` puts inside one of size `other`."""
    ours = moved(transform, CORNERS * extent(one)[:, None]).T.astype(np.float32)
    theirs = (CORNERS.T * extent(other)).astype(np.float32)
    # OpenCV's clipping is unreliable where edges coincide, so the frame is widened a hair.
    theirs += (CORNERS.T - 0.5).astype(np.float32) * 1e-4
    shared = cv2.intersectConvexConvex(ours * 1000, theirs * 1000)[0]
    return min(1.0, float(shared) / max(cv2.contourArea(ours * 1000), 1e-6))


def nested(one: ArrayLike, other: ArrayLike, transform: FloatArray) -> bool:
    """Whether `transform` puts one picture within the other."""
    shares = shown(one, other, transform), shown(other, one, np.linalg.inv(transform))
    return max(shares) >= _CONTAINED and min(shares) >= _LEAST_OVERLAP


def _symmetries() -> FloatArray:
    transforms = np.tile(np.eye(3), (8, 1, 1))
    for transform, (swap, flip_y, flip_x) in zip(transforms, np.ndindex(2, 2, 2), strict=True):
        transform[:2] = [[1 - 2 * flip_x, 0, flip_x], [0, 1 - 2 * flip_y, flip_y]]
        if swap:
            transform[:2] = transform[[1, 0]]
    return transforms


SYMMETRIES = _symmetries()  # of the unit square: flips, and then perhaps a swap of the axes


def whole_frame(one: ArrayLike, other: ArrayLike, symmetry: FloatArray) -> FloatArray:
    """The transform that stretches one whole picture over another, under one of `SYMMETRIES`."""
    transform: FloatArray = np.diag([*extent(other), 1]) @ symmetry @ np.diag([*1 / extent(one), 1])
    return transform
