"""The three units in which a point of a picture is given, and the way from each to the others.

Each is an array whose last axis is x and y, from the top left corner. They are distinct types, so
that mypy refuses one where another is meant.
"""

from dataclasses import dataclass, replace
from typing import NewType

import numpy as np

from cbir.arrays import FloatArray

Size = tuple[int, int]  # width and height

# Pixels of the full-size picture as a viewer shows it: users' boxes and regions.
OriginalPixels = NewType("OriginalPixels", FloatArray)
# Pixels of the reduced, or cropped, grey image in which features are found.
WorkingPixels = NewType("WorkingPixels", FloatArray)
# Shares of that image's longer side: stored frames, transforms and the graph.
SideUnits = NewType("SideUnits", FloatArray)


def in_original(points: SideUnits, size: Size) -> OriginalPixels:
    """For a picture that was worked on whole, as every indexed one is."""
    return OriginalPixels(points * max(size))


@dataclass(frozen=True)
class WorkingImage:
    """How the image in which features were found relates to its original."""

    size: Size
    window: OriginalPixels  # (2, 2): the top left and bottom right of what it shows
    is_mirrored: bool = False

    @property
    def side(self) -> float:
        return float(max(self.size))

    def mirrored(self) -> "WorkingImage":
        return replace(self, is_mirrored=not self.is_mirrored)

    def from_original(self, points: OriginalPixels) -> WorkingPixels:
        return self._flipped((points - self.window[0]) * self._zoom)

    def to_original(self, points: WorkingPixels) -> OriginalPixels:
        return OriginalPixels(self._flipped(points) / self._zoom + self.window[0])

    def to_side_units(self, points: WorkingPixels) -> SideUnits:
        return SideUnits(points / self.side)

    def from_side_units(self, points: SideUnits) -> WorkingPixels:
        return WorkingPixels(points * self.side)

    @property
    def _zoom(self) -> FloatArray:
        return np.asarray(np.divide(self.size, self.window[1] - self.window[0]))

    def _flipped(self, points: FloatArray) -> WorkingPixels:
        if self.is_mirrored:
            points = points * np.array([-1, 1]) + np.array([self.size[0], 0])
        return WorkingPixels(points)
