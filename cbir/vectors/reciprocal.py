"""Re-ranking by k-reciprocal neighbours (Qin et al. 2011; Zhong et al. 2017).

It works within the query's shortlist, so its cost does not grow with the collection.
"""

import numpy as np

from cbir.arrays import Float32Array, FloatArray

_COSINE_SHARE = 0.3  # Zhong's λ


def similarities(query: FloatArray, vectors: FloatArray, k: int) -> FloatArray:
    """Each vector's Jaccard similarity to the query by their neighbours, mixed with its cosine."""
    everything = np.vstack([query, vectors])
    cosines = everything @ everything.T
    order = np.argsort(-cosines, axis=1)

    def nearest(count: int) -> Float32Array:
        flags = np.zeros(cosines.shape, np.float32)
        np.put_along_axis(flags, order[:, : count + 1], 1, axis=1)
        return flags

    whole, half = ((flags := nearest(count)) * flags.T for count in (k, k // 2))
    # A neighbour brings in its own closest ones if two thirds of those are already in.
    trusted = whole * (3 * (whole @ half.T) >= 2 * half.sum(axis=1))
    weights = (whole + trusted @ half > 0) * np.exp(2 * cosines - 2)
    weights /= weights.sum(axis=1, keepdims=True).clip(1e-9)
    weights = nearest(max(1, k // 4)) @ weights  # local query expansion
    jaccard = np.minimum(weights[0], weights[1:]).sum(1) / np.maximum(weights[0], weights[1:]).sum(
        1
    )
    scores: FloatArray = (1 - _COSINE_SHARE) * jaccard + _COSINE_SHARE * cosines[0, 1:]
    return scores
