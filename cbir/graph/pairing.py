"""Choosing few enough image pairs for 3D reconstruction to match, and still enough."""

from collections import defaultdict

import numpy as np

from cbir.graph.grouping import Forest, Links

_NEIGHBOURS = 2  # that every image gets
_PAIRS_AN_IMAGE = 3  # that a group may have, if its tree and its loops need no more


def choose_pairs(links: Links, tree: Forest, hints: Links) -> list[tuple[int, int]]:
    """Every tree edge, the links that close long loops, and each image's best neighbours.

    Where there is room, `hints` follow: a matcher that tries harder may make something of them.
    """
    chosen: defaultdict[int, set[int]] = defaultdict(set)
    room = _PAIRS_AN_IMAGE * np.bincount(tree.centre)

    def add(a: int, b: int) -> None:
        room[tree.centre[a]] -= b not in chosen[a]
        chosen[a].add(b)
        chosen[b].add(a)

    def within_two(image: int) -> set[int]:
        return chosen[image].union([image], *(chosen[other] for other in chosen[image]))

    for child in np.flatnonzero(tree.parent >= 0).tolist():
        add(child, int(tree.parent[child]))
    ordered = links.ends[np.argsort(-links.weights, kind="stable")].tolist()
    met, ranks = [0] * len(tree.parent), []  # a link's rank is its better one at either end
    for a, b in ordered:
        ranks.append(min(met[a], met[b]))
        met[a], met[b] = met[a] + 1, met[b] + 1
        if ranks[-1] < _NEIGHBOURS:
            add(a, b)
    # Along a walk the best neighbours are the next frames, however well its end meets its start.
    for a, b in ordered:
        near = b in chosen[a] or not chosen[a].isdisjoint(chosen[b])
        if not near and not _meet(within_two(a), within_two(b), chosen):
            add(a, b)
    for a, b in (ordered[number] for number in np.argsort(ranks, kind="stable")):
        if room[tree.centre[a]] > 0:
            add(a, b)
    sizes = np.bincount(tree.centre)[tree.centre]
    for pair in hints.ends[np.argsort(-hints.weights, kind="stable")].tolist():
        a, b = sorted(pair, key=sizes.__getitem__)
        likely = tree.centre[a] == tree.centre[b] or sizes[a] == 1 < sizes[b]
        if likely and room[tree.centre[a]] > 0:
            add(a, b)
    return sorted((a, b) for a, others in chosen.items() for b in others if a < b)


def _meet(ours: set[int], theirs: set[int], chosen: dict[int, set[int]]) -> bool:
    """Whether two sets of images are within two pairs of each other."""
    if not ours.isdisjoint(theirs):
        return True
    around = ours.union(*(chosen[image] for image in ours))
    return any(image in around or not around.isdisjoint(chosen[image]) for image in theirs)
