"""SIFT (Lowe 2004) and RootSIFT (Arandjelović and Zisserman 2012), at four bits a dimension."""

import numpy as np

from cbir.arrays import Float32Array, UInt8Array
from cbir.jit import kernel

DIMENSIONS = 128
PACKED_BYTES = DIMENSIONS // 2
_CELLS = 4
_DIRECTIONS = 8
_CLIP = 0.2
_STEP = 0.0155  # between two of the 16 stored levels; RootSIFT values rarely pass 15 steps


def cell_weights(side: int, cells_across: float) -> Float32Array:
    """(4, side): what each sample along one axis gives to each cell, under Lowe's Gaussian."""
    position = (np.arange(side) - (side - 1) / 2) * (cells_across / side)
    centres = np.arange(_CELLS)[:, None] - (_CELLS - 1) / 2
    weights = (1 - abs(position - centres)).clip(0) * np.exp(-0.5 * (position / (_CELLS / 2)) ** 2)
    return np.asarray(weights, np.float32)


@kernel
def histograms(magnitude: Float32Array, turns: Float32Array, weights: Float32Array) -> Float32Array:
    """Pool gradients, (side, side, n), into SIFT's 4×4 cells of 8 directions: (128, n)."""
    side, n = magnitude.shape[1:]
    out = np.zeros((_CELLS, _CELLS, _DIRECTIONS, n), np.float32)
    votes = np.empty((side, n), np.float32)
    line = np.empty(n, np.float32)
    for row in range(side):
        for direction in range(_DIRECTIONS):
            for column in range(side):
                for k in range(n):
                    away = abs(turns[row, column, k] * np.float32(8) - np.float32(direction))
                    share = np.float32(1) - min(away, np.float32(8) - away)
                    votes[column, k] = magnitude[row, column, k] * max(share, np.float32(0))
            for across in range(_CELLS):
                line[:] = 0
                for column in range(side):
                    weight = weights[across, column]
                    if weight > 0:
                        for k in range(n):
                            line[k] += weight * votes[column, k]
                for down in range(_CELLS):
                    weight = weights[down, row]
                    if weight > 0:
                        for k in range(n):
                            out[down, across, direction, k] += weight * line[k]
    return out.reshape(DIMENSIONS, n)


@kernel
def pack_rootsift(raw: Float32Array, out: UInt8Array) -> None:
    """Clip histograms, (128, n), as SIFT does; L1-normalise; take roots; round to four bits.

    Byte j of a row of `out`, (n, 64), holds dimension j in its low half and j + 64 in its high.
    """
    n = raw.shape[1]
    limit, scale = np.zeros(n, np.float32), np.zeros(n, np.float32)
    for d in range(DIMENSIONS):
        for k in range(n):
            limit[k] += raw[d, k] * raw[d, k]
    for k in range(n):
        limit[k] = _CLIP * np.sqrt(limit[k])
    for d in range(DIMENSIONS):
        for k in range(n):
            scale[k] += min(raw[d, k], limit[k])
    for k in range(n):
        scale[k] = 1 / (scale[k] * _STEP**2 + 1e-20)
    line = np.empty(n, np.uint8)
    top, half = np.float32(15), np.float32(0.5)
    for d in range(PACKED_BYTES):
        for k in range(n):
            low = min(np.sqrt(min(raw[d, k], limit[k]) * scale[k]) + half, top)
            high = min(np.sqrt(min(raw[d + PACKED_BYTES, k], limit[k]) * scale[k]) + half, top)
            line[k] = np.int32(low) + 16 * np.int32(high)
        for k in range(n):
            out[k, d] = line[k]


@kernel
def unpack(packed: UInt8Array) -> Float32Array:
    """RootSIFT descriptors, (n, 128) float32, from their stored form."""
    out = np.empty((len(packed), DIMENSIONS), np.float32)
    for k in range(len(packed)):
        source, low, high = packed[k], out[k, :PACKED_BYTES], out[k, PACKED_BYTES:]
        for d in range(len(source)):
            low[d] = np.float32(source[d] & 15) * np.float32(_STEP)
        for d in range(len(source)):
            high[d] = np.float32(source[d] >> 4) * np.float32(_STEP)
    return out


def plain_sift(roots: Float32Array) -> Float32Array:
    """The SIFT descriptors, of unit length, that RootSIFT descriptors were made from."""
    squares = roots * roots
    plain: Float32Array = (
        squares / np.sqrt(np.einsum("ij,ij->i", squares, squares)).clip(1e-9)[:, None]
    )
    return plain
