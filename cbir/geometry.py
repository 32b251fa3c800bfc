"""Fitting transforms to tentative matches (after Philbin et al. 2007).

Matches come as one array, (6, m) float32, most trusted first. Its rows are x and y in the
query, x and y in the image, log2 of the ratio of their scales, and the turn between them in
radians. Positions are in working pixels; transforms are 3×3 and take the query to the image.
"""

import numpy as np

from cbir.features import ANGLE_STEPS, POSITION_STEPS, SCALE_STEPS
from cbir.jit import Array, kernel

TOLERANCE = 14.0  # pixels, at a scale halfway between the two images'
_HYPOTHESES = 32
_REFITS = 3
_ASTRAY = 50.0  # pixels
_SCALE_SLACK = 0.7  # doublings
_TURN_SLACK = 0.5  # radians
_DRIFT = 0.2  # error allowed to one match's similarity, as a share of the distance from it
_MOST_STRETCH = 5.0
PLACE = 5.0  # pixels: inliers in one such square count once


@kernel
def correspond(pairs: Array, ours: Array, our_side: float, theirs: Array, side: float) -> Array:
    """The matches that `pairs` make between two sets of packed frames."""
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
def _support(matches: Array, seed: int, free: Array, inliers: Array) -> int:
    """Flag the free matches that roughly agree with the similarity that match `seed` implies."""
    x0, y0, u0, v0 = matches[0, seed], matches[1, seed], matches[2, seed], matches[3, seed]
    octaves, turn = matches[4, seed], matches[5, seed]
    scale = np.exp2(octaves)
    cos, sin = scale * np.cos(turn), scale * np.sin(turn)
    near, drift = np.float32(TOLERANCE**2 * scale), np.float32((_DRIFT * scale) ** 2)
    count = np.int32(0)
    for i in range(matches.shape[1]):
        x, y = matches[0, i] - x0, matches[1, i] - y0
        du, dv = cos * x - sin * y + u0 - matches[2, i], sin * x + cos * y + v0 - matches[3, i]
        inliers[i] = (
            free[i]
            & (du * du + dv * dv < near + drift * (x * x + y * y))
            & (abs(matches[4, i] - octaves) < np.float32(_SCALE_SLACK))
            & (_apart(matches[5, i], turn) < np.float32(_TURN_SLACK))
        )
        count = np.int32(count + inliers[i])
    return int(count)


@kernel
def _fit_affine(matches: Array, inliers: Array, seed: int, out: Array) -> bool:
    """Least squares, pulled slightly towards the seed's similarity in case the points are in line.

    Returns whether the map is one that a camera could give.
    """
    n = x = y = u = v = xx = xy = yy = ux = uy = vx = vy = 0.0
    for i in range(matches.shape[1]):
        if inliers[i]:
            a, b, c, d = (
                np.float64(matches[0, i]),
                np.float64(matches[1, i]),
                matches[2, i],
                matches[3, i],
            )
            n, x, y, u, v = n + 1, x + a, y + b, u + c, v + d
            xx, xy, yy = xx + a * a, xy + a * b, yy + b * b
            ux, uy, vx, vy = ux + c * a, uy + c * b, vx + d * a, vy + d * b
    pull, scale = 100.0, np.exp2(matches[4, seed])
    cos, sin = pull * scale * np.cos(matches[5, seed]), pull * scale * np.sin(matches[5, seed])
    xx, xy, yy = xx - x * x / n + pull, xy - x * y / n, yy - y * y / n + pull
    ux, uy = ux - u * x / n + cos, uy - u * y / n - sin
    vx, vy = vx - v * x / n + sin, vy - v * y / n + cos
    det = xx * yy - xy * xy
    a, b = (ux * yy - uy * xy) / det, (uy * xx - ux * xy) / det
    c, d = (vx * yy - vy * xy) / det, (vy * xx - vx * xy) / det
    out[0, 0], out[0, 1], out[0, 2] = a, b, (u - a * x - b * y) / n
    out[1, 0], out[1, 1], out[1, 2] = c, d, (v - c * x - d * y) / n
    out[2, 0], out[2, 1], out[2, 2] = 0, 0, 1
    return bool(
        a * a + b * b + c * c + d * d < (_MOST_STRETCH + 1 / _MOST_STRETCH) * (a * d - b * c)
    )


