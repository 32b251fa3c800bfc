"""The augment stage: what each image gains from its neighbours, and its vector's new length."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from cbir.augmentation import EVERY_CELL, Augmentation, Lengths, visible_cells
from cbir.graph import Adjacency, edge_number, inward_transforms
from cbir.jobs.index import with_words_only
from cbir.jobs.tasks import Build, Task, image_count, runs, task
from cbir.storage.directory import Directory
from cbir.storage.outputs import Output, digest
from cbir.storage.records import read_record, write_record
from cbir.storage.shards import Shard
from cbir.storage.store import Store

_SHARDS_A_TASK = 8


def augment(build: Build) -> None:
    graph, idf, directory = (build.roles[role] for role in ("adjacency", "idf", "directory"))
    shards = [with_words_only(shard) for shard in build.shards.values()]
    segments = [segment for batch in build.segments for segment in batch]
    scope = digest(graph, idf, build.segments, sorted(build.indexed))

    def joining(parts: Sequence[Output]) -> Task:
        return task("augment/table", _join, scope, build.plan.next_id, parts=parts, plain=segments)

    parts = []
    if joining([]).key not in build.done:
        common = graph, idf, scope
        tasks = [
            task(
                "augment/part", _gains, block, *common, weight=image_count(*block), where=directory
            )
            for block in runs(shards, _SHARDS_A_TASK)
        ]
        parts = build.run("augment", "images", tasks)
    build.keep(augmentation=build.run_here(joining(parts)))


def _gains(
    store: Store,
    folder: Path,
    block: Sequence[Shard],
    adjacency: Output,
    idf: Output,
    scope: str,
    *,
    where: Output,
) -> None:
    directory, graph = Directory(store, where), read_record(store.arrays(adjacency), Adjacency)
    lengths = Lengths(store.arrays(idf)["idf"])
    usable = ~store.arrays(adjacency)["overlays.edges"] & ~graph.faint
    placed = lru_cache(2048)(directory.placed)
    shape = lru_cache(2048)(lambda image: np.divide(size := directory.size(image), max(size)))
    held = (image for shard in block for image in shard.features.summary["ids"])
    spans = {image: np.arange(*graph.first[image : image + 2]) for image in held}
    spans = {image: span[usable[edge_number(graph.edge[span])]] for image, span in spans.items()}
    ids = [image for image, span in spans.items() if len(span)]
    rows, norms = [np.empty((0, 3), np.uint64)], np.zeros((len(ids), 2), np.float32)
    for number, image in enumerate(ids):
        span = spans[image]
        others, which = np.unique(graph.neighbour[span], return_inverse=True)
        shapes = np.reshape([shape(other) for other in others.tolist()], (-1, 2))
        visible = np.zeros(len(others), np.uint64)
        by_edge = visible_cells(inward_transforms(graph, span), shapes[which], shape(image))
        np.bitwise_or.at(visible, which, by_edge)
        sources = [placed(source) for source in (image, *others.tolist())]
        norms[number] = lengths.norms(sources, np.append(EVERY_CELL, visible))
        rows.append(np.array([np.full(len(others), image), others, visible], np.uint64).T)
    table = np.concatenate(rows)
    gained = Augmentation(
        table[:, 0].astype(np.int32), table[:, 1].astype(np.int32), table[:, 2], norms
    )
    write_record(folder, gained, ids=np.array(ids, np.int32))


def _join(
    store: Store,
    folder: Path,
    scope: str,
    count: int,
    *,
    parts: Sequence[Output],
    plain: Sequence[Output],
) -> None:
    """An image with no neighbours keeps the norm that its segment has."""
    opened = [store.arrays(part) for part in parts]
    image, neighbour, visible, known, ids = (
        np.concatenate([part[name] for part in opened]) for name in (*Augmentation._fields, "ids")
    )
    norms = np.zeros((count, 2), np.float32)
    for segment in map(store.arrays, plain):
        norms[segment["ids"]] = segment["bow.norms"][:, None]
    norms[ids] = known
    write_record(folder, Augmentation(image, neighbour, visible, norms))
