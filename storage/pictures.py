"""Decoding users' images as a viewer shows them, at no more resolution than is needed."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from math import ceil, floor, log2
from typing import IO

import cv2
import numpy as np
import pi_heif
from PIL import Image, ImageStat, UnidentifiedImageError
from PIL.Image import Transpose
from PIL.ImageFile import ImageFile
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile
from PIL.TiffImagePlugin import TiffImageFile

from cbir.errors import CbirError
from cbir.jit import Array
from cbir.storage.formats import PILLOW_FORMATS

MOST_PIXELS = 500_000_000
THUMBNAIL_SIDE = 256
SHEET_MARK = "cbir contact sheet"  # the comment in a picture that we drew
# A decoder's own reduction is nearly free, so it may fall this far short of the scale wanted.
_SHORTFALL = 0.82

_SUBFILE_TYPE, _ORIENTATION, _TILE_WIDTH, _SUB_IFDS = 254, 274, 322, 330  # TIFF tags
_UPRIGHT = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}

pi_heif.register_heif_opener()
# Pillow's own guard is global, and lower than our limit.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS // 2)

Scale = Callable[[int, int], float]  # the factor wanted, given the full width and height


class BadImageError(CbirError):
    """The file was read, but its content cannot be used."""


class NotAnImageError(BadImageError):
    """The content is of no format that we accept."""


@dataclass(frozen=True)
class Picture:
    pixels: Image.Image  # upright, "L" or "RGB", and perhaps reduced
    size: tuple[int, int]  # the full width and height, upright
    orientation: int = 1  # as EXIF gave it
    has_more_frames: bool = False
    is_sheet: bool = False

    def grey(self, scale: float, window: tuple[float, ...] | None = None) -> tuple[Array, Array]:
        """The picture, or a window on it, at about `scale`; and the window that this really shows.

        A window is x1, y1, x2, y2 in full-size pixels.
        """
        have = np.tile(np.divide(self.pixels.size, self.size), 2)
        x1, y1, x2, y2 = (have * (window or (0, 0, *self.size))).round(6)
        box = floor(x1), floor(y1), max(ceil(x2), floor(x1) + 1), max(ceil(y2), floor(y1) + 1)
        grey = np.asarray((self.pixels.crop(box) if window else self.pixels).convert("L"))
        factor = scale / have.max()
        if not 0.999 <= factor <= 1.001 / _SHORTFALL:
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


def _resized(grey: Array, size: tuple[int, int]) -> Array:
    if size[0] * size[1] > grey.size:
        return cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC)
    # Below a halving, the scale space's first blur hides what bilinear sampling aliases.
    slight = size[0] > 0.6 * grey.shape[1]
    return cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR if slight else cv2.INTER_AREA)


def decode(file: IO[bytes], scale: Scale, colour: bool = True) -> Picture:
    """The first frame of an image file, reduced towards `scale` where that is cheap."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _decode(file, scale, colour)
    except UnidentifiedImageError:
        empty = file.seek(0, io.SEEK_END) == 0
        reason = "the file is empty" if empty else "not an image in a format that cbir reads"
        raise NotAnImageError(reason) from None
    except Image.DecompressionBombError:
        raise _too_large() from None
    except (CbirError, MemoryError):
        raise
    except Exception as error:  # decoders raise every kind of error at a malformed file
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the content's
            raise
        raise BadImageError(f"cannot be decoded: {error}") from error


def is_sheet(image: Image.Image) -> bool:
    return image.info.get("comment") in (SHEET_MARK, SHEET_MARK.encode())


def from_pillow(image: Image.Image, wanted: float = 1) -> Picture:
    """An image that is already open, reduced towards `wanted` times its size."""
    image.load()
    orientation = _orientation(image)
    size = image.size[::-1] if orientation >= 5 else image.size
    pixels = _eight_bit(image)
    if (factor := int(1 / wanted)) > 1:
        pixels = pixels.reduce(factor)
    if orientation in _UPRIGHT:
        pixels = pixels.transpose(_UPRIGHT[orientation])
    return Picture(pixels, size, orientation)


def _too_large() -> BadImageError:
    return BadImageError(f"over the limit of {MOST_PIXELS // 10**6} megapixels")


def _open(file: IO[bytes]) -> ImageFile:
    return Image.open(file, formats=PILLOW_FORMATS)


