"""The group stage: the scenes at each level with their spanning trees."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray
from cbir.graph.edges import Pairs
from cbir.graph.footprints import footprints
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.options import GroupOptions
from cbir.storage.workspace.contents.array_records import prefixed, read_record, write_record
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.contents.overlay_arrays import read_usable_graph
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store


def group(build: Build) -> None:
    roles, options = build.roles, build.options.groups
    task = FindGroups(roles.adjacency, build.edges, build.removed_ids, options, roles.directory)
    roles.groups = build.run_one("group", task)


def read_pairs(
    store: Store, edges: Sequence[Output], wanted: Callable[[Pairs], BoolArray]
) -> Pairs:
    chosen = []
    for output in edges:
        pairs = read_record(store.arrays(output), Pairs)
        kept = wanted(pairs)
        chosen.append([column[kept] for column in pairs])
    return Pairs(*map(np.concatenate, zip(*chosen, strict=True)))


class Grouped(NamedTuple):
    groups: int  # at the verified level


class FindGroups(Task):
    step = "group/groups"
    adjacency: Output
    edges: Sequence[Output]
    removed: list[int]  # with the adjacency, this settles all that is read of the directory
    options: GroupOptions
    directory: Output = unkeyed()

    def write(self, store: Store, folder: Path) -> Grouped:
        from cbir.graph import grouping

        options, alive = self.options, Directory(store, self.directory).alive
        graph, usable = read_usable_graph(store.arrays(self.adjacency))
        pairs = read_pairs(store, self.edges, partial(self._could_link, alive))

        coarse = grouping.forest(grouping.coarse_links(pairs, options.similarity), len(alive))
        fine_links = grouping.fine_links(pairs, coarse, pairs.survivors, options.survivors)
        fine = grouping.forest(fine_links, len(alive))
        hints = grouping.hints_of(graph, usable, pairs, options)
        prints = footprints(graph.starts, graph.points)
        links = grouping.verified_links(graph, prints, usable, hints, options)
        verified = grouping.forest(links, len(alive))
        write_record(
            folder,
            **prefixed("links.", links),
            **prefixed("hints.", hints),
            **prefixed("coarse.", coarse),
            **prefixed("fine.", fine),
            **prefixed("verified.", verified),
        )
        return Grouped(len(np.unique(verified.centre[verified.parent >= 0])))

    def _could_link(self, alive: BoolArray, pairs: Pairs) -> BoolArray:
        """Flag the pairs that count at some level. The rest would only fill memory."""
        similar = pairs.similarity >= self.options.similarity
        fitting = (pairs.doubtful > 0) | (pairs.survivors >= self.options.survivors)
        flags: BoolArray = alive[pairs.ends].all(axis=1) & (similar | fitting)
        return flags
