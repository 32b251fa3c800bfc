"""JPEG, by Pillow's libjpeg-turbo, which decodes at a half, a quarter or an eighth for less.

Pillow binds only its 8-bit decoder. The rare deeper file goes to imagecodecs' binding, whole.
"""

import io
import re
import struct
from collections.abc import Iterator
from math import ceil
from typing import IO, NamedTuple

import numpy as np
import xxhash
from PIL.JpegImagePlugin import JpegImageFile

from cbir.storage.sources.pictures import exif, orientation
from cbir.storage.sources.pictures.errors import BadImageError, cut_short
from cbir.storage.sources.pictures.picture import SHEET_MARK
from cbir.storage.sources.pictures.raster import Layout, Raster, Request
from cbir.storage.sources.pictures.samples import Samples

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _APP0, _APP1, _APP2, _COMMENT = 0xDA, 0xE0, 0xE1, 0xE2, 0xFE
_FRAMES = (0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB)  # one marker for each way of coding
_METADATA = range(0xE1, 0xEE)  # APP1 to APP13. APP0 and APP14 bear on the colours.
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # one that is followed by a length
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")  # these take turns within a scan
_NUMBER_OF_IMAGES = 0xB001  # a tag of the multi-picture format
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_COEFFICIENTS = 64  # of a block


class _Segment(NamedTuple):
    marker: int
    body: bytes
    start: int  # in the file, of its marker
    end: int


def read(file: IO[bytes], request: Request) -> Raster:
    data = file.read()
    header, first_scan = _header(data)
    frame = next((part.body for part in header if part.marker in _FRAMES), None)
    if frame is None:
        raise BadImageError("cannot be decoded: its header is broken, or of an unknown coding")
    bits, height, width = struct.unpack_from(">BHH", frame)
    xmp = _payload(header, _APP1, _XMP_PREFIX)
    turn = orientation.of_metadata(_payload(header, _APP1, exif.PREFIX), xmp)
    jfif = _payload(header, _APP0, b"JFIF\0")
    layout = Layout((width, height), turn, (int.from_bytes(jfif[3:5]), int.from_bytes(jfif[5:7])))
    factor = request.factor(layout)

    # The decoder is not shown the metadata: Pillow warns at flaws in it, or refuses the file.
    needed = [data[part.start : part.end] for part in header if part.marker not in _METADATA]
    stream = b"".join([_START, *needed, memoryview(data)[first_scan:]])
    has_end = data.rfind(_END, first_scan) >= 0
    pixels: JpegImageFile | Samples
    if bits == 8:
        pixels = JpegImageFile(io.BytesIO(stream if has_end else _with_end_marker(stream)))
        pixels.draft(None if request.colour else "L", (ceil(width * factor), ceil(height * factor)))
    elif has_end:
        import imagecodecs

        pixels = Samples.of(imagecodecs.jpeg8_decode(stream), 2**bits - 1)
    else:
        raise cut_short()

    images = exif.integer(_payload(header, _APP2, b"MPF\0"), _NUMBER_OF_IMAGES) or 1
    has_gain_map = b"hdrgm:Version" in xmp  # an HDR photo's second image, which is no frame
    is_sheet = _payload(header, _COMMENT, b"") == SHEET_MARK.encode()
    return Raster(
        pixels, layout, has_more_frames=images > 1 and not has_gain_map, is_sheet=is_sheet
    )


def _segments(data: bytes) -> Iterator[_Segment]:
    """Whatever lies between segments is passed over: coded pixels, padding or junk."""
    end = 0
    while marker := _MARKER.search(data, end):
        start = marker.start()
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        yield _Segment(data[start + 1], data[start + 4 : end], start, end)


def _header(data: bytes) -> tuple[list[_Segment], int]:
    """The segments before the first scan, and where that starts."""
    header: list[_Segment] = []
    for segment in _segments(data):
        if segment.marker == _SCAN:
            return header, segment.start
        header.append(segment)
    raise cut_short()


def _payload(header: list[_Segment], marker: int, prefix: bytes) -> bytes:
    bodies = (part.body for part in header if part.marker == marker)
    return next((body.removeprefix(prefix) for body in bodies if body.startswith(prefix)), b"")


def _with_end_marker(stream: bytes) -> bytes:
    """Mend a file that lacks only its end marker, and refuse one that lacks more.

    Given an end marker, libjpeg silently makes up whatever is missing. But it reads no further
    than it needs, so a scan is whole if noise put after it leaves the picture as it was.
    """
    # A broken download may be filled up with zeros, which would pass for coded pixels.
    stream = stream[: len(stream.rstrip(b"\0")) + 2].rstrip(b"\xff")
    image = JpegImageFile(io.BytesIO(stream))
    scans = [part for part in _segments(stream) if part.marker == _SCAN]
    if not _are_all_scans(scans, image):
        raise cut_short()
    noise = _noise_after(stream[scans[-1].end :])
    if _pixel_digest(stream + _END) != _pixel_digest(stream + noise + _END):
        raise cut_short()
    return stream + _END


def _are_all_scans(scans: list[_Segment], image: JpegImageFile) -> bool:
    """Whether these reach the last bit of every coefficient."""
    finished: set[tuple[int, int]] = set()
    for scan in scans:
        components, (first, last, bits) = scan.body[1:-3:2], scan.body[-3:]
        if not image.info.get("progressive"):
            first, last, bits = 0, _COEFFICIENTS - 1, 0
        if bits & 0x0F == 0:  # the number of low bits that are left for a later scan
            finished |= {(c, k) for c in components for k in range(first, last + 1)}
    return len(finished) >= _COEFFICIENTS * len(image.getbands())


def _noise_after(scan: bytes) -> bytes:
    """Random coded pixels, round the restart marker that a decoder may be waiting for."""
    noise = np.random.default_rng(0).integers(0, 255, 512, np.uint8).tobytes()
    restarts = len(_RESTART.findall(scan))
    return noise + bytes([0xFF, 0xD0 + restarts % 8]) + noise


def _pixel_digest(stream: bytes) -> bytes:
    image = JpegImageFile(io.BytesIO(stream))
    image.draft(None, (max(1, image.width // 2), max(1, image.height // 2)))  # to spare memory
    return xxhash.xxh3_128_digest(image.tobytes())
