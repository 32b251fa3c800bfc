"""TIFF and BigTIFF, by tifffile: which of a file's directories hold the picture."""

import io
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import IO, NamedTuple, cast

from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPages

from cbir.storage.sources.pictures import orientation
from cbir.storage.sources.pictures.errors import NotAnImageError, cut_short
from cbir.storage.sources.pictures.raster import Layout, Raster, Request
from cbir.storage.sources.pictures.readers import tiff_samples

_SENSOR_DATA = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_CANON_RAW = b"CR\x02"  # follows the header
# A tiled directory under this share of a page's width, and of its shape, is a level of its pyramid
# even if it is not marked as one.
_LEVEL_SHARE = 0.6


class _Page(NamedTuple):
    full: TiffPage
    smaller: list[TiffPage]  # previews, and the levels of a pyramid
    is_last: bool


def read(file: IO[bytes], request: Request) -> Raster:
    is_canon_raw = file.read(16)[8:].startswith(_CANON_RAW)
    file.seek(0)
    # The microscopes' dialects would make tifffile read every directory first.
    with TiffFile(file, name="image", is_lsm=False, is_scanimage=False) as tiff:
        page = _first_page(tiff)
        if is_canon_raw or any(map(_is_camera_raw, [page.full, *page.smaller])):
            raise NotAnImageError("a camera RAW file, which cbir does not read")
        layout = _layout(page.full)
        level = _smallest_level(page, request.factor(layout))
        return Raster(tiff_samples.read(level, file), layout, has_more_frames=not page.is_last)


def _first_page(tiff: TiffFile) -> _Page:
    """The first directory that is no preview or mask, with those that belong to it."""
    full: TiffPage | None = None
    smaller: list[TiffPage] = []
    for directory in _directories(tiff.pages):
        if full and not (directory.is_reduced or _is_unmarked_level(directory, full)):
            return _Page(full, smaller, is_last=False)
        for found in (directory, *_children(directory)):
            if full or found.is_reduced:
                smaller.append(found)
            else:
                full = found
    if full:
        return _Page(full, smaller, is_last=True)
    if not smaller or _has_lost_directories(tiff, smaller):
        raise cut_short()
    return _Page(max(smaller, key=lambda found: found.imagewidth), smaller, is_last=True)


def _has_lost_directories(tiff: TiffFile, found: list[TiffPage]) -> bool:
    """Whether the file points to more than were found, so that the picture itself is lost."""
    pointers = {child for directory in found for child in directory.subifds or ()}
    file, sizes = tiff.filehandle, tiff.tiff
    for directory in found:  # each ends, after its tags, with the offset of the next or with 0
        file.seek(directory.offset)
        (tags,) = struct.unpack(sizes.tagnoformat, file.read(sizes.tagnosize))
        file.seek(tags * sizes.tagsize, io.SEEK_CUR)
        pointers.update(struct.unpack(sizes.offsetformat, file.read(sizes.offsetsize)))
    return not pointers <= {0, *(directory.offset for directory in found)}


def _directories(chain: TiffPages) -> Iterator[TiffPage]:
    """The images of a chain, as far as it is sound: a broken later page costs the first nothing."""
    seen: set[int] = set()
    with suppress(IndexError, ValueError, TypeError, struct.error):
        for index in count():
            directory = cast(TiffPage, chain[index])
            if directory.offset in seen:
                return
            seen.add(directory.offset)
            if not directory.is_mask:
                yield directory


def _children(directory: TiffPage) -> list[TiffPage]:
    with suppress(ValueError, TypeError, struct.error):
        return list(_directories(directory.pages)) if directory.pages is not None else []
    return []


def _is_camera_raw(directory: TiffPage) -> bool:
    return directory.is_dng or directory.photometric in _SENSOR_DATA


def _has_same_shape(level: TiffPage, full: TiffPage) -> bool:
    """To within two pixels of the level."""
    difference = level.imagewidth * full.imagelength - level.imagelength * full.imagewidth
    return abs(difference) <= 2 * max(full.imagewidth, full.imagelength)


def _is_unmarked_level(directory: TiffPage, full: TiffPage) -> bool:
    is_small = directory.imagewidth < _LEVEL_SHARE * full.imagewidth
    return directory.is_tiled and is_small and _has_same_shape(directory, full)


def _smallest_level(page: _Page, factor: float) -> TiffPage:
    full = page.full
    serving = [
        level
        for level in page.smaller
        if level.imagewidth >= factor * full.imagewidth
        and _has_same_shape(level, full)
        and _layout(level).orientation == _layout(full).orientation
        and tiff_samples.is_readable(level)
    ]
    return min([full, *serving], key=lambda level: level.imagewidth)


def _layout(directory: TiffPage) -> Layout:
    turn = orientation.checked(directory.tags.valueof(orientation.TAG))
    resolution = _rational(directory, "XResolution"), _rational(directory, "YResolution")
    return Layout((directory.imagewidth, directory.imagelength), turn, resolution)


def _rational(directory: TiffPage, tag: str) -> float:
    """0 if the tag is missing or broken."""
    match directory.tags.valueof(tag):
        case (int(numerator), int(denominator)) if denominator:
            return numerator / denominator
    return 0
