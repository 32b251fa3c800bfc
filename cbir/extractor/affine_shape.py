"""Affine shape adaptation (Baumberg 2000; Mikolajczyk and Schmid 2004) and orientation.

A shape is a matrix [[a, b], [c, d]] of determinant 1 that takes a patch's axes to the image's.
Shapes are stored as (4, n) and updated in place.
"""

import numpy as np

from cbir.arrays import Float32Array
from cbir.jit import kernel

_DAMPING = 0.02  # of the moments' trace, added to both axes: bounds the stretch along an edge
_BINS = 36


@kernel
def adapt(patches: Float32Array, window: Float32Array, shapes: Float32Array) -> None:
    """Stretch each shape towards the one in which its patch's gradients are isotropic."""
    side, n = len(window), patches.shape[2]
    xx, xy, yy = np.zeros(n, np.float32), np.zeros(n, np.float32), np.zeros(n, np.float32)
    for row in range(side):
        for column in range(side):
            weight = window[row, column]
            for k in range(n):
                dx = patches[row + 1, column + 2, k] - patches[row + 1, column, k]
                dy = patches[row + 2, column + 1, k] - patches[row, column + 1, k]
                xx[k] += weight * dx * dx
                xy[k] += weight * dx * dy
                yy[k] += weight * dy * dy
    for k in range(n):
        floor = _DAMPING * (xx[k] + yy[k]) + 1e-12
        p, q, r = xx[k] + floor, xy[k], yy[k] + floor
        # The inverse square root of the moments, scaled to determinant 1.
        root = np.sqrt(p * r - q * q)
        norm = 1 / np.sqrt(root * (p + r + 2 * root))
        p, q, r = (r + root) * norm, -q * norm, (p + root) * norm
        a, b, c, d = shapes[0, k], shapes[1, k], shapes[2, k], shapes[3, k]
        shapes[0, k], shapes[1, k] = a * p + b * q, a * q + b * r
        shapes[2, k], shapes[3, k] = c * p + d * q, c * q + d * r


@kernel
def dominant_angles(
    magnitude: Float32Array, turns: Float32Array, window: Float32Array
) -> Float32Array:
    """The peak of each patch's smoothed histogram of gradient directions, in radians."""
    side, n = magnitude.shape[1:]
    votes = np.zeros((_BINS + 1, n), np.float32)
    for row in range(side):
        for column in range(side):
            weight = window[row, column]
            if weight < 0.04:
                continue
            for k in range(n):
                nearest = np.uint32(turns[row, column, k] * np.float32(_BINS) + np.float32(0.5))
                votes[nearest, k] += weight * magnitude[row, column, k]
    for k in range(n):
        votes[0, k] += votes[_BINS, k]
    smooth = np.zeros((_BINS, n), np.float32)
    for b in range(_BINS):
        for offset in range(-4, 5):
            weight, source = np.float32(np.exp(-offset * offset / 6)), votes[(b + offset) % _BINS]
            for k in range(n):
                smooth[b, k] += weight * source[k]
    angles = np.empty(n, np.float32)
    for k in range(n):
        best, peak = 0, np.float32(0)
        for b in range(_BINS):
            if smooth[b, k] > peak:
                best, peak = b, smooth[b, k]
        before, after = smooth[(best - 1) % _BINS, k], smooth[(best + 1) % _BINS, k]
        shift = 0.5 * (before - after) / min(before + after - 2 * peak, -1e-20)
        angles[k] = (best + shift) * (2 * np.pi / _BINS)
    return angles


def upright_angles(shapes: Float32Array) -> Float32Array:
    """The turn of each patch after which its vertical axis is the image's."""
    angles: Float32Array = np.arctan2(shapes[1], shapes[0])
    return angles


@kernel
def turn(shapes: Float32Array, angles: Float32Array) -> None:
    """Turn each patch so that its first axis points along its angle."""
    for k in range(len(angles)):
        cos, sin = np.cos(angles[k]), np.sin(angles[k])
        a, b, c, d = shapes[0, k], shapes[1, k], shapes[2, k], shapes[3, k]
        shapes[0, k], shapes[1, k] = a * cos + b * sin, b * cos - a * sin
        shapes[2, k], shapes[3, k] = c * cos + d * sin, d * cos - c * sin
