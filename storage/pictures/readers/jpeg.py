"""JPEG, by Pillow's libjpeg-turbo, which decodes at a half, a quarter or an eighth for less."""

import io
import re
from collections.abc import Iterator
from math import ceil
from typing import IO, NamedTuple

import numpy as np
import xxhash
from PIL.JpegImagePlugin import JpegImageFile

from cbir.storage.pictures import exif, orientation
from cbir.storage.pictures.errors import cut_short
from cbir.storage.pictures.picture import is_sheet
from cbir.storage.pictures.raster import Layout, Raster, Request

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _APP1, _APP2 = 0xDA, 0xE1, 0xE2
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
    # Pillow is not shown the metadata, since it warns at flaws in it, or refuses the file.
    needed = [data[part.start : part.end] for part in header if part.marker not in _METADATA]
    stream = b"".join([_START, *needed, memoryview(data)[first_scan:]])
    if data.rfind(_END, first_scan) < 0:
        stream = _with_end_marker(stream, request)

    image = JpegImageFile(io.BytesIO(stream))
    xmp = _payload(header, _APP1, _XMP_PREFIX)
    turn = orientation.of_metadata(_payload(header, _APP1, exif.PREFIX), xmp)
    layout = Layout(image.size, turn, image.info.get("jfif_density", (1, 1)))
    factor = request.factor(layout)
    least_size = ceil(image.width * factor), ceil(image.height * factor)
    image.draft(None if request.colour else "L", least_size)

    images = exif.integer(_payload(header, _APP2, b"MPF\0"), _NUMBER_OF_IMAGES) or 1
    has_gain_map = b"hdrgm:Version" in xmp  # an HDR photo's second image, which is no frame
    more_frames = images > 1 and not has_gain_map
    return Raster(image, layout, has_more_frames=more_frames, is_sheet=is_sheet(image))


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


def _with_end_marker(stream: bytes, request: Request) -> bytes:
    """Mend a file that lacks only its end marker, and refuse one that lacks more.

    Given an end marker, libjpeg silently makes up whatever is missing. But it reads no further
    than it needs, so a scan is whole if noise put after it leaves the picture as it was.
    """
    # A broken download may be filled up with zeros, which would pass for coded pixels.
    stream = stream[: len(stream.rstrip(b"\0")) + 2].rstrip(b"\xff")
    image = JpegImageFile(io.BytesIO(stream))
    request.factor(Layout(image.size))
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
