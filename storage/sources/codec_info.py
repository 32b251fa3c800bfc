"""What a file's header says of how its picture is kept, which the decoded pixels no longer show."""

from typing import IO, NamedTuple

import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLESPERPIXEL, TiffImageFile

from cbir.arrays import Int64Array
from cbir.spatial.copies.alignment import Codec

_CODECS: dict[str, Codec] = {
    "JPEG": "jpeg",
    "WEBP": "other lossy",
    "PNG": "lossless",
    "TIFF": "lossless",
    "GIF": "lossless",
    "BMP": "lossless",
}
_FULL_PALETTE = 3 * 256  # bytes; a picture that needs them all has probably lost colours
_PNG_DEPTH = 24  # the byte that gives the bits of a sample


class Encoding(NamedTuple):
    codec: Codec
    is_plain: bool  # it surely has no alpha, further bands or more than eight bits
    steps: Int64Array | None = None  # (8, 8): a JPEG's quantisation of luma, as it is stored


def encoding(file: IO[bytes]) -> Encoding:
    """Nothing is decoded. A format that is not known to be plain is taken not to be."""
    file.seek(0)
    start = file.read(_PNG_DEPTH + 1)
    try:
        image = Image.open(file, formats=list(_CODECS))
    except Exception:  # Pillow raises every kind of error at a layout that it does not know
        return Encoding("other lossy" if start[4:8] == b"ftyp" else "lossless", False)
    plain = image.mode in ("1", "L", "P", "RGB") and not image.has_transparency_data
    if isinstance(image, JpegImageFile):
        steps = image.quantization.get(0)
        return Encoding("jpeg", plain, np.reshape(steps, (8, 8)) if steps else None)
    if image.mode == "P" and image.palette and len(image.palette.palette) >= _FULL_PALETTE:
        return Encoding("palette", plain)
    if image.format == "PNG":
        plain &= start[_PNG_DEPTH] <= 8
    elif isinstance(image, TiffImageFile):
        plain &= max(image.tag_v2.get(BITSPERSAMPLE, (1,))) <= 8
        plain &= image.tag_v2.get(SAMPLESPERPIXEL, 1) == len(image.getbands())
    return Encoding(_CODECS[str(image.format)], plain)
