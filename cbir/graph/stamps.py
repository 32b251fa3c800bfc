"""Stamps: what two different pictures have in the same place, as a program would put it there.

A program keeps a mark upright. It gives it a fixed size or one in proportion to the picture, and
puts it in a corner, in the middle or in between. So few transforms do that, that they are tried
directly. This finds a mark that is too faint to verify, or that a stronger fit would hide.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray, Float64Array, FloatArray
from cbir.extractor.features import POSITION_STEPS
from cbir.jit import kernel
from cbir.spatial.affine_fit import Matches
from cbir.spatial.verification import Fit, Tentative, View


@dataclass(frozen=True)
class StampOptions:
    tolerance: float = 0.005
    """Of the longer side. Two prints differ by rounding alone, as of a font's size."""

    margin: float = 0.02
    """Of the longer side: how far a print may be displaced by a margin that is not to scale."""

    exact_share: float = 0.5
    """Of the inliers, those within `tolerance`. A camera in the hand is seldom so exact."""

    covered_share: float = 0.7
    """Of the features that both frames hold. If inliers lie near so many, nothing else differs."""

    nearby_cells: int = 10
    """Along the longer side. Features in a cell with an inlier count as near it."""

    turn_slack: float = 0.25
    """Radians. A feature's angle depends a little on what shows through the mark."""

    scale_slack: float = 0.4
    """Doublings. So does its size."""

    seeds: int = 16
    """The best matches of each scale, which propose the shift."""


class Picture(NamedTuple):
    view: View
    size: tuple[int, int]  # of the original, in pixels


_DEFAULTS = StampOptions()


class _Slack(NamedTuple):
    """`StampOptions` as a kernel takes them."""

    tolerance: float  # working pixels
    margin: float  # likewise
    turn: float
    scale: float
    seeds: int


def fit_in_place(
    tentative: Tentative, query: Picture, image: Picture, options: StampOptions = _DEFAULTS
) -> Fit | None:
    """The fit on which two pictures agree exactly, with no change of viewpoint, if there is one."""
    matches, least = tentative.matches, tentative.least_faint
    if len(matches.turn) < least:
        return None
    transform, exact = np.empty((3, 3)), np.empty(len(matches.turn), bool)
    placements = _placements(query.size, image.size, tentative.sides)
    tolerance, margin = options.tolerance * image.view.side, options.margin * image.view.side
    slack = _Slack(tolerance, margin, options.turn_slack, options.scale_slack, options.seeds)
    if _best_placement(matches, placements, slack, transform, exact) < least:
        return None
    agreeing = tentative.agreeing(transform)
    inliers = tentative.count_inliers(exact)
    if inliers < least or exact.sum() < options.exact_share * agreeing.sum():
        return None
    return Fit(inliers, transform, tentative.sides, matches, agreeing | exact, False)


def is_whole_picture(
    fit: Fit, query: Picture, image: Picture, options: StampOptions = _DEFAULTS
) -> bool:
    """Whether a fit in place accounts for both pictures: they are copies, or from a fixed camera.

    Otherwise it is a stamp. The middle is tested apart, since a frame may have most features.
    """
    forward, points = fit.transform, fit.points
    return _covers(points[:, :2], query, forward, image, options) and _covers(
        points[:, 2:], image, np.linalg.inv(forward), query, options
    )


def _covers(
    inliers: FloatArray, picture: Picture, onto: FloatArray, other: Picture, options: StampOptions
) -> bool:
    """Whether enough of a picture's features lie near inliers, overall and in its middle.

    Those that `onto` takes outside the `other` picture are left out, since that may be a crop.
    """
    positions = picture.view.frames[:, :2] / POSITION_STEPS
    carried = positions @ onto[:2, :2].T + onto[:2, 2]
    positions = positions[((carried >= 0) & (carried <= _shape(other))).all(axis=1)]
    cells = options.nearby_cells
    reached = np.zeros((cells + 1, cells + 1), bool)
    reached[tuple((inliers.T * cells).astype(int))] = True
    near = reached[tuple((positions.T * cells).astype(int))]
    middle = (abs(positions / _shape(picture) - 0.5) < 0.25).all(axis=1)
    return all(part.sum() >= options.covered_share * len(part) for part in (near, near[middle]))


def _shape(picture: Picture) -> Float64Array:
    shape: Float64Array = np.divide(picture.size, max(picture.size))
    return shape


@lru_cache(4096)
def _placements(
    ours: tuple[int, int], theirs: tuple[int, int], sides: tuple[float, float]
) -> Float64Array:
    """How a mark may be scaled between pictures of two sizes, and how far it may then be shifted.

    Rows are the scale across and down, then the room across and down, in working pixels. A shift
    of nothing keeps the mark's way to the top left corner, and one of all the room to the opposite.
    """
    our_zoom, their_zoom = sides[0] / max(ours), sides[1] / max(theirs)
    across, down = theirs[0] / ours[0], theirs[1] / ours[1]
    in_proportion = [across, down, sqrt(across * down)]
    in_proportion += [max(theirs) / max(ours), min(theirs) / min(ours)]
    fixed, stretched = (1.0, 1.0), (across, down)
    scales = sorted({fixed, stretched, *((scale, scale) for scale in in_proportion)})
    zoom = their_zoom / our_zoom
    return np.array(
        [
            (
                x * zoom,
                y * zoom,
                (across - x) * ours[0] * their_zoom,
                (down - y) * ours[1] * their_zoom,
            )
            for x, y in scales
        ]
    )


@kernel
def _best_placement(
    matches: Matches,
    placements: Float64Array,
    slack: _Slack,
    transform: Float64Array,
    inliers: BoolArray,
) -> int:
    """Find the transform that most matches agree with exactly, of those that `placements` allow.

    Fills `transform` and `inliers`, and returns their number.
    """
    tolerance, margin = slack.tolerance, slack.margin
    upright, count = np.empty(len(matches.turn), np.int64), 0
    for i in range(len(matches.turn)):
        upright[count] = i
        count += abs(matches.turn[i]) < slack.turn
    rows, shifts, most = np.empty(count, np.int64), np.empty((count, 2)), 0
    for choice in range(len(placements)):
        x_scale, y_scale = placements[choice, 0], placements[choice, 1]
        x_room, y_room = placements[choice, 2], placements[choice, 3]
        octaves, kept = np.log2(x_scale * y_scale) / 2, 0
        for i in upright[:count]:
            x = matches.image[0, i] - x_scale * matches.query[0, i]
            y = matches.image[1, i] - y_scale * matches.query[1, i]
            rows[kept], shifts[kept, 0], shifts[kept, 1] = i, x, y
            kept += (
                (abs(matches.octaves[i] - octaves) < slack.scale)
                & (abs(x - x_room / 2) < abs(x_room) / 2 + margin)
                & (abs(y - y_room / 2) < abs(y_room) / 2 + margin)
            )
        for seed in range(min(kept, slack.seeds) if kept > most else 0):
            support = 0
            for k in range(kept):
                support += _squared_distance(shifts, k, seed) < tolerance**2
            if support > most:
                most, inliers[:], transform[:] = support, False, 0
                for k in range(kept):
                    inliers[rows[k]] = _squared_distance(shifts, k, seed) < tolerance**2
                transform[0, 0], transform[1, 1], transform[2, 2] = x_scale, y_scale, 1
                transform[0, 2], transform[1, 2] = shifts[seed, 0], shifts[seed, 1]
    return most


@kernel
def _squared_distance(points: Float64Array, a: int, b: int) -> float:
    return float((points[a, 0] - points[b, 0]) ** 2 + (points[a, 1] - points[b, 1]) ** 2)
