"""Fitting transforms to tentative matches (after Philbin et al. 2007).

Positions are in working pixels; transforms are 3×3 and take the query to the image.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbir.arrays import BoolArray, Float32Array, Float64Array, Int32Array, UInt16Array
from cbir.extractor.features import ANGLE_STEPS, POSITION_STEPS, SCALE_STEPS
from cbir.jit import kernel


class Matches(NamedTuple):
    """Pairs of features, most trusted first. Each coordinate is contiguous, which kernels need."""

    query: NDArray[np.float32]  # (2, m): x and y in the query
    image: NDArray[np.float32]  # (2, m): x and y in the image
    octaves: NDArray[np.float32]  # (m,): log2 of the image's scale over the query's
    turn: NDArray[np.float32]  # (m,): from the query's angle to the image's, in radians


class GeometryOptions(NamedTuple):
    """A tuple, since kernels read it."""

    tolerance: float = 14.0
    """Pixels, at a scale halfway between the two images': room for depth and perspective."""

    scale_slack: float = 0.7
    """Doublings by which an inlier's scale may be off. A slant changes it, and so does blur."""

    turn_slack: float = 0.5
    """Radians by which an inlier's angle may be off, as it is where the fit shears."""

    drift: float = 0.2
    """Error allowed to one match's similarity, as a share of the distance from that match."""

    hypotheses: int = 32
    """Matches that propose a similarity. The most trusted nearly always include an inlier."""

    refits: int = 3
    """Rounds of fitting and selecting, after which the inliers have seldom more to gain."""

    most_stretch: float = 5.0
    """Of one axis against the other. Features do not survive more, so such a fit is chance."""

    place: float = 5.0
    """Pixels. Inliers in one such square count once, since one corner gives several features."""

    astray: float = 50.0
    """Pixels from a fit, beyond which neither depth nor perspective explains a match."""


def correspond(
    pairs: Int32Array, ours: UInt16Array, our_side: float, theirs: UInt16Array, side: float
) -> Matches:
    """The matches that `pairs` make between two sets of packed frames."""
    rows = _correspond(pairs, ours, our_side, theirs, side)
    return Matches(rows[:2], rows[2:4], rows[4], rows[5])


@kernel
def _correspond(
    pairs: Int32Array, ours: UInt16Array, our_side: float, theirs: UInt16Array, side: float
) -> Float32Array:
    """The fields of `Matches` in one block, which is far quicker to hand back than four."""
    out = np.empty((6, len(pairs)), np.float32)
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        for axis in range(2):
            out[axis, i] = ours[a, axis] * (our_side / POSITION_STEPS)
            out[2 + axis, i] = theirs[b, axis] * (side / POSITION_STEPS)
        out[4, i] = (np.int32(theirs[b, 2]) - np.int32(ours[a, 2])) / SCALE_STEPS
        out[5, i] = np.int16(theirs[b, 3] - ours[a, 3]) * (2 * np.pi / ANGLE_STEPS)
    return out


@kernel
def _apart(a: np.float32, b: np.float32) -> np.float32:
    """The angle between two angles from −π to π."""
    return min(abs(a - b), np.float32(2 * np.pi) - abs(a - b))


@kernel
def _support(
    matches: Matches, seed: int, free: BoolArray, inliers: BoolArray, options: GeometryOptions
) -> int:
    """Flag the free matches that roughly agree with the similarity that match `seed` implies."""
    x0, y0, u0, v0 = (
        matches.query[0, seed],
        matches.query[1, seed],
        matches.image[0, seed],
        matches.image[1, seed],
    )
    octaves, turn = matches.octaves[seed], matches.turn[seed]
    scale = np.exp2(octaves)
    cos, sin = scale * np.cos(turn), scale * np.sin(turn)
    near, drift = np.float32(options.tolerance**2 * scale), np.float32((options.drift * scale) ** 2)
    count = np.int32(0)
    for i in range(len(matches.turn)):
        x, y = matches.query[0, i] - x0, matches.query[1, i] - y0
        du, dv = (
            cos * x - sin * y + u0 - matches.image[0, i],
            sin * x + cos * y + v0 - matches.image[1, i],
        )
        inliers[i] = (
            free[i]
            & (du * du + dv * dv < near + drift * (x * x + y * y))
            & (abs(matches.octaves[i] - octaves) < np.float32(options.scale_slack))
            & (_apart(matches.turn[i], turn) < np.float32(options.turn_slack))
        )
        count = np.int32(count + inliers[i])
    return int(count)


@kernel
def _fit_affine(
    matches: Matches, inliers: BoolArray, seed: int, out: Float64Array, options: GeometryOptions
) -> bool:
    """Least squares, pulled slightly towards the seed's similarity in case the points are in line.

    Returns whether the map is one that a camera could give.
    """
    n = x = y = u = v = xx = xy = yy = ux = uy = vx = vy = 0.0
    for i in range(len(matches.turn)):
        if inliers[i]:
            a, b, c, d = (
                np.float64(matches.query[0, i]),
                np.float64(matches.query[1, i]),
                matches.image[0, i],
                matches.image[1, i],
            )
            n, x, y, u, v = n + 1, x + a, y + b, u + c, v + d
            xx, xy, yy = xx + a * a, xy + a * b, yy + b * b
            ux, uy, vx, vy = ux + c * a, uy + c * b, vx + d * a, vy + d * b
    pull, scale = 100.0, np.exp2(matches.octaves[seed])
    cos, sin = pull * scale * np.cos(matches.turn[seed]), pull * scale * np.sin(matches.turn[seed])
    xx, xy, yy = xx - x * x / n + pull, xy - x * y / n, yy - y * y / n + pull
    ux, uy = ux - u * x / n + cos, uy - u * y / n - sin
    vx, vy = vx - v * x / n + sin, vy - v * y / n + cos
    det = xx * yy - xy * xy
    a, b = (ux * yy - uy * xy) / det, (uy * xx - ux * xy) / det
    c, d = (vx * yy - vy * xy) / det, (vy * xx - vx * xy) / det
    out[0, 0], out[0, 1], out[0, 2] = a, b, (u - a * x - b * y) / n
    out[1, 0], out[1, 1], out[1, 2] = c, d, (v - c * x - d * y) / n
    out[2, 0], out[2, 1], out[2, 2] = 0, 0, 1
    stretch = options.most_stretch
    return bool(a * a + b * b + c * c + d * d < (stretch + 1 / stretch) * (a * d - b * c))


