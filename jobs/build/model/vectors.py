"""Learning what makes an image's one vector: the VLAD codebook, the PCA, and the quantiser."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.jobs.build.image_vectors import shard_vectors, with_vectors
from cbir.jobs.build.model import sampling
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.jobs.chunking import evenly, runs
from cbir.options import VladOptions
from cbir.storage.workspace.contents.array_records import (
    read_aggregator,
    read_record,
    write_faiss,
    write_record,
)
from cbir.storage.workspace.contents.shards import Shard, ShardReader, image_count
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.vectors.aggregation import learn_aggregator
from cbir.vectors.object_bank import choose_bank
from cbir.vectors.pca import Reduction, learn_reduction
from cbir.vectors.vlad import Codebook, KMeans

_PCA_IMAGES = 2048
_PCA_SPREAD = 8  # those are drawn from shards that hold so many times more
_SHARDS_A_TASK = 4


def centres(build: Build, sample: sampling.Sample) -> Task:
    return LearnCodebook(sample.parts, build.options.vlad, sample.kmeans)


def learn_vlad(build: Build, sample: sampling.Sample) -> Output:
    options = build.options.vlad
    codebook = build.run_one("train centres", centres(build, sample))
    shards = _some_shards(build, _PCA_SPREAD * _PCA_IMAGES)
    stride = math.ceil(image_count(*shards) / _PCA_IMAGES)
    tasks = [FullVectors(run, stride, codebook, options) for run in runs(shards, _SHARDS_A_TASK)]
    full = build.run("train vectors", "shards", tasks)
    return build.run_one("train PCA", LearnPca(codebook, full, options))


def adapt_centres(build: Build, sample: sampling.Sample) -> Output:
    return build.run_one("train adaptation", AdaptCentres(build.roles.vlad, sample.parts))


def learn_quantiser(build: Build) -> Output:
    """The vectors made for this are the ones that the encode stage needs, so none is made twice."""
    from cbir.vectors.pq import TRAINING_VECTORS

    shards = with_vectors(build, "train reduction", _some_shards(build, TRAINING_VECTORS))
    vectors = [shard.vectors for shard in shards if shard.vectors]
    task = LearnQuantiser(vectors, len(build.indexed), build.options.vlad)
    return build.run_one("train PQ", task)


def _some_shards(build: Build, images: int) -> list[Shard]:
    shards = [shard for shard in build.shards.values() if image_count(shard)]
    return evenly(shards, images / image_count(*shards))


class LearnCodebook(Task):
    step = "train/codebook"
    sample: Sequence[Output]
    options: VladOptions
    kmeans: KMeans = unkeyed()

    def write(self, store: Store, folder: Path) -> None:
        descriptors = sampling.head(store, self.sample)
        write_record(folder, learn_aggregator(descriptors, self.options, self.kmeans))


class FullVectors(Task):
    """The vectors of every `stride`th image, before PCA."""

    step = "train/full"
    shards: Sequence[Shard]
    stride: int
    codebook: Output
    options: VladOptions

    @property
    def weight(self) -> int:
        return len(self.shards)

    def write(self, store: Store, folder: Path) -> None:
        model = store.arrays(self.codebook)
        readers = (ShardReader(store, shard) for shard in self.shards)
        vectors = [shard_vectors(reader, model, self.options, self.stride) for reader in readers]
        write_record(folder, vectors=np.concatenate(vectors))


class LearnPca(Task):
    """Its output is the whole VLAD model, so it takes in the codebook."""

    step = "train/vlad"
    codebook: Output
    full_vectors: Sequence[Output]
    options: VladOptions

    def write(self, store: Store, folder: Path) -> None:
        vectors = np.concatenate([store.arrays(part)["vectors"] for part in self.full_vectors])
        described = vectors[vectors.any(axis=1)]
        reduction = learn_reduction(described, self.options.dimensions, self.options.whitening)
        aggregator = read_aggregator(store.arrays(self.codebook), self.options)
        write_record(folder, reduction, **aggregator._asdict())


class AdaptCentres(Task):
    step = "train/adapted"
    model: Output
    sample: Sequence[Output]

    def write(self, store: Store, folder: Path) -> None:
        arrays = store.arrays(self.model)
        codebook = read_record(arrays, Codebook).adapted(sampling.head(store, self.sample))
        write_record(folder, codebook, **read_record(arrays, Reduction)._asdict())


class Quantiser(NamedTuple):
    images: int = 0  # in the collection that its kind of index was chosen for


class LearnQuantiser(Task):
    step = "train/quantiser"
    vectors: Sequence[Output]
    images: int
    options: VladOptions

    def write(self, store: Store, folder: Path) -> Quantiser:
        from cbir.vectors import pq

        vectors = np.concatenate([store.arrays(part)["vectors"] for part in self.vectors])
        described = vectors[vectors.any(axis=1)].astype(np.float32)
        write_faiss(folder, pq.train(described, self.images, self.options.code_bytes))
        write_record(folder, bank=choose_bank(described).astype(np.float16))
        return Quantiser(self.images)
