"""A query: an image and a box on it, turned into features."""

import copy
import io
import os
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from cbir import extractor
from cbir.bow import Placed
from cbir.errors import CbirError, UsageError
from cbir.features import Features, mirrored, pack_frames, unpack_frames
from cbir.jit import Array
from cbir.jobs.browsing import Indexed, indexed, original, own
from cbir.jobs.snapshot import Snapshot
from cbir.signatures import Residuals
from cbir.storage import locations, pictures
from cbir.verification import View

Source = locations.Place | bytes | Image.Image | Array | Indexed
Decodable = locations.Place | bytes | Image.Image | Array | IO[bytes]
Box = tuple[float, float, float, float]

_MARGIN = 32  # working pixels round the box, so that features at its edge see their surroundings
_PATHS = 6  # kept at each level of the tree


class _Seen(NamedTuple):
    features: Features
    size: tuple[int, int]  # of the whole image
    working_size: tuple[int, ...]  # of the part that the features come from,
    shown: Array  # which is this window on it


class Query:
    def __init__(self, snapshot: Snapshot, source: Source, box: Sequence[float] | None) -> None:
        self._snapshot = snapshot
        self.name = name_of(source)
        wanted = None if box is None else checked_box(box)
        found = _found(snapshot, source)
        features, size, working, shown = (
            self._stored(found) if isinstance(found, Indexed) else self._extracted(found, wanted)
        )
        self.size, self.box = size, self._within(wanted or (0, 0, *size), *size)
        zoom = np.array(working) / (shown[2:] - shown[:2])
        low, high = (np.reshape(self.box, (2, 2)) - shown[:2]) * zoom
        inside = ((features.frames[:, :2] >= low) & (features.frames[:, :2] <= high)).all(axis=1)
        self.features = features.take(inside)
        shares = (self.features.frames[:, :2] / zoom + shown[:2]) / size
        self._places = (shares * 256).clip(0, 255).astype(np.uint8)
        self.share = float(np.prod(np.subtract(self.box[2:], self.box[:2]) / size))
        self._width, self._side = working[0], float(max(working))
        self.bounds = np.concatenate([low, high]) / self._side  # the box, as verification sees it
        self.corners = self.bounds[[[0, 1], [2, 1], [2, 3], [0, 3]],]  # clockwise from top left

    def _extracted(self, source: Decodable, box: Box | None) -> "_Seen":
        options = self._snapshot.options.extract

        def scale(width: int, height: int) -> float:
            whole = extractor.working_scale(width, height, options)
            if box is None:
                return whole
            x1, y1, x2, y2 = self._within(box, width, height)
            return extractor.box_scale(x2 - x1, y2 - y1, whole, options)

        picture = _decoded(source, self.name, scale, colour=False)
        factor, window = scale(*picture.size), None
        if box:
            margin = np.array([-1, -1, 1, 1]) * _MARGIN / factor
            around = self._within(box, *picture.size) + margin
            window = tuple(around.clip(0, np.tile(picture.size, 2)))
        grey, shown = picture.grey(factor, window)
        return _Seen(extractor.extract(grey, options), picture.size, grey.shape[1::-1], shown)

    def _stored(self, image: Indexed) -> "_Seen":
        self._snapshot.require_local_features(f"Searching with {self.name}, whose file is gone,")
        reader, row = self._snapshot.directory.home(image.id)
        stored = reader.extracted(row)
        reader.release()
        frames = unpack_frames(stored.frames, max(stored.working_size))
        features = Features(frames, stored.descriptors)
        return _Seen(features, stored.size, stored.working_size, np.array([0, 0, *stored.size]))

    def in_pixels(self, points: Array) -> Array:
        """From where verification sees them to the full-size image."""
        shares = (points - self.corners[0]) / (self.corners[2] - self.corners[0])
        pixels: Array = self.box[:2] + shares * np.subtract(self.box[2:], self.box[:2])
        return pixels

    def _within(self, box: Box, width: int, height: int) -> Box:
        """A box may overhang the image, as one that is dragged often does."""
        x1, y1, x2, y2 = np.clip(box, 0, (width, height, width, height)).tolist()
        if x1 >= x2 or y1 >= y2:
            raise UsageError(
                f"The box {','.join(f'{v:g}' for v in box)} lies outside {self.name}, "
                f"which is {width}×{height} pixels."
            )
        if x2 - x1 < 2 and y2 - y1 < 2 and min(width, height) > 2:
            raise UsageError(
                "The box is smaller than two pixels. Give it in pixels, not fractions."
            )
        return x1, y1, x2, y2

    def mirrored(self) -> "Query":
        """The same query flipped left to right. Its corners keep their order in the original."""
        other = copy.copy(self)
        for derived in ("residuals", "placed", "view"):
            vars(other).pop(derived, None)
        other.features = mirrored(
            self.features, self._width, self._snapshot.options.extract.upright
        )
        other.corners = self.corners * (-1, 1) + (self._width / self._side, 0)
        other.bounds = np.concatenate([other.corners.min(axis=0), other.corners.max(axis=0)])
        other._places = self._places ^ np.array([255, 0], np.uint8)
        return other

    @cached_property
    def residuals(self) -> Residuals:
        return self._snapshot.vocabulary.quantise(self.features.descriptors, _PATHS).residuals()

    @cached_property
    def placed(self) -> Placed:
        """Each feature's nearest word, and its place in the whole image."""
        return Placed(self.residuals.words[:, 0].copy(), self._places)

    @cached_property
    def view(self) -> View:
        return View(
            pack_frames(self.features.frames, self._side), self.residuals.each(), self._side
        )


def checked_box(box: Sequence[float | str]) -> Box:
    try:
        x1, y1, x2, y2 = map(float, box)
    except (ValueError, TypeError):
        raise UsageError(f"A box is four numbers, X1,Y1,X2,Y2, not {box!r}.") from None
    if not (x1 < x2 and y1 < y2):
        raise UsageError(
            f"The box {x1:g},{y1:g},{x2:g},{y2:g} is empty. Give its top left corner and then its "
            "bottom right, not a width and height."
        )
    return x1, y1, x2, y2


def name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return locations.redacted(os.fspath(source))
    return source.path if isinstance(source, Indexed) else "the query image"


def load(snapshot: Snapshot, source: Source, scale: pictures.Scale) -> pictures.Picture:
    """The picture of a query. If it is indexed and its file is gone, that is its thumbnail."""
    found = _found(snapshot, source)
    if not isinstance(found, Indexed):
        return _decoded(found, name_of(source), scale)
    small = _decoded(snapshot.directory.thumbnail(found.id), found.path, lambda *size: 1)
    return pictures.Picture(small.pixels, (found.width, found.height))


def _found(snapshot: Snapshot, source: Source) -> Decodable | Indexed:
    """A path that leads nowhere may be one that a search printed, which is relative to IMAGES."""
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


def _decoded(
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
