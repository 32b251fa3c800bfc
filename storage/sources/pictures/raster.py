"""What a reader is asked for, and what it gives."""

from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from cbir.storage.sources.pictures.errors import MOST_PIXELS, BadImageError, too_large
from cbir.storage.sources.pictures.orientation import turned_size
from cbir.storage.sources.pictures.picture import SHORTFALL
from cbir.storage.sources.pictures.samples import Samples

Scale = Callable[[int, int], float]  # the factor wanted, given the picture's full width and height

# Pixels are made square if one side is this many times the other. Below that range, features
# match as they are. Above it (a fax's reach 4), the stated resolution is a mistake.
_LEAST_OBLONG, _MOST_OBLONG = 1.4, 4.5


@dataclass(frozen=True)
class Layout:
    """How a file's pixels lie in the picture, which its header tells."""

    stored_size: tuple[int, int]  # width and height, at full resolution
    orientation: int = 1  # in EXIF's numbering
    resolution: tuple[float, float] = (1, 1)  # stored pixels across and down, in any one unit

    @property
    def stretch(self) -> tuple[float, float]:
        """The factors on the stored width and height that make pixels square. One of them is 1."""
        across, down = self.resolution
        coarse, fine = sorted(self.resolution)
        if coarse > 0 and _LEAST_OBLONG <= fine / coarse <= _MOST_OBLONG:
            return fine / across, fine / down
        return 1, 1

    def stretched(self, size: tuple[int, int]) -> tuple[int, int]:
        across, down = self.stretch
        return round(size[0] * across), round(size[1] * down)

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height: upright, and in square pixels."""
        return turned_size(self.stretched(self.stored_size), self.orientation)


@dataclass(frozen=True)
class Request:
    scale: Scale
    colour: bool  # if not, a reader may give grey where that is quicker

    def factor(self, layout: Layout) -> float:
        """The least share of the stored width and height that serves.

        Every reader asks this before it decodes, so it is also where a size is refused.
        """
        width, height = layout.size
        if width <= 0 or height <= 0:
            raise BadImageError("cannot be decoded: it has no pixels")
        if width * height > MOST_PIXELS:
            raise too_large()
        return SHORTFALL * self.scale(width, height) * max(layout.stretch)


@dataclass(frozen=True)
class Raster:
    pixels: Image.Image | Samples  # the whole frame, perhaps at a reduced resolution
    layout: Layout
    is_upright: bool = False  # whether the decoder has already applied the layout's orientation
    has_more_frames: bool = False
    is_sheet: bool = False
