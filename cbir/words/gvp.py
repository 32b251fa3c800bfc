"""Geometry-preserving visual phrases, GVP (Zhang, Jia and Chen 2011), and FSF-GVP.

Positions fall in a grid. Each pair of features of one word votes for the bin b of its offset,
adding 1 to n_b and its idf² to D_b. For phrases of k words,

    score = Σ_b D_b · C(n_b − 1, k − 1),

divided by the square roots of both self-scores.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    Float32Array,
    Float64Array,
    FloatArray,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt16Array,
    UInt32Array,
    UInt64Array,
)
from cbir.jit import kernel, prefetch
from cbir.options import LONGEST_PHRASE, PhraseOptions
from cbir.words.bow import Occurrences, Placed, tally

_MOST_VOTES = 2**16  # in one bin; further ones are counted as the last


class Phrases(NamedTuple):
    """Features in order of word, with no more repeats of a word than the cap."""

    words: Int32Array
    cells: Int32Array  # each one's cell, as a number whose differences are distinct for each offset
    weights: Float32Array  # idf²


def phrases(image: Placed, idf: Float32Array, options: PhraseOptions) -> Phrases:
    keys = np.sort(image.words.astype(np.int64) << 32 | np.arange(len(image.words)))
    kept = np.ones(len(keys), bool)
    kept[options.repeats :] = keys[options.repeats :] >> 32 != keys[: -options.repeats] >> 32
    rows = keys[kept] & 0xFFFFFFFF
    (across, down), places = _cell_tables(options), image.places.take(rows, axis=0)
    words = image.words[rows]
    return Phrases(words, across[places[:, 0]] + down[places[:, 1]], idf[words] ** 2)


def inverse_roots(image: Phrases, options: PhraseOptions) -> Float64Array:
    """One over the root of an image's self-score, for each phrase length from 1."""
    votes, sums = np.zeros(_bins(options), np.int64), np.zeros(_bins(options))
    _vote_within(*image, votes, sums)
    scores = _combinations()[:, votes.clip(0, _MOST_VOTES - 1)] @ sums
    return np.divide(1, np.sqrt(scores), out=np.zeros(len(scores)), where=scores > 0)


def score(
    index: Occurrences, query: Phrases, images: Int64Array, length: int, options: PhraseOptions
) -> Float32Array:
    """The score of each of `images`, before normalising. The others get no bins and no votes."""
    rows = np.full(len(index.norms), -1, np.int32)
    rows[images] = np.arange(len(images)) * _bins(options)
    bins, totals = np.zeros(len(images) * _bins(options), np.uint16), np.zeros(len(rows), "f4")
    centred, (across, down) = _bins(options) // 2 - query.cells, _cell_tables(options)
    postings = index.starts, index.images, index.places
    votes = _vote(query.words, centred, *postings, across, down, options.repeats, rows, bins)
    _total(*votes, query.weights, bins, _combinations()[length - 1], totals)
    scores: Float32Array = totals[images]
    return scores


def frequent_words(words: Int32Array, idf: FloatArray, share: float) -> Int32Array:
    """FSF's choice: that share of a query's words which it has most often, the rarer first."""
    distinct, counts = np.unique(words, return_counts=True)
    order = np.argsort(-(counts + idf[distinct] / (2 * idf[distinct].max())), kind="stable")
    return np.sort(distinct[order[: max(1, round(share * len(order)))]])


def frequencies(index: Occurrences, words: Int32Array) -> Float32Array:
    """How often some words occur in each image."""
    return tally(index, words, np.ones(len(words)))


def _bins(options: PhraseOptions) -> int:
    return (2 * options.columns - 1) * (2 * options.rows - 1)


@cache
def _cell_tables(options: PhraseOptions) -> tuple[Int32Array, Int32Array]:
    place = np.arange(256, dtype=np.int32)
    return place * options.columns >> 8, (place * options.rows >> 8) * (2 * options.columns - 1)


@cache
def _combinations() -> Float64Array:
    """C(n − 1, k − 1) at [k − 1, n]."""
    table = np.ones((LONGEST_PHRASE, _MOST_VOTES))
    for k in range(1, LONGEST_PHRASE):
        table[k] = table[k - 1] * (np.arange(_MOST_VOTES) - k).clip(0) / k
    return table


@kernel
def _vote_within(
    words: Int32Array,
    cells: Int32Array,
    weights: Float32Array,
    votes: Int64Array,
    sums: Float64Array,
) -> None:
    first = 0
    for i in range(len(words)):
        first = first if words[first] == words[i] else i
        other = first
        while other < len(words) and words[other] == words[i]:
            offset = len(votes) // 2 + cells[other] - cells[i]
            votes[offset] += 1
            sums[offset] += weights[i]
            other += 1


@kernel
def _vote(
    words: Int32Array,
    cells: Int32Array,
    starts: UInt32Array,
    images: UInt16Array,
    places: UInt8Array,
    across: Int32Array,
    down: Int32Array,
    repeats: int,
    rows: Int32Array,
    bins: UInt16Array,
) -> tuple[UInt64Array, UInt32Array, UInt16Array]:
    """Count n_b into `bins`. Returns where each feature's votes end, and their bins and images."""
    most = 0
    for word in words:
        prefetch(images, starts[word])
        prefetch(places, starts[word])
        most += starts[word + 1] - starts[word]
    ends = np.empty(len(words), np.uint64)
    chosen, voters = np.empty(most + 1, np.uint32), np.empty(most + 1, np.uint16)
    count = np.uint64(0)
    for i in range(len(words)):
        cell, previous, run = cells[i], np.int64(-1), 0
        for at in range(np.uint64(starts[words[i]]), np.uint64(starts[words[i] + 1])):
            image, row = images[at], rows[images[at]]
            run, previous = run + 1 if image == previous else 0, np.int64(image)
            chosen[count] = row + cell + across[places[at, 0]] + down[places[at, 1]]
            voters[count] = image
            count += np.uint64((row >= 0) & (run < repeats))
        ends[i] = count
    for b in chosen[:count]:
        bins[b] += bins[b] < _MOST_VOTES - 1
    return ends, chosen, voters


@kernel
def _total(
    ends: UInt64Array,
    chosen: UInt32Array,
    voters: UInt16Array,
    weights: Float32Array,
    bins: UInt16Array,
    ways: Float64Array,
    out: Float32Array,
) -> None:
    """The sum over bins, taken vote by vote."""
    start = np.uint64(0)
    for i in range(len(ends)):
        weight = weights[i]
        for vote in range(start, ends[i]):
            out[voters[vote]] += weight * np.float32(ways[bins[chosen[vote]]])
        start = ends[i]
