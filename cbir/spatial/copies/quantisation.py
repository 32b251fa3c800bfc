"""Whether a picture's own JPEG compression accounts for how it differs from another.

JPEG rounds the cosine transform of each block to multiples of a step, and the steps can be read
from the pixels. A picture that was compressed from the other differs from it by that rounding,
neither more nor less. Its source differs by the same amount, which its own steps fit only by luck.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray, Float32Array, Int64Array, UInt8Array

BLOCK = 8
_STEPS = np.arange(3, 128)  # finer ones are lost in the rounding of pixels
_VALUES = np.arange(256)
_ZERO = 1.5  # a coefficient under this was rounded to nothing
_ON_STEPS = 0.55  # mean cosine of the coefficients' phase: 1 on the multiples, and 0 by chance
_LEAST_COEFFICIENTS = 12
_LEAST_FREQUENCIES = 5  # that show steps; the ruled lines of a drawing fake a few
_CLIPPING = 1.2  # the variance that is added, as a share, where black or white cut off the ringing
_SLACK = 0.7  # by which the rounding of pixels moves a coefficient, at most
_OUT_OF_BOUNDS = 4  # the surprise at an error that rounding cannot give: about 1 in 50
_PIXEL_ROUNDING = 0.25  # the variance left by eight bits, and by converting colours

_COUNTED = (_STEPS[:, None] / 2 < _VALUES).astype(np.float32)
_PHASES = (np.cos(2 * np.pi * _VALUES / _STEPS[:, None]) * _COUNTED).astype(np.float32)


# The nine lowest frequencies but the mean, down and across. Resampling hardly touches them.
_LOWEST = np.array([(u, v) for u, v in np.ndindex(4, 4) if 0 < u + v < 4])


def basis(frequencies: Int64Array) -> Float32Array:
    """(n, 64): the cosines of a block, for (n, 2) frequencies down and across."""
    waves = np.cos(np.outer(np.arange(BLOCK), np.arange(BLOCK) + 0.5) * np.pi / BLOCK)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    return np.array([np.outer(waves[u], waves[v]).ravel() for u, v in frequencies], np.float32)


_BASIS = basis(_LOWEST)


class Compression(NamedTuple):
    misfit: float  # the variance of the difference, over what the picture's own steps would give
    surprise: float  # minus the log likelihood of the difference, if it is that rounding
    impurity: float  # the variance of its coefficients about its steps: saving it again adds some
    has_steps: bool
    saved_before: bool  # its pixels show coarser steps than its header states
    gain: float  # the other picture's detail over its own; rounding alone leaves this at 1 or less


_NOTHING_KEPT = Compression(1, 0, 0, False, False, 1)  # compression may have wiped a smooth picture


def blocks_of(window: UInt8Array) -> Float32Array:
    """(64, blocks) float32."""
    rows, columns = (side // BLOCK for side in window.shape)
    blocks = window[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK)
    return blocks.transpose(1, 3, 0, 2).reshape(BLOCK**2, -1).astype(np.float32)


def is_clipped(blocks: Float32Array) -> BoolArray:
    """For each block, whether black or white may have cut its values short."""
    return np.asarray(((blocks == 0) | (blocks == 255)).any(axis=0))


def _steps(coefficients: Float32Array) -> Int64Array:
    """For each frequency, the coarsest step on whose multiples its values lie, or 0."""
    sizes = np.abs(coefficients).round().astype(int).clip(max=len(_VALUES))
    counts = np.array([np.bincount(row, minlength=len(_VALUES) + 1)[:-1] for row in sizes], "f4")
    counted = counts @ _COUNTED.T
    fit = counts @ _PHASES.T / np.maximum(counted, 1)
    # A JPEG has nothing between zero and its first step, which a smooth picture has.
    gap = counts[:, 2:].sum(axis=1, keepdims=True) - counted
    fit *= counted / np.maximum(counted + gap, 1)
    fits = (fit > _ON_STEPS) & (counted >= _LEAST_COEFFICIENTS)
    # The neighbours of a coarse step fit nearly as well as it does.
    fits[:, 1:] &= fit[:, 1:] >= fit[:, :-1]
    fits[:, :-1] &= fit[:, :-1] >= fit[:, 1:]
    steps: Int64Array = (fits * _STEPS).max(axis=1)
    return steps if np.count_nonzero(steps) >= _LEAST_FREQUENCIES else np.zeros_like(steps)


def compression(ours: UInt8Array, theirs: UInt8Array, stated: Int64Array | None) -> Compression:
    """Of a grey window that starts at a block, given the other picture in the same pixels.

    `stated` is as `Raster.steps`. The pixels may show coarser ones, from an earlier saving.
    """
    if min(ours.shape) < BLOCK:
        return _NOTHING_KEPT
    blocks = blocks_of(ours)
    own, clipped = _BASIS @ blocks, is_clipped(blocks)
    shown = _steps(own)
    last = 0 if stated is None else stated[tuple(_LOWEST.T)]
    steps = np.broadcast_to(np.maximum(shown, last)[:, None], own.shape)
    kept = np.abs(own) > _ZERO
    if np.count_nonzero(kept) < _LEAST_COEFFICIENTS:
        return _NOTHING_KEPT
    variances = ((steps**2 / 12 + _PIXEL_ROUNDING) * (1 + _CLIPPING * clipped))[kept]
    errors, own, steps = (own - _BASIS @ blocks_of(theirs))[kept], own[kept], steps[kept]
    squares = errors**2 / variances
    # Leave out the worst tenth, where something was added.
    squares = np.sort(squares)[: int(0.9 * len(squares))]
    misfit = float(squares.mean()) / 0.9**2  # which lowers a uniform error's variance so much
    strays = np.abs(own - (own / steps.clip(1)).round() * steps)[steps > 0]
    impurity = float(np.mean(strays.clip(max=2) ** 2)) if strays.size else 0.0
    bounds = steps / 2 + _SLACK
    surprise = float(np.mean(np.log(bounds) + _OUT_OF_BOUNDS * (np.abs(errors) > bounds)))
    gain = float(1 - errors @ own / (own @ own))
    saved_before = bool(np.median(shown - last) > 0)
    return Compression(misfit, surprise, impurity, bool(shown.any()), saved_before, gain)
