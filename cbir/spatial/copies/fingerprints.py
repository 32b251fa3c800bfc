"""Candidates that need no features: pictures whose lowest spatial frequencies are alike.

Flipping a picture changes only the signs of its cosine transform, and swapping its axes
transposes it. So one search by magnitudes finds copies that are mirrored or turned as well.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np

from cbir.arrays import Float32Array, FloatArray, Int64Array, UInt8Array
from cbir.connectivity import components
from cbir.spatial.copies.alignment import LEAST_SIDE
from cbir.spatial.copies.outlines import SYMMETRIES

SIDE = 12  # frequencies each way: enough to rank a form's copy above its template's other forms
_SAMPLED = 32  # pixels each way
_BLANK = 2  # grey levels: a picture with no more range than this has nothing to recognise
_ALIKE = 0.8  # cosine; unrelated photos seldom reach it, and a small caption leaves more
_ALL_BUT_EQUAL = 0.95  # cosine, as between forms from one template
_NEIGHBOURS = 5
_CELLS_SEARCHED = 6  # of the index
_LEAST_CELL = 40  # fingerprints; FAISS wants so many to learn a cell from

_FREQUENCIES = np.arange(SIDE)
_WHITENING = np.hypot(_FREQUENCIES[:, None], _FREQUENCIES)  # a photo's spectrum falls as 1 / f


class LookAlike(NamedTuple):
    one: int
    other: int
    symmetry: FloatArray  # of `outlines.SYMMETRIES`, the one that takes `one` to `other`


def fingerprint(grey: UInt8Array) -> Float32Array:
    """(SIDE, SIDE) float32 of unit length, for a uint8 picture; zeros if it is blank or tiny."""
    if np.ptp(grey) <= _BLANK or min(grey.shape) < LEAST_SIDE:
        return np.zeros((SIDE, SIDE), np.float32)
    small = cv2.resize(grey.astype(np.float32), (_SAMPLED, _SAMPLED), interpolation=cv2.INTER_AREA)
    spectrum = cv2.dct(small)[:SIDE, :SIDE] * _WHITENING
    return np.asarray(spectrum / max(float(np.linalg.norm(spectrum)), 1e-6), np.float32)


def look_alikes(
    prints: Float32Array, queries: Int64Array, among: Int64Array, least: float = _ALIKE
) -> Iterator[LookAlike]:
    """For each of the rows `queries` of `prints`, its few nearest in the rows `among`."""
    usable = np.asarray(prints.any(axis=(1, 2)))
    queries, among = queries[usable[queries]], among[usable[among]]
    if not len(queries) or not len(among):
        return
    ours, theirs = _magnitudes(prints[queries]), _magnitudes(prints[among])
    for nearest in nearest_rows(ours, theirs, _NEIGHBOURS + 1).T:  # a query may find itself
        others = among[nearest]
        cosines = _cosines(prints[queries], prints[others])
        alike = (nearest >= 0) & (others != queries) & (cosines.max(axis=1) >= least)
        for row in np.flatnonzero(alike):
            symmetry = SYMMETRIES[cosines[row].argmax()]
            yield LookAlike(int(queries[row]), int(others[row]), symmetry)


def look_alikes_within(
    prints: Float32Array, rows: Int64Array, least: float = _ALIKE
) -> Iterator[LookAlike]:
    """Pairs among `rows` of `prints` that link every picture to all its look-alikes, by chains.

    Very many copies fall into clumps that are each other's nearest, so one picture of each large
    clump looks again, among one picture of every clump.
    """
    ends, queries = [], rows
    while found := list(look_alikes(prints, queries, rows, least)):
        yield from found
        ends += [(pair.one, pair.other) for pair in found]
        clumps = components(np.array(ends), len(prints))
        rows = rows[np.unique(clumps[rows], return_index=True)[1]]
        queries = rows[np.bincount(clumps)[clumps[rows]] > _NEIGHBOURS]


def crowds(prints: Float32Array, rows: Int64Array) -> list[list[int]]:
    """Sets of `rows` that are too alike and too many for `look_alikes` to find their copies."""
    ends = [pair[:2] for pair in look_alikes_within(prints, rows, _ALL_BUT_EQUAL)]
    members = defaultdict(list)
    for row, clump in enumerate(components(np.array(ends, int).reshape(-1, 2), len(prints))):
        members[clump].append(row)
    return [crowd for crowd in members.values() if len(crowd) > _NEIGHBOURS + 1]


def _magnitudes(prints: Float32Array) -> Float32Array:
    """Vectors that no symmetry changes."""
    plain, swapped = np.abs(prints), np.abs(prints.transpose(0, 2, 1))
    vectors = np.triu(plain + swapped) + np.tril(np.abs(plain - swapped), -1)
    return np.ascontiguousarray(vectors.reshape(len(prints), -1))


def nearest_rows(queries: Float32Array, vectors: Float32Array, count: int) -> Int64Array:
    """Rows of `vectors`, (queries, count), or -1. The search is approximate."""
    import faiss

    cells = max(1, min(int(len(vectors) ** 0.5), len(vectors) // _LEAST_CELL))
    index: Any = faiss.index_factory(vectors.shape[1], f"IVF{cells},Flat")
    index.cp.min_points_per_centroid, index.cp.max_points_per_centroid = 1, _LEAST_CELL
    index.nprobe = _CELLS_SEARCHED
    index.train(vectors)
    index.add(vectors)
    rows: Int64Array = index.search(queries, count)[1]
    return rows


def _cosines(ones: Float32Array, others: Float32Array) -> Float32Array:
    """Between fingerprints, row by row, under each of `SYMMETRIES`: (n, 8)."""
    signs = np.array([np.ones(SIDE), (-1.0) ** _FREQUENCIES], np.float32)  # unflipped, flipped
    by_swap = [signs @ (ones * theirs) @ signs.T for theirs in (others, others.transpose(0, 2, 1))]
    return np.stack(by_swap, axis=1).reshape(-1, 8)
