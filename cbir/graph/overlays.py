"""Overlays: a watermark, date stamp, colour chart or frame that many unrelated images share.

An overlay is known by its features in each image (`overlay_finding`). A fit that rests on them
says nothing about the scene, and counts only if the overlay is what was sought.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray, Float64Array, FloatArray, Int32Array, UInt16Array
from cbir.coordinates import SideUnits
from cbir.graph.edges import Edges, grid_points
from cbir.graph.footprints import Places, among_places, cells_of, places_at
from cbir.spatial import affine_fit
from cbir.spatial.affine_fit import Matches
from cbir.spatial.verification import MATCH_INLIERS, Fit, Tentative


@dataclass(frozen=True)
class OverlayOptions:
    strong_inliers: int = 30
    """Too many for a mark that barely shows. So a fixed camera's two pictures share no mark."""

    anchor_slack: float = 0.005
    """Of the longer side. Photographers hardly ever place a thing so exactly alike."""

    scenery_share: float = 0.5
    """Of a stamp's inliers. If so many are seen from other sides too, it is part of a scene."""

    inset_carriers: int = 5
    """Unrelated scenes that must share an inset. Fewer may well be about that thing."""

    inset_partners: int = 3
    """Other scenes that it must link each of those to. A real thing's views form only a chain."""

    spreading: int = 2
    """Matches that are followed in a row from an overlay's feature, to its other prints."""

    small_share: float = 0.15
    """Of an image's cells. An inset that is turned must be smaller, as a colour chart is."""

    upright_turn: float = 0.02
    """Radians. An axis that turns less than this was pasted on, not seen by a camera."""

    middle_share: float = 0.3
    """Of the cells away from the border. What covers more is the subject, and no inset."""

    rigid_stretch: float = 0.015
    """The most stretch or shear between two prints of an inset. A new viewpoint gives more."""

    copy_share: float = 0.25
    """Of an image's features. So many agree only between copies."""

    aligned_share: float = 0.2
    """Of a fit's inliers. If so many are an overlay's features, the fit lays it on its print.

    A fit of the scene beneath has next to none of them, since its transform is another.
    """

    echo_share: float = 0.5
    """Of a weak, upright fit's inliers. If so many lie in an overlay's cells, it is to blame."""

    beyond_share: float = 0.3
    """Of a fit's inliers. If so many lie beyond the overlay's cells, the scene agrees too."""

    beneath_inliers: int = 15
    """For a fit beneath an overlay. What is left of the overlay's features often gives ten."""

    layers: int = 3
    """Fits that are set aside in looking beneath an overlay, which bounds the time."""

    box_share: float = 0.5
    """Of an image. A query that is or shows less is about a part, which may be the overlay."""

    detail_share: float = 0.25
    """Of an image. A picture that shows less may be a close-up of its overlay."""

    filled_share: float = 0.25
    """Of a box or close-up. An overlay that spans so much is its subject."""

    main_share: float = 1 / 3
    """Of a query's features. An overlay that has so many is its subject."""

    least_share: float = 0.05
    """Of a close-up's features, for a weak fit. A small photo under a tiled mark has fewer."""


_DEFAULTS = OverlayOptions()
_GEOMETRY = affine_fit.GeometryOptions()


class Overlay(NamedTuple):
    """The overlays of one image, or of a query."""

    places: UInt16Array  # of their features, sorted
    own_features: int  # how many of its features lie elsewhere
    is_on_query: bool = False

    def holds(self, matches: Matches, sides: tuple[float, float]) -> BoolArray:
        """Flag the matches of its features."""
        return among_places(_places(matches, sides, self.is_on_query), self.places)

    def bears(self, fit: Fit, options: OverlayOptions = _DEFAULTS) -> bool:
        """Whether a fit rests on the overlay.

        Every match that agrees with the fit counts, also those that it was made without.
        """
        agreeing = affine_fit.agreeing(fit.matches, fit.pixel_transform, _GEOMETRY)
        places = _places(fit.matches, fit.sides, self.is_on_query)[agreeing]
        overlap = _Overlap(
            affine_fit.count_places(fit.matches, agreeing, _GEOMETRY.place),
            fit.transform,
            on_features=among_places(places, self.places).mean(),
            in_cells=among_places(cells_of(places), cells_of(self.places)).mean(),
            own_features=self.own_features,
        )
        return bool(overlap.rests(options))


def _places(matches: Matches, sides: tuple[float, float], in_query: bool) -> UInt16Array:
    points = matches.query / sides[0] if in_query else matches.image / sides[1]
    return places_at(grid_points(points.T))


