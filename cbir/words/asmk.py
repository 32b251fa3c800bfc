"""ASMK*, the aggregated selective match kernel (Tolias, Avrithis and Jégou 2013).

With h the Hamming distance between two images' signatures of a word and u = 1 − 2h/128,

    score = Σ idf² · u³ over shared words with u > 0,

divided by the square roots of both self-scores.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, Int32Array, Int64Array, UInt16Array, UInt32Array, UInt64Array
from cbir.jit import frozen, kernel, popcount, prefetch
from cbir.vocabulary.projection import SIGNATURE_BITS
from cbir.vocabulary.signatures import Signed

MOST_IMAGES = 2**16  # in one inverted file, since a posting names its image in 16 bits
_AHEAD = 6  # words
_FAR = 48  # bits: `score_many` counts nothing for signatures further apart, as most are
_GATHERED = 1024  # near postings, whose totals are then loaded together
_SELECTIVITY = (np.linspace(1, -1, SIGNATURE_BITS + 1).clip(0) ** 3).astype(np.float32)


class InvertedFile(NamedTuple):
    """The postings of word w are those from `starts[w]` to `starts[w + 1]`."""

    starts: UInt32Array  # (words + 1,)
    images: UInt16Array  # (postings,)
    signatures: UInt64Array  # (postings, 2)
    norms: Float32Array  # (images,): one over the root of each image's self-score


def inverse_document_frequency(holders: Int64Array, images: int) -> Float32Array:
    """log(1 + N/n) for a word in n of N images, which is never zero in a tiny collection."""
    idf: Float32Array = np.log1p(images / np.maximum(holders, 1)).astype(np.float32)
    return idf


def invert(images: list[Signed], idf: Float32Array) -> InvertedFile:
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


def score(index: InvertedFile, query: Signed, idf: Float32Array) -> Float32Array:
    """The similarity of every image of `index` to the query's aggregated words."""
    weights = idf[query.words]
    totals = np.zeros(len(index.norms), np.float32)
    starts, images, postings = frozen(index.starts), frozen(index.images), frozen(index.signatures)
    _accumulate(*query, weights**2, starts, images, postings, _SELECTIVITY, totals)
    totals *= index.norms * _norm(weights)
    return totals


def score_many(index: InvertedFile, queries: InvertedFile, idf: Float32Array) -> Float32Array:
    """Nearly `score` for many queries, (queries, images), reading both files once and in order."""
    totals = np.zeros((len(queries.norms), len(index.norms)), np.float32)
    _join(queries, index, idf, _SELECTIVITY, totals)
    return totals


def within_budget(query: Signed, idf: Float32Array, images: int, postings: int) -> Signed:
    """The query's rarest words, as many as have about `postings` postings among `images`."""
    expected = images / np.expm1(idf[query.words])
    if expected.sum() <= postings:
        return query
    order = np.argsort(expected, kind="stable")
    kept = np.sort(order[: np.searchsorted(np.cumsum(expected[order]), postings) + 1])
    return Signed(query.words[kept], query.signatures[kept])


def _norm(weights: Float32Array) -> float:
    return 1 / float(np.linalg.norm(weights)) if len(weights) else 0.0


@kernel
def _post(
    words: Int32Array,
    signatures: UInt64Array,
    image: int,
    free: UInt32Array,
    images: UInt16Array,
    postings: UInt64Array,
) -> None:
    last = len(words) - 1
    for i in range(len(words)):
        prefetch(free, words[min(i + 4 * _AHEAD, last)])
        soon = free[words[min(i + 2 * _AHEAD, last)]]
        prefetch(images, soon)
        prefetch(postings, soon)
        at = free[words[i]]
        images[at], postings[at, 0], postings[at, 1] = image, signatures[i, 0], signatures[i, 1]
        free[words[i]] += 1


@kernel
def _accumulate(
    words: Int32Array,
    signatures: UInt64Array,
    weights: Float32Array,
    starts: UInt32Array,
    images: UInt16Array,
    postings: UInt64Array,
    selectivity: Float32Array,
    totals: Float32Array,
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


@kernel
def _join(
    ours: InvertedFile,
    theirs: InvertedFile,
    idf: Float32Array,
    selectivity: Float32Array,
    totals: Float32Array,
) -> None:
    u, flat = np.uint64, totals.reshape(-1)
    near = np.empty(_GATHERED + MOST_IMAGES, np.uint64)
    cells, gains = np.empty(len(near), np.uint64), np.empty(len(near), np.float32)
    held = u(0)
    for word in range(len(idf)):
        first, last, weight = u(theirs.starts[word]), u(theirs.starts[word + 1]), idf[word] ** 2
        for entry in range(u(ours.starts[word]), u(ours.starts[word + 1])):
            low, high, count = ours.signatures[entry, 0], ours.signatures[entry, 1], u(0)
            for at in range(first, last):
                distance = popcount(theirs.signatures[at, 0] ^ low)
                distance += popcount(theirs.signatures[at, 1] ^ high)
                near[count] = at << u(8) | u(distance)
                count += u(distance <= _FAR)
            query = ours.images[entry]
            row, scale = u(query) * u(totals.shape[1]), weight * ours.norms[query]
            for found in near[:count]:
                image = theirs.images[found >> u(8)]
                cells[held] = row + u(image)
                gains[held] = scale * theirs.norms[image] * selectivity[found & u(255)]
                held += u(1)
            if held >= _GATHERED:
                _add(cells, gains, held, flat)
                held = u(0)
    _add(cells, gains, held, flat)


@kernel
def _add(cells: UInt64Array, gains: Float32Array, count: np.uint64, totals: Float32Array) -> None:
    for i in range(count):
        totals[cells[i]] += gains[i]
