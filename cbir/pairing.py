"""Choosing few enough image pairs for 3D reconstruction to match, and still enough."""

from collections import defaultdict

import numpy as np

from cbir.grouping import Forest, Links

NEIGHBOURS = 3


def choose_pairs(links: Links, tree: Forest, neighbours: int = NEIGHBOURS) -> list[tuple[int, int]]:
    """Every tree edge, each image's best neighbours, and the links that close long loops."""
    chosen: defaultdict[int, set[int]] = defaultdict(set)

    def add(a: int, b: int) -> None:
        chosen[a].add(b)
        chosen[b].add(a)

    def within_two(image: int) -> set[int]:
        return chosen[image].union([image], *(chosen[other] for other in chosen[image]))

    for child in np.flatnonzero(tree.parent >= 0).tolist():
        add(child, int(tree.parent[child]))
    ordered, met = (
        links.ends[np.argsort(-links.weights, kind="stable")].tolist(),
        [0] * len(tree.parent),
    )
    for a, b in ordered:
        if min(met[a], met[b]) < neighbours:
            add(a, b)
        met[a], met[b] = met[a] + 1, met[b] + 1
    # Along a walk the best neighbours are the next frames, however well its end meets its start.
    for a, b in ordered:
        if b not in chosen[a] and not _meet(within_two(a), within_two(b), chosen):
            add(a, b)
    return sorted((a, b) for a, others in chosen.items() for b in others if a < b)


def _meet(ours: set[int], theirs: set[int], chosen: dict[int, set[int]]) -> bool:
    """Whether two sets of images are within two pairs of each other."""
    if not ours.isdisjoint(theirs):
        return True
    around = ours.union(*(chosen[image] for image in ours))
    return any(image in around or not around.isdisjoint(chosen[image]) for image in theirs)
