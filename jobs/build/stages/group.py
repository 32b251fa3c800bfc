"""The group stage: the scenes at each level with their spanning trees."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray
from cbir.graph.edges import Adjacency, Pairs
from cbir.graph.footprints import footprints
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.options import GroupOptions
from cbir.storage.workspace.contents.array_records import prefixed, read_record, write_record
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store


def group(build: Build) -> None:
    roles, options = build.roles, build.options.groups
    task = FindGroups(roles.adjacency, build.edges, build.removed_ids, options, roles.directory)
    roles.groups = build.run_one("group", task)


def read_pairs(
    store: Store, edges: Sequence[Output], wanted: Callable[[Pairs], BoolArray]
) -> Pairs:
    parts = (read_record(store.arrays(output), Pairs) for output in edges)
    chosen = [[column[kept] for column in part] for part in parts for kept in [wanted(part)]]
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

        options = self.options

        def telling(pairs: Pairs) -> BoolArray:
            kept: BoolArray = alive[pairs.ends[:, 0]] & alive[pairs.ends[:, 1]]
            similar = (pairs.similarity >= options.similarity) | (pairs.doubtful > 0)
            kept &= similar | (pairs.survivors >= options.survivors)
            return kept

        arrays, alive = store.arrays(self.adjacency), Directory(store, self.directory).alive
        graph, pairs = read_record(arrays, Adjacency), read_pairs(store, self.edges, telling)
        usable = ~arrays["overlays.edges"] & ~graph.faint
        hints = grouping.hints_of(graph, usable, pairs, options)
        prints = footprints(graph.starts, graph.points)
        links = grouping.verified_links(graph, prints, usable, hints, options)
        coarse = grouping.forest(grouping.coarse_links(pairs, options.similarity), len(alive))
        fine_links = grouping.fine_links(pairs, coarse, pairs.survivors, options.survivors)
        fine, verified = (grouping.forest(each, len(alive)) for each in (fine_links, links))
        parts = {
            "links": links,
            "hints": hints,
            "coarse": coarse,
            "fine": fine,
            "verified": verified,
        }
        named = {
            k: v for name, part in parts.items() for k, v in prefixed(f"{name}.", part).items()
        }
        write_record(folder, **named)
        return Grouped(len(np.unique(verified.centre[verified.parent >= 0])))
