"""Spatial verification: do two images show the same thing, and where?

Positions and transforms here are in units of each image's longer side.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray, Float64Array, Int32Array, UInt16Array
from cbir.coordinates import SideUnits, WorkingPixels
from cbir.jit import frozen
from cbir.spatial import affine_fit, homography
from cbir.spatial.affine_fit import GeometryOptions, Matches
from cbir.spatial.matching import Matcher
from cbir.vocabulary.signatures import Signed

MATCH_INLIERS = 10  # make a verified match
LEAST_INLIERS = 6  # make a hint: these rank images, but match none


class StrayBound(NamedTuple):
    """A bound that grows in step with a few strays, and as a power of many."""

    each: float
    factor: float
    power: float

    def given(self, strays: int) -> float:
        return float(min(self.each * strays, self.factor * strays**self.power))


@dataclass(frozen=True)
class VerificationOptions:
    """The two counts above are no options: they say what a stored edge and a hit mean."""

    geometry: GeometryOptions = field(default_factory=GeometryOptions)

    most_distance: int = 48
    """Bits of 128. Features of one word that differ by more are hardly ever the same point."""

    faint_inliers: int = 4
    """One more than any affine map has. Such a fit is a guess, good only for an edge that ranks."""

    most_fits: int = 3
    """For one pair: enough for a colour chart and two pictures."""

    close_distance: int = 36
    """Bits of 128. Two unrelated features are seldom this alike, so such a stray is telling."""

    patch: float = 24.0
    """Pixels: about a letter. A fit's area is counted in such squares."""

    area_bound: StrayBound = field(default=StrayBound(0.45, 7.5, 0.25))
    """The area that puts a fit beyond doubt."""

    inlier_bound: StrayBound = field(default=StrayBound(1.5, 9.0, 0.5))
    """The inliers that do. Both are a quarter or more above what generated text pages reached."""


_DEFAULTS = VerificationOptions()


class View(NamedTuple):
    """What verification needs of an image."""

    frames: UInt16Array  # (n, 4), as `cbir.extractor.features.pack_frames` makes them
    signed: Signed  # one word a feature for an indexed image, several for a query
    side: float  # the longer side, in working pixels


class Fit(NamedTuple):
    """One affine transform on which part of two images agree."""

    inliers: int  # counting those at one place once; a faint fit counts fewer than LEAST_INLIERS
    pixel_transform: Float64Array  # (3, 3): from the query to the image, in working pixels
    sides: tuple[float, float]  # the longer sides of the query and the image
    matches: Matches  # all the tentative ones
    agreeing: BoolArray  # a flag for each of them
    doubtful: bool  # it could come of two images being made of the same elements, such as letters

    @property
    def transform(self) -> Float64Array:
        """(3, 3): from the query to the image, in units of their longer sides."""
        scales = np.array([[1 / self.sides[1]], [1 / self.sides[1]], [1]])
        transform: Float64Array = self.pixel_transform * scales * (self.sides[0], self.sides[0], 1)
        return transform

    @property
    def points(self) -> SideUnits:
        """(k, 4): each inlier's x and y in the query, then in the image."""
        both = np.concatenate([self.matches.query, self.matches.image])
        return SideUnits(both[:, self.agreeing].T / np.repeat(self.sides, 2))

    @property
    def query_points(self) -> SideUnits:
        return SideUnits(self.points[:, :2])

    @property
    def image_points(self) -> SideUnits:
        return SideUnits(self.points[:, 2:])

    @property
    def exact_transform(self) -> Float64Array:
        """`transform`, fitted again to the better half of the inliers: for aligning pixels."""
        points, transform = self.points, self.transform
        source = np.column_stack([points[:, :2], np.ones(len(points))])
        for _ in range(2 if len(points) >= 2 * LEAST_INLIERS else 0):
            errors = np.linalg.norm(source @ transform[:2].T - points[:, 2:], axis=1)
            kept = errors <= np.median(errors)
            transform[:2] = np.linalg.lstsq(source[kept], points[kept, 2:])[0].T
        return transform

    @property
    def extent(self) -> SideUnits:
        """The inliers' bounding box in the query: x1, y1, x2, y2."""
        inliers = self.matches.query.compress(self.agreeing, axis=1) / self.sides[0]
        return SideUnits(np.concatenate([inliers.min(axis=1), inliers.max(axis=1)]))

    def outline(self, corners: SideUnits) -> SideUnits:
        """Where the query's `corners`, (4, 2), lie in the image, allowing for perspective."""
        pixels = WorkingPixels(corners * self.sides[0])
        refined = homography.refine(self.matches, self.agreeing, self.pixel_transform, pixels)
        return SideUnits(homography.project(refined, pixels) / self.sides[1])


