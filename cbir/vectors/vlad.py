"""VLAD (Jégou et al. 2010) and its refinements: one vector for an image.

One encoder serves every variant. A rotation is linear, so CR, CRD and LCS turn each centre's sum
of residuals rather than every descriptor, which makes them nearly free.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, FloatArray, Int32Array, UInt8Array
from cbir.extractor import sift
from cbir.jit import kernel
from cbir.options import VladOptions
from cbir.vocabulary.kmeans import sums
from cbir.vocabulary.nearest import nearest
from cbir.vocabulary.projection import principal_axes

KMeans = Callable[[Float32Array, int], Float32Array]  # from points to at most so many centres


class Codebook(NamedTuple):
    centres: Float32Array  # (k, 128): descriptors go to the nearest
    anchors: Float32Array  # (k, 128): residuals are taken from these, the centres unless adapted
    axes: Float32Array  # (k, 128, d) with LCS; (1, 128, d) with CR; (0, 128, 128) with no rotation

    def aggregate(self, descriptors: UInt8Array, options: VladOptions) -> Float32Array:
        """Per centre, the turned sum of the residuals of packed descriptors: (k, d)."""
        points = sift.unpack(descriptors)
        labels = nearest(points, self.centres)
        blocks = np.zeros(self.centres.shape, np.float32)
        _add_residuals(points, labels, np.array(self.anchors), options.residual_norm, blocks)
        return (blocks[:, None] @ self.axes)[:, 0] if len(self.axes) else blocks

    def adapted(self, descriptors: UInt8Array) -> "Codebook":
        """Centre adaptation (Arandjelović and Zisserman 2013), to a sample of a collection."""
        points = sift.unpack(descriptors)
        labels = nearest(points, self.centres)
        counts = np.bincount(labels, minlength=len(self.centres))[:, None]
        means = sums(points, labels, len(self.centres)) / counts.clip(1)
        return self._replace(anchors=np.where(counts, means, self.anchors).astype(np.float32))


def learn_codebook(descriptors: UInt8Array, options: VladOptions, kmeans: KMeans) -> Codebook:
    points, kept = sift.unpack(descriptors), options.descriptor_dimensions
    mean, axes, _ = principal_axes(points)
    if kept < sift.DIMENSIONS:
        # Centres within the kept subspace are nearest to the same descriptors as if those were cut.
        centres = (
            kmeans((points - mean) @ axes[:, :kept], options.centres) @ axes[:, :kept].T + mean
        )
    else:
        centres = kmeans(points, options.centres)
    rotations = [axes[:, :kept]] if options.rotation == "global" else []
    if options.rotation == "local":
        labels, reduced = nearest(points, centres), points @ axes[:, :kept]
        rotations = [
            axes[:, :kept] @ principal_axes(reduced[labels == label])[1]
            for label in range(len(centres))
        ]
    return Codebook(centres, centres, np.array(rotations, np.float32).reshape(-1, len(axes), kept))


def normalised(blocks: Float32Array, options: VladOptions) -> Float32Array:
    """Aggregated blocks, (..., k, d), as unit vectors, (..., k · d)."""
    damped = power_law(blocks, options.power)
    return unit((unit(damped) if options.intra else damped).reshape(*blocks.shape[:-2], -1))


def power_law(vectors: Float32Array, power: float) -> Float32Array:
    """sign(x)·|x|^power, which damps the bursts that repeated structure causes."""
    damped: Float32Array = np.copysign(np.abs(vectors) ** power, vectors)
    return damped


def unit(vectors: FloatArray) -> FloatArray:
    """L2-normalise along the last axis. Zero stays zero."""
    scaled: FloatArray = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    return scaled


@kernel
def _add_residuals(
    points: Float32Array, labels: Int32Array, anchors: Float32Array, norm: bool, out: Float32Array
) -> None:
    for i in range(len(points)):
        point, anchor, total = points[i], anchors[labels[i]], out[labels[i]]
        scale = np.float32(1)
        if norm:
            square = np.float32(1e-12)
            for d in range(len(point)):
                square += (point[d] - anchor[d]) * (point[d] - anchor[d])
            scale /= np.sqrt(square)
        for d in range(len(point)):
            total[d] += (point[d] - anchor[d]) * scale
