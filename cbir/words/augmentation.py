"""Database-side augmentation: an image gains the words of its neighbours in the match graph.

AUG (Turcot and Lowe 2009) gives it all of them. SPAUG (Arandjelović and Zisserman 2012) gives it
those that an edge maps inside it, which we decide for each cell of an 8×8 grid on the neighbour.

Written out, the augmented vectors would be dense. A dot product is linear, so the sum over
neighbours is taken at query time instead, and only the vectors' lengths are stored.
"""

from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    Float32Array,
    Float64Array,
    Int32Array,
    IntArray,
    UInt8Array,
    UInt16Array,
    UInt32Array,
    UInt64Array,
)
from cbir.jit import kernel
from cbir.words.bow import Occurrences, Placed, WordVector

CELLS = 64
EVERY_CELL = np.uint64(2**CELLS - 1)
_CENTRES = (np.mgrid[:8, :8][::-1].reshape(2, CELLS) + 0.5) / 8


class Augmentation(NamedTuple):
    """A row for each image and each of its neighbours; and two norms for each id."""

    image: Int32Array  # (rows,)
    neighbour: Int32Array  # (rows,)
    visible: (
        UInt64Array  # (rows,) uint64: a bit for each of the neighbour's cells that the image shows
    )
    norms: Float32Array  # (ids, 2): one over the length of the AUG vector, and of the SPAUG one


def visible_cells(
    transforms: Float64Array, their_shapes: Float64Array, our_shape: Float64Array
) -> UInt64Array:
    """For each transform, (n, 3, 3), from a neighbour: the cells whose centres it puts inside.

    A shape is an image's width and height over its longer side.
    """
    points = transforms[:, :2, :2] @ (their_shapes[:, :, None] * _CENTRES) + transforms[:, :2, 2:]
    inside = ((points >= 0) & (points <= our_shape[:, None])).all(axis=1)
    return np.packbits(inside, axis=1, bitorder="little").view(np.uint64)[:, 0]


class Lengths:
    """Works out the lengths of augmented vectors, one image after another."""

    def __init__(self, idf: Float32Array) -> None:
        self._table = np.zeros((len(idf), 4), np.float32)
        self._table[:, 2] = idf**2

    def norms(self, sources: list[Placed], visible: UInt64Array) -> Float64Array:
        """The two norms of the sum of `sources`, which are an image and its neighbours."""
        squares = np.zeros(2)
        for source, cells in zip(sources, visible, strict=True):
            _add(*source, cells, self._table, squares)
        for source in sources:
            _clear(source.words, self._table)
        return np.divide(1, np.sqrt(squares), out=np.zeros(2), where=squares > 0)


def products_by_cell(
    index: Occurrences, ids: IntArray, vector: WordVector, idf: Float32Array, out: Float32Array
) -> None:
    """`bow.products`, added into `out`, (ids, CELLS), by where in each image they arise."""
    _tally(vector.words, vector.weights * idf[vector.words], *index[:3], ids, out)


def augmented(products: Float32Array, augmentation: Augmentation) -> Float64Array:
    """AUG's score for every id, from its plain dot product."""
    image, neighbour, _, norms = augmentation
    scores: Float64Array = (
        products + np.bincount(image, products[neighbour], len(products))
    ) * norms[:, 0]
    return scores


def spatially_augmented(by_cell: Float32Array, augmentation: Augmentation) -> Float32Array:
    """SPAUG's score for every id, from its dot products by cell."""
    totals = by_cell.sum(axis=1)
    _gain(*augmentation[:3], by_cell, totals)
    scores: Float32Array = totals * augmentation.norms[:, 1]
    return scores


@kernel
def _add(
    words: Int32Array,
    places: UInt8Array,
    visible: np.uint64,
    table: Float32Array,
    squares: Float64Array,
) -> None:
    """A row of `table` is a word's count in each vector so far, and its idf²."""
    everywhere = inside = 0.0
    for i in range(len(words)):
        word, cell = np.uint32(words[i]), np.uint64((places[i, 1] >> 5) * 8 + (places[i, 0] >> 5))
        shown = np.float32(np.uint64(visible) >> cell & np.uint64(1))
        everywhere += table[word, 2] * (2 * table[word, 0] + 1)
        inside += table[word, 2] * (2 * table[word, 1] + 1) * shown
        table[word, 0] += np.float32(1)
        table[word, 1] += shown
    squares[0] += everywhere
    squares[1] += inside


@kernel
def _clear(words: Int32Array, table: Float32Array) -> None:
    for word in words:
        table[np.uint32(word), 0] = table[np.uint32(word), 1] = 0


@kernel
def _tally(
    words: Int32Array,
    weights: Float32Array,
    starts: UInt32Array,
    images: UInt16Array,
    places: UInt8Array,
    ids: IntArray,
    out: Float32Array,
) -> None:
    for i in range(len(words)):
        for at in range(np.uint64(starts[words[i]]), np.uint64(starts[words[i] + 1])):
            cell = np.uint32((places[at, 1] >> 5) * 8 + (places[at, 0] >> 5))
            out[np.uint32(ids[images[at]]), cell] += weights[i]


@kernel
def _gain(
    image: Int32Array,
    neighbour: Int32Array,
    visible: UInt64Array,
    by_cell: Float32Array,
    totals: Float32Array,
) -> None:
    for row in range(len(image)):
        gained, cells = np.float32(0), by_cell[neighbour[row]]
        for cell in range(len(cells)):
            gained += (
                cells[cell] if visible[row] >> np.uint64(cell) & np.uint64(1) else np.float32(0)
            )
        totals[image[row]] += gained
