"""The groups that a build found, by path."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cbir.jobs.snapshot import Snapshot


@dataclass(frozen=True)
class Group:
    """Pictures of one scene.

    Attributes:
        images: The most central first, and then by path.
        tree: The spanning tree, as each image's parent, the image, and their similarity: inliers
            at the verified level, surviving matches at the fine, and ASMK*'s at the coarse.
    """

    images: tuple[str, ...]
    tree: tuple[tuple[str, str, float], ...]

    @property
    def centre(self) -> str:
        return self.images[0]

    def to_json(self) -> dict[str, object]:
        return {"size": len(self.images), "centre": self.centre, **vars(self)}


def groups(snapshot: Snapshot, level: str) -> list[Group]:
    """The largest first."""
    forest, path = snapshot.forest(level), snapshot.directory.path
    trees = defaultdict(list)
    for image in np.flatnonzero(forest.parent >= 0).tolist():
        weight = float(f"{forest.weight[image]:.5g}")
        trees[path(forest.centre[image])].append((path(forest.parent[image]), path(image), weight))
    found = []
    for centre, tree in trees.items():
        tree.sort(key=lambda edge: edge[1])
        found.append(Group((centre, *(image for _, image, _ in tree)), tuple(tree)))
    return sorted(found, key=lambda group: (-len(group.images), group.centre))


def outliers(snapshot: Snapshot, level: str) -> list[str]:
    centre = snapshot.forest(level).centre
    alone = (np.bincount(centre)[centre] == 1) & snapshot.directory.alive
    return sorted(map(snapshot.directory.path, np.flatnonzero(alone).tolist()))
