"""What differs between two aligned pictures, beyond what compression and resampling explain.

The pair itself says how much they explain: what is usual for cells of like contrast is noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import AnyArray, BoolArray, Float32Array, FloatArray, UInt8Array
from cbir.spatial.copies.alignment import robust_fit
from cbir.spatial.copies.tones import TO_YCC

CELL = 8  # pixels: a block of JPEG
_CONTRASTS = (8, 24, 64)  # levels: the bounds of the classes of cells
_USUAL = 0.7  # the quantile of a class's differences that is taken for noise
_NOISY = 0.05  # the share of the cells with edges whose differences are the tail of the noise
_STANDS_OUT = 2.5  # times that tail, which noise itself does not reach
_LEAST_TOLERANCE = 0.6  # as a share of `FINE`
_SAMPLES = 10_000  # pixels from which sharpness is estimated
_BANDING = 0.25  # of the usual difference at edges: how far coarse JPEG moves a flat part
AFTER_RECOLOURING = 2.5  # times the tolerance, since a tone curve is only estimated
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_FILL_MARGIN = np.ones((7, 7), np.uint8)  # keeps clear of the colour that bleeds over an edge
_FLAT = 2  # levels


@dataclass(frozen=True)
class Tolerance:
    """By how many levels a cell may differ: the sum of the first three."""

    floor: float  # rounding, and banding that is too rare to be usual
    times_usual: float  # of the usual difference in cells of like contrast
    of_contrast: float  # of the cell's own contrast, since resamplers differ at edges
    most_usual: float  # the coarsest JPEG leaves no more, so a greater one is itself change


FINE = Tolerance(floor=3.5, times_usual=3.5, of_contrast=0.01, most_usual=12)  # shows a digit
BROAD = Tolerance(floor=3, times_usual=2.3, of_contrast=0.03, most_usual=5)  # a faint watermark
COLOUR = Tolerance(floor=5, times_usual=3, of_contrast=0.25, most_usual=8)  # kept coarsely by JPEG
FILL = Tolerance(floor=1, times_usual=3.5, of_contrast=0, most_usual=5)  # a flat area's mean


class Differences(NamedTuple):
    luma: Float32Array  # (height, width), a little blurred
    cells: BoolArray  # (rows, columns): where luma has changed
    usual: float  # the usual difference in cells of high contrast, in levels


def _smooth(plane: AnyArray) -> Float32Array:
    return np.asarray(cv2.GaussianBlur(plane, (5, 5), 1), np.float32)


def _quartered(plane: AnyArray) -> AnyArray:
    return cv2.pyrDown(cv2.pyrDown(plane))


def _peaks(plane: AnyArray, cell: int) -> AnyArray:
    """The greatest value in each cell."""
    return cv2.dilate(plane, np.ones((cell, cell), np.uint8), anchor=(0, 0))[::cell, ::cell]


def _contrast(plane: AnyArray, cell: int) -> UInt8Array:
    """The range of each cell with its neighbours, which is as far as JPEG's ringing spreads."""
    high, low = _peaks(plane, cell), 255 - _peaks(255 - plane, cell)
    return np.asarray(cv2.dilate(high, _NEIGHBOURS) - cv2.erode(low, _NEIGHBOURS), np.uint8)


def _excess(
    difference: Float32Array,
    contrast: UInt8Array,
    cell: int,
    tolerance: Tolerance,
    least_usual: float = 0,
) -> tuple[FloatArray, float]:
    """Each cell's difference over what is tolerated there; and the usual difference."""
    peaks, classes = _peaks(np.abs(difference), cell), np.digitize(contrast, _CONTRASTS)
    usual = np.zeros(len(_CONTRASTS) + 1)
    for number in range(len(usual)):
        if len(members := peaks[classes == number]) >= min(12, peaks.size / 2):
            rank = int(_USUAL * len(members))
            usual[number] = np.partition(members, rank)[rank]
    usual = np.maximum.accumulate(usual).clip(max=tolerance.most_usual)
    # A burnt-out sky is exact, and would hide that other flat parts are banded.
    usual = usual.clip(min=max(least_usual, usual[-1] / 3))
    allowed = tolerance.floor + tolerance.times_usual * usual[classes]
    return peaks / (allowed + tolerance.of_contrast * contrast), float(usual[-1])


