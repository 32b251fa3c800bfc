"""Each image's one vector. The train stage makes some shards' and the encode stage the rest."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cbir.arrays import Float32Array
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task
from cbir.options import VladOptions
from cbir.storage.workspace.array_files import Arrays
from cbir.storage.workspace.contents.array_records import read_aggregator, read_record, write_record
from cbir.storage.workspace.contents.shards import Shard, ShardReader, image_count
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.vectors.aggregation import full_vectors
from cbir.vectors.pca import Reduction


def with_vectors(build: Build, label: str, shards: list[Shard]) -> list[Shard]:
    tasks = [MakeVectors(s.features, build.roles.encoder, build.options.vlad) for s in shards]
    outputs = build.run(label, "images", tasks)
    return [replace(shard, vectors=output) for shard, output in zip(shards, outputs, strict=True)]


def shard_vectors(
    shard: ShardReader, model: Arrays, options: VladOptions, step: int = 1
) -> Float32Array:
    """The vectors of every `step`th image, before PCA."""
    images = (shard.descriptors[span] for span in shard.spans()[::step])
    return full_vectors(images, read_aggregator(model, options), options)


class MakeVectors(Task):
    step = "encode/vectors"
    features: Output
    encoder: Output
    options: VladOptions

    @property
    def weight(self) -> int:
        return image_count(Shard(self.features))

    def write(self, store: Store, folder: Path) -> None:
        model = store.arrays(self.encoder)
        full = shard_vectors(ShardReader(store, Shard(self.features)), model, self.options)
        reduced = read_record(model, Reduction).apply(full, self.options.final_power)
        write_record(folder, vectors=reduced.astype(np.float16))
