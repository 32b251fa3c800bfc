"""JPEG 2000, by OpenJPEG. Each resolution that is left out saves about three quarters of the time.

Only Pillow's binding can leave resolutions out, and only imagecodecs' keeps more than eight bits
of colour. The top eight serve, unless the picture has too little in them, as with 12 bits in 16.
"""

import io
import struct
from math import ceil, floor, log2
from typing import IO, NamedTuple

import numpy as np
from PIL import Image
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from cbir.storage.sources.pictures.errors import cut_short
from cbir.storage.sources.pictures.raster import Layout, Raster, Request
from cbir.storage.sources.pictures.readers.iso_boxes import body_of
from cbir.storage.sources.pictures.samples import Samples

_CODESTREAM = b"\xff\x4f"
_SIZE, _CODING, _COMPONENT_CODING, _TILE = 0xFF51, 0xFF52, 0xFF53, 0xFF90  # markers


class _Header(NamedTuple):
    size: tuple[int, int]
    bits: int
    most_halvings: int


class _HalvedImageFile(Jpeg2KImageFile):
    """Pillow rounds a reduced size to the nearest, and then fails where the codec rounds it up."""

    def __init__(self, data: bytes, size: tuple[int, int], halvings: int) -> None:
        self.halved_size = ceil(size[0] / 2**halvings), ceil(size[1] / 2**halvings)
        super().__init__(io.BytesIO(data))
        self.reduce = halvings

    @property
    def size(self) -> tuple[int, int]:
        return self.halved_size


def read(file: IO[bytes], request: Request) -> Raster:
    data = file.read()
    header = _header(data)
    layout = Layout(header.size)
    halvings = max(0, min(floor(-log2(request.factor(layout))), header.most_halvings))
    halved = _HalvedImageFile(data, header.size, halvings)
    image = halved.copy()  # a plain image, whose `reduce` is the usual method
    if header.bits > 8 and image.mode in ("LA", "RGB", "RGBA") and not _is_well_filled(image):
        import imagecodecs

        return Raster(Samples.of(imagecodecs.jpeg2k_decode(data), 2**header.bits - 1), layout)
    return Raster(image, layout)


def _is_well_filled(image: Image.Image) -> bool:
    return Samples.of(np.asarray(image)).is_well_filled


def _header(data: bytes) -> _Header:
    """The codestream's main header (ISO 15444-1, A.5 and A.6), of which Pillow tells too little."""
    whole = memoryview(data)
    rest = (whole if data.startswith(_CODESTREAM) else body_of(b"jp2c", whole))[2:]
    sizes, halvings = None, []
    while len(rest) >= 4:
        marker, length = struct.unpack_from(">HH", rest)
        body, rest = rest[4 : 2 + length], rest[2 + length :]
        if marker == _SIZE:
            sizes = body
        elif marker == _CODING:
            halvings.append(body[5])
        elif marker == _COMPONENT_CODING:
            halvings.append(body[2])
        elif marker == _TILE and sizes:
            return _header_of(sizes, min(halvings))
    raise cut_short()


def _header_of(sizes: memoryview, halvings: int) -> _Header:
    right, bottom, left, top, tile_width, tile_height = struct.unpack_from(">6I", sizes, 2)
    bits = (sizes[36] & 0x7F) + 1  # of the first component; the top bit is its sign
    # Pillow misplaces reduced tiles unless they start at the origin and halve evenly.
    cuts = [tile for tile, side in ((tile_width, right), (tile_height, bottom)) if tile < side]
    while halvings and (left or top or any(tile % 2**halvings for tile in cuts)):
        halvings -= 1
    return _Header((right - left, bottom - top), bits, halvings)
