"""The object bank: describe an image by its strongest responses to a bank of exemplar images.

The thesis breaks off before it gives the details, so these are our reading.
"""

import numpy as np

from cbir.arrays import Float32Array, FloatArray
from cbir.vectors.vlad import unit

BANK_SIZE = 1024
_STRONGEST = 32
_TIE_BREAK = 0.01  # the plain cosine's share, which orders images with no exemplar in common


def choose_bank(vectors: Float32Array) -> Float32Array:
    """Exemplars spread evenly through a collection's vectors."""
    chosen: Float32Array = vectors[
        np.linspace(0, len(vectors), min(len(vectors), BANK_SIZE), False, dtype=int)
    ]
    return chosen


def describe(vectors: FloatArray, bank: Float32Array) -> FloatArray:
    """(n, exemplars), of unit length: by how much each strong response tops the strongest cut."""
    responses = vectors @ bank.T
    kept = min(_STRONGEST, len(bank) // 2)
    cut = np.partition(responses, -kept - 1, axis=1)[:, -kept - 1, None] if kept else 0
    return unit((responses - cut).clip(0))


def similarities(query: Float32Array, vectors: Float32Array, bank: Float32Array) -> Float32Array:
    shared = describe(vectors, bank) @ describe(query[None], bank)[0]
    scores: Float32Array = (1 - _TIE_BREAK) * shared + _TIE_BREAK * (vectors @ query)
    return scores
