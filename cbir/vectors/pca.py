"""PCA of image vectors down to a short length, with or without whitening (Jégou and Chum 2012)."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, FloatArray
from cbir.vectors.vlad import power_law, unit


class Reduction(NamedTuple):
    mean: FloatArray  # (length,)
    components: Float32Array  # (dimensions, length), scaled by any whitening

    def apply(self, vectors: Float32Array, power: float = 1) -> Float32Array:
        """Unit vectors, (n, dimensions). That of an image with no features stays zero."""
        reduced = np.asarray((vectors - self.mean) @ self.components.T, np.float32)
        reduced *= vectors.any(axis=-1, keepdims=True)
        return unit(power_law(reduced, power))


def learn_reduction(vectors: FloatArray, dimensions: int, whitening: float = 0) -> Reduction:
    """PCA of `vectors`, (n, length); `whitening` runs from 0, none, to 1, equal variances.

    Too few vectors cannot give so many axes. Their own span is then kept, uncentred, and random
    axes make up the number, so that images added later are still told apart.
    """
    length = vectors.shape[1]
    if len(vectors) > dimensions and length >= dimensions:
        from sklearn.utils.extmath import randomized_svd  # searching must not load scikit-learn

        mean = vectors.mean(axis=0)
        _, spreads, axes = randomized_svd(vectors - mean, dimensions, n_iter=2, random_state=0)
        scales = (spreads / max(spreads[0], 1e-9)).clip(0.01) ** -whitening
        return Reduction(mean, np.ascontiguousarray(axes * scales[:, None], np.float32))
    filler = np.random.default_rng(0).standard_normal((dimensions, length), np.float32)
    basis = np.linalg.qr(np.concatenate([vectors, filler])[:dimensions].T)[0].T
    axes = np.zeros((dimensions, length), np.float32)
    axes[: len(basis)] = basis
    return Reduction(np.zeros(length, np.float32), axes)
