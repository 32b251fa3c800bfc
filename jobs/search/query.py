"""A query: the features in a box on an image, in each form that a method needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cbir import extractor
from cbir.coordinates import OriginalPixels, SideUnits, Size, WorkingImage
from cbir.extractor.features import Features, mirrored, pack_frames, unpack_frames
from cbir.jobs.browsing import Indexed
from cbir.jobs.search import query_image
from cbir.jobs.search.box import Box
from cbir.jobs.snapshot import Snapshot
from cbir.options import ExtractOptions
from cbir.spatial.verification import View
from cbir.vocabulary.signatures import Residuals
from cbir.words.bow import Placed

_MARGIN = 32  # working pixels round the box, so that features at its edge see their surroundings
_PATHS = 6  # kept at each level of the tree
_PLACES = 256  # along each side of the picture, in which BoW and GVP say where a feature is


@dataclass(frozen=True)
class Query:
    snapshot: Snapshot  # whose vocabulary gives the features their words
    name: str
    size: Size  # of the original
    box: Box  # cut to the original
    working: WorkingImage
    features: Features  # those in the box

    @classmethod
    def of(
        cls, snapshot: Snapshot, source: query_image.Source, box: Sequence[float] | None
    ) -> "Query":
        name, wanted = query_image.name_of(source), None if box is None else Box.checked(box)
        found = query_image.resolved(snapshot, source)
        if isinstance(found, Indexed):
            size, working, features = _stored(snapshot, found)
        else:
            size, working, features = _extracted(found, name, wanted, snapshot.options.extract)
        inside = wanted.within(size, name) if wanted else Box.whole(size)
        top_left, _, bottom_right, _ = working.from_original(inside.corners)
        boxed = ((features.positions >= top_left) & (features.positions <= bottom_right)).all(
            axis=1
        )
        return cls(snapshot, name, size, inside, working, features.take(boxed))

    def mirrored(self) -> "Query":
        """The same query flipped left to right. Its corners keep their order in the original."""
        upright = self.snapshot.options.extract.upright
        flipped = mirrored(self.features, self.working.size[0], upright)
        return replace(self, working=self.working.mirrored(), features=flipped)

    @property
    def share(self) -> float:
        """Of the picture's area that the box covers."""
        return self.box.width * self.box.height / (self.size[0] * self.size[1])

    @cached_property
    def corners(self) -> SideUnits:
        """(4, 2): the box's corners, clockwise from its top left in the original."""
        return self.working.to_side_units(self.working.from_original(self.box.corners))

    @cached_property
    def bounds(self) -> SideUnits:
        """(4,): the box's least x and y, and its greatest."""
        return SideUnits(np.concatenate([self.corners.min(axis=0), self.corners.max(axis=0)]))

    def in_original(self, points: SideUnits) -> OriginalPixels:
        return self.working.to_original(self.working.from_side_units(points))

    @cached_property
    def residuals(self) -> Residuals:
        return self.snapshot.vocabulary.quantise(self.features.descriptors, _PATHS).residuals()

    @cached_property
    def placed(self) -> Placed:
        """Each feature's nearest word, and its place in the whole picture."""
        shares = self.working.to_original(self.features.positions) / self.size
        places = (shares * _PLACES).clip(0, _PLACES - 1).astype(np.uint8)
        if self.working.is_mirrored:
            places[:, 0] = _PLACES - 1 - places[:, 0]
        return Placed(self.residuals.words[:, 0].copy(), places)

    @cached_property
    def view(self) -> View:
        side = self.working.side
        return View(pack_frames(self.features.frames, side), self.residuals.each(), side)


class _Described(NamedTuple):
    size: Size  # of the original
    working: WorkingImage
    features: Features  # all that were found in it


def _extracted(
    source: query_image.Decodable, name: str, box: Box | None, options: ExtractOptions
) -> _Described:
    """Only the box and a margin are worked on, at a finer scale if the box is small."""

    def scale_for(width: int, height: int) -> float:
        whole = extractor.working_scale(width, height, options)
        if box is None:
            return whole
        inside = box.within((width, height), name)
        return extractor.box_scale(inside.width, inside.height, whole, options)

    picture = query_image.decoded(source, name, scale_for, colour=False)
    scale = scale_for(*picture.size)
    window = box.grown(_MARGIN / scale).clipped(picture.size) if box else None
    grey, shown = picture.grey(scale, window)
    working = WorkingImage((grey.shape[1], grey.shape[0]), OriginalPixels(shown.reshape(2, 2)))
    return _Described(picture.size, working, extractor.extract(grey, options))


def _stored(snapshot: Snapshot, image: Indexed) -> _Described:
    snapshot.require_local_features(f"Searching with {image.path}, whose file is gone,")
    reader, row = snapshot.directory.home(image.id)
    stored = reader.extracted(row)
    reader.release()
    whole = OriginalPixels(np.array([(0, 0), stored.size], float))
    working = WorkingImage(stored.working_size, whole)
    features = Features(unpack_frames(stored.frames, working.side), stored.descriptors)
    return _Described(stored.size, working, features)
