"""The eight ways in which a picture may be stored, in EXIF's numbering. 1 is upright."""

import re
from collections.abc import Iterable
from contextlib import suppress

from PIL import Image
from PIL.Image import Transpose

from cbir.storage.sources.pictures import exif

TAG = 274
_IN_XMP = re.compile(rb'tiff:Orientation(?:="|>)(\d)')
_TO_UPRIGHT = {
    2: Transpose.FLIP_LEFT_RIGHT,
    3: Transpose.ROTATE_180,
    4: Transpose.FLIP_TOP_BOTTOM,
    5: Transpose.TRANSPOSE,
    6: Transpose.ROTATE_270,
    7: Transpose.TRANSVERSE,
    8: Transpose.ROTATE_90,
}


def checked(value: object) -> int:
    """Anything but an orientation counts as upright."""
    return next((known for known in _TO_UPRIGHT if known == value), 1)


def of_metadata(exif_block: bytes, xmp: bytes) -> int:
    """EXIF's, or XMP's where EXIF gives none."""
    value = exif.integer(exif_block, TAG)
    if value is None and (found := _IN_XMP.search(xmp)):
        value = int(found[1])
    return checked(value)


def of_image(image: Image.Image) -> int:
    """That of a caller's own image, whose EXIF may have been edited since it was opened."""
    with suppress(SyntaxError, ValueError, TypeError):  # viewers ignore broken EXIF too
        return checked(image.getexif().get(TAG))
    return 1


def of_steps(steps: Iterable[Transpose]) -> int:
    """The one orientation that these turns and flips, in this order, make upright."""
    moved = corners = Image.frombytes("L", (2, 2), b"abcd")
    for step in steps:
        moved = moved.transpose(step)
    return next(n for n in range(1, 9) if upright(corners, n).tobytes() == moved.tobytes())


def upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    width, height = size
    return (height, width) if orientation >= 5 else (width, height)
