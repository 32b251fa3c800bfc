"""VLAD (Jégou et al. 2010): one vector for an image, from its descriptors' residuals."""

import numpy as np

from cbir import sift
from cbir.jit import Array
from cbir.kmeans import sums
from cbir.nearest import nearest


def vlad(descriptors: Array, centres: Array, power: float) -> Array:
    """Per centre, (k, 128), sum the residuals of packed descriptors: (k · 128,), unit length."""
    points = sift.unpack(descriptors)
    labels = nearest(points, centres)
    counts = np.bincount(labels, minlength=len(centres)).astype(np.float32)
    residuals = sums(points, labels, len(centres)) - counts[:, None] * centres
    return unit(power_law(residuals.ravel(), power))


def power_law(vectors: Array, power: float) -> Array:
    """sign(x)·|x|^power, which damps the bursts that repeated structure causes."""
    damped: Array = np.copysign(np.abs(vectors) ** power, vectors)
    return damped


def unit(vectors: Array) -> Array:
    """L2-normalise along the last axis. Zero stays zero."""
    scaled: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return scaled
