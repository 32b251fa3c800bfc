"""The group stage: overlays, and the scenes at each level with their spanning trees."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir.graph import Adjacency, Pairs
from cbir.jit import Array
from cbir.jobs.index import removed_ids
from cbir.jobs.tasks import Build, task
from cbir.options import GroupOptions
from cbir.overlays import find_overlays, footprints
from cbir.storage.directory import Directory
from cbir.storage.outputs import Output
from cbir.storage.records import prefixed, read_record, write_record
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import Store


def group(build: Build) -> None:
    shards = [Shard(shard.features).bare() for shard in build.shards.values()]
    graph = build.roles["adjacency"], build.edges, removed_ids(build)
    where = build.roles["directory"]
    work = task("group/groups", _group, *graph, shards, build.options.groups, where=where)
    build.keep(groups=build.run_one("group", work))


def read_pairs(store: Store, edges: Sequence[Output], alive: Array) -> Pairs:
    parts = [read_record(store.arrays(output), Pairs) for output in edges]
    pairs = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    kept = alive[pairs.ends].all(axis=1)
    return Pairs(*(column[kept] for column in pairs))


def _group(
    store: Store,
    folder: Path,
    adjacency: Output,
    edges: Sequence[Output],
    removed: list[int],
    shards: Sequence[Shard],
    options: GroupOptions,
    *,
    where: Output,
) -> dict[str, Any]:
    from cbir import grouping

    graph, alive = read_record(store.arrays(adjacency), Adjacency), Directory(store, where).alive
    shapes, features = np.ones((len(alive), 2)), np.zeros(len(alive))
    for shard in (ShardReader(store, shard) for shard in shards):
        shapes[shard.ids] = shard.sizes / shard.sizes.max(axis=1, keepdims=True)
        features[shard.ids] = shard.counts
    prints = footprints(graph.starts, graph.points)
    overlays = find_overlays(graph, prints, shapes, features)
    pairs = read_pairs(store, edges, alive)
    links = grouping.verified_links(graph, prints, ~overlays.edges, pairs, options)
    coarse = grouping.forest(grouping.coarse_links(pairs, options.similarity), len(alive))
    fine_links = grouping.fine_links(pairs, coarse, pairs.survivors, options.survivors)
    fine, verified = (grouping.forest(each, len(alive)) for each in (fine_links, links))
    parts = {
        "overlays": overlays,
        "links": links,
        "coarse": coarse,
        "fine": fine,
        "verified": verified,
    }
    arrays = {k: v for name, part in parts.items() for k, v in prefixed(f"{name}.", part).items()}
    write_record(folder, **arrays)
    return {"groups": len(np.unique(verified.centre[verified.parent >= 0]))}
