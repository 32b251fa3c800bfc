"""PCA of image vectors down to a short length."""

from typing import NamedTuple

import numpy as np

from cbir.jit import Array
from cbir.vlad import unit


class Reduction(NamedTuple):
    mean: Array  # (length,) float32
    axes: Array  # (dimensions, length) float32

    def apply(self, vectors: Array) -> Array:
        """Unit vectors, (n, dimensions). That of an image with no features stays zero."""
        return unit((vectors - self.mean) @ self.axes.T * vectors.any(axis=-1, keepdims=True))


def learn_reduction(vectors: Array, dimensions: int) -> Reduction:
    """PCA of `vectors`, (n, length).

    Too few vectors cannot give so many axes. Their own span is then kept, uncentred, and random
    axes make up the number, so that images added later are still told apart.
    """
    from sklearn.utils.extmath import randomized_svd  # searching must not load scikit-learn

    length = vectors.shape[1]
    if len(vectors) > dimensions and length >= dimensions:
        mean = vectors.mean(axis=0)
        axes = randomized_svd(vectors - mean, dimensions, n_iter=2, random_state=0)[2]
        return Reduction(mean, np.ascontiguousarray(axes))
    filler = np.random.default_rng(0).standard_normal((dimensions, length), np.float32)
    basis = np.linalg.qr(np.concatenate([vectors, filler])[:dimensions].T)[0].T
    axes = np.zeros((dimensions, length), np.float32)
    axes[: len(basis)] = basis
    return Reduction(np.zeros(length, np.float32), axes)