class Overlays(NamedTuple):
    """The overlays of every id."""

    features: Places
    own_features: Int32Array  # (ids,): how many of each image's lie elsewhere

    def of(self, image: int) -> Overlay | None:
        places = self.features.of(image)
        return Overlay(places, int(self.own_features[image])) if len(places) else None


def query_overlay(fits: Sequence[tuple[Fit, Overlay]], features: int) -> Overlay | None:
    """Those of a query's `features` that its fits lay on the overlays of their images."""
    found = [np.empty(0, np.uint16)]
    for fit, overlay in fits:
        on_overlay = fit.agreeing & overlay.holds(fit.matches, fit.sides)
        found.append(_places(fit.matches, fit.sides, in_query=True)[on_overlay])
    places = np.unique(np.concatenate(found))
    return Overlay(places, features - len(places), is_on_query=True) if len(places) else None


def fit_beneath(
    tentative: Tentative, overlays: Sequence[Overlay], options: OverlayOptions = _DEFAULTS
) -> Fit | None:
    """The best fit that owes nothing to any of the overlays."""
    held = [overlay.holds(tentative.matches, tentative.sides) for overlay in overlays]
    without = np.logical_or.reduce(held)
    for _ in range(options.layers):
        fit = next(tentative.fits(without=without), None)
        if fit is None or fit.inliers < options.beneath_inliers:
            return None
        if not any(overlay.bears(fit, options) for overlay in overlays):
            return fit
        without |= fit.agreeing  # features of an overlay that were not yet known as such
    return None


def is_sought(
    fit: Fit, box: SideUnits, share: float, features: int, options: OverlayOptions = _DEFAULTS
) -> bool:
    """Whether a query is about the overlay that a fit rests on, and does not merely carry it.

    Its `box`, x1, y1, x2, y2, is that `share` of its image, and holds so many `features`.
    """
    spanned, area = (np.prod(corners[2:] - corners[:2]) for corners in (fit.extent, box))
    share_of_image = area * abs(np.linalg.det(fit.transform))
    if share_of_image < options.box_share and fit.inliers >= options.main_share * features:
        return True
    is_close_up = share_of_image < options.detail_share and fit.inliers >= min(
        options.strong_inliers, options.least_share * features
    )
    is_part = share < options.box_share or is_close_up
    return bool(is_part and spanned >= options.filled_share * area)


def is_upright(transforms: FloatArray, options: OverlayOptions) -> BoolArray:
    """One axis is enough, since a line of lettering fixes only the axis that it runs along."""
    a, b, c, d = (transforms[..., row, column] for row, column in np.ndindex(2, 2))
    flags: BoolArray = (abs(c) < options.upright_turn * a) | (abs(b) < options.upright_turn * d)
    return flags


def resting_edges(
    edges: Edges, overlays: Overlays, options: OverlayOptions = _DEFAULTS
) -> BoolArray:
    """Flag the edges that rest on the overlay of either end."""
    features = overlays.features
    if not len(features.places):
        return np.zeros(len(edges.inliers), bool)
    overlap = _Overlap(
        edges.inliers,
        edges.transform,
        on_features=edges.shares(features.held(edges)),
        in_cells=edges.shares(features.near(edges)),
        own_features=overlays.own_features[edges.ends].max(axis=1),
    )
    return overlap.rests(options)


class _Overlap(NamedTuple):
    """How a fit lies on an overlay. For many fits, each field has a row for each."""

    inliers: Int32Array | int
    transform: FloatArray
    on_features: Float64Array  # the share of its inliers that are the overlay's features
    in_cells: Float64Array  # the share that lie anywhere in its cells
    own_features: Int32Array | int  # of the image

    def rests(self, options: OverlayOptions) -> BoolArray:
        is_print = self.on_features >= options.aligned_share
        # Like letters or tiles of a mark match each other, by features that are not known yet.
        is_echo = (self.inliers < options.strong_inliers) & (self.in_cells >= options.echo_share)
        is_echo &= is_upright(self.transform, options)
        enough_beyond = np.maximum(MATCH_INLIERS, options.beyond_share * self.inliers)
        reaches_beyond = (1 - self.in_cells) * self.inliers >= enough_beyond
        enough_of_its_own = np.maximum(MATCH_INLIERS, options.copy_share * self.own_features)
        is_copy = (1 - self.on_features) * self.inliers >= enough_of_its_own
        resting: BoolArray = (is_print | is_echo) & ~reaches_beyond & ~is_copy
        return resting
