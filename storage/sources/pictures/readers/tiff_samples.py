"""One directory of a TIFF: its pixels, and what its tags say that they mean."""

import io
from contextlib import suppress
from math import prod
from typing import IO

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from cbir.arrays import AnyArray, UInt8Array
from cbir.storage.sources.pictures import orientation
from cbir.storage.sources.pictures.errors import MOST_PIXELS, BadImageError, cut_short, too_large
from cbir.storage.sources.pictures.samples import Model, Samples

# imagecodecs has many more decoders, for instruments' own formats. No user's file reaches those.
_BY_TIFFFILE = {
    COMPRESSION[name]
    for name in (
        *("NONE", "PACKBITS", "LZW", "ADOBE_DEFLATE", "DEFLATE", "LZMA", "ZSTD", "LERC"),
        *("JPEG", "WEBP", "PNG", "JPEG2000", "APERIO_JP2000_RGB"),
    )
}
# The old codings are left to libtiff, which knows their quirks, and reads past a fax's bad line.
_BY_LIBTIFF = {
    COMPRESSION[name]
    for name in ("CCITTRLE", "CCIRLEW", "CCITTFAX3", "CCITTFAX4", "OJPEG", "THUNDERSCAN")
}
_MOST_SAMPLES = 5 * MOST_PIXELS  # CMYK with alpha; a picture of more bands must be smaller
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_LABS = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_BANDS: dict[Model, int] = {"L": 1, "RGB": 3, "LAB": 3, "YCbCr": 3, "CMYK": 4}
# In making RGB, libtiff applies an orientation's flips but not its transposition: the axes flipped.
_FLIPPED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}


def is_readable(directory: TiffPage) -> bool:
    if _needs_libtiff(directory):
        return not directory.is_subifd  # its binding reaches only the main chain
    return directory.compression in _BY_TIFFFILE


def read(directory: TiffPage, file: IO[bytes]) -> Samples:
    if not is_readable(directory):
        name = getattr(directory.compression, "name", directory.compression)
        raise BadImageError(f"cannot be decoded: cbir does not read TIFF's compression {name}")
    if max(prod(directory.shaped), prod(directory.chunks)) > _MOST_SAMPLES:
        raise too_large()
    _check_is_whole(directory, file.seek(0, io.SEEK_END))
    if _needs_libtiff(directory):
        return _by_libtiff(directory, file)
    return _interpreted(_by_tifffile(directory), directory)


def _needs_libtiff(directory: TiffPage) -> bool:
    """libtiff also takes 8-bit YCbCr, whose subsampling tifffile undoes only within JPEG."""
    is_ycbcr = directory.photometric == PHOTOMETRIC.YCBCR and directory.bitspersample == 8
    return directory.compression in _BY_LIBTIFF or (is_ycbcr and not _is_whole_jpeg(directory))


def _is_whole_jpeg(directory: TiffPage) -> bool:
    """Whether each strip or tile is a JPEG of all the bands, whose decoder turns YCbCr to RGB."""
    is_interleaved = directory.planarconfig == PLANARCONFIG.CONTIG
    return directory.compression == COMPRESSION.JPEG and is_interleaved


def _check_is_whole(directory: TiffPage, file_size: int) -> None:
    """Some decoders would make up the rest of a strip, and tifffile a missing one."""
    offsets, lengths = directory.dataoffsets, directory.databytecounts
    if min(len(offsets), len(lengths)) < prod(directory.chunked):
        raise cut_short()
    end = max(map(sum, zip(offsets, lengths, strict=False)))
    if directory.is_contiguous:
        end = min(end, offsets[0] + directory.nbytes)  # writers often overstate the last strip
    if end > file_size:
        raise cut_short()


def _by_libtiff(directory: TiffPage, file: IO[bytes]) -> Samples:
    file.seek(0)
    rgba = imagecodecs.tiff_decode(file.read(), directory.index, asrgb=True)
    turn = orientation.checked(directory.tags.valueof(orientation.TAG))
    stored = np.flip(rgba, _FLIPPED_AXES.get(turn, ()))
    is_grey = directory.samplesperpixel == 1 and directory.photometric != PHOTOMETRIC.PALETTE
    return Samples.of(stored[..., : 1 if is_grey else 3])


def _by_tifffile(directory: TiffPage) -> AnyArray:
    """(height, width, bands), of the first slice if it is a volume."""
    planes = directory.asarray(squeeze=False, maxworkers=1, buffersize=2**22)[:, 0]
    values: AnyArray = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    return values


def _interpreted(values: AnyArray, directory: TiffPage) -> Samples:
    if values.dtype.kind == "c":
        values = np.abs(values)
    elif values.dtype.kind == "b":
        values = values.view(np.uint8)
    extras = _extra_bands(directory, values.shape[2])
    alpha = next((band for band, kind in extras.items() if kind in _ALPHAS and band > 0), None)
    model = _model(directory, alpha or values.shape[2])
    if directory.photometric == PHOTOMETRIC.CIELAB and model == "LAB":
        values = values.view(f"u{values.itemsize}")
        values[..., 1:3] ^= 2 ** (8 * values.itemsize - 1)  # from signed to unsigned
    is_palette = directory.photometric == PHOTOMETRIC.PALETTE
    bits = directory.bitspersample  # several, where tifffile has widened the likes of 5-6-5
    return Samples(
        values[..., : 1 if is_palette else _BANDS[model]],
        model,
        alpha=None if alpha is None else values[..., alpha],
        is_premultiplied=alpha is not None and extras[alpha] == EXTRASAMPLE.ASSOCALPHA,
        is_inverted=_is_inverted(directory, model),
        palette=_palette(directory) if is_palette else None,
        maximum=2**bits - 1 if isinstance(bits, int) else None,
        no_data=_no_data(directory),
    )


def _extra_bands(directory: TiffPage, bands: int) -> dict[int, int]:
    """What each band beyond the colours holds. Viewers take an undeclared fourth for alpha."""
    if directory.photometric == PHOTOMETRIC.RGB and bands == 4 and not directory.extrasamples:
        return {3: EXTRASAMPLE.UNASSALPHA}
    return dict(enumerate(directory.extrasamples, bands - len(directory.extrasamples)))


def _model(directory: TiffPage, bands: int) -> Model:
    """Of a picture with many bands and no stated colours, the first three are shown as RGB."""
    if directory.photometric == PHOTOMETRIC.PALETTE:
        return "RGB"
    if bands < 3:
        return "L"
    if directory.photometric == PHOTOMETRIC.SEPARATED and bands >= 4:
        return "CMYK"
    if directory.photometric == PHOTOMETRIC.YCBCR and not _is_whole_jpeg(directory):
        return "YCbCr"
    return "LAB" if directory.photometric in _LABS else "RGB"


def _is_inverted(directory: TiffPage, model: Model) -> bool:
    if "PhotometricInterpretation" not in directory.tags:
        return directory.bitspersample == 1  # as in a fax
    is_ink = directory.photometric == PHOTOMETRIC.SEPARATED and model != "CMYK"
    return is_ink or directory.photometric == PHOTOMETRIC.MINISWHITE


def _palette(directory: TiffPage) -> UInt8Array:
    """Its entries should have 16 bits, but some writers give eight."""
    entries = np.reshape(directory.tags["ColorMap"].value, (3, -1)).T
    return (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)


def _no_data(directory: TiffPage) -> float | None:
    with suppress(TypeError, ValueError):
        return float(directory.tags.valueof("GDAL_NODATA"))
    return None
