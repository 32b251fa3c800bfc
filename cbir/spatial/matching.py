"""Tentative matches: features of one word whose signatures are close, paired one to one."""

import numpy as np

from cbir.arrays import Int32Array, UInt32Array, UInt64Array
from cbir.jit import kernel, popcount
from cbir.vocabulary.signatures import Signed

_MOST_CANDIDATES = 1 << 16
_BUCKETS = 1 << 17


class Matcher:
    """A query's features, each under several words, hashed for matching against many images."""

    def __init__(self, query: Signed, most_distance: int) -> None:
        self._most_distance = most_distance
        self._table = _hash(*query)
        self._features = len(query.words)
        self._room = np.empty((_MOST_CANDIDATES, 3), np.int32)

    def match(self, image: Signed) -> Int32Array:
        """Rows of the query's feature, the image's and their distance, the most alike first."""
        return _match(*self._table, self._features, *image, self._most_distance, self._room)


@kernel
def _hash(words: Int32Array, signatures: UInt64Array) -> tuple[UInt32Array, UInt64Array]:
    """Bucket b's entries are those from `starts[b]` to `starts[b + 1]`.

    An entry is a word in the high half of a number and a feature in the low, then a signature.
    """
    starts = np.zeros(_BUCKETS + 2, np.uint32)
    for each in words.ravel():
        if each >= 0:
            starts[(each & (_BUCKETS - 1)) + 2] += 1
    total = np.uint32(0)
    for bucket in range(len(starts)):
        total += starts[bucket]
        starts[bucket] = total
    entries = np.empty((total, 3), np.uint64)
    for feature in range(words.shape[0]):
        for k in range(words.shape[1]):
            word = np.int64(words[feature, k])
            if word >= 0:
                at = starts[(word & (_BUCKETS - 1)) + 1]
                starts[(word & (_BUCKETS - 1)) + 1] += 1
                entries[at, 0] = word << 32 | feature
                entries[at, 1] = signatures[feature, k, 0]
                entries[at, 2] = signatures[feature, k, 1]
    return starts, entries


@kernel
def _candidates(
    starts: UInt32Array,
    entries: UInt64Array,
    words: Int32Array,
    signatures: UInt64Array,
    most_distance: int,
    out: Int32Array,
) -> int:
    # Most features share no word with the query. Listing the others first, without a branch,
    # spares the processor a wrong guess at every few features.
    shared, listed = np.empty(len(words) + 1, np.uint32), 0
    for feature in range(len(words)):
        bucket = words[feature] & (_BUCKETS - 1)
        shared[listed] = feature
        listed += starts[bucket + 1] > starts[bucket]
    count = 0
    for feature in shared[:listed]:
        bucket = words[feature] & (_BUCKETS - 1)
        for at in range(starts[bucket], starts[bucket + 1]):
            distance = popcount(entries[at, 1] ^ signatures[feature, 0])
            distance += popcount(entries[at, 2] ^ signatures[feature, 1])
            key = np.int64(entries[at, 0])
            out[count, 0], out[count, 1], out[count, 2] = key & 0xFFFFFFFF, feature, distance
            close = (distance <= most_distance) & (key >> 32 == words[feature])
            count += close & (count + 1 < len(out))
    return count


@kernel
def _match(
    starts: UInt32Array,
    entries: UInt64Array,
    features: int,
    words: Int32Array,
    signatures: UInt64Array,
    most_distance: int,
    room: Int32Array,
) -> Int32Array:
    count = _candidates(starts, entries, words, signatures, most_distance, room)
    places = np.zeros(most_distance + 2, np.int32)
    for i in range(count):
        places[room[i, 2] + 1] += 1
    for distance in range(most_distance):
        places[distance + 1] += places[distance]
    order = np.empty(count, np.int32)
    for i in range(count):
        order[places[room[i, 2]]] = i
        places[room[i, 2]] += 1
    ours, theirs = np.ones(features, np.bool_), np.ones(len(words), np.bool_)
    out, kept = np.empty((count, 3), np.int32), 0
    for rank in range(count):
        i = order[rank]
        a, b = room[i, 0], room[i, 1]
        if ours[a] and theirs[b]:
            out[kept, 0], out[kept, 1], out[kept, 2] = a, b, room[i, 2]
            ours[a] = theirs[b] = False
            kept += 1
    return out[:kept]
