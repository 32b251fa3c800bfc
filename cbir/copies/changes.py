"""What differs between two aligned pictures, beyond what compression and resampling explain.

The pair itself says how much they explain: what is usual for cells of like contrast is noise.
A change is then something added to one picture, or something rewritten, which makes the two
different pictures: another number on a form, another bar in a chart.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cbir.copies.alignment import robust_fit
from cbir.jit import Array

CELL = 8  # pixels: a block of JPEG
_CONTRASTS = (8, 24, 64)  # levels: the bounds of the classes of cells
_USUAL = 0.7  # the quantile of a class's differences that is taken for noise
_SAMPLES = 10_000  # pixels from which sharpness is estimated
_BANDING = 0.25  # of the usual difference at edges: how far coarse JPEG moves a flat part
AFTER_RECOLOURING = 2.5  # times the tolerance, since a tone curve is only estimated
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_BESIDE = np.ones((3, 2 * CELL + 1), np.uint8)  # takes in the next letter on the line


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


class Differences(NamedTuple):
    luma: Array  # (height, width) float32, a little blurred
    cells: Array  # (rows, columns) bool: where luma has changed
    usual: float  # the usual difference in cells of high contrast, in levels


class Changes(NamedTuple):
    added: tuple[int, int]  # the cells of content that each picture has gained
    rewritten: bool


def _smooth(plane: Array) -> Array:
    return cv2.GaussianBlur(plane, (5, 5), 1)


def _quartered(plane: Array) -> Array:
    return cv2.pyrDown(cv2.pyrDown(plane))


def _peaks(plane: Array, cell: int) -> Array:
    """The greatest value in each cell."""
    return cv2.dilate(plane, np.ones((cell, cell), np.uint8), anchor=(0, 0))[::cell, ::cell]


def _contrast(plane: Array, cell: int) -> Array:
    """The range of each cell with its neighbours, which is as far as JPEG's ringing spreads."""
    high, low = _peaks(plane, cell), 255 - _peaks(255 - plane, cell)
    return cv2.dilate(high, _NEIGHBOURS) - cv2.erode(low, _NEIGHBOURS)


def _excess(
    difference: Array, contrast: Array, cell: int, tolerance: Tolerance, least_usual: float = 0
) -> tuple[Array, float]:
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


def _less_sharpness(difference: Array, mean: Array) -> Array:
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
    return cv2.subtract(difference, cv2.min(cv2.max(difference, low, dst=low), high, dst=low))


def differences(one: Array, other: Array, inside: Array, leniency: float = 1) -> Differences:
    """Between two uint8 luma planes."""
    difference = _smooth(cv2.subtract(other, one, dtype=cv2.CV_32F))
    mean = _smooth(cv2.addWeighted(one, 0.5, other, 0.5, 0, dtype=cv2.CV_32F))
    luma = _less_sharpness(difference, mean) * inside
    contrast = np.minimum(_contrast(one, CELL), _contrast(other, CELL))
    fine, usual = _excess(luma, contrast, CELL, FINE)
    broad, _ = _excess(_quartered(luma), contrast, CELL // 4, BROAD, _BANDING * usual)
    return Differences(luma, np.maximum(fine, broad) > leniency, usual)


def colour_differs(one: Array, other: Array, inside: Array, usual: float) -> bool:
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


@dataclass(frozen=True)
class Reading:
    """What tells an addition from a rewriting."""

    same_tone: int = 10  # levels within which pixels are one ground, or one fill
    plain: float = 0.6  # the share of one tone round a change, where it is on a page or a chart
    inked: float = 0.45  # where each has this share of the other's edges, both wrote there
    solid: float = 0.8  # the share of one tone within a change, where it is a filled shape
    fields: int = 3  # more additions than this to a page are its fields, filled in


READING = Reading()


class _Change(NamedTuple):
    bearer: int  # the picture that it was added to: 0 or 1
    cells: int
    on_plain_ground: bool
    rewrites: bool


def read_changes(one: Array, other: Array, found: Differences) -> Changes:
    """What the differences between two luma planes amount to."""
    joined = cv2.dilate(found.cells.astype(np.uint8), _NEIGHBOURS)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    changes = []
    for label in range(1, count):
        left, top, width, height, _ = boxes[label].tolist()
        cells = labels[top : top + height, left : left + width] == label
        window = np.s_[top * CELL : (top + height) * CELL, left * CELL : (left + width) * CELL]
        luma = found.luma[window]
        region = cells.repeat(CELL, 0).repeat(CELL, 1)[: luma.shape[0], : luma.shape[1]]
        changes.append(_read((one[window], other[window]), luma, region))
        is_band = width == labels.shape[1] or height == labels.shape[0]  # as a caption's bar is
        if changes[-1].rewrites and not is_band:
            return Changes((0, 0), True)
    written = [change.bearer for change in changes if change.on_plain_ground]
    filled_in = is_page(one) and (len(set(written)) == 2 or len(written) > READING.fields)
    ours, theirs = (sum(c.cells for c in changes if c.bearer == bearer) for bearer in (0, 1))
    return Changes((ours, theirs), filled_in)


def is_page(luma: Array) -> bool:
    """Whether most of it is one ground, as with a form, a chart or a drawing."""
    return _share_of_one_tone(luma[::4, ::4]) >= READING.plain


def _share_of_one_tone(values: Array, within: float = READING.same_tone) -> float:
    if not values.size:
        return 0.0
    return float(np.mean(np.abs(values - np.median(values)) <= within))


def _read(pair: tuple[Array, Array], difference: Array, region: Array) -> _Change:
    """One change, which lies in `region` of the windows given."""
    size = np.abs(difference) * region
    changed = (size > size.max() / 3).astype(np.uint8)
    edges = [cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _NEIGHBOURS) for plane in pair]
    # What is laid over a picture has edges all along its outline, and the picture has not.
    outline = np.zeros_like(changed)
    faint = (size > size.max() / 6).astype(np.uint8)
    contours = cv2.findContours(faint, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    cv2.drawContours(outline, contours, -1, 1, 3)
    outline[:3] = outline[-3:] = outline[:, :3] = outline[:, -3:] = 0  # where the frame cuts it
    steps = cv2.morphologyEx(difference, cv2.MORPH_GRADIENT, _NEIGHBOURS)[outline > 0]
    bearer = int(np.argmax([np.minimum(each[outline > 0], 2 * steps).sum() for each in edges]))

    near = cv2.dilate(changed, _NEIGHBOURS)
    ground = pair[1 - bearer][region & (near == 0)]
    plain = _share_of_one_tone(ground, min(READING.same_tone, size.max() / 6)) >= READING.plain
    weaker, stronger = sorted(_energy(each, cv2.dilate(near, _BESIDE)) for each in edges)
    core = cv2.erode(changed, np.ones((5, 5), np.uint8)) > 0
    filled = core.sum() > changed.sum() / 3 and all(
        np.mean(each[core] <= READING.same_tone) >= READING.solid for each in edges
    )
    rewrites = plain and (weaker >= READING.inked * stronger or filled)
    return _Change(bearer, int(region.sum()) // CELL**2, plain, bool(rewrites))


def _energy(edges: Array, mask: Array) -> float:
    return float(cv2.norm(edges, cv2.NORM_L2SQR, mask))
