"""Decoding users' images as a viewer shows them, at no more resolution than is needed.

A file's signature picks one of the `readers`, which gives a `Raster`: pixels as they are stored.
`rendering` makes a `Picture` of that: eight bits, opaque, reduced, upright, with square pixels.
"""

from cbir.storage.sources.pictures.decoding import decode, from_pillow
from cbir.storage.sources.pictures.errors import MOST_PIXELS, BadImageError, NotAnImageError
from cbir.storage.sources.pictures.picture import SHEET_MARK, THUMBNAIL_SIDE, Picture, is_sheet
from cbir.storage.sources.pictures.raster import Scale

__all__ = [
    "MOST_PIXELS",
    "SHEET_MARK",
    "THUMBNAIL_SIDE",
    "BadImageError",
    "NotAnImageError",
    "Picture",
    "Scale",
    "decode",
    "from_pillow",
    "is_sheet",
]
