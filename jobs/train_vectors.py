"""Learning what makes an image's one vector: the VLAD codebook, the PCA, and the quantiser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir.embedding import learn_aggregator
from cbir.jobs import sampling
from cbir.jobs.encode import shard_vectors, with_vectors
from cbir.jobs.tasks import Build, Task, evenly, image_count, runs, task
from cbir.object_bank import choose_bank
from cbir.options import VladOptions
from cbir.reduction import Reduction, learn_reduction
from cbir.storage.outputs import Output
from cbir.storage.records import read_aggregator, read_record, write_faiss, write_record
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import Store
from cbir.vlad import Codebook, KMeans

_PCA_IMAGES = 2048


def centres(build: Build, sample: sampling.Sample) -> Task:
    return task("train/codebook", _codebook, sample.parts, build.options.vlad, kmeans=sample.kmeans)


def learn_vlad(build: Build, sample: sampling.Sample) -> Output:
    options = build.options.vlad
    codebook = build.run_one("train centres", centres(build, sample))
    shards = _some_shards(build, 8 * _PCA_IMAGES)
    step = -(-image_count(*shards) // _PCA_IMAGES)
    tasks = [
        task("train/full", _full, group, step, codebook, options, weight=len(group))
        for group in runs(shards, 4)
    ]
    full = build.run("train vectors", "shards", tasks)
    return build.run_one("train PCA", task("train/vlad", _pca, codebook, full, options))


def adapt_centres(build: Build, sample: sampling.Sample) -> Output:
    work = task("train/adapted", _adapt, build.roles["vlad"], sample.parts)
    return build.run_one("train adaptation", work)


def learn_quantiser(build: Build) -> Output:
    """The vectors made for this are the ones that the encode stage needs, so none is made twice."""
    from cbir.pq import TRAINING_VECTORS

    shards = with_vectors(build, "train reduction", _some_shards(build, TRAINING_VECTORS))
    vectors = [shard.vectors for shard in shards]
    work = task("train/quantiser", _quantiser, vectors, len(build.indexed), build.options.vlad)
    return build.run_one("train PQ", work)


def _some_shards(build: Build, images: int) -> list[Shard]:
    shards = [shard for shard in build.shards.values() if image_count(shard)]
    return evenly(shards, images / image_count(*shards))


def _codebook(
    store: Store, folder: Path, parts: Sequence[Output], options: VladOptions, kmeans: KMeans
) -> None:
    descriptors = sampling.head(store, parts)
    write_record(folder, learn_aggregator(descriptors, options, kmeans))


def _adapt(store: Store, folder: Path, model: Output, parts: Sequence[Output]) -> None:
    arrays = store.arrays(model)
    codebook = read_record(arrays, Codebook).adapted(sampling.head(store, parts))
    write_record(folder, codebook, **read_record(arrays, Reduction)._asdict())


def _full(
    store: Store,
    folder: Path,
    shards: Sequence[Shard],
    step: int,
    codebook: Output,
    options: VladOptions,
) -> None:
    model = store.arrays(codebook)
    vectors = [shard_vectors(ShardReader(store, shard), model, options, step) for shard in shards]
    write_record(folder, vectors=np.concatenate(vectors))


def _pca(
    store: Store, folder: Path, codebook: Output, parts: Sequence[Output], options: VladOptions
) -> None:
    vectors = np.concatenate([store.arrays(part)["vectors"] for part in parts])
    reduction = learn_reduction(vectors[vectors.any(axis=1)], options.dimensions, options.whitening)
    write_record(folder, reduction, **read_aggregator(store.arrays(codebook), options)._asdict())


def _quantiser(
    store: Store, folder: Path, parts: Sequence[Output], images: int, options: VladOptions
) -> dict[str, Any]:
    from cbir import pq

    vectors = np.concatenate([store.arrays(part)["vectors"] for part in parts]).astype(np.float32)
    vectors = vectors[vectors.any(axis=1)]
    write_faiss(folder, pq.train(vectors, images, options.code_bytes))
    write_record(folder, bank=choose_bank(vectors).astype(np.float16))
    return {"images": images}
