"""PNG, by imagecodecs' libpng, which keeps all 16 bits of colour where Pillow keeps eight."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import imagecodecs

from cbir.storage.sources.pictures import orientation
from cbir.storage.sources.pictures.errors import cut_short
from cbir.storage.sources.pictures.picture import SHEET_MARK
from cbir.storage.sources.pictures.raster import Layout, Raster, Request
from cbir.storage.sources.pictures.samples import Samples

_SIGNATURE_BYTES = 8
_FOR_PIXELS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_MOST_TEXT = 200_000  # bytes that are unpacked of a compressed text; enough for EXIF in hex


class _Chunk(NamedTuple):
    kind: bytes
    whole: memoryview  # with its length, kind and checksum

    @property
    def body(self) -> bytes:
        return bytes(self.whole[8:-4])


def read(file: IO[bytes], request: Request) -> Raster:
    # The decoder is shown only what the pixels need, so no other chunk's flaw can stop it.
    stream = bytearray(file.read(_SIGNATURE_BYTES))
    bodies: dict[bytes, bytes] = {}  # of the first chunk of each kind
    texts: dict[bytes, bytes] = {}
    for chunk in _chunks(file):
        if chunk.kind in _FOR_PIXELS:
            stream += chunk.whole
        if chunk.kind in _TEXTS:
            keyword, _, text = chunk.body.partition(b"\0")
            texts[keyword] = _unpacked(text) if chunk.kind == b"zTXt" else text
        elif chunk.kind not in bodies:
            bodies[chunk.kind] = b"" if chunk.kind == b"IDAT" else chunk.body
    if b"IHDR" not in bodies or b"IDAT" not in bodies:
        raise cut_short()
    stream += _END

    exif = bodies.get(b"eXIf") or _from_hex(texts.get(b"Raw profile type exif", b""))
    turn = orientation.of_metadata(exif, texts.get(b"XML:com.adobe.xmp", b""))
    density = bodies.get(b"pHYs", b"")
    resolution = int.from_bytes(density[:4]), int.from_bytes(density[4:8])
    layout = Layout(struct.unpack_from(">II", bodies[b"IHDR"]), turn, resolution)
    request.factor(layout)
    return Raster(
        Samples.of(imagecodecs.png_decode(stream)),
        layout,
        has_more_frames=int.from_bytes(bodies.get(b"acTL", b"")[:4]) > 1,
        is_sheet=texts.get(b"comment") == SHEET_MARK.encode(),
    )


def _chunks(file: IO[bytes]) -> Iterator[_Chunk]:
    """The whole chunks, up to the closing one or the end of the file."""
    start = file.tell()
    size = file.seek(0, io.SEEK_END)
    while start + 12 <= size:
        file.seek(start)
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind == b"IEND" or start + length + 12 > size:
            return
        file.seek(start)
        yield _Chunk(kind, memoryview(file.read(length + 12)))
        start += length + 12


def _unpacked(text: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(text[1:], _MOST_TEXT)
    return b""


def _from_hex(profile: bytes) -> bytes:
    """ImageMagick's way with EXIF: its name, its length, and then lines of hexadecimal."""
    with suppress(ValueError):
        return bytes.fromhex(b"".join(profile.split()[2:]).decode())
    return b""
