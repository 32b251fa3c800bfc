"""Pixels as an array of any depth and number type, and how they come down to eight bits."""

from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import AnyArray, Float64Array, FloatArray, IntArray, UInt8Array

Model = Literal["L", "RGB", "CMYK", "LAB", "YCbCr"]
_WITH_CHROMA = ("LAB", "YCbCr")  # two of their bands have grey halfway, so they are never stretched

_SURVEYED = 100_000  # about so many pixels, evenly spread, stand for a picture's values
_CLIPPED_PERCENT = 0.05  # at each end of a stretch, so that a few hot pixels do not set it
_FEW_VALUES = 16  # with no more distinct values than this, as in a drawing, every one counts
# Deep colour keeps its tones if it spans this share of its range, which 14 bits in 16 cannot.
_WELL_FILLED = 0.25


class Levels(NamedTuple):
    """The values that are shown as 0 and as 255."""

    low: float
    high: float

    def apply(self, values: AnyArray) -> UInt8Array:
        if values.dtype == np.uint8 and self == (0, 255):
            return values
        with np.errstate(all="ignore"):
            scaled: FloatArray = values.astype(np.result_type(values.dtype, np.float32))
            scaled -= self.low
            scaled *= 255 / (self.high - self.low)
            scaled += 0.5
            np.fmax(scaled, 0, out=scaled)  # unlike `clip`, this also replaces NaN
            np.minimum(scaled, 255, out=scaled)
        return scaled.astype(np.uint8)


@dataclass(frozen=True)
class Samples:
    colour: AnyArray  # (height, width, the model's bands), or (height, width, 1) with a palette
    model: Model
    alpha: IntArray | None = None  # (height, width)
    is_premultiplied: bool = False
    is_inverted: bool = False  # zero is white
    palette: UInt8Array | None = None  # (entries, 3) uint8
    maximum: int | None = None  # of an unsigned sample, if the file allows less than the type
    no_data: float | None = None  # the value that marks a gap, as NaN does

    @classmethod
    def of(cls, values: AnyArray, maximum: int | None = None) -> "Samples":
        """From grey or RGB in the last axis, either of which may be followed by alpha."""
        values = np.atleast_3d(values)
        bands = values.shape[2]
        alpha = values[..., -1] if bands in (2, 4) else None
        if bands < 3:
            return cls(values[..., :1], "L", alpha, maximum=maximum)
        return cls(values[..., :3], "RGB", alpha, maximum=maximum)

    @property
    def size(self) -> tuple[int, int]:
        return self.colour.shape[1], self.colour.shape[0]

    def crop(self, box: tuple[int, int, int, int]) -> Image.Image:
        """A part at eight bits, in mode L, LA, RGB or RGBA."""
        left, top, right, bottom = box
        colour = self._grey_or_rgb(self.colour[top:bottom, left:right])
        if self.alpha is None:
            return colour
        alpha = Image.fromarray(self._alpha_levels.apply(self.alpha[top:bottom, left:right]))
        mode = colour.mode + ("a" if self.is_premultiplied else "A")
        return Image.merge(mode, [*colour.split(), alpha]).convert(mode.upper())

    def _grey_or_rgb(self, values: AnyArray) -> Image.Image:
        if self.palette is not None:
            return Image.fromarray(self.palette.take(values[..., 0], axis=0, mode="clip"))
        shown = np.ascontiguousarray(self._levels.apply(values))
        if self.is_inverted:
            shown = 255 - shown
        if self.model == "LAB":
            return Image.fromarray(cv2.cvtColor(shown, cv2.COLOR_Lab2RGB))
        image = Image.frombytes(self.model, (shown.shape[1], shown.shape[0]), shown)
        return image if self.model in ("L", "RGB") else image.convert("RGB")

    @property
    def _nominal(self) -> Levels | None:
        """The range that the file allows. Signed and floating-point samples have none."""
        if self.colour.dtype.kind != "u":
            return None
        return Levels(0, self.maximum or np.iinfo(self.colour.dtype).max)

    @property
    def is_well_filled(self) -> bool:
        """Whether the values that occur span enough of the range that the file allows."""
        nominal, (low, high) = self._nominal, self._occurring
        return nominal is not None and high - low >= _WELL_FILLED * nominal.high

    @cached_property
    def _levels(self) -> Levels:
        """Deep images seldom fill their range, so the values that occur set black and white."""
        nominal = self._nominal
        if nominal and (nominal.high <= 255 or self.model in _WITH_CHROMA):
            return nominal
        if nominal and self.model != "L" and self.is_well_filled:
            return nominal
        low, high = self._occurring
        if low == high:
            return nominal or Levels(0, max(high, 1))
        return Levels(low, high)

    @cached_property
    def _occurring(self) -> Levels:
        return _range_without_outliers(self._surveyed())

    def _surveyed(self) -> Float64Array:
        """An even spread of the values that are data."""
        width, height = self.size
        step = max(1, min(isqrt(width * height // _SURVEYED), width, height))
        with np.errstate(all="ignore"):
            values = self.colour[::step, ::step].ravel()
            is_data = np.isfinite(values)
            if self.no_data is not None:
                is_data &= values != self.no_data
        surveyed: Float64Array = values[is_data].astype(np.float64)
        return surveyed

    @cached_property
    def _alpha_levels(self) -> Levels:
        """Deep alpha may not fill its range either, so its largest value counts as opaque."""
        assert self.alpha is not None
        if (nominal := self._nominal) and nominal.high <= 255:
            return nominal
        return Levels(0, float(np.fmax.reduce(self.alpha, axis=None)) or 1)


def _range_without_outliers(values: Float64Array) -> Levels:
    distinct = np.unique(values) if len(values) else np.zeros(1)
    if len(distinct) > _FEW_VALUES:
        # The very lowest and highest are often a fill, such as -9999, that no tag declares.
        inner = values[(values > distinct[0]) & (values < distinct[-1])]
        low, high = np.percentile(inner, (_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT)).tolist()
        if low < high:
            return Levels(low, high)
    return Levels(float(distinct[0]), float(distinct[-1]))