@kernel
def _agree(matches: Array, transform: Array, free: Array, inliers: Array) -> int:
    """Flag the free matches whose position, scale and turn agree with an affine transform."""
    a, b, e = np.float32(transform[0, 0]), np.float32(transform[0, 1]), np.float32(transform[0, 2])
    c, d, f = np.float32(transform[1, 0]), np.float32(transform[1, 1]), np.float32(transform[1, 2])
    scale = np.sqrt(a * d - b * c)
    octaves, turn, near = np.log2(scale), np.arctan2(c - b, a + d), np.float32(TOLERANCE**2) * scale
    count = np.int32(0)
    for i in range(matches.shape[1]):
        du = a * matches[0, i] + b * matches[1, i] + e - matches[2, i]
        dv = c * matches[0, i] + d * matches[1, i] + f - matches[3, i]
        inliers[i] = (
            free[i]
            & (du * du + dv * dv < near)
            & (abs(matches[4, i] - octaves) < np.float32(_SCALE_SLACK))
            & (_apart(matches[5, i], turn) < np.float32(_TURN_SLACK))
        )
        count = np.int32(count + inliers[i])
    return int(count)


def agreeing(matches: Array, transform: Array) -> Array:
    """Flag all the matches that agree with an affine transform."""
    flags = np.empty(matches.shape[1], bool)
    _agree(matches, transform, np.ones(len(flags), bool), flags)
    return flags


@kernel
def count_places(matches: Array, inliers: Array, size: float) -> int:
    """How many squares of `size` pixels the inliers occupy, in the image where that is fewer."""
    fewest = matches.shape[1]
    for side in range(0, 4, 2):
        seen, count = np.zeros((256, 4), np.uint64), 0
        for i in range(matches.shape[1]):
            if inliers[i]:
                x, y = (
                    int(matches[side, i] / size) & 255,
                    int(matches[side + 1, i] / size) & 255,
                )
                bit = np.uint64(1) << np.uint64(x & 63)
                count += (seen[y, x >> 6] & bit) == 0
                seen[y, x >> 6] |= bit
        fewest = min(fewest, count)
    return int(fewest)


@kernel
def best_affine(matches: Array, free: Array, least: int, transform: Array, inliers: Array) -> int:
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
        if tried > _HYPOTHESES:
            break
        count = _support(matches, seed, free, trial)
        if count < max(most_support, 4):
            continue
        most_support = count
        for _ in range(_REFITS):
            plausible = count >= 3 and _fit_affine(matches, trial, seed, guess)
            count = _agree(matches, guess, free, trial) if plausible else 0
        if count > most:
            most = count
            for i in range(len(trial)):
                inliers[i] = trial[i]
            for i in range(9):
                transform[i // 3, i % 3] = guess[i // 3, i % 3]
    return count_places(matches, inliers, PLACE) if most >= least else 0


@kernel
def astray(matches: Array, transform: Array) -> Array:
    """Flag the matches too far from an affine transform for depth or perspective to explain."""
    t = transform
    far = _ASTRAY**2 * (t[0, 0] * t[1, 1] - t[0, 1] * t[1, 0])
    flags = np.empty(matches.shape[1], np.bool_)
    for i in range(len(flags)):
        du = t[0, 0] * matches[0, i] + t[0, 1] * matches[1, i] + t[0, 2] - matches[2, i]
        dv = t[1, 0] * matches[0, i] + t[1, 1] * matches[1, i] + t[1, 2] - matches[3, i]
        flags[i] = du * du + dv * dv > far
    return flags


@kernel
def enclosed(matches: Array, inliers: Array) -> Array:
    """Flag the matches that lie within the inliers' bounding box in both images."""
    flags = np.ones(matches.shape[1], np.bool_)
    for axis in range(4):
        low, high = 1e9, -1e9
        for i in range(len(flags)):
            if inliers[i]:
                low, high = min(low, matches[axis, i]), max(high, matches[axis, i])
        for i in range(len(flags)):
            flags[i] &= low - TOLERANCE <= matches[axis, i] <= high + TOLERANCE
    return flags
