"""Fisher vectors (Perronnin and Dance 2007): gradients of a Gaussian mixture's means."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, UInt8Array
from cbir.extractor import sift
from cbir.options import VladOptions
from cbir.vectors.vlad import KMeans
from cbir.vocabulary.projection import principal_axes

_ROUNDS = 10  # of expectation and maximisation, from a k-means start
# These keep a Gaussian of one point, or of none, from dividing by zero.
_LEAST_VARIANCE, _LEAST_WEIGHT = 1e-5, 1e-6


class Mixture(NamedTuple):
    """Gaussians with diagonal covariances, over descriptors turned by PCA."""

    origin: Float32Array  # (128,)
    basis: Float32Array  # (128, d)
    weights: Float32Array  # (k,)
    means: Float32Array  # (k, d)
    variances: Float32Array  # (k, d)

    def aggregate(self, descriptors: UInt8Array, options: VladOptions) -> Float32Array:
        """Σ_x γ_k(x) · (x − μ_k) / σ_k, over the root of the weight w_k: (k, d)."""
        points = sift.unpack(descriptors) @ self.basis - self.origin @ self.basis
        shares = self.shares(points)
        residuals = shares @ points - shares.sum(axis=1)[:, None] * self.means
        gradients: Float32Array = residuals / np.sqrt(self.variances * self.weights[:, None])
        return gradients

    def shares(self, points: Float32Array) -> Float32Array:
        """γ_k(x), each Gaussian's share in each of (n, d) turned points: (k, n)."""
        scaled = self.means / self.variances
        offsets = np.log(self.weights) - (self.means * scaled + np.log(self.variances)).sum(1) / 2
        logs = scaled @ points.T - (0.5 / self.variances) @ (points * points).T + offsets[:, None]
        shares: Float32Array = np.exp((logs - logs.max(axis=0)).clip(-30))
        shares /= shares.sum(axis=0)
        return shares

    def refitted(self, points: Float32Array) -> "Mixture":
        """After one round of expectation and maximisation."""
        shares = self.shares(points)
        totals = shares.sum(axis=1, keepdims=True)
        means = shares @ points / totals
        variances = (shares @ (points * points) / totals - means * means).clip(0) + _LEAST_VARIANCE
        weights = (totals[:, 0] / len(points)).clip(_LEAST_WEIGHT)
        return self._replace(weights=weights, means=means, variances=variances)


def learn_mixture(descriptors: UInt8Array, options: VladOptions, kmeans: KMeans) -> Mixture:
    """scikit-learn's mixture warns when stopped early, and no one thread can silence that."""
    points = sift.unpack(descriptors if len(descriptors) > 1 else descriptors.repeat(2, axis=0))
    origin, axes, _ = principal_axes(points)
    basis = axes[:, : options.descriptor_dimensions]
    points = (points - origin) @ basis
    means = kmeans(points, options.centres)
    # Gaussians this narrow give each point to its nearest centre in the first round.
    weights = np.full(len(means), 1 / len(means), np.float32)
    mixture = Mixture(origin, basis, weights, means, np.full_like(means, _LEAST_VARIANCE))
    for _ in range(_ROUNDS):
        mixture = mixture.refitted(points)
    return Mixture(*(np.ascontiguousarray(part, np.float32) for part in mixture))
