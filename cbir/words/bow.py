"""Bag of words (Sivic and Zisserman 2003): the cosine of tf-idf vectors, by an inverted file."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    Float32Array,
    FloatArray,
    Int32Array,
    UInt8Array,
    UInt16Array,
    UInt32Array,
)
from cbir.extractor.features import POSITION_STEPS
from cbir.jit import kernel


class Placed(NamedTuple):
    """An image's features, as words at places."""

    words: Int32Array  # (n,)
    places: UInt8Array  # (n, 2): x and y, in 256ths of the image's width and height


class WordVector(NamedTuple):
    """A sparse vector over the vocabulary."""

    words: Int32Array  # distinct, in order
    weights: Float32Array


class Occurrences(NamedTuple):
    """A posting for every feature. Word w's are `starts[w]` to `starts[w + 1]`, by image."""

    starts: UInt32Array  # (words + 1,)
    images: UInt16Array  # (features,)
    places: UInt8Array  # (features, 2)
    norms: Float32Array  # (images,): one over the length of each image's tf-idf vector


def places_of(frames: UInt16Array, size: tuple[int, int]) -> UInt8Array:
    """Packed frames' positions as `Placed` has them, in an image of that width and height."""
    scale = (256 / POSITION_STEPS * max(size) / np.array(size)).astype(np.float32)
    places = np.empty((len(frames), 2), np.uint8)
    for axis in range(2):  # NumPy is slow along rows of two
        places[:, axis] = np.minimum(frames[:, axis] * scale[axis], 255)
    return places


def tf_idf(words: Int32Array, idf: Float32Array) -> WordVector:
    """The unit tf-idf vector of some features' words."""
    distinct, counts = np.unique(words, return_counts=True)
    weights = idf[distinct] * counts.astype(np.float32)
    return WordVector(distinct, weights * inverse_length(weights))


def inverse_length(weights: FloatArray) -> float:
    return 1 / float(np.linalg.norm(weights)) if weights.any() else 0.0


def invert(images: list[Placed], idf: Float32Array) -> Occurrences:
    sizes, norms = np.zeros(len(idf) + 1, np.uint32), np.empty(len(images), np.float32)
    for number, image in enumerate(images):
        words, counts = np.unique(image.words, return_counts=True)
        sizes[1:][words] += counts.astype(np.uint32)
        norms[number] = inverse_length(idf[words] * counts)
    starts = np.cumsum(sizes, dtype=np.uint32)
    index = Occurrences(
        starts, np.empty(starts[-1], np.uint16), np.empty((starts[-1], 2), np.uint8), norms
    )
    free = starts.copy()
    for number, image in enumerate(images):
        _post(*image, number, free, index.images, index.places)
    return index


def products(index: Occurrences, vector: WordVector, idf: Float32Array) -> Float32Array:
    """The dot product of `vector` with each image's tf-idf vector, before that is normalised."""
    return tally(index, vector.words, vector.weights * idf[vector.words])


def tally(index: Occurrences, words: Int32Array, weights: FloatArray) -> Float32Array:
    """For each image, the sum of `weights` over its occurrences of `words`."""
    totals = np.zeros(len(index.norms), np.float32)
    _tally(words, weights.astype(np.float32), index.starts, index.images, totals)
    return totals


@kernel
def _post(
    words: Int32Array,
    places: UInt8Array,
    image: int,
    free: UInt32Array,
    images: UInt16Array,
    out: UInt8Array,
) -> None:
    for i in range(len(words)):
        at = free[words[i]]
        images[at], out[at, 0], out[at, 1] = image, places[i, 0], places[i, 1]
        free[words[i]] += 1


@kernel
def _tally(
    words: Int32Array,
    weights: Float32Array,
    starts: UInt32Array,
    images: UInt16Array,
    totals: Float32Array,
) -> None:
    for i in range(len(words)):
        weight = weights[i]
        for at in range(np.uint64(starts[words[i]]), np.uint64(starts[words[i] + 1])):
            totals[images[at]] += weight
