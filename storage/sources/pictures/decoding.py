"""From a file, or an image in memory, to a picture."""

import errno
import logging
from typing import IO

from PIL import Image

from cbir.errors import CbirError
from cbir.storage.sources.pictures import orientation, readers
from cbir.storage.sources.pictures.errors import MOST_PIXELS, BadImageError, too_large
from cbir.storage.sources.pictures.picture import Picture
from cbir.storage.sources.pictures.raster import Layout, Raster, Request, Scale
from cbir.storage.sources.pictures.rendering import render

# Pillow's own guard is global, and lower than our limit.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)

# These log each flaw that they read past. With no handler at all, Python would print it.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode(file: IO[bytes], scale: Scale, colour: bool = True) -> Picture:
    """The first frame of an image file, reduced towards `scale` where that is cheap."""
    read, request = readers.reader_of(file), Request(scale, colour)
    try:
        raster = read(file, request)
        return render(raster, request.factor(raster.layout))
    except Image.DecompressionBombError:
        raise too_large() from None
    except (CbirError, MemoryError, ImportError):
        raise
    except Exception as error:  # decoders raise every kind of error at a malformed file
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # the disk's fault; EINVAL comes of seeking to an absurd offset
        raise BadImageError(f"cannot be decoded: {error}") from error


def from_pillow(image: Image.Image, wanted: float = 1) -> Picture:
    """An image that is already open, reduced towards `wanted` times its size."""
    image.load()
    return render(Raster(image, Layout(image.size, orientation.of_image(image))), wanted)