def _decode(file: IO[bytes], scale: Scale, colour: bool) -> Picture:
    image: Image.Image = _open(file)
    width, height = image.size
    if width * height > MOST_PIXELS:
        raise _too_large()
    wanted = _SHORTFALL * scale(width, height)
    more_frames = getattr(image, "is_animated", False) and image.format != "PSD"
    stored_orientation, sheet = 1, is_sheet(image)
    if isinstance(image, TiffImageFile):
        stored_orientation = _orientation(image)  # Pillow turns a TIFF itself, and drops the tag
        image, more_frames = _pyramid_level(image, wanted)
    elif isinstance(image, Jpeg2KImageFile):
        image = _jpeg2000_level(file, wanted)
    else:
        image.draft(None if colour else "L", (ceil(width * wanted), ceil(height * wanted)))
    if isinstance(image, ImageFile) and "RGB;16" in str(image.tile[:1]):
        image = _deep_colour(image, file)
    picture = from_pillow(image, wanted * max(width, height) / max(image.size))
    size = (height, width) if picture.orientation >= 5 else (width, height)
    return Picture(
        picture.pixels, size, max(stored_orientation, picture.orientation), more_frames, sheet
    )


def _orientation(image: Image.Image) -> int:
    with suppress(SyntaxError, ValueError, TypeError):  # viewers ignore broken EXIF too
        if (value := image.getexif().get(_ORIENTATION)) in _UPRIGHT:
            return int(value)
    return 1


def _jpeg2000_level(file: IO[bytes], wanted: float) -> Image.Image:
    """Pillow does not say how many resolutions a file has, so ask for the smallest that serves."""
    for halvings in range(floor(log2(1 / wanted)), 0, -1):
        image = _open(file)
        # Pillow rounds the reduced size to the nearest where the codec rounds it up.
        width, height = (-(-side >> halvings) << halvings for side in image.size)
        image._size, image._reduce = (width, height), halvings  # type: ignore[attr-defined]
        with suppress(OSError):
            image.load()
            return image._new(image.im)
    image = _open(file)
    image.load()
    return image._new(image.im)


def _pyramid_level(image: TiffImageFile, wanted: float) -> tuple[Image.Image, bool]:
    """The smallest copy of the first page that serves, and whether there are other pages."""
    (width, height), orientation = image.size, _orientation(image)

    def same_shape(other: Image.Image) -> bool:
        return abs(other.width * height - other.height * width) <= 2 * max(width, height)

    def serves(other: Image.Image) -> bool:
        return same_shape(other) and width * wanted <= other.width < width

    children: list[Image.Image] = []
    pages, more_pages = {width: 0}, False
    with suppress(SyntaxError, ValueError, TypeError, EOFError, OSError):  # the first page will do
        if _SUB_IFDS in image.tag_v2 and wanted <= 0.5 and orientation == 1:
            children += filter(serves, image.get_child_images())
        while not more_pages:
            image.seek(image.tell() + 1)
            half = _TILE_WIDTH in image.tag_v2 and same_shape(image) and image.width < 0.6 * width
            more_pages = not (half or image.tag_v2.get(_SUBFILE_TYPE, 0) & 1)
            if not more_pages and serves(image) and _orientation(image) == orientation:
                pages[image.width] = image.tell()
    image.seek(pages[min(pages)])
    return min([image, *children], key=lambda level: level.width), more_pages


def _deep_colour(image: ImageFile, file: IO[bytes]) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, which is nearly all zero for 12-bit data.

    For so dark an image, decoding again in the other byte order gives the low byte.
    """
    again = _open(file)
    again.seek(image.tell())
    high = np.asarray(image)
    if high.max() >= 64:
        return image

    def swapped(mode: str) -> str:
        return mode[:-1] + ("L" if mode.endswith("B") else "B")

    again.tile = [
        tile._replace(
            args=swapped(args) if isinstance(args, str) else (swapped(args[0]), *args[1:])
        )
        for tile in again.tile
        if (args := tile.args)
    ]
    result = _stretched(high.astype(np.uint16) << 8 | np.asarray(again))
    result.info = image.info
    return result


def _eight_bit(image: Image.Image) -> Image.Image:
    """Grey or colour at eight bits, with no alpha."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return _stretched(np.asarray(image))
    if image.has_transparency_data:
        return _flattened(image.convert("RGBA"))
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _stretched(values: Array) -> Image.Image:
    """Deep images seldom fill their range, so the values that occur set black and white."""
    step = max(1, min(values.shape) // 256)
    sample = values[::step, ::step]
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, (0.05, 99.95)) if sample.size else (0, 0)
    if low == high and sample.size:  # thin lines on an even ground
        low, high = sample.min(), sample.max()
    out = np.empty(values.shape, np.uint8)
    for top in range(0, len(values), 256):
        band = np.nan_to_num(values[top : top + 256].astype(np.float32), nan=low).clip(low, high)
        out[top : top + 256] = (band - float(low)) * (255 / (float(high) - float(low) or 1)) + 0.5
    return Image.fromarray(out)


def _flattened(image: Image.Image) -> Image.Image:
    """Lay an image on white, or on black if it is itself white."""
    alpha = image.getchannel("A")
    visible = ImageStat.Stat(image.convert("L"), alpha)
    white_ink = visible.count[0] and visible.mean[0] > 240 and visible.stddev[0] < 16
    ground = Image.new("RGB", image.size, "black" if white_ink else "white")
    ground.paste(image, mask=alpha)
    return ground
