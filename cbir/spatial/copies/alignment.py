"""Aligning two pictures to a fraction of a pixel, from a rough transform.

The method is Lucas and Kanade's, coarse to fine, on a sample of edge pixels. Robust weights keep
a caption from pulling on it.
"""

from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import (
    AnyArray,
    BoolArray,
    Float32Array,
    FloatArray,
    Int64Array,
    UInt8Array,
)
from cbir.spatial.copies.outlines import CORNERS, MOST_SKEW, moved, nested, skew

_COARSEST = 128  # pixels along the longer side, at which a rough transform is a pixel or so out
LEAST_SIDE = 8  # pixels; less cannot be compared
_SAMPLES = 4000  # pixels looked at
_GROUP = 3  # of each square of so many samples a side, the steepest is used
_FLAT = 0.5  # levels a pixel
_STEPS = 6
_GROSS = 8  # levels: a greater difference at an edge is no matter of alignment
_SETTLED = 0.1  # pixels: a step so small ends a level
_SNAP = 0.7  # pixels: so near to a whole-pixel transform, that one is tried too

Codec = Literal["lossless", "palette", "jpeg", "other lossy"]


class Raster(NamedTuple):
    pixels: UInt8Array  # (height, width) or (height, width, 3), upright, and perhaps reduced
    size: tuple[int, int]  # the picture's full width and height
    first_block: tuple[int, int] = (0, 0)  # where a JPEG's blocks would start, once it is upright
    codec: Codec = "lossless"
    steps: Int64Array | None = (
        None  # (8, 8): those with which a JPEG's header says its luma was rounded
    )

    @property
    def is_reduced(self) -> bool:
        return self.pixels.shape[1::-1] != self.size

    def greyed(self) -> "Raster":
        return self._replace(pixels=grey(self.pixels))

    @property
    def to_pixels(self) -> FloatArray:
        """From units of the longer side to indices of `pixels`."""
        across, down = np.divide(self.pixels.shape[1::-1], self.size) * max(self.size)
        return np.array([[across, 0, -0.5], [0, down, -0.5], [0, 0, 1]])


class Aligned(NamedTuple):
    """What two pictures share, in the pixels of the one that shows it smaller."""

    one: UInt8Array
    other: UInt8Array
    inside: UInt8Array  # (height, width): 1 where both have pixels
    transform: FloatArray  # from the one to the other


def in_pixels(one: Raster, other: Raster, transform: FloatArray) -> FloatArray:
    result: FloatArray = other.to_pixels @ transform @ np.linalg.inv(one.to_pixels)
    return result


def zoom(transform: FloatArray) -> float:
    return float(abs(np.linalg.det(transform[:2, :2])) ** 0.5)


def grey(pixels: UInt8Array) -> UInt8Array:
    return np.asarray(
        pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8
    )


def align(one: Raster, other: Raster, rough: FloatArray) -> Aligned | None:
    """None unless one picture lies within the other, with no skew."""
    if zoom(in_pixels(one, other, rough)) >= 1:
        return _align(one, other, rough)
    back = _align(other, one, np.linalg.inv(rough))
    return back and Aligned(back.other, back.one, back.inside, np.linalg.inv(back.transform))


def _align(fixed: Raster, moving: Raster, rough: FloatArray) -> Aligned | None:
    moving = at_scale_of(fixed, moving, rough)
    warp = _refined(grey(fixed.pixels), grey(moving.pixels), in_pixels(fixed, moving, rough))
    if warp is None:
        return None
    transform = np.linalg.inv(moving.to_pixels) @ warp @ fixed.to_pixels
    if skew(transform) > MOST_SKEW or not nested(fixed.size, moving.size, transform):
        return None
    left, top, right, bottom = _shared_box(fixed.pixels, moving.pixels, warp)
    if min(right - left, bottom - top) < LEAST_SIDE:
        return None
    warp, size = warp @ translation(left, top), (right - left, bottom - top)
    whole = np.ones(moving.pixels.shape[:2], np.uint8)
    inside = cv2.warpAffine(whole, warp[:2], size, flags=cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST)
    if not _is_whole(warp):  # resampling mixes a rim with whatever lay beyond it
        inside = cv2.erode(inside, np.ones((5, 5), np.uint8), borderValue=0)
    window = fixed.pixels[top:bottom, left:right]
    return Aligned(
        window, warped(moving.pixels, warp, size), np.asarray(inside, np.uint8), transform
    )


