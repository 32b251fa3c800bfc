"""HEIC, by pillow-heif's libheif."""

import io
from collections.abc import Iterator
from typing import IO

import pillow_heif
from PIL.Image import Transpose

from cbir.storage.sources.pictures import orientation
from cbir.storage.sources.pictures.raster import Layout, Raster, Request
from cbir.storage.sources.pictures.readers.iso_boxes import Box, body_of, boxes

_VERSION_AND_FLAGS = 4  # bytes at the start of some boxes
_FLIPS = (Transpose.FLIP_TOP_BOTTOM, Transpose.FLIP_LEFT_RIGHT)


def read(file: IO[bytes], request: Request) -> Raster:
    data = file.read()
    images = pillow_heif.open_heif(io.BytesIO(data))
    turn = orientation.of_steps(_steps_to_upright(memoryview(data)))
    layout = Layout(orientation.turned_size(images.size, turn), turn)
    request.factor(layout)
    return Raster(images.to_pillow(), layout, is_upright=True, has_more_frames=len(images) > 1)


def _steps_to_upright(data: memoryview) -> Iterator[Transpose]:
    """What libheif does to the pixels, and does not tell. In HEIF, EXIF's orientation is idle."""
    for kind, body in _primary_properties(data):
        if kind == b"irot":
            yield from [Transpose.ROTATE_90] * (body[0] % 4)
        elif kind == b"imir":
            yield _FLIPS[body[0] % 2]


def _primary_properties(data: memoryview) -> Iterator[Box]:
    """The properties of the main image, in the order in which they apply (ISO 23008-12, 9.3)."""
    meta = body_of(b"meta", data)[_VERSION_AND_FLAGS:]
    primary = int.from_bytes(body_of(b"pitm", meta)[_VERSION_AND_FLAGS:])
    both = body_of(b"iprp", meta)
    properties, table = list(boxes(body_of(b"ipco", both))), io.BytesIO(body_of(b"ipma", both))

    def take(length: int) -> int:
        return int.from_bytes(table.read(length))

    version, flags, items = take(1), take(3), take(4)
    item_bytes, index_bytes = (4 if version else 2), (2 if flags & 1 else 1)
    index_mask = 2 ** (8 * index_bytes - 1) - 1  # the top bit marks a property as essential
    for _ in range(items):
        item, count = take(item_bytes), take(1)
        indices = [take(index_bytes) & index_mask for _ in range(count)]
        if item == primary:
            yield from (properties[index - 1] for index in indices if index)
            return
