"""ASMK*, the aggregated selective match kernel (Tolias, Avrithis and Jégou 2013).

With h the Hamming distance between two images' signatures of a word and u = 1 − 2h/128,

    score = Σ idf² · u³ over shared words with u > 0,

divided by the square roots of both self-scores.
"""

from typing import NamedTuple

import numpy as np

from cbir.jit import Array, kernel, popcount, prefetch
from cbir.projection import SIGNATURE_BITS
from cbir.signatures import Signed

MOST_IMAGES = 2**16  # in one inverted file, since a posting names its image in 16 bits
_AHEAD = 6  # words
_SELECTIVITY = (np.linspace(1, -1, SIGNATURE_BITS + 1).clip(0) ** 3).astype(np.float32)


class InvertedFile(NamedTuple):
    """The postings of word w are those from `starts[w]` to `starts[w + 1]`."""

    starts: Array  # (words + 1,) uint32
    images: Array  # (postings,) uint16
    signatures: Array  # (postings, 2) uint64
    norms: Array  # (images,) float32: one over the root of each image's self-score


def inverse_document_frequency(holders: Array, images: int) -> Array:
    """log(1 + N/n) for a word in n of N images, which is never zero in a tiny collection."""
    idf: Array = np.log1p(images / np.maximum(holders, 1)).astype(np.float32)
    return idf


def invert(images: list[Signed], idf: Array) -> InvertedFile:
    """Index images, each given as its aggregated words."""
    sizes = np.zeros(len(idf) + 1, np.uint32)
    for image in images:
        sizes[1:][image.words] += 1
    starts = np.cumsum(sizes, dtype=np.uint32)
    index = InvertedFile(
        starts,
        np.empty(starts[-1], np.uint16),
        np.empty((starts[-1], 2), np.uint64),
        np.array([_norm(idf[image.words]) for image in images], np.float32),
    )
    free = starts.copy()
    for number, image in enumerate(images):
        _post(*image, number, free, index.images, index.signatures)
    return index


def score(index: InvertedFile, query: Signed, idf: Array) -> Array:
    """The similarity of every image of `index` to the query's aggregated words."""
    weights = idf[query.words]
    totals = np.zeros(len(index.norms), np.float32)
    _accumulate(*query, weights**2, *index[:3], _SELECTIVITY, totals)
    totals *= index.norms * _norm(weights)
    return totals


def within_budget(query: Signed, idf: Array, images: int, postings: int) -> Signed:
    """The query's rarest words, as many as have about `postings` postings among `images`."""
    expected = images / np.expm1(idf[query.words])
    if expected.sum() <= postings:
        return query
    order = np.argsort(expected, kind="stable")
    kept = np.sort(order[: np.searchsorted(np.cumsum(expected[order]), postings) + 1])
    return Signed(query.words[kept], query.signatures[kept])


def _norm(weights: Array) -> float:
    return 1 / float(np.linalg.norm(weights)) if len(weights) else 0.0


@kernel
def _post(
    words: Array, signatures: Array, image: int, free: Array, images: Array, postings: Array
) -> None:
    for i in range(len(words)):
        at = free[words[i]]
        images[at], postings[at, 0], postings[at, 1] = image, signatures[i, 0], signatures[i, 1]
        free[words[i]] += 1


@kernel
def _accumulate(
    words: Array,
    signatures: Array,
    weights: Array,
    starts: Array,
    images: Array,
    postings: Array,
    selectivity: Array,
    totals: Array,
) -> None:
    last = len(words) - 1
    for i in range(len(words)):
        # In a large index each word's postings are short and far apart, so loading is the cost.
        prefetch(starts, words[min(i + 2 * _AHEAD, last)])
        soon = words[min(i + _AHEAD, last)]
        prefetch(images, starts[soon])
        for row in range(starts[soon], min(starts[soon + 1], starts[soon] + 32), 4):
            prefetch(postings, row)
        low, high, weight = signatures[i, 0], signatures[i, 1], weights[i]
        for at in range(np.uint64(starts[words[i]]), np.uint64(starts[words[i] + 1])):
            distance = popcount(postings[at, 0] ^ low) + popcount(postings[at, 1] ^ high)
            totals[images[at]] += weight * selectivity[np.uint64(distance)]
