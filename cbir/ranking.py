"""A ranked list of images."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, FloatArray, IntArray


class Ranking(NamedTuple):
    """Best first."""

    images: IntArray
    scores: FloatArray


def best(images: IntArray, scores: FloatArray, count: int, above: float = 0.0) -> Ranking:
    """The `count` images of highest score, among those `above` a floor. Ties go by id."""
    least = np.partition(scores, -count)[-count] if 0 < count < len(scores) else above
    kept = np.flatnonzero((scores >= least) & (scores > above))
    order = kept[np.lexsort((images[kept], -scores[kept]))[:count]]
    return Ranking(images[order], scores[order])


def reranked(ranking: Ranking, scores: Float32Array) -> Ranking:
    """Order the head of a ranking by its new `scores`. The tail stays below it, as it was."""
    head = best(ranking.images[: len(scores)], scores, len(scores), above=-np.inf)
    tail = ranking.scores[len(scores) :]
    drop = max(0, tail[0] - head.scores[-1]) if len(tail) else 0
    images = np.concatenate([head.images, ranking.images[len(scores) :]])
    return Ranking(images, np.concatenate([head.scores, np.minimum(tail - drop, head.scores[-1])]))
