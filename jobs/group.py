"""The group stage: the scenes at each level with their spanning trees."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir.footprints import footprints
from cbir.graph import Adjacency, Pairs
from cbir.jit import Array
from cbir.jobs.index import removed_ids
from cbir.jobs.tasks import Build, task
from cbir.options import GroupOptions
from cbir.storage.directory import Directory
from cbir.storage.outputs import Output
from cbir.storage.records import prefixed, read_record, write_record
from cbir.storage.store import Store


def group(build: Build) -> None:
    graph = build.roles["adjacency"], build.edges, removed_ids(build)
    work = task(
        "group/groups", _group, *graph, build.options.groups, where=build.roles["directory"]
    )
    build.keep(groups=build.run_one("group", work))


def read_pairs(store: Store, edges: Sequence[Output], wanted: Callable[[Pairs], Array]) -> Pairs:
    parts = (read_record(store.arrays(output), Pairs) for output in edges)
    chosen = [[column[kept] for column in part] for part in parts for kept in [wanted(part)]]
    return Pairs(*map(np.concatenate, zip(*chosen, strict=True)))


def _group(
    store: Store,
    folder: Path,
    adjacency: Output,
    edges: Sequence[Output],
    removed: list[int],
    options: GroupOptions,
    *,
    where: Output,
) -> dict[str, Any]:
    from cbir import grouping

    def telling(pairs: Pairs) -> Array:
        kept: Array = alive[pairs.ends[:, 0]] & alive[pairs.ends[:, 1]]
        similar = (pairs.similarity >= options.similarity) | (pairs.doubtful > 0)
        kept &= similar | (pairs.survivors >= options.survivors)
        return kept

    arrays, alive = store.arrays(adjacency), Directory(store, where).alive
    graph, pairs = read_record(arrays, Adjacency), read_pairs(store, edges, telling)
    usable = ~arrays["overlays.edges"] & ~graph.faint
    hints, prints = (
        grouping.hints_of(graph, usable, pairs, options),
        footprints(graph.starts, graph.points),
    )
    links = grouping.verified_links(graph, prints, usable, hints, options)
    coarse = grouping.forest(grouping.coarse_links(pairs, options.similarity), len(alive))
    fine_links = grouping.fine_links(pairs, coarse, pairs.survivors, options.survivors)
    fine, verified = (grouping.forest(each, len(alive)) for each in (fine_links, links))
    parts = {"links": links, "hints": hints, "coarse": coarse, "fine": fine, "verified": verified}
    named = {k: v for name, part in parts.items() for k, v in prefixed(f"{name}.", part).items()}
    write_record(folder, **named)
    return {"groups": len(np.unique(verified.centre[verified.parent >= 0]))}
