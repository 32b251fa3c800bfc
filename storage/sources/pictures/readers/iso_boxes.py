"""The boxes that HEIF and JPEG 2000 files are made of."""

import struct
from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    kind: bytes
    body: memoryview


def boxes(data: memoryview) -> Iterator[Box]:
    while len(data) >= 8:
        length, kind = struct.unpack_from(">I4s", data)
        header = 8
        if length == 1:  # the true length follows, in 64 bits
            length, header = int.from_bytes(data[8:16]), 16
        end = max(length, header) if length else len(data)
        yield Box(kind, data[header:end])
        data = data[end:]


def body_of(kind: bytes, data: memoryview) -> memoryview:
    """That of the first box of this kind; empty if there is none."""
    return next((box.body for box in boxes(data) if box.kind == kind), data[:0])
