"""Hierarchical grouping of an unordered collection: coarse, fine, and our own verified level.

The paper grows a spanning tree from the most similar pair for as long as an outside image is
similar enough. That gives the connected components at the threshold, each with its maximum
spanning tree, which is how they are computed here.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from cbir.arrays import (
    AnyArray,
    BoolArray,
    Float32Array,
    Int32Array,
    Int64Array,
    IntArray,
    UInt16Array,
    UInt64Array,
)
from cbir.connectivity import components, share_a_neighbour
from cbir.graph.edges import Adjacency, Pairs, edge_ends, edge_number, near_end
from cbir.jit import kernel
from cbir.options import GroupOptions
from cbir.spatial.verification import MATCH_INLIERS

_COLLAGE_OVERLAP = 0.2  # of the smaller footprint: a collage's parts share no more than a seam
_SIZEABLE = 3  # images
_ADOPTING = 2 / 3  # of a lone image's hints


class Links(NamedTuple):
    """Undirected and weighted, each pair once."""

    ends: Int64Array  # (n, 2)
    weights: AnyArray  # (n,)

    def where(self, kept: BoolArray) -> "Links":
        return Links(self.ends[kept], self.weights[kept])

    def matrix(self, count: int) -> sparse.csr_array:
        upper = sparse.csr_array((self.weights.astype(float), self.ends.T), (count, count))
        return upper + upper.T


class Forest(NamedTuple):
    """For every id. An outlier is its own centre, and a centre has no parent."""

    centre: Int32Array  # the most central image of its group
    parent: Int32Array  # in the group's spanning tree, or -1
    weight: Float32Array  # of the link to its parent


def strongest(ends: IntArray, weights: AnyArray) -> Links:
    """Each pair once, with its greatest weight."""
    order = np.argsort(-weights, kind="stable")
    ordered = np.sort(ends[order], axis=1).astype(np.int64)
    first = np.unique(ordered[:, 0] << 32 | ordered[:, 1], return_index=True)[1]
    return Links(ordered[first], weights[order][first])


def forest(links: Links, count: int) -> Forest:
    matrix, labels = links.matrix(count), components(links.ends, count)
    order = np.lexsort((-matrix.sqrt().sum(axis=1), labels))
    centres = order[np.unique(labels[order], return_index=True)[1]]
    tree = csgraph.minimum_spanning_tree(-matrix).tocoo()
    # One walk from a root above all the centres orients every tree.
    rows, columns = np.append(tree.row, np.full(len(centres), count)), np.append(tree.col, centres)
    rooted = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (count + 1, count + 1))
    parent = csgraph.breadth_first_order(rooted, count, directed=False)[1][:count]
    weight = np.zeros(count, np.float32)
    weight[np.where(parent[tree.row] == tree.col, tree.row, tree.col)] = -tree.data
    return Forest(centres[labels].astype(np.int32), np.where(parent == count, -1, parent), weight)


def coarse_links(pairs: Pairs, similarity: float) -> Links:
    kept = pairs.similarity >= similarity
    return strongest(pairs.ends[kept], pairs.similarity[kept])


def fine_links(pairs: Pairs, coarse: Forest, counts: UInt16Array, least: int) -> Links:
    """The pairs within one coarse group that have `least` of the matches in `counts`."""
    one, other = coarse.centre[pairs.ends.T]
    kept = (one == other) & (counts >= least)
    return strongest(pairs.ends[kept], counts[kept])


def hints_of(graph: Adjacency, usable: BoolArray, pairs: Pairs, options: GroupOptions) -> Links:
    """The fits too weak or too doubtful to count alone, as on a façade of identical arches."""
    weak, doubtful = usable & (graph.inliers < options.inliers), pairs.doubtful > 0
    return strongest(
        np.concatenate([edge_ends(graph)[weak], pairs.ends[doubtful]]),
        np.concatenate([graph.inliers[weak], pairs.doubtful[doubtful]]),
    )


def verified_links(
    graph: Adjacency, prints: UInt64Array, usable: BoolArray, hints: Links, options: GroupOptions
) -> Links:
    """The `usable` edges, less those by which a collage or one weak edge would join two scenes."""
    count, ends = len(graph.first) - 1, edge_ends(graph)
    strong = usable & (graph.inliers >= MATCH_INLIERS)
    strong &= ~_across_collages(graph, prints, strong, ends)
    links = _without_bridges(strongest(ends[strong], graph.inliers[strong]), hints, count, options)
    return _with_adoptions(links, hints, count, options)


def _without_bridges(links: Links, hints: Links, count: int, options: GroupOptions) -> Links:
    """A link is firm if it is strong, or part of a triangle. Any other may not join two groups.

    Hints may be the triangle's other sides. Between the front and the side of a building with many
    like parts, most fits are doubtful, and it is chance which of them are not.
    """
    sides = np.vstack([links.ends, hints.ends[hints.weights >= options.inliers]])
    firm = links.weights >= 2 * options.inliers
    firm[~firm] = share_a_neighbour(links.ends[~firm], sides, count)
    labels = components(links.ends[firm], count)
    bridge = (np.bincount(labels)[labels[links.ends]] >= _SIZEABLE).all(axis=1)
    return links.where(firm | (~bridge & (links.weights >= options.inliers)))


def _with_adoptions(links: Links, hints: Links, count: int, options: GroupOptions) -> Links:
    """Link each lone image to a group, if that has most of its `hints` and they add up."""
    labels = components(links.ends, count)
    sizes = np.bincount(labels)
    lone, other = np.concatenate([hints.ends, hints.ends[:, ::-1]]).T
    weights = np.tile(hints.weights, 2) * (sizes[labels[lone]] == 1)
    which = np.unique(lone << 32 | labels[other], return_inverse=True)[1]
    support = np.bincount(which, weights)[which]
    enough = (np.bincount(which)[which] >= 2) & (support >= 2 * options.inliers)
    rows = np.flatnonzero(enough & (support > _ADOPTING * np.bincount(lone, weights)[lone]))
    rows = rows[np.argsort(-weights[rows], kind="stable")]
    rows = rows[np.unique(lone[rows], return_index=True)[1]]
    ends = np.concatenate([links.ends, np.column_stack([lone[rows], other[rows]])])
    return strongest(ends, np.concatenate([links.weights, weights[rows]]))


def _across_collages(
    graph: Adjacency, prints: UInt64Array, usable: BoolArray, ends: Int32Array
) -> BoolArray:
    """Flag the edges from a collage to all but the scene that it is best linked to.

    A collage's neighbours fall into sets that have no edge between them, and that it shows in
    separate parts of the frame.
    """
    count, flags = len(graph.first) - 1, np.zeros(len(usable), bool)
    linked = strongest(ends[usable], graph.inliers[usable]).matrix(count)
    sets = np.zeros(count, np.int64)
    for image in np.flatnonzero(np.diff(linked.indptr) >= 4):
        others = linked.indices[linked.indptr[image] : linked.indptr[image + 1]]
        if _label_sets(linked.indptr, linked.indices, others, sets) < 2:
            continue
        span = slice(*graph.first[image : image + 2])
        kept = usable[edge_number(graph.edge[span])]
        directed, labels = graph.edge[span][kept], sets[graph.neighbour[span][kept]]
        edges, near = edge_number(directed), near_end(directed)
        sizes, main = np.bincount(sets[others]), np.bincount(labels, graph.inliers[edges]).argmax()
        parts = {
            s: np.bitwise_or.reduce(prints[edges, near][labels == s]) for s in np.unique(labels)
        }
        for label, part in parts.items():
            both, *each = (
                np.bitwise_count(p).sum() for p in (part & parts[main], part, parts[main])
            )
            if min(sizes[label], sizes[main]) >= 2 and both < _COLLAGE_OVERLAP * min(each):
                flags[edges[labels == label]] = True
    return flags


@kernel
def _label_sets(
    starts: Int64Array, indices: Int64Array, members: Int64Array, labels: Int64Array
) -> int:
    """Label the connected sets among `members` from 0, and count them. Others' labels are ≥ 0."""
    for member in members:
        labels[member] = -1
    stack, count = np.empty(len(members), np.int64), 0
    for member in members:
        if labels[member] < 0:
            labels[member], stack[0], top = count, member, 1
            while top:
                top -= 1
                for other in indices[starts[stack[top]] : starts[stack[top] + 1]]:
                    if labels[other] < 0:
                        labels[other], stack[top] = count, other
                        top += 1
            count += 1
    return count
