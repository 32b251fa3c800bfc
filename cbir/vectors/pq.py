"""Product quantisation (Jégou, Douze and Schmid 2011) in FAISS indexes that merge."""

from collections.abc import Iterable
from typing import Any

import faiss
import numpy as np

from cbir.arrays import Float32Array, FloatArray, Int64Array, IntArray
from cbir.errors import CbirError
from cbir.vectors.vlad import unit

Index = Any  # a FAISS index

TRAINING_VECTORS = 50_000  # are enough for any size of collection
_LEAST_FOR_PQ = 256  # training vectors: one for each value of a byte
_ROUNDS = 10  # of k-means, which one worker runs while the others wait
_ONE_LIST = 20_000  # images: so few codes are scanned in well under a millisecond


def train(sample: Float32Array, images: int, code_bytes: int) -> Index:
    """An empty index for so many images: exact while PQ cannot be trained, then IVF with PQ."""
    dimensions = sample.shape[1]
    if len(sample) < _LEAST_FOR_PQ:
        index: Index = faiss.index_factory(dimensions, "IVF1,Flat")
        index.quantizer.add(np.zeros((1, dimensions), np.float32))
        index.is_trained = True
        return index
    lists = 1 if images <= _ONE_LIST else min(round(images**0.5), len(sample) // 39)
    # The rotation evens out PCA's variances over the sub-vectors.
    index = faiss.index_factory(dimensions, f"RR{dimensions},IVF{lists},PQ{code_bytes}np")
    inverted: Index = faiss.downcast_index(faiss.extract_index_ivf(index))
    inverted.pq.cp.min_points_per_centroid = 1  # or FAISS warns of every small collection
    inverted.pq.cp.niter = _ROUNDS
    inverted.nprobe = max(1, lists // 24)
    index.train(sample)
    return index


def merge(empty: Index, shards: Iterable[Index], removed: IntArray) -> Index:
    """One index of all the shards, which were filled from copies of `empty`, less some ids."""
    codebook = faiss.serialize_index(empty)
    for shard in shards:
        blank = faiss.clone_index(shard)
        blank.reset()
        if not np.array_equal(faiss.serialize_index(blank), codebook):
            raise CbirError("A FAISS shard was coded with another codebook, and cannot be merged")
        empty.merge_from(shard, 0)
    empty.remove_ids(removed.astype(np.int64))
    return empty


def search(
    index: Index, vector: Float32Array, count: int
) -> tuple[Int64Array, FloatArray, FloatArray]:
    """The ids nearest to a unit vector by asymmetric distance, and their estimated cosines.

    Third come the unit vectors that their codes stand for. Coding shortens vectors, some more
    than others, and distance favours the short ones. So twice as many are fetched, and then
    ordered by cosine.
    """
    fetched = max(1, min(2 * count + 50, index.ntotal))
    _, ids, decoded = index.search_and_reconstruct(vector[None], fetched)
    ids, vectors = ids[0, ids[0] >= 0], unit(decoded[0, ids[0] >= 0])
    cosines = vectors @ vector
    order = np.argsort(-cosines, kind="stable")[:count]
    return ids[order], cosines[order], vectors[order]
