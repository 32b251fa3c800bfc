"""The space in which descriptors are quantised: centred, reduced by PCA and renormalised."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray, Float32Array, Float64Array, UInt8Array
from cbir.extractor import sift
from cbir.jit import kernel

DIMENSIONS = 64  # all 128 double the cost of descending the tree for about one point of mAP
SIGNATURE_BITS = 128
_WHITENING = 0.5  # halfway to equal variances; none, or all the way, is less accurate


class Projection(NamedTuple):
    axes: Float32Array  # (128, DIMENSIONS)
    shift: Float32Array  # (DIMENSIONS,): where the axes take the mean descriptor
    rotation: Float32Array  # (DIMENSIONS, SIGNATURE_BITS): random directions for signatures
    plain: BoolArray  # (1,): whether RootSIFT is first turned back into SIFT

    def apply(self, descriptors: UInt8Array) -> Float32Array:
        """Packed descriptors as unit vectors, (n, DIMENSIONS) float32."""
        points = np.empty((len(descriptors), DIMENSIONS), np.float32)
        for start in range(0, len(points), 1024):
            span = slice(start, start + 1024)
            np.matmul(_unpacked(descriptors[span], self.plain[0]), self.axes, out=points[span])
            _centre_and_normalise(points[span], self.shift.copy())
        return points


def learn_projection(descriptors: UInt8Array, plain: bool = False) -> Projection:
    """Learn from a sample of packed descriptors, which may be tiny or empty."""
    mean, axes, variances = principal_axes(_unpacked(descriptors, plain))
    variances, axes = variances[:DIMENSIONS], axes[:, :DIMENSIONS]
    axes = axes * (variances / max(variances[0], 1e-9)).clip(0.01) ** (-_WHITENING / 2)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((SIGNATURE_BITS,) * 2))[0]
    parts = axes, mean @ axes, rotation[:DIMENSIONS]
    axes, shift, rotation = (np.ascontiguousarray(part, np.float32) for part in parts)
    return Projection(axes, shift, rotation, np.array([plain]))


def principal_axes(points: Float32Array) -> tuple[Float32Array, Float32Array, Float64Array]:
    """The mean; the axes as columns, the widest first; and their relative variances."""
    mean = points.sum(axis=0) / max(len(points), 1)
    centred = points - mean
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    return mean, axes[:, ::-1].astype(np.float32), variances[::-1]


def _unpacked(descriptors: UInt8Array, plain: bool) -> Float32Array:
    roots = sift.unpack(descriptors)
    return sift.plain_sift(roots) if plain else roots


@kernel
def _centre_and_normalise(points: Float32Array, shift: Float32Array) -> None:
    for i in range(len(points)):
        point, square = points[i], np.float32(1e-12)
        for d in range(len(point)):
            point[d] -= shift[d]
            square += point[d] * point[d]
        scale = np.float32(1) / np.sqrt(square)
        for d in range(len(point)):
            point[d] *= scale
