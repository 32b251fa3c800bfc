"""Binary signatures: the signs of a residual from a word (Jégou, Douze and Schmid 2008)."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, Int8Array, Int32Array, Int64Array, UInt64Array
from cbir.jit import kernel, prefetch
from cbir.vocabulary.projection import SIGNATURE_BITS

_PIVOT_SCALE = 256
_GATHER_BITS = np.uint64(0x0102040810204080)  # moves the low bit of 8 bytes into the top byte


class Signed(NamedTuple):
    """Words, each with a signature."""

    words: Int32Array  # (n,) or (n, k)
    signatures: UInt64Array  # (n, 2) or (n, k, 2)


def make_pivots(centres: Float32Array, rotation: Float32Array) -> Int8Array:
    """The words' centres in the signatures' directions: (words, 128) int8."""
    pivots: Int8Array = np.rint(centres @ (rotation * _PIVOT_SCALE)).clip(-127, 127).astype(np.int8)
    return pivots


def rotate(points: Float32Array, rotation: Float32Array) -> Float32Array:
    """Points in the directions and units of the pivots: (n, 128) float32."""
    rotated: Float32Array = points @ (rotation * np.float32(_PIVOT_SCALE))
    return rotated


class Residuals(NamedTuple):
    """One image's features, each against each of its words."""

    rotated: Float32Array  # (n, 128)
    words: Int32Array  # (n, k), where -1 is no word
    pivots: Int8Array

    def each(self) -> Signed:
        """The signature of every feature in every one of its words."""
        return Signed(self.words, _sign_each(*self))

    def summed(self) -> Signed:
        """ASMK*'s aggregation: each distinct word, in order, signed by its summed residuals."""
        rows = np.repeat(np.arange(len(self.words)), self.words.shape[1])
        keys = np.sort(self.words.ravel().astype(np.int64) << 32 | rows)
        return Signed(*_sign_sums(self.rotated, keys[keys >= 0], self.pivots))


def repeated_words(words: Int32Array, summed: Signed) -> UInt64Array:
    """The summed signatures of the words that an image has more than once.

    Only these need storing: the sum for any other word is its one feature's signature.
    """
    signatures: UInt64Array = summed.signatures[np.unique(words, return_counts=True)[1] > 1]
    return signatures


def restore_summed(each: Signed, repeated: UInt64Array) -> Signed:
    """An image's aggregation, from its features' own signatures and `repeated_words`."""
    keys = np.sort(each.words.astype(np.int64) << 32 | np.arange(len(each.words)))
    return Signed(*_restore(keys, each.signatures, repeated))


@kernel
def _restore(
    keys: Int64Array, signatures: UInt64Array, repeated: UInt64Array
) -> tuple[Int32Array, UInt64Array]:
    words, out = np.empty(len(keys), np.int32), np.empty((len(keys), 2), np.uint64)
    count = used = 0
    for i in range(len(keys)):
        word, feature = keys[i] >> 32, keys[i] & 0xFFFFFFFF
        if not count or words[count - 1] != word:
            words[count] = word
            if i + 1 < len(keys) and keys[i + 1] >> 32 == word:
                out[count, 0], out[count, 1], used = repeated[used, 0], repeated[used, 1], used + 1
            else:
                out[count, 0], out[count, 1] = signatures[feature, 0], signatures[feature, 1]
            count += 1
    return words[:count], out[:count]


@kernel
def _pack(signs: UInt64Array, half: int) -> np.uint64:
    """64 bytes of 0 or 1, read as eight uint64, into the bits of one."""
    bits = np.uint64(0)
    for i in range(8):
        bits |= (signs[8 * half + i] * _GATHER_BITS) >> np.uint64(56) << np.uint64(8 * i)
    return bits


@kernel
def _sign_each(rotated: Float32Array, words: Int32Array, pivots: Int8Array) -> UInt64Array:
    out = np.zeros((words.shape[0], words.shape[1], 2), np.uint64)
    signs = np.empty(SIGNATURE_BITS, np.uint8)
    eights = signs.view(np.uint64)
    for i in range(words.shape[0]):
        for k in range(words.shape[1]):
            soon = pivots[max(words[min(i + 4, len(words) - 1), k], 0)]
            prefetch(soon, 0)
            prefetch(soon, SIGNATURE_BITS - 1)
            word = max(words[i, k], 0)
            for d in range(rotated.shape[1]):
                signs[d] = rotated[i, d] > np.float32(pivots[word, d])
            out[i, k, 0], out[i, k, 1] = _pack(eights, 0), _pack(eights, 1)
    return out


@kernel
def _sign_sums(
    rotated: Float32Array, keys: Int64Array, pivots: Int8Array
) -> tuple[Int32Array, UInt64Array]:
    """`keys` are sorted, each a word in the high half and a feature in the low."""
    words, out = np.empty(len(keys), np.int32), np.empty((len(keys), 2), np.uint64)
    total, signs = np.zeros(SIGNATURE_BITS, np.float32), np.empty(SIGNATURE_BITS, np.uint8)
    eights = signs.view(np.uint64)
    count = 0
    for i in range(len(keys)):
        word, feature = keys[i] >> 32, keys[i] & 0xFFFFFFFF
        for d in range(rotated.shape[1]):
            total[d] += rotated[feature, d] - np.float32(pivots[word, d])
        if i + 1 == len(keys) or keys[i + 1] >> 32 != word:
            for d in range(rotated.shape[1]):
                signs[d], total[d] = total[d] > 0, 0
            words[count], out[count, 0], out[count, 1] = word, _pack(eights, 0), _pack(eights, 1)
            count += 1
    return words[:count], out[:count]
