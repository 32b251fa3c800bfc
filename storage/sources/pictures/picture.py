"""A decoded picture, and the grey pixels and JPEGs that are made from it."""

import io
from dataclasses import dataclass
from math import ceil, floor

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import Float64Array, UInt8Array

THUMBNAIL_SIDE = 256
SHEET_MARK = "cbir contact sheet"  # the comment in a picture that we drew
# A decoder's own reduction is nearly free, so it may fall this far short of the scale wanted.
SHORTFALL = 0.82


@dataclass(frozen=True)
class Picture:
    pixels: Image.Image  # upright, "L" or "RGB", and perhaps reduced
    size: tuple[int, int]  # the full width and height, upright and in square pixels
    orientation: int = 1  # how the stored pixels were turned, in EXIF's numbering
    has_more_frames: bool = False
    is_sheet: bool = False

    def grey(
        self, scale: float, window: tuple[float, ...] | None = None
    ) -> tuple[UInt8Array, Float64Array]:
        """The picture, or a window on it, at about `scale`; and the window that this really shows.

        A window is x1, y1, x2, y2 in full-size pixels.
        """
        have = np.tile(np.divide(self.pixels.size, self.size), 2)
        x1, y1, x2, y2 = (have * (window or (0, 0, *self.size))).round(6)
        box = floor(x1), floor(y1), max(ceil(x2), floor(x1) + 1), max(ceil(y2), floor(y1) + 1)
        grey = np.asarray((self.pixels.crop(box) if window else self.pixels).convert("L"))
        factor = scale / have.max()
        if not 0.999 <= factor <= 1.001 / SHORTFALL:
            size = max(1, round(grey.shape[1] * factor)), max(1, round(grey.shape[0] * factor))
            grey = _resized(grey, size)
        return grey, box / have

    def thumbnail(self) -> bytes:
        return self.jpeg(THUMBNAIL_SIDE, quality=70)

    def jpeg(self, side: int, quality: int) -> bytes:
        """With no side longer than `side`, and no metadata."""
        factor = min(1, side / max(self.pixels.size))
        width, height = (max(1, round(side * factor)) for side in self.pixels.size)
        small = self.pixels.reduce(int(1 / factor)).resize(
            (width, height), Image.Resampling.BILINEAR
        )
        small.info = {}
        small.save(buffer := io.BytesIO(), "JPEG", quality=quality)
        return buffer.getvalue()


def _resized(grey: UInt8Array, size: tuple[int, int]) -> UInt8Array:
    if size[0] * size[1] > grey.size:
        return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC), np.uint8)
    # Below a halving, the scale space's first blur hides what bilinear sampling aliases.
    slight = size[0] > 0.6 * grey.shape[1]
    return np.asarray(
        cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR if slight else cv2.INTER_AREA),
        np.uint8,
    )


def is_sheet(image: Image.Image) -> bool:
    return image.info.get("comment") in (SHEET_MARK, SHEET_MARK.encode())