class Verifier:
    """Verifies one query against many images."""

    def __init__(self, query: View, options: VerificationOptions = _DEFAULTS) -> None:
        self._options = options
        self._query = query._replace(frames=frozen(query.frames))
        self._matcher = Matcher(query.signed, options.most_distance)

    def tentative(self, image: View) -> "Tentative":
        query, pairs = self._query, self._matcher.match(image.signed)
        matches = affine_fit.correspond(pairs, query.frames, query.side, image.frames, image.side)
        return Tentative(matches, pairs[:, 2], (query.side, image.side), self._options)

    def fits(self, image: View) -> Iterator[Fit]:
        """Those that are beyond doubt."""
        return (fit for fit in self.tentative(image).fits() if not fit.doubtful)


class Tentative(NamedTuple):
    """The matches between two images, before geometry has had its say."""

    matches: Matches
    distances: Int32Array  # between their signatures
    sides: tuple[float, float]
    options: VerificationOptions

    @property
    def least_faint(self) -> int:
        """The inliers that a faint fit needs."""
        return max(self.options.faint_inliers, 1 + _luck(len(self.distances)))

    def fits(self, faint: bool = False, without: BoolArray | None = None) -> Iterator[Fit]:
        """The transforms that chance does not explain, best first, each on the matches left over.

        Two scans can share both a colour chart and a picture, each under its own transform.
        Only the last can be doubtful. Where there is none, a `faint` one may be asked for instead.
        The matches flagged in `without` speak neither for a fit nor against it.
        """
        matches, count, limits = self.matches, len(self.distances), self.options.geometry
        least = max(LEAST_INLIERS, 4 + _luck(count))
        floor = self.least_faint if faint else least
        free = np.ones(count, bool) if without is None else ~without
        for _ in range(self.options.most_fits if count >= floor else 0):
            transform, agreeing = np.empty((3, 3)), np.empty(count, bool)
            inliers = affine_fit.best_affine(matches, free, floor, transform, agreeing, limits)
            if inliers < floor:
                return
            astray = affine_fit.astray(matches, transform, limits) & free
            sure = self._stands_out(inliers, agreeing, astray)
            fit = Fit(inliers, transform, self.sides, matches, agreeing, not sure)
            if inliers < least:
                if sure:
                    yield fit._replace(inliers=min(inliers, LEAST_INLIERS - 1))
                return
            yield fit
            if not sure:
                return
            floor = least
            # What strays within the fitted part is that part's own repetition: windows, squares.
            free &= ~agreeing & ~(astray & affine_fit.enclosed(matches, agreeing, limits))

    def agreeing(self, transform: Float64Array) -> BoolArray:
        """Flag all the matches that agree with an affine transform, in working pixels."""
        return affine_fit.agreeing(self.matches, transform, self.options.geometry)

    def count_inliers(self, chosen: BoolArray) -> int:
        """How many matches are flagged, counting those at one place once."""
        return affine_fit.count_places(self.matches, chosen, self.options.geometry.place)

    def _stands_out(self, inliers: int, agreeing: BoolArray, astray: BoolArray) -> bool:
        """Whether a fit is more than two images reach merely by being made of the same elements.

        Two pages in one typeface share hundreds of letters and some words, and a word is a true
        geometric match. They give themselves away by their strays: close matches that lie nowhere
        near where the transform puts them. The more strays, the more inliers a fit must have, or
        else the more area it must cover.
        """
        options = self.options
        strays = int(np.count_nonzero(astray & (self.distances <= options.close_distance)))
        if inliers >= options.inlier_bound.given(strays):
            return True
        area = affine_fit.count_places(self.matches, agreeing, options.patch)
        return area >= options.area_bound.given(strays)


def _luck(matches: int) -> int:
    """The more matches there are, the more of them agree by chance."""
    return ceil(sqrt(matches) / 4)
