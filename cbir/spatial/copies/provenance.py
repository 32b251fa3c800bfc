"""Traces of editing, which tell which of two copies was made from the other."""

import cv2
import numpy as np

from cbir.arrays import BoolArray, FloatArray, UInt8Array
from cbir.spatial.copies.alignment import (
    Raster,
    at_scale_of,
    in_pixels,
    outline,
    translation,
    warped,
    zoom,
)
from cbir.spatial.copies.outlines import CORNERS, extent, moved
from cbir.spatial.copies.quantisation import BLOCK

_WINDOW = 320  # pixels: traces lie all over a picture, so a part of it is enough
_FINEST = 0.65  # of the highest frequency that pixels hold
_RUN = 64  # lines that are judged together; among fewer, some seem repeated by chance
_NUDGES = np.linspace(-0.4, 0.4, 33)  # pixels: alignment is inexact, and resamplers break ties
_REPEATED = 0.6  # of the usual energy of a step between lines; compression leaves a repeat less
_SEAM = 3  # a pasted picture's outline is so many times as steep as the lines beside it
_SEAM_SAMPLES = 200


def same_window(
    one: Raster, other: Raster, transform: FloatArray, side: int = _WINDOW
) -> tuple[UInt8Array, UInt8Array]:
    """Some of what two grey pictures share, in the pixels of `one`, starting at a JPEG block."""
    warp = in_pixels(one, other, transform)
    theirs = (moved(np.linalg.inv(warp), outline(other.pixels)) + 0.5).round()
    low = theirs.min(axis=1).clip(0)
    high = np.minimum(theirs.max(axis=1), one.pixels.shape[1::-1])
    start = np.maximum(low, (low + high - side) / 2)
    start += (one.first_block - start) % BLOCK
    left, top = start.round().astype(int).tolist()
    width, height = np.clip(high - start, 1, side).astype(int).tolist()
    ours = one.pixels[top : top + height, left : left + width]
    source = at_scale_of(one, other, transform) if zoom(warp) > 1 else other
    warp = in_pixels(one, source, transform) @ translation(left, top)
    return ours, warped(source.pixels, warp, (ours.shape[1], ours.shape[0]))


def finer_detail(ours: UInt8Array, factor: float) -> float:
    """The detail in a window that a picture `factor` times smaller cannot hold.

    It is given against the detail just below that picture's limit. An enlargement has little.
    """
    height, width = (side // 2 * 2 for side in ours.shape)
    power = cv2.dct(ours[:height, :width].astype(np.float32)) ** 2
    frequency = np.maximum.outer(np.arange(height) / height, np.arange(width) / width) * factor
    beyond = power[(frequency > 1) & (frequency <= 1.4)]
    below = power[(frequency > 0.5) & (frequency <= 0.7)]
    return float(beyond.mean() / (below.mean() + 1e-3)) if beyond.size and below.size else 0.0


def repeats_pixels(larger: Raster, smaller: Raster, transform: FloatArray) -> bool:
    """Whether a grey picture repeats its lines just where enlarging the other to it would.

    The steps of such an enlargement pass for fine detail, so `finer_detail` cannot tell it.
    """
    warp = in_pixels(larger, smaller, transform)
    middle = np.array(larger.pixels.shape[::-1]) / 2

    def repeats_along(axis: int, lines: UInt8Array) -> bool:
        sample = lines[:: max(1, len(lines) // _WINDOW)].astype(np.float32)
        energy = np.square(np.diff(sample)).mean(axis=0)
        theirs = warp[np.abs(warp[:2, axis]).argmax()]  # the other may be turned
        start = theirs[1 - axis] * middle[1 - axis] + theirs[2]
        places = theirs[axis] * np.arange(lines.shape[1]) + start
        # JPEG puts steps between its blocks, beside which any other lines would seem repeated.
        within_block = (np.arange(1, lines.shape[1]) - larger.first_block[axis]) % BLOCK > 0
        same = np.diff(np.round(places + _NUDGES[:, None])) == 0
        # Where lines fall just between two of the other's, ties go one way and then the other.
        judged = np.flatnonzero(within_block)
        if len(judged) < _RUN:
            return False
        runs = np.array_split(judged, len(judged) // _RUN)
        ratios = [_least_ratio(energy[run], same[:, run]) for run in runs]
        return bool(np.median(ratios) < _REPEATED)

    return repeats_along(0, larger.pixels) and repeats_along(1, larger.pixels.T)


def _least_ratio(energy: FloatArray, choices: BoolArray) -> float:
    """Of the mean energy of chosen lines to the median of the rest. `choices` is (n, lines).

    In a drawing most lines repeat anyway, so that the median is nothing, and the ratio high.
    """
    usable = (chosen for chosen in np.unique(choices, axis=0) if 0 < chosen.mean() < 1)
    ratios = ((energy[chosen].mean() + 1) / (np.median(energy[~chosen]) + 1) for chosen in usable)
    return float(min(ratios, default=1))


def sharpness(ours: UInt8Array, theirs: UInt8Array) -> float:
    """The strength of a window's finest detail, as a multiple of that detail in another's."""
    height, width = (side // 2 * 2 for side in ours.shape)
    if min(height, width) < BLOCK:
        return 1.0
    frequency = np.maximum.outer(np.arange(height) / height, np.arange(width) / width)
    own, their_own = (
        cv2.dct(window[:height, :width].astype(np.float32))[frequency > _FINEST]
        for window in (ours, theirs)
    )
    return float(own @ their_own / (their_own @ their_own + 1e-3))


def is_surround(outer: Raster, inner: Raster, transform: FloatArray) -> bool:
    """Whether what `outer` shows beyond `inner` was put round it, and is no part of the picture.

    A border or a collage meets the picture at a seam, on every side where it goes on; or is blank.
    """
    pixels = outer.pixels
    warp = outer.to_pixels @ np.linalg.inv(transform)
    corners = moved(warp, CORNERS * extent(inner.size)[:, None]).T
    sides = []
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        outward = (start + end) / 2 - corners.mean(axis=0)
        outward /= np.linalg.norm(outward)
        along = np.linspace(start, end, _SEAM_SAMPLES)
        lines = along + np.array([-4.5, -1.5, 1.5, 4.5])[:, None, None] * outward
        within = ((lines[2] >= 0) & (lines[2] <= np.subtract(pixels.shape[::-1], 1))).all(axis=1)
        if within.mean() > 0.2:
            places = lines[:, within].astype(np.float32)
            values = cv2.remap(pixels, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            before, seam, after = np.abs(np.diff(values.astype(float), axis=0)).mean(axis=1)
            sides.append(
                seam > _SEAM * (min(before, after) + 0.5) and seam > 2 * max(before, after)
            )
    if sides and np.mean(sides) >= 0.5:
        return True
    beyond: UInt8Array = np.ones(pixels.shape, np.uint8)
    cv2.fillConvexPoly(beyond, corners.round().astype(np.int32), 0)
    beyond = np.asarray(cv2.erode(beyond, np.ones((5, 5), np.uint8)), np.uint8)
    return bool(beyond.any() and cv2.meanStdDev(pixels, mask=beyond)[1].item() < 1)
