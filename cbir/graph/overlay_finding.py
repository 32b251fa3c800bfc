"""Finding a collection's overlays, from two kinds of evidence.

*Stamps* (`stamps`) show a mark of any size or strength, if it is always in the same place.
*Insets* are edges that show a small, flat thing anywhere. Where either recurs in unrelated images,
its inliers are the features of an overlay.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    FloatArray,
    Int32Array,
    IntArray,
    UInt16Array,
    UInt64Array,
)
from cbir.connectivity import components, share_a_neighbour
from cbir.graph import footprints
from cbir.graph.edges import Edges, joined
from cbir.graph.footprints import CELLS, among_places, cell_count
from cbir.graph.overlays import OverlayOptions, Overlays, is_upright, resting_edges
from cbir.spatial.verification import LEAST_INLIERS, MATCH_INLIERS

_DEFAULTS = OverlayOptions()


class Images(NamedTuple):
    """What is needed of every id."""

    shapes: Float64Array  # (ids, 2): width and height, over the longer side
    features: FloatArray  # (ids,): how many it has
    frames: Callable[[int], UInt16Array]  # gives one image's, packed


class InPlace(NamedTuple):
    """What the fits of `stamps` have shown."""

    stamps: Edges  # between pictures that agree in one part only
    copies: IntArray  # (n, 2): the pairs that agree throughout
    edges: BoolArray  # flags those of the graph's edges that are such a fit over again


def find_overlays(
    edges: Edges, in_place: InPlace, images: Images, options: OverlayOptions = _DEFAULTS
) -> Overlays:
    """The features of each image that belong to a stamp or an inset which recurs."""
    marks = find_marks(edges, in_place, images.shapes, options)
    edges = edges.where(edges.inliers >= LEAST_INLIERS)
    matches = joined([in_place.stamps, edges])
    stamped = overlays_of(marks, matches, images, options)
    insets = find_insets(edges.where(~resting_edges(edges, stamped, options)), images, options)
    if not len(insets.source):
        return stamped
    return overlays_of(joined([marks, insets]), matches, images, options)


def find_marks(
    edges: Edges, in_place: InPlace, shapes: Float64Array, options: OverlayOptions
) -> Edges:
    """The stamps between different scenes, of each thing that chance does not explain.

    Either three pictures all agree on it, or two do weakly and to the pixel: a translucent mark on
    five or six photos may show in no more.
    """
    count, stamps = len(shapes), in_place.stamps
    moved = (edges.inliers >= MATCH_INLIERS) & ~in_place.edges
    moved &= ~is_upright(edges.transform, options)
    # In a time-lapse, frames far apart may share just one part, but a chain of copies joins them.
    pictures = components(in_place.copies, count)
    related = pictures[stamps.source] == pictures[stamps.target]
    stamps = stamps.where(~related & ~show_one_scene(stamps.ends, edges.ends[moved], count))
    nearby = moved & np.isin(edges.ends, stamps.ends).any(axis=1)
    stamps = stamps.where(~is_scenery(stamps, edges.where(nearby), count, options))

    of_three = share_a_neighbour(pictures[stamps.ends], pictures[stamps.ends], count)
    weak = (stamps.inliers >= LEAST_INLIERS) & (stamps.inliers < options.strong_inliers)
    telling = of_three | (weak & is_anchored(stamps, shapes, options))
    things = footprints.overlapping(stamps)
    return stamps.where(np.isin(things, things[telling]))


def is_anchored(stamps: Edges, shapes: Float64Array, options: OverlayOptions) -> BoolArray:
    """Flag the stamps that keep their very distance from a side or the middle, across and down."""
    scale, shift = stamps.transform.diagonal(axis1=1, axis2=2), stamps.transform[:, :, 2]
    room = shapes[stamps.target] - scale * shapes[stamps.source]
    error = np.min([abs(shift - share * room) for share in (0, 0.5, 1)], axis=0)
    flags: BoolArray = (error < options.anchor_slack).all(axis=1)
    return flags


def show_one_scene(pairs: Int32Array, moves: Int32Array, count: int) -> BoolArray:
    """Flag the pairs of ids that a camera's `moves` link, directly or by way of a third.

    Among many photos of a landmark, some have it in the very same place by chance.
    """
    each_itself = np.repeat(np.arange(count), 2).reshape(-1, 2)
    return share_a_neighbour(pairs, np.vstack([moves, each_itself]), count)


def is_scenery(stamps: Edges, moves: Edges, count: int, options: OverlayOptions) -> BoolArray:
    """Flag the stamps whose features a camera's `moves` show from other sides."""
    seen = footprints.inlier_places(moves, count).held(stamps)
    flags: BoolArray = stamps.shares(seen) >= options.scenery_share
    return flags


