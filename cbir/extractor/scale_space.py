"""The Gaussian scale space of an image (Lowe 2004)."""

import threading
from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import Float32Array, Int64Array, UInt8Array

STEPS = 3  # levels from one doubling of the blur to the next
LEVELS = STEPS + 2  # an extremum needs a level on either side
SIGMA = 1.6  # the blur of an octave's first level, in its own pixels
_CAMERA_SIGMA = 0.5
_SMALLEST_SIDE = 12

_scratch = threading.local()


class ScaleSpace(NamedTuple):
    """Every level of every octave in one buffer.

    Pixel (x, y) of octave o lies at (x, y) · 2^o in the image; level l is blurred by
    SIGMA · 2^(l / STEPS) of the octave's pixels.
    """

    pixels: Float32Array  # (total,), grey levels from 0 to 1
    octaves: Int64Array  # (octaves, 3): start in `pixels`, height, width

    def octave(self, number: int) -> Float32Array:
        """One octave's levels, (LEVELS, height, width)."""
        start, height, width = self.octaves[number]
        return self.pixels[start : start + LEVELS * height * width].reshape(LEVELS, height, width)


def scale_space(grey: UInt8Array) -> ScaleSpace:
    """Blur and halve `grey`, (height, width) uint8. The result lasts until this thread's next call.

    The buffer is reused because Dask workers hand freed memory back to the system at once, and
    faulting it in again costs as much as the blurring.
    """
    rows, total = [], 0
    height, width = grey.shape
    while min(height, width) >= _SMALLEST_SIDE:
        rows.append((total, height, width))
        total += LEVELS * height * width
        height, width = (height + 1) // 2, (width + 1) // 2
    if len(getattr(_scratch, "pixels", ())) <= total:
        _scratch.pixels = np.zeros(total + 1, np.float32)
    space = ScaleSpace(_scratch.pixels, np.array(rows, np.int64).reshape(-1, 3))

    sigmas = SIGMA * 2 ** (np.arange(LEVELS) / STEPS)
    for number in range(len(rows)):
        levels = space.octave(number)
        if number == 0:
            np.multiply(grey, np.float32(1 / 255), out=levels[1])
            _blur(levels[1], levels[0], _CAMERA_SIGMA, SIGMA)
        else:
            levels[:2] = space.octave(number - 1)[STEPS:, ::2, ::2]
        for level in range(2 if number else 1, LEVELS):
            _blur(levels[level - 1], levels[level], sigmas[level - 1], sigmas[level])
    return space


def _blur(source: Float32Array, target: Float32Array, had: float, wanted: float) -> None:
    sigma = float(np.sqrt(wanted**2 - had**2))
    taps = 2 * round(3 * sigma) + 1
    cv2.GaussianBlur(source, (taps, taps), sigma, dst=target, borderType=cv2.BORDER_REPLICATE)
