"""The example picture of a search, in each form in which users give it."""

import io
import os
from numbers import Integral
from typing import IO

import numpy as np
from PIL import Image

from cbir.arrays import AnyArray
from cbir.errors import CbirError, UsageError
from cbir.jobs.browsing import Indexed, indexed, original, own
from cbir.jobs.snapshot import Snapshot
from cbir.storage import locations
from cbir.storage.sources import pictures

Source = locations.Place | bytes | Image.Image | AnyArray | Indexed
Decodable = locations.Place | bytes | Image.Image | AnyArray | IO[bytes]


def name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return locations.redacted(os.fspath(source))
    return source.path if isinstance(source, Indexed) else "the query image"


def load(snapshot: Snapshot, source: Source, scale: pictures.Scale) -> pictures.Picture:
    """The picture of a query. If it is indexed and its file is gone, that is its thumbnail."""
    found = resolved(snapshot, source)
    if not isinstance(found, Indexed):
        return decoded(found, name_of(source), scale)
    small = decoded(snapshot.directory.thumbnail(found.id), found.path, lambda *size: 1)
    return pictures.Picture(small.pixels, (found.width, found.height))


def resolved(snapshot: Snapshot, source: Source) -> Decodable | Indexed:
    """Something to decode or, for an indexed image whose file is gone, that image.

    A path that leads nowhere may be one that a search printed, which is relative to IMAGES.
    """
    _require_image(source)
    if isinstance(source, Indexed):
        source = own(snapshot, source)
    if isinstance(source, str | os.PathLike):
        path = locations.normalised(source)
        missing = not locations.is_remote(path) and not os.path.exists(path)
        if missing and os.fspath(source) in snapshot.directory.ids:
            source = indexed(snapshot, os.fspath(source))
    return (original(snapshot, source) or source) if isinstance(source, Indexed) else source


def _require_image(source: object) -> None:
    if isinstance(source, np.ndarray):
        # An embedding is often handed on as a batch of one.
        is_vector = source.ndim < 2 or (source.dtype.kind == "f" and 1 in source.shape[:2])
        if is_vector or source.ndim > 3 or not source.size:
            raise UsageError(
                "A query array is an image, (height, width) or (height, width, 3), and one of "
                f"shape {source.shape} is not."
            )
    elif isinstance(source, Integral):
        raise UsageError(f"To search with an indexed image, pass collection.image({source}).")
    elif isinstance(source, list | tuple):
        raise UsageError("A search takes one image. For several, use collection.search_many.")
    elif not isinstance(source, str | os.PathLike | bytes | io.IOBase | Image.Image | Indexed):
        raise UsageError(
            "A query is a path, a URL, a file's bytes, a Pillow image or an array, not "
            f"{type(source).__name__}."
        )


def decoded(
    source: Decodable, name: str, scale: pictures.Scale, colour: bool = True
) -> pictures.Picture:
    if isinstance(source, np.ndarray):
        try:
            source = Image.fromarray(source)
        except (TypeError, ValueError):
            raise UsageError("An array must be grey, or RGB of type uint8.") from None
    try:
        if isinstance(source, Image.Image):
            return pictures.from_pillow(source)
        if isinstance(source, str | os.PathLike):
            source = locations.opened(locations.normalised(source))
        with io.BytesIO(source) if isinstance(source, bytes) else source as file:
            return pictures.decode(file, scale, colour)
    except OSError as error:
        raise CbirError(f"Cannot read {name}: {locations.describe(error)}.") from error
    except pictures.BadImageError as error:
        raise CbirError(f"Cannot use {name}: {error}.") from error