def find_insets(edges: Edges, images: Images, options: OverlayOptions) -> Edges:
    """The edges made by a small, flat thing that recurs in scenes with nothing else in common."""
    count, suspect = len(images.shapes), could_be_insets(edges, images, options)
    strong = edges.inliers >= MATCH_INLIERS
    insets = edges.where(suspect & strong & is_rigid(edges.transform, options))
    found = recurring(insets, components(edges.ends[~suspect], count), options)
    if not len(found.source):
        return found
    # Distant views of one building look like strangers too, until their other edges are counted.
    resting = resting_edges(edges, overlays_of(found, found, images, options), options)
    scenes = components(edges.ends[~suspect | (strong & ~resting)], count)
    return recurring(insets, scenes, options)


def recurring(insets: Edges, scenes: Int32Array, options: OverlayOptions) -> Edges:
    """The insets of each thing that links enough `scenes`, which label the ids, to one another.

    Two insets are of one thing if they meet in the same part of an image.
    """
    insets = insets.where(scenes[insets.source] != scenes[insets.target])
    things, ends = footprints.overlapping(insets), scenes[insets.ends]
    both_ways = np.column_stack([np.tile(things, 2), np.vstack([ends, ends[:, ::-1]])])
    links = np.unique(both_ways, axis=0)  # rows of a thing, a scene and another scene
    sightings, partners = np.unique(links[:, :2], axis=0, return_counts=True)
    carriers = np.bincount(sightings[partners >= options.inset_partners, 0], minlength=len(things))
    return insets.where(carriers[things] >= options.inset_carriers)


def overlays_of(found: Edges, matches: Edges, images: Images, options: OverlayOptions) -> Overlays:
    """Take the inliers of `found` for the features of overlays, and whatever `matches` those."""
    features = footprints.inlier_places(found, len(images.shapes))
    for _ in range(options.spreading if len(found.source) else 0):
        features = features.with_inliers(matches, features.held(matches))
    own_features = images.features.astype(np.int32)
    for image in np.flatnonzero(np.diff(features.starts)).tolist():
        every = footprints.feature_places(images.frames(image))
        own_features[image] -= among_places(every, features.of(image)).sum()
    return Overlays(features, own_features)


def could_be_insets(edges: Edges, images: Images, options: OverlayOptions) -> BoolArray:
    """Flag the edges that a thing pasted on both images, or laid beside both, could have made."""
    prints, ends = footprints.footprints(edges.starts, edges.points), edges.ends
    share = cell_count(prints) / (CELLS**2 * images.shapes.prod(axis=1)[ends])
    small = share.max(axis=1) < options.small_share
    middles = _middles(images.shapes)[ends]
    middle_share = cell_count(prints & middles) / cell_count(middles).clip(1)
    central = middle_share.max(axis=1) >= options.middle_share
    copies = edges.inliers >= options.copy_share * images.features[ends].max(axis=1)
    flags: BoolArray = (small | is_upright(edges.transform, options)) & ~central & ~copies
    return flags


def is_rigid(transforms: Float32Array, options: OverlayOptions) -> BoolArray:
    """Flag the transforms that only shift, turn and scale."""
    a, b, c, d = (transforms[..., row, column] for row, column in np.ndindex(2, 2))
    flags: BoolArray = np.hypot(a - d, b + c) < options.rigid_stretch * np.hypot(a + d, b - c)
    return flags


def _middles(shapes: Float64Array) -> UInt64Array:
    """For each shape, the footprint of the middle two thirds of its width and height."""
    distinct, which = np.unique(shapes.round(2).clip(0.01), axis=0, return_inverse=True)
    centres = (np.mgrid[:CELLS, :CELLS][::-1].reshape(2, -1) + 0.5) / CELLS
    inner = (abs(centres / distinct[:, :, None] - 0.5) < 0.33).all(axis=1)
    middles: UInt64Array = footprints.packed(inner)[which]
    return middles
