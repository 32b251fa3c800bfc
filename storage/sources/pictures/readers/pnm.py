"""PBM, PGM, PPM and PFM: a few numbers in text, and then an array.

NumPy reads the array. Pillow would keep only the top eight bits of colour, a pixel at a time.
"""

import re
from itertools import islice
from math import ceil, prod
from typing import IO

import numpy as np

from cbir.arrays import AnyArray, UInt8Array, UInt16Array
from cbir.storage.sources.pictures.errors import BadImageError, cut_short
from cbir.storage.sources.pictures.raster import Layout, Raster, Request
from cbir.storage.sources.pictures.samples import Samples

_COMMENT = rb"#[^\r\n]*+"
_FIELD = rb"(?:\s|%b)++([-+.\deE]++)" % _COMMENT
_BILEVEL_HEADER = re.compile(rb"P[14]%b\s" % (_FIELD * 2))  # width and height
_HEADER = re.compile(rb"P.%b\s" % (_FIELD * 3))  # those, and the largest value or a float's scale


def read(file: IO[bytes], request: Request) -> Raster:
    data = file.read()
    kind = data[:2]
    header = _BILEVEL_HEADER.match(data) or _HEADER.match(data)
    if not header:
        raise BadImageError("cannot be decoded: its header is broken")
    width, height = int(header[1]), int(header[2])
    layout = Layout((width, height))
    request.factor(layout)
    shape = height, width, 3 if kind in (b"P3", b"P6", b"PF") else 1
    body = memoryview(data)[header.end() :]

    if kind in (b"P1", b"P4"):
        bits = _written_bits(body, shape) if kind == b"P1" else _packed_bits(body, width, height)
        return Raster(Samples(bits, "L", is_inverted=True, maximum=1), layout)
    if kind in (b"Pf", b"PF"):
        floats = np.dtype("<f4" if float(header[3]) < 0 else ">f4")
        return Raster(Samples.of(_binary(body, floats, shape)[::-1]), layout)  # bottom row first
    maximum = int(header[3])
    if kind in (b"P2", b"P3"):
        values = _written_numbers(body, shape)
    else:
        values = _binary(body, np.dtype("u1" if maximum < 256 else ">u2"), shape)
    return Raster(Samples.of(values, maximum), layout)


def _shaped(values: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    if len(values) < prod(shape):
        raise cut_short()
    return values[: prod(shape)].reshape(shape)


def _binary(body: memoryview, dtype: np.dtype[np.generic], shape: tuple[int, ...]) -> AnyArray:
    return _shaped(np.frombuffer(body, dtype, len(body) // dtype.itemsize), shape)


def _packed_bits(body: memoryview, width: int, height: int) -> UInt8Array:
    rows = _binary(body, np.dtype("u1"), (height, ceil(width / 8), 1))
    return np.unpackbits(rows, axis=1, count=width)


def _written_bits(body: memoryview, shape: tuple[int, ...]) -> UInt8Array:
    digits = re.sub(rb"\s+|" + _COMMENT, b"", body)
    return _shaped(np.frombuffer(digits, np.uint8) - ord("0"), shape)


def _written_numbers(body: memoryview, shape: tuple[int, ...]) -> UInt16Array:
    words = re.finditer(rb"\S+", re.sub(_COMMENT, b"", body))
    numbers = (int(word[0]) for word in islice(words, prod(shape)))
    return _shaped(np.fromiter(numbers, np.uint16), shape)
