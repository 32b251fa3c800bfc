"""Which ids are connected by some pairs. SciPy is loaded late, since a search does without it."""

import numpy as np

from cbir.arrays import BoolArray, Int32Array, Int64Array, IntArray
from cbir.jit import kernel


def components(ends: IntArray, count: int) -> Int32Array:
    """For each of `count` ids, the number of its connected component under pairs, (n, 2)."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(ends), bool), ends.T), (count, count))
    labels: Int32Array = csgraph.connected_components(links, directed=False)[1]
    return labels


def share_a_neighbour(pairs: IntArray, links: IntArray, count: int) -> BoolArray:
    """Flag the pairs of ids, (n, 2), whose ends `links`, (m, 2), join to one and the same id."""
    from scipy.sparse import csr_array

    both_ways = np.vstack([links, links[:, ::-1]]).astype(np.int64)
    linked = csr_array((np.ones(len(both_ways), bool), both_ways.T), (count, count))
    linked.sort_indices()
    return _in_triangles(linked.indptr, linked.indices, pairs.astype(np.int64))


@kernel
def _in_triangles(starts: Int64Array, indices: Int64Array, ends: Int64Array) -> BoolArray:
    flags = np.zeros(len(ends), np.bool_)
    for link in range(len(ends)):
        a, b = ends[link, 0], ends[link, 1]
        i, j = starts[a], starts[b]
        while i < starts[a + 1] and j < starts[b + 1] and indices[i] != indices[j]:
            i, j = (i + 1, j) if indices[i] < indices[j] else (i, j + 1)
        flags[link] = i < starts[a + 1] and j < starts[b + 1]
    return flags
