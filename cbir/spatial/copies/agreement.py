"""Whether two aligned pictures are one exposure.

A copy has its original's detail wherever it has any. Another photo has parallax and other light;
even from a tripod, it has grain of its own.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import AnyArray, Float32Array, UInt8Array

_BLOCK = 16  # pixels
_AGREES = 0.8  # the correlation of a block's detail
_STRONGEST = 0.25  # the share of the blocks that count as edges
_COINCIDES = 0.987  # their correlation in a copy, even a sharpened one
_COMPRESSION = 4.0  # variance in grey levels; so much may differ, however faint the edges
_SMOOTHEST = 0.3  # the share of the blocks in which grain is measured
_LEAST_GRAIN = 0.5  # variance in grey levels; rounding and compression leave less


class Moments(NamedTuple):
    """Of two pictures' detail, for each block that both cover."""

    one: Float32Array  # variance
    other: Float32Array
    shared: Float32Array  # covariance


def moments(
    one: Float32Array, other: Float32Array, inside: UInt8Array, block: int = _BLOCK
) -> Moments:
    """`one` and `other` are float32, and zero on average."""
    block = min(block, *inside.shape)
    rows, columns = (side // block for side in inside.shape)

    def means(values: AnyArray) -> AnyArray:
        whole_blocks = values[: rows * block, : columns * block]
        return cv2.resize(whole_blocks, (columns, rows), interpolation=cv2.INTER_AREA)

    covered = means(inside * np.uint8(255)) > 190
    one, other = one * inside, other * inside
    return Moments(*(means(a * b)[covered] for a, b in ((one, one), (other, other), (one, other))))


def detail(grey: UInt8Array, sigma: float = 1) -> Float32Array:
    """What is left between a blur of `sigma` and a much wider one."""
    fine = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma) if sigma else grey
    side = 2 * round(2 + sigma) + 1
    band: Float32Array = fine - cv2.blur(fine.astype(np.float32, copy=False), (side, side))
    return band


def agreeing(found: Moments, least: float) -> float:
    """Of the blocks where both pictures' detail has `least` variance, the share that agree.

    Where only one has detail, it may be a caption or the banding of compression.
    """
    textured = np.minimum(found.one, found.other) > least
    agrees = found.shared > _AGREES * np.sqrt(found.one * found.other)
    return float(agrees[textured].mean()) if textured.any() else 1.0


def edges_coincide(found: Moments) -> bool:
    """Whether the strongest detail is alike. Parallax shows there, and compression hardly."""
    if not len(found.one):
        return False
    strength = np.minimum(found.one, found.other)
    strong = strength >= np.quantile(strength, 1 - _STRONGEST)
    correlation = (found.shared / np.sqrt(found.one * found.other + 1e-6))[strong]
    unshared = strength[strong] * (1 - correlation**2)
    return bool(np.median(correlation) >= _COINCIDES or np.median(unshared) <= _COMPRESSION)


def detail_kept(ours: UInt8Array, theirs: UInt8Array) -> float:
    """The share of one grey picture's finest detail that another has too."""
    own, their_own = detail(ours, 0), detail(theirs, 0)
    return float(np.vdot(own, their_own) / (np.vdot(own, own) + 1e-6))


def shared_grain(one: UInt8Array, other: UInt8Array, inside: UInt8Array) -> float:
    """In the smoothest parts, the share of the fainter grain that the other picture has too.

    Compression takes grain away and an edit may add some, but a copy never has only its own.
    """
    found = moments(detail(one, 0), detail(other, 0), inside)
    grainy = np.minimum(found.one, found.other) > _LEAST_GRAIN
    # Burnt-out and black parts have no grain, even in two exposures.
    if grainy.sum() < max(8, grainy.size / 3):
        return 1.0
    ours, theirs, shared = (values[grainy] for values in found)
    smooth = ours + theirs <= np.quantile(ours + theirs, _SMOOTHEST)
    return float(np.median((shared / np.minimum(ours, theirs))[smooth]))
