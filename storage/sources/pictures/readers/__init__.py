"""One reader for each format, chosen by the file's signature.

A reader's module is imported when a file first needs it, since some of the libraries are slow to
load. Nothing that is not listed here is ever given to a decoder.
"""

import re
from collections.abc import Callable
from importlib import import_module
from typing import IO, NamedTuple

from cbir.storage.sources.pictures.errors import NotAnImageError
from cbir.storage.sources.pictures.raster import Raster, Request

Reader = Callable[[IO[bytes], Request], Raster]


class Format(NamedTuple):
    signature: bytes  # a regular expression for the start of the file
    module: str
    function: str = "read"


# Short magic numbers, such as "BM", are followed by enough of the header to rule out other files.
_FORMATS = (
    Format(rb"\xff\xd8\xff", "jpeg"),
    Format(rb"\x89PNG\r\n\x1a\n", "png"),
    Format(rb"II[*+]\0|MM\0[*+]", "tiff"),
    Format(rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51", "jpeg2000"),
    Format(rb"....ftyp(avi[fs]|m[is]f1(....)+avi[fs])", "with_pillow", "read_avif"),
    Format(rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)", "heif"),
    Format(rb"P[1-6fF]\s+[\d#]", "pnm"),
    Format(rb"RIFF....WEBP", "with_pillow", "read_webp"),
    Format(rb"GIF8[79]a", "with_pillow", "read_gif"),
    Format(rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", "with_pillow", "read_bmp"),
    Format(rb"8BPS\0\x01", "with_pillow", "read_psd"),
    Format(rb"\0\0\x01\0[^\0]\0.{5}\0", "with_pillow", "read_ico"),
    Format(rb"\x0a[\0\x02\x03\x05][\0\x01][\x01\x02\x04\x08]", "with_pillow", "read_pcx"),
    Format(rb"qoif", "with_pillow", "read_qoi"),
)
_SIGNATURE_BYTES = 64


def reader_of(file: IO[bytes]) -> Reader:
    """The file is left at its start."""
    file.seek(0)
    start = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if not start:
        raise NotAnImageError("the file is empty")
    for known in _FORMATS:
        if re.match(known.signature, start, re.DOTALL):
            reader: Reader = getattr(import_module(f"{__name__}.{known.module}"), known.function)
            return reader
    raise NotAnImageError("not an image in a format that cbir reads")
