"""Local features of one image, and the eight-byte form in which their frames are stored."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    BoolArray,
    Float32Array,
    FloatArray,
    Int32Array,
    IntArray,
    UInt8Array,
    UInt16Array,
)
from cbir.coordinates import WorkingPixels

POSITION_STEPS = 65535  # along the image's longer side
SCALE_STEPS = 2048  # in a doubling of sigma
ANGLE_STEPS = 65536  # in a full turn


class Features(NamedTuple):
    """Positions are in the pixels of the working image, with (0, 0) at its top left corner."""

    frames: Float32Array  # (n, 4): x, y, sigma, and the angle of the patch's first axis
    descriptors: UInt8Array  # (n, 64): RootSIFT, as `cbir.extractor.sift.unpack` reads it

    @property
    def positions(self) -> WorkingPixels:
        return WorkingPixels(self.frames[:, :2])

    def take(self, index: BoolArray | IntArray) -> "Features":
        return Features(self.frames[index], self.descriptors[index])


def pack_frames(frames: FloatArray, longer_side: float) -> UInt16Array:
    """(n, 4) uint16: x and y as shares of the longer side, the log of sigma, and the angle."""
    position = (frames[:, :2] * (POSITION_STEPS / longer_side)).clip(0, POSITION_STEPS)
    scale = np.log2(frames[:, 2].clip(1)) * SCALE_STEPS
    angle = frames[:, 3] * (ANGLE_STEPS / (2 * np.pi))
    packed: Int32Array = np.rint(np.column_stack([position, scale, angle])).astype(np.int32)
    return packed.astype(np.uint16)


def mirrored(features: Features, width: float, upright: bool) -> Features:
    """The features of the image flipped left to right, with no need of the image.

    A patch flips about its first axis, which follows the gradient; if `upright`, about its second.
    """
    frames = features.frames * np.array([-1, 1, 1, -1], np.float32)
    frames += np.array([width, 0, 0, 0 if upright else np.pi], np.float32)
    cells = np.hstack([features.descriptors & 15, features.descriptors >> 4]).reshape(-1, 4, 4, 8)
    directions = ((4 if upright else 0) - np.arange(8)) % 8
    flipped = np.flip(cells, 2 if upright else 1)[..., directions].reshape(-1, 2, 64)
    return Features(frames, np.ascontiguousarray(flipped[:, 0] | flipped[:, 1] << 4))


def unpack_frames(packed: UInt16Array, longer_side: float) -> Float32Array:
    frames = packed * np.array(
        [longer_side / POSITION_STEPS] * 2 + [1 / SCALE_STEPS, 2 * np.pi / ANGLE_STEPS], np.float32
    )
    frames[:, 2] = 2 ** frames[:, 2]
    return np.asarray(frames)