def translation(x: float, y: float) -> FloatArray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def warped(pixels: UInt8Array, warp: FloatArray, size: tuple[int, int]) -> UInt8Array:
    """A picture of `size`, each of whose pixels is taken from where `warp` puts it in `pixels`."""
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if _is_whole(warp) else cv2.INTER_CUBIC)
    return np.asarray(
        cv2.warpAffine(pixels, warp[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE),
        np.uint8,
    )


def _is_whole(warp: FloatArray) -> bool:
    return bool(np.abs(warp - warp.round()).max() < 1e-6)


def at_scale_of(fixed: Raster, moving: Raster, rough: FloatArray) -> Raster:
    """If the two have one outline, the result has exactly the pixels of `fixed`."""
    ours, theirs = np.array(fixed.pixels.shape[1::-1]), np.array(moving.pixels.shape[1::-1])
    linear = in_pixels(fixed, moving, rough)[:2, :2]
    factors = np.linalg.norm(linear, axis=1)
    wanted, outline = theirs / factors, ours[np.abs(linear).argmax(axis=1)]
    if np.abs(factors - 1).max() < 0.01 and np.abs(wanted - outline).max() > 1:
        return moving
    size = outline if np.abs(wanted / outline - 1).max() < 0.02 else wanted.round().clip(1)
    width, height = size.astype(int).tolist()
    # OpenCV's filters alias, by as much as a small digit differs from another.
    resized = Image.fromarray(moving.pixels).resize(
        (width, height), Image.Resampling.LANCZOS, reducing_gap=3
    )
    return Raster(np.asarray(resized), moving.size)


def outline(pixels: UInt8Array) -> FloatArray:
    """Its corners, (2, 4), as indices."""
    corners: FloatArray = CORNERS * np.array(pixels.shape[1::-1])[:, None] - 0.5
    return corners


def _shared_box(fixed: UInt8Array, moving: UInt8Array, warp: FloatArray) -> list[int]:
    """x1, y1, x2, y2 of the part of `fixed` that `moving` covers."""
    corners = moved(np.linalg.inv(warp), outline(moving)) + 0.5
    box = np.array([corners.min(axis=1), corners.max(axis=1)]).round()
    return list(box.clip(0, fixed.shape[1::-1]).astype(int).ravel().tolist())


def _refined(fixed: UInt8Array, moving: UInt8Array, warp: FloatArray) -> FloatArray | None:
    """`warp`, from the pixels of `fixed` to those of `moving`, made exact."""
    left, top, right, bottom = _shared_box(fixed, moving, warp)
    if min(right - left, bottom - top) < LEAST_SIDE:
        return None
    levels: list[tuple[AnyArray, AnyArray]] = [(fixed[top:bottom, left:right], moving)]
    while max(levels[-1][0].shape) > _COARSEST and min(levels[-1][0].shape) >= 4 * LEAST_SIDE:
        levels.append((cv2.pyrDown(levels[-1][0]), cv2.pyrDown(levels[-1][1])))
    start = warp = warp @ translation(left, top)
    finest, corners = _Edges(*levels[0]), outline(levels[0][0])
    for halvings in reversed(range(len(levels))):
        edges, up = (
            _Edges(*levels[halvings]) if halvings else finest,
            np.diag([2**halvings] * 2 + [1]),
        )
        warp = up @ edges.fit(np.linalg.inv(up) @ warp @ up) @ np.linalg.inv(up)
        if not 0.7 < zoom(warp) / zoom(start) < 1.4:  # it found nothing to hold on to
            warp = start
    # Most copies lie on whole pixels. On a smooth picture the fit drifts, so try the start too.
    for guess in (warp, start):
        whole = _on_whole_pixels(guess, corners)
        near = np.abs(moved(whole, corners) - moved(guess, corners)).max() < _SNAP
        if near and finest.misfit(whole) <= 1.1 * finest.misfit(warp) + 0.05:
            warp = whole
            break
    result: FloatArray = warp @ translation(-left, -top)
    return result


def _on_whole_pixels(warp: FloatArray, corners: FloatArray) -> FloatArray:
    whole, centre = warp.round(), corners.mean(axis=1, keepdims=True)
    whole[:2, 2:] = (moved(warp, centre) - whole[:2, :2] @ centre).round()
    return whole


class _Edges:
    """A sample of the edge pixels of one picture, to be found in another."""

    def __init__(self, fixed: UInt8Array, moving: UInt8Array) -> None:
        fixed = np.asarray(cv2.GaussianBlur(fixed, (5, 5), 1), np.uint8)
        self._moving = cv2.GaussianBlur(moving, (5, 5), 1).astype(np.float32)
        height, width = fixed.shape
        step = max(1, int((fixed.size / _SAMPLES) ** 0.5))

        def sampled(dx: int, dy: int) -> Float32Array:
            part = fixed[2 + dy : height - 2 + dy : step, 2 + dx : width - 2 + dx : step]
            return part.astype(np.float32)

        across, down = (sampled(1, 0) - sampled(-1, 0)) / 2, (sampled(0, 1) - sampled(0, -1)) / 2
        chosen = _steepest(np.asarray(cv2.magnitude(across, down), np.float32))
        rows, columns = np.divmod(chosen, across.shape[1])
        self._points = np.array([columns, rows]) * step + 2.0
        self._values = sampled(0, 0).ravel()[chosen]
        self._corners = outline(fixed)
        self._side = max(width, height)
        place = np.vstack([self._points / self._side, np.ones(len(chosen))])
        self._motion = np.vstack([across.ravel()[chosen] * place, down.ravel()[chosen] * place])
        slope = np.hypot(self._motion[2], self._motion[5])
        # Steep edges are weighted down, or a caption would outvote a faint picture.
        self._weights = 1 / (slope + slope.mean() + 0.1)

    def _found(self, warp: FloatArray) -> tuple[Float32Array, BoolArray]:
        """The other picture's values at the edges, and a flag for those that lie within it."""
        x, y = moved(warp, self._points).astype(np.float32)
        values = cv2.remap(self._moving, x[None], y[None], cv2.INTER_LINEAR)[0]
        height, width = self._moving.shape
        return values, (x >= 1) & (y >= 1) & (x <= width - 2) & (y <= height - 2)

    def misfit(self, warp: FloatArray) -> float:
        """The typical difference at the edges, once brightness and contrast are matched."""
        values, within = self._found(warp)
        tones = np.array([values, np.ones(len(values))])
        errors = robust_fit(tones, self._values, within, self._values - values)[1]
        return float(np.abs(errors).clip(max=_GROSS).mean())

    def fit(self, warp: FloatArray) -> FloatArray:
        terms = np.vstack([self._motion, np.ones((2, len(self._values)))])
        brightness = np.array([128.0, 0])  # the coefficients of the last two terms
        for _ in range(_STEPS):
            values, within = self._found(warp)
            terms[6] = values / 128
            before = self._values - brightness @ terms[6:]
            found = robust_fit(terms, self._values, within * self._weights, before)[0]
            step, brightness = np.eye(3), found[6:]
            step[:2] += found[:6].reshape(2, 3) / (self._side, self._side, 1)
            warp = warp @ step
            if np.abs(moved(step, self._corners) - self._corners).max() < _SETTLED:
                break
        return warp


def _steepest(slopes: Float32Array) -> Int64Array:
    """Flat indices of edges all over a picture, so that a caption has no more than its share."""
    group = _GROUP if slopes.size > _SAMPLES / 4 and min(slopes.shape) >= _GROUP else 1
    rows, columns = (side // group for side in slopes.shape)
    indices = np.arange(slopes.size).reshape(slopes.shape)[: rows * group, : columns * group]
    groups = indices.reshape(rows, group, columns, group).swapaxes(1, 2).reshape(rows * columns, -1)
    best = groups[np.arange(len(groups)), slopes.ravel()[groups].argmax(axis=1)]
    steepness = slopes.ravel()[best]
    chosen: Int64Array = best[steepness >= min(_FLAT, steepness.mean())]
    return chosen


def robust_fit(
    terms: FloatArray,
    targets: FloatArray,
    weights: AnyArray,
    errors: FloatArray,
    ridge: float = 1e-6,
) -> tuple[FloatArray, FloatArray]:
    """Coefficients for `terms`, (k, n), that give most `targets`, (n,); and the weighted errors.

    `errors` are those of a first guess.
    """
    terms, targets, errors = terms * weights, targets * weights, errors * weights
    damping = ridge * np.eye(len(terms))
    middle = len(targets) - 1 - np.count_nonzero(weights) // 2
    for _ in range(2):
        squares = errors * errors
        scale = 9 * np.partition(squares, middle)[middle] + 1e-2
        trusted = terms * (scale / (scale + squares)) ** 2  # Geman and McClure's weights
        coefficients = np.linalg.solve(trusted @ terms.T + damping, trusted @ targets)
        errors = targets - coefficients @ terms
    return coefficients, errors
