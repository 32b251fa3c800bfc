"""The box that a user puts round an object, in pixels of the picture as a viewer shows it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.coordinates import OriginalPixels, Size
from cbir.errors import UsageError

_LEAST_PIXELS = 2  # a smaller box was surely given in fractions of the picture


class Box(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def checked(cls, numbers: Sequence[float | str]) -> "Box":
        try:
            box = cls(*map(float, numbers))
        except (ValueError, TypeError):
            raise UsageError(f"A box is four numbers, X1,Y1,X2,Y2, not {numbers!r}.") from None
        if box.is_empty:
            raise UsageError(
                f"The box {box} is empty. Give its top left corner and then its bottom right, not "
                "a width and height."
            )
        return box

    @classmethod
    def whole(cls, size: Size) -> "Box":
        return cls(0, 0, *size)

    def __str__(self) -> str:
        return ",".join(f"{number:g}" for number in self)

    @property
    def width(self) -> float:
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        return self.y2 - self.y1

    @property
    def is_empty(self) -> bool:
        return not (self.width > 0 and self.height > 0)

    @property
    def corners(self) -> OriginalPixels:
        """(4, 2), clockwise from the top left."""
        x1, y1, x2, y2 = self
        return OriginalPixels(np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], float))

    def grown(self, margin: float) -> "Box":
        return Box(self.x1 - margin, self.y1 - margin, self.x2 + margin, self.y2 + margin)

    def clipped(self, size: Size) -> "Box":
        return Box(*np.clip(self, 0, (*size, *size)).tolist())

    def within(self, size: Size, name: str) -> "Box":
        """Its part on the picture called `name`. It may overhang, as a dragged box often does."""
        inside = self.clipped(size)
        if inside.is_empty:
            raise UsageError(
                f"The box {self} lies outside {name}, which is {size[0]}×{size[1]} pixels."
            )
        if max(inside.width, inside.height) < _LEAST_PIXELS < min(size):
            raise UsageError(
                "The box is smaller than two pixels. Give it in pixels, not fractions."
            )
        return inside
