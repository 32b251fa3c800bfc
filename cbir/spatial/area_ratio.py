"""The area-ratio constraint: an affine map scales the area of every triangle by one factor.

The paper's listing is lost, so the details are ours. The triangles of the best few matches vote
for the factor, and the matches in most winning triangles become anchors. A match survives if its
triangles with the anchors agree.
"""

import numpy as np

from cbir.arrays import BoolArray, Float32Array, Int32Array
from cbir.jit import kernel
from cbir.spatial.affine_fit import Matches

_VOTERS, _ANCHORS = 12, 4
_BINS, _BIN_WIDTH = 64, 0.125  # of the factor's logarithm
_LEAST_AREA = 200.0  # twice a triangle's, in square pixels: thinner ones tell nothing
_SLACK_PIXELS, _SLACK_SHARE = 3.0, 0.1


@kernel
def _area(points: Float32Array, a: int, b: int, c: int) -> float:
    """Twice the signed area of a triangle of `points`, (2, m)."""
    x, y = points[0, a], points[1, a]
    return float((points[0, b] - x) * (points[1, c] - y) - (points[1, b] - y) * (points[0, c] - x))


@kernel
def _dominant(matches: Matches, credit: Int32Array) -> float:
    """The factor that most triangles agree on, or 0; and in `credit`, how many each voter is in."""
    votes, logs = np.zeros((_BINS, len(credit)), np.int32), np.zeros(_BINS)
    counts = np.zeros(_BINS, np.int32)
    for a in range(len(credit)):
        for b in range(a):
            for c in range(b):
                before, after = _area(matches.query, a, b, c), _area(matches.image, a, b, c)
                if before * after <= 0 or min(abs(before), abs(after)) < _LEAST_AREA:
                    continue
                log = np.log(after / before)
                low = int(log / _BIN_WIDTH + _BINS / 2 - 0.5)
                for at in range(max(low, 0), min(low + 2, _BINS)):
                    counts[at] += 1
                    logs[at] += log
                    for voter in (a, b, c):
                        votes[at, voter] += 1
    best = counts.argmax()
    for voter in range(len(credit)):
        credit[voter] = votes[best, voter]
    return float(np.exp(logs[best] / counts[best])) if counts[best] else 0.0


@kernel
def survivors(matches: Matches) -> BoolArray:
    """Flag the matches whose triangles agree with the dominant ratio."""
    count = len(matches.turn)
    credit, agreeing = np.zeros(min(count, _VOTERS), np.int32), np.zeros(count, np.int32)
    factor = _dominant(matches, credit) if count >= _ANCHORS else 0.0
    anchors = np.empty(_ANCHORS, np.int64)
    for k in range(_ANCHORS if factor else 0):
        b = anchors[k] = int(credit.argmax())
        credit[b] = -1
        for a in anchors[:k]:
            base = np.hypot(
                matches.image[0, a] - matches.image[0, b], matches.image[1, a] - matches.image[1, b]
            )
            for c in range(count):
                expected = factor * _area(matches.query, a, b, c)
                slack = _SLACK_PIXELS * base + _SLACK_SHARE * abs(expected)
                agreeing[c] += abs(_area(matches.image, a, b, c) - expected) <= slack
    return agreeing >= 4  # of six triangles
