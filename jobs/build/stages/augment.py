"""The augment stage: what each image gains from its neighbours, and its vector's new length."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from cbir.arrays import Float64Array
from cbir.graph.edges import edge_number, inward_transforms
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.jobs.chunking import runs
from cbir.storage.workspace.contents.array_records import read_record, write_record
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.contents.overlay_arrays import read_usable_graph
from cbir.storage.workspace.contents.shards import Shard, image_count
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.words.augmentation import EVERY_CELL, Augmentation, Lengths, visible_cells

_SHARDS_A_TASK = 8

_IMAGES_HELD = 2048  # neighbours whose words a task keeps at hand


def augment(build: Build) -> None:
    roles = build.roles
    scope = digest(roles.adjacency, roles.idf, build.segments, sorted(build.indexed))
    joining = JoinGains(scope, build.plan.next_id, roles.segments)
    if joining.key not in build.done:
        shards = [shard.with_words_only() for shard in build.shards.values()]
        tasks = [
            FindGains(block, roles.adjacency, roles.idf, scope, roles.directory)
            for block in runs(shards, _SHARDS_A_TASK)
        ]
        joining = replace(joining, parts=build.run("augment", "images", tasks))
    roles.augmentation = build.run_here(joining)


class FindGains(Task):
    """For some images, the cells of each neighbour that they gain, and their new norms."""

    step = "augment/part"
    shards: Sequence[Shard]
    adjacency: Output
    idf: Output
    scope: str  # a digest of the collection, whose images may be their neighbours
    directory: Output = unkeyed()

    @property
    def weight(self) -> int:
        return image_count(*self.shards)

    def write(self, store: Store, folder: Path) -> None:
        directory, lengths = (
            Directory(store, self.directory),
            Lengths(store.arrays(self.idf)["idf"]),
        )
        graph, usable = read_usable_graph(store.arrays(self.adjacency))
        placed = lru_cache(_IMAGES_HELD)(directory.placed)

        @lru_cache(_IMAGES_HELD)
        def shape(image: int) -> Float64Array:
            size = directory.size(image)
            return np.asarray(np.divide(size, max(size)))

        ids, norms, rows = [], [], [np.empty((0, 3), np.uint64)]
        for image in (image for shard in self.shards for image in shard.contents.ids):
            span = np.arange(graph.first[image], graph.first[image + 1])
            span = span[usable[edge_number(graph.edge[span])]]
            if not len(span):
                continue
            others, which = np.unique(graph.neighbour[span], return_inverse=True)
            shapes = np.array([shape(other) for other in others.tolist()])
            by_edge = visible_cells(inward_transforms(graph, span), shapes[which], shape(image))
            visible = np.zeros(len(others), np.uint64)
            np.bitwise_or.at(visible, which, by_edge)
            sources = [placed(source) for source in (image, *others.tolist())]
            ids.append(image)
            norms.append(lengths.norms(sources, np.append(EVERY_CELL, visible)))
            rows.append(np.array([np.full(len(others), image), others, visible], np.uint64).T)
        gainer, neighbour, cells = np.concatenate(rows).T
        new_norms = np.array(norms, np.float32).reshape(-1, 2)
        gains = Augmentation(gainer.astype(np.int32), neighbour.astype(np.int32), cells, new_norms)
        write_record(folder, gains, ids=np.array(ids, np.int32))


class JoinGains(Task):
    """An image with no neighbours keeps the norm that its segment has."""

    step = "augment/table"
    scope: str  # settles the parts, which are made only if this is not done
    id_count: int
    segments: Sequence[Output] = unkeyed()
    parts: Sequence[Output] = unkeyed(default=())

    def write(self, store: Store, folder: Path) -> None:
        norms = np.zeros((self.id_count, 2), np.float32)
        for segment in map(store.arrays, self.segments):
            norms[segment["ids"]] = segment["bow.norms"][:, None]
        parts = []
        for arrays in map(store.arrays, self.parts):
            parts.append(read_record(arrays, Augmentation))
            norms[arrays["ids"]] = parts[-1].norms
        joined = Augmentation(*map(np.concatenate, zip(*parts, strict=True)))
        write_record(folder, joined._replace(norms=norms))