@kernel
def _agree(
    matches: Matches,
    transform: Float64Array,
    free: BoolArray,
    inliers: BoolArray,
    options: GeometryOptions,
) -> int:
    """Flag the free matches whose position, scale and turn agree with an affine transform."""
    a, b, e = np.float32(transform[0, 0]), np.float32(transform[0, 1]), np.float32(transform[0, 2])
    c, d, f = np.float32(transform[1, 0]), np.float32(transform[1, 1]), np.float32(transform[1, 2])
    scale = np.sqrt(a * d - b * c)
    octaves, turn, near = (
        np.log2(scale),
        np.arctan2(c - b, a + d),
        np.float32(options.tolerance**2) * scale,
    )
    count = np.int32(0)
    for i in range(len(matches.turn)):
        du = a * matches.query[0, i] + b * matches.query[1, i] + e - matches.image[0, i]
        dv = c * matches.query[0, i] + d * matches.query[1, i] + f - matches.image[1, i]
        inliers[i] = (
            free[i]
            & (du * du + dv * dv < near)
            & (abs(matches.octaves[i] - octaves) < np.float32(options.scale_slack))
            & (_apart(matches.turn[i], turn) < np.float32(options.turn_slack))
        )
        count = np.int32(count + inliers[i])
    return int(count)


def agreeing(matches: Matches, transform: Float64Array, options: GeometryOptions) -> BoolArray:
    """Flag all the matches that agree with an affine transform."""
    flags = np.empty(len(matches.turn), bool)
    _agree(matches, transform, np.ones(len(flags), bool), flags, options)
    return flags


@kernel
def count_places(matches: Matches, inliers: BoolArray, size: float) -> int:
    """How many squares of `size` pixels the inliers occupy, in the image where that is fewer."""
    return min(_squares(matches.query, inliers, size), _squares(matches.image, inliers, size))


@kernel
def _squares(points: Float32Array, chosen: BoolArray, size: float) -> int:
    seen, count = np.zeros((256, 4), np.uint64), 0  # a bit for each of 256×256 squares
    for i in range(len(chosen)):
        if chosen[i]:
            x, y = int(points[0, i] / size) & 255, int(points[1, i] / size) & 255
            bit = np.uint64(1) << np.uint64(x & 63)
            count += (seen[y, x >> 6] & bit) == 0
            seen[y, x >> 6] |= bit
    return int(count)


@kernel
def best_affine(
    matches: Matches,
    free: BoolArray,
    least: int,
    transform: Float64Array,
    inliers: BoolArray,
    options: GeometryOptions,
) -> int:
    """Find the affine transform that most of the `free` matches agree with.

    Fills `transform` and `inliers`, and returns the number of places that they lie at: 0 if
    there are fewer than `least` inliers.
    """
    trial, guess = np.empty(len(free), np.bool_), np.empty((3, 3))
    most, most_support, tried = 0, 2, 0
    for seed in range(len(free)):
        if not free[seed] or (most and inliers[seed] and tried > 4):
            continue
        tried += 1
        if tried > options.hypotheses:
            break
        count = _support(matches, seed, free, trial, options)
        if count < max(most_support, 4):
            continue
        most_support = count
        for _ in range(options.refits):
            plausible = count >= 3 and _fit_affine(matches, trial, seed, guess, options)
            count = _agree(matches, guess, free, trial, options) if plausible else 0
        if count > most:
            most = count
            for i in range(len(trial)):
                inliers[i] = trial[i]
            for i in range(9):
                transform[i // 3, i % 3] = guess[i // 3, i % 3]
    return count_places(matches, inliers, options.place) if most >= least else 0


@kernel
def astray(matches: Matches, transform: Float64Array, options: GeometryOptions) -> BoolArray:
    """Flag the matches too far from an affine transform for depth or perspective to explain."""
    t = transform
    far = options.astray**2 * (t[0, 0] * t[1, 1] - t[0, 1] * t[1, 0])
    flags = np.empty(len(matches.turn), np.bool_)
    for i in range(len(flags)):
        du = (
            t[0, 0] * matches.query[0, i]
            + t[0, 1] * matches.query[1, i]
            + t[0, 2]
            - matches.image[0, i]
        )
        dv = (
            t[1, 0] * matches.query[0, i]
            + t[1, 1] * matches.query[1, i]
            + t[1, 2]
            - matches.image[1, i]
        )
        flags[i] = du * du + dv * dv > far
    return flags


@kernel
def enclosed(matches: Matches, inliers: BoolArray, options: GeometryOptions) -> BoolArray:
    """Flag the matches that lie within the inliers' bounding box in both images."""
    flags = np.ones(len(matches.turn), np.bool_)
    query, image = matches.query, matches.image
    for values in (query[0], query[1], image[0], image[1]):
        low, high = 1e9, -1e9
        for i in range(len(flags)):
            if inliers[i]:
                low, high = min(low, values[i]), max(high, values[i])
        for i in range(len(flags)):
            flags[i] &= low - options.tolerance <= values[i] <= high + options.tolerance
    return flags
