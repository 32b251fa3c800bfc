"""Finding a picture's copy among many made from one template, such as filled-in forms.

As wholes, those are all as alike as copies are. They are told apart by the few pixels in which
they vary: the template's fields.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import Float32Array, Int64Array, UInt8Array

_SIDE = 640  # pixels each way, at which a page's digits can still be told apart
_PIXELS = 1024  # that stand for the fields
_SPREAD = 0.75  # the quantile of a pixel's deviations; a few odd pictures do not move it


def miniature(grey: UInt8Array) -> UInt8Array:
    """A picture at the one size at which all are compared, as a flat array."""
    small = Image.fromarray(grey).resize((_SIDE, _SIDE), Image.Resampling.LANCZOS, reducing_gap=2)
    # After the blur, every second pixel says nearly all.
    return np.asarray(cv2.GaussianBlur(np.asarray(small), (5, 5), 1)[::2, ::2].ravel(), np.uint8)


class Fields(NamedTuple):
    pixels: Int64Array  # indices into a `miniature`
    weights: Float32Array

    @classmethod
    def of(cls, miniatures: Sequence[UInt8Array]) -> "Fields":
        """From a sample of a template's pictures."""
        stack = np.array(miniatures, np.int16)
        middle = np.sort(stack, axis=0)[len(stack) // 2]
        spread = np.sort(np.abs(stack - middle), axis=0)[int(_SPREAD * len(stack))]
        pixels = np.argsort(spread, kind="stable")[-_PIXELS:]
        return cls(pixels, np.sqrt(spread[pixels], dtype=np.float32))

    def read(self, picture: UInt8Array) -> Float32Array:
        """A float32 vector of what a `miniature` has in the fields."""
        vector: Float32Array = picture[self.pixels] * self.weights
        return vector
