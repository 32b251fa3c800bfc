"""Spatial verification: do two images show the same thing, and where?

Positions and transforms here are in units of each image's longer side.
"""

from collections.abc import Iterator
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np

from cbir import geometry, homography
from cbir.jit import Array, frozen
from cbir.matching import Matcher
from cbir.signatures import Signed

MATCH_INLIERS = 10  # make a verified match
LEAST_INLIERS = 6  # make a hint: these rank images, but match none
_FAINT_INLIERS = 4  # at least make a faint fit: a guess, good only for an edge that ranks
_MOST_FITS = 3
_CLOSE = 36  # bits of 128: two unrelated features are seldom this alike
_PATCH = 24.0  # pixels


class View(NamedTuple):
    """What verification needs of an image."""

    frames: Array  # (n, 4) uint16, as `cbir.features.pack_frames` makes them
    signed: Signed  # one word a feature for an indexed image, several for a query
    side: float  # the longer side, in working pixels


class Fit(NamedTuple):
    """One affine transform on which part of two images agree."""

    inliers: int  # counting those at one place once; a faint fit counts fewer than LEAST_INLIERS
    pixel_transform: Array  # (3, 3): from the query to the image, in working pixels
    sides: tuple[float, float]  # the longer sides of the query and the image
    matches: Array  # all tentative matches, as in `cbir.geometry`
    agreeing: Array  # a flag for each of them
    doubtful: bool  # it could come of two images being made of the same elements, such as letters

    @property
    def transform(self) -> Array:
        """(3, 3): from the query to the image."""
        scales = np.array([[1 / self.sides[1]], [1 / self.sides[1]], [1]])
        transform: Array = self.pixel_transform * scales * (self.sides[0], self.sides[0], 1)
        return transform

    @property
    def points(self) -> Array:
        """(k, 4): each inlier's x and y in the query, then in the image."""
        points: Array = self.matches[:4, self.agreeing].T / np.repeat(self.sides, 2)
        return points

    @property
    def exact_transform(self) -> Array:
        """`transform`, fitted again to the better half of the inliers: for aligning pixels."""
        points, transform = self.points, self.transform
        source = np.column_stack([points[:, :2], np.ones(len(points))])
        for _ in range(2 if len(points) >= 2 * LEAST_INLIERS else 0):
            errors = np.linalg.norm(source @ transform[:2].T - points[:, 2:], axis=1)
            kept = errors <= np.median(errors)
            transform[:2] = np.linalg.lstsq(source[kept], points[kept, 2:])[0].T
        return transform

    @property
    def extent(self) -> Array:
        """The inliers' bounding box in the query: x1, y1, x2, y2."""
        inliers = self.matches[:2].compress(self.agreeing, axis=1) / self.sides[0]
        return np.concatenate([inliers.min(axis=1), inliers.max(axis=1)])

    def outline(self, corners: Array) -> Array:
        """Where the query's `corners`, (4, 2), lie in the image, allowing for perspective."""
        corners = corners * self.sides[0]
        refined = homography.refine(self.matches, self.agreeing, self.pixel_transform, corners)
        return homography.project(refined, corners) / self.sides[1]


class Verifier:
    """Verifies one query against many images."""

    def __init__(self, query: View) -> None:
        self._query = query._replace(frames=frozen(query.frames))
        self._matcher = Matcher(query.signed)

    def tentative(self, image: View) -> "Tentative":
        query, pairs = self._query, self._matcher.match(image.signed)
        matches = geometry.correspond(pairs, query.frames, query.side, image.frames, image.side)
        return Tentative(matches, pairs[:, 2], (query.side, image.side))

    def fits(self, image: View) -> Iterator[Fit]:
        """Those that are beyond doubt."""
        return (fit for fit in self.tentative(image).fits() if not fit.doubtful)


class Tentative(NamedTuple):
    """The matches between two images, before geometry has had its say."""

    matches: Array  # as in `cbir.geometry`
    distances: Array  # between their signatures
    sides: tuple[float, float]

    @property
    def least_faint(self) -> int:
        """The inliers that a faint fit needs."""
        return max(_FAINT_INLIERS, 1 + _luck(len(self.distances)))

    def fits(self, faint: bool = False, without: Array | None = None) -> Iterator[Fit]:
        """The transforms that chance does not explain, best first, each on the matches left over.

        Two scans can share both a colour chart and a picture, each under its own transform.
        Only the last can be doubtful. Where there is none, a `faint` one may be asked for instead.
        The matches flagged in `without` speak neither for a fit nor against it.
        """
        matches, count = self.matches, len(self.distances)
        least = max(LEAST_INLIERS, 4 + _luck(count))
        floor = self.least_faint if faint else least
        free = np.ones(count, bool) if without is None else ~without
        for _ in range(_MOST_FITS if count >= floor else 0):
            transform, agreeing = np.empty((3, 3)), np.empty(count, bool)
            inliers = geometry.best_affine(matches, free, floor, transform, agreeing)
            if inliers < floor:
                return
            astray = geometry.astray(matches, transform) & free
            strays = int(np.count_nonzero(astray & (self.distances <= _CLOSE)))
            sure = _stands_out(inliers, geometry.count_places(matches, agreeing, _PATCH), strays)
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
            free &= ~agreeing & ~(astray & geometry.enclosed(matches, agreeing))


def _luck(matches: int) -> int:
    """The more matches there are, the more of them agree by chance."""
    return ceil(sqrt(matches) / 4)


def _stands_out(inliers: int, area: int, strays: int) -> bool:
    """Whether a fit is more than two images reach merely by being made of the same elements.

    Two pages in one typeface share hundreds of letters and some words, and a word is a true
    geometric match. They give themselves away by their `strays`: close matches that lie nowhere
    near where the transform puts them. The more strays, the more `area` a fit must cover, in
    squares of _PATCH pixels, or else the more inliers it must have. Both bounds are a quarter
    or more above what generated pages of ten faces and sizes reached.
    """
    root = sqrt(strays)
    return area >= min(0.45 * strays, 7.5 * sqrt(root)) or inliers >= min(1.5 * strays, 9 * root)