def _less_sharpness(difference: Float32Array, mean: Float32Array) -> Float32Array:
    """Without the part that comes of one picture being softer than the other, at two scales."""
    bands = [cv2.Laplacian(mean, cv2.CV_32F), mean - cv2.GaussianBlur(mean, (11, 11), 2)]
    step = max(1, int((mean.size / _SAMPLES) ** 0.5))
    terms = np.array([band[::step, ::step].ravel() for band in bands], float)
    errors, edges = difference[::step, ::step].ravel(), np.abs(terms[0]) > 1
    if np.count_nonzero(edges) < 20:
        return difference
    fine, broad = robust_fit(terms, errors, edges, errors)[0]
    expected = cv2.addWeighted(bands[0], fine, bands[1], broad, 0, dst=bands[0])
    # Black and white cut a halo short, so anything from none of it to all of it is explained.
    low, high = np.minimum(expected, 0, out=bands[1]), np.maximum(expected, 0, out=expected)
    return np.asarray(
        cv2.subtract(difference, cv2.min(cv2.max(difference, low, dst=low), high, dst=low)),
        np.float32,
    )


def differences(
    one: UInt8Array,
    other: UInt8Array,
    inside: UInt8Array,
    is_page: bool = False,
    leniency: float = 1,
) -> Differences:
    """Between two uint8 luma planes."""
    difference = _smooth(cv2.subtract(other, one, dtype=cv2.CV_32F))
    mean = _smooth(cv2.addWeighted(one, 0.5, other, 0.5, 0, dtype=cv2.CV_32F))
    luma = _less_sharpness(difference, mean) * inside
    contrast = np.minimum(_contrast(one, CELL), _contrast(other, CELL))
    fine, usual = _excess(luma, contrast, CELL, FINE)
    broad, _ = _excess(_quartered(luma), contrast, CELL // 4, BROAD, _BANDING * usual)
    if is_page:  # noise lies along all its print, so a lone stroke that stands out needs less
        tail = np.quantile(fine, 1 - _NOISY * np.mean(contrast >= _CONTRASTS[1]))
        fine /= np.clip(_STANDS_OUT * tail, _LEAST_TOLERANCE, 1)
    return Differences(luma, np.maximum(fine, broad) > leniency, usual)


def fill_differs(one: UInt8Array, other: UInt8Array, inside: UInt8Array, usual: float) -> bool:
    """Whether a flat area of either RGB picture, such as a chart's cell, has another mean colour.

    Ringing averages out over an area, so this shows a change too faint for any one cell.
    """
    for pixels in (one, other):
        spread = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, _FILL_MARGIN)
        flat = cv2.bitwise_and(cv2.inRange(spread, (0, 0, 0), (_FLAT,) * 3), inside)
        areas = cv2.connectedComponents(flat)[1]
        within = areas > 0
        labels, moves = areas[within], (other[within].astype(np.float32) - one[within]).T
        sizes = np.bincount(labels)
        large = sizes >= CELL**2
        if not large.any():
            continue
        means = np.array([np.bincount(labels, move)[large] for move in moves]) / sizes[large]
        shifts = np.abs(TO_YCC @ means)
        noise = np.quantile(shifts, _USUAL, axis=1, keepdims=True)
        noise = noise.clip(usual / 3, FILL.most_usual)
        if (shifts > FILL.floor + FILL.times_usual * noise).any():
            return True
    return False


def colour_differs(one: UInt8Array, other: UInt8Array, inside: UInt8Array, usual: float) -> bool:
    """Whether any part of two RGB pictures differs in colour. `usual` is the luma's difference."""
    ours, theirs = (
        cv2.split(cv2.cvtColor(_quartered(p), cv2.COLOR_RGB2YCrCb)) for p in (one, other)
    )
    for a, b in zip(ours[1:], theirs[1:], strict=True):
        contrast = np.minimum(_contrast(a, CELL // 4), _contrast(b, CELL // 4))
        difference = (a.astype(np.float32) - b) * inside[::4, ::4]
        if _excess(difference, contrast, CELL // 4, COLOUR, usual)[0].max() > 1:
            return True
    return False
