"""Fisher vectors (Perronnin and Dance 2007): gradients of a Gaussian mixture's means."""

import warnings
from typing import NamedTuple

import numpy as np

from cbir import sift
from cbir.jit import Array
from cbir.options import VladOptions
from cbir.projection import principal_axes
from cbir.vlad import KMeans

_ROUNDS = 10  # of expectation and maximisation, from a k-means start


class Mixture(NamedTuple):
    """Gaussians with diagonal covariances, over descriptors turned by PCA."""

    origin: Array  # (128,)
    basis: Array  # (128, d)
    weights: Array  # (k,)
    means: Array  # (k, d)
    variances: Array  # (k, d)

    def aggregate(self, descriptors: Array, options: VladOptions) -> Array:
        """Σ_x γ_k(x) · (x − μ_k) / σ_k, over the root of the weight w_k: (k, d)."""
        points = sift.unpack(descriptors) @ self.basis - self.origin @ self.basis
        scaled = self.means / self.variances
        offsets = np.log(self.weights) - (self.means * scaled + np.log(self.variances)).sum(1) / 2
        logs = scaled @ points.T - (0.5 / self.variances) @ (points * points).T + offsets[:, None]
        shares = np.exp((logs - logs.max(axis=0)).clip(-30))
        shares /= shares.sum(axis=0)
        residuals = shares @ points - shares.sum(axis=1)[:, None] * self.means
        gradients: Array = residuals / np.sqrt(self.variances * self.weights[:, None])
        return gradients


def learn_mixture(descriptors: Array, options: VladOptions, kmeans: KMeans) -> Mixture:
    from sklearn.mixture import GaussianMixture

    points = sift.unpack(descriptors if len(descriptors) > 1 else descriptors.repeat(2, axis=0))
    origin, axes, _ = principal_axes(points)
    basis = axes[:, : options.descriptor_dimensions]
    points = (points - origin) @ basis
    start = kmeans(points, options.centres)
    mixture = GaussianMixture(
        len(start),
        covariance_type="diag",
        reg_covar=1e-5,
        max_iter=_ROUNDS,
        init_params="random_from_data",
        means_init=start,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):  # a few rounds are all that we want
        mixture.fit(points)
    parts = origin, basis, mixture.weights_.clip(1e-6), mixture.means_, mixture.covariances_
    return Mixture(*(np.ascontiguousarray(part, np.float32) for part in parts))
