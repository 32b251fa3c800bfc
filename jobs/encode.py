"""The encode stage: each feature's words and signature; each image's vector and its PQ code."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cbir.embedding import full_vectors
from cbir.jit import Array
from cbir.jobs.tasks import Build, image_count, runs, task
from cbir.options import EncodeOptions, VladOptions
from cbir.reduction import Reduction
from cbir.signatures import repeated_words
from cbir.storage.arrays import Arrays
from cbir.storage.outputs import Output
from cbir.storage.records import (
    read_aggregator,
    read_faiss,
    read_record,
    read_vocabulary,
    write_faiss,
    write_record,
)
from cbir.storage.shards import Encoded, Shard, ShardReader, write_encoded
from cbir.storage.store import Store
from cbir.vocabulary import WORDS_A_FEATURE

_TOGETHER = 32  # images quantised at once, so that each cell's matrix product is large


def encode(build: Build) -> None:
    shards = with_vectors(build, "encode vectors", list(build.shards.values()))
    quantiser = build.roles["quantiser"]
    tasks = [task("encode/codes", _codes, s, quantiser, weight=image_count(s)) for s in shards]
    codes = build.run("encode codes", "images", tasks)
    shards = [replace(shard, codes=output) for shard, output in zip(shards, codes, strict=True)]
    if not build.options.vectors.only:
        model = build.roles["vocabulary"], build.options.encode
        tasks = [
            task("encode/words", _words, s.features, *model, weight=image_count(s)) for s in shards
        ]
        words = build.run("encode words", "images", tasks)
        shards = [replace(shard, words=output) for shard, output in zip(shards, words, strict=True)]
    build.shards = dict(zip(build.shards, shards, strict=True))
    build.keep(*(output for shard in shards for output in vars(shard).values() if output))


def with_vectors(build: Build, label: str, shards: list[Shard]) -> list[Shard]:
    model, options = build.roles["encoder"], build.options.vlad
    tasks = [
        task("encode/vectors", _vectors, shard.features, model, options, weight=image_count(shard))
        for shard in shards
    ]
    outputs = build.run(label, "images", tasks)
    return [replace(shard, vectors=output) for shard, output in zip(shards, outputs, strict=True)]


def shard_vectors(shard: ShardReader, model: Arrays, options: VladOptions, step: int = 1) -> Array:
    """The vectors of every `step`th image, before PCA."""
    images = (shard.descriptors[span] for span in shard.spans()[::step])
    return full_vectors(images, read_aggregator(model, options), options)


def _words(
    store: Store, folder: Path, features: Output, model: Output, options: EncodeOptions
) -> None:
    shard, vocabulary = ShardReader(store, Shard(features)), read_vocabulary(store, model)
    images = []
    for spans in runs(shard.spans(), _TOGETHER):
        first = spans[0].start
        quantised = vocabulary.quantise(shard.descriptors[first : spans[-1].stop], options.paths)
        for span in spans:
            rows = slice(span.start - first, span.stop - first)
            residuals = quantised.part(rows, words=1).residuals()
            repeated = repeated_words(residuals.words, residuals.summed())
            images.append(
                Encoded(quantised.words[rows], residuals.each().signatures[:, 0], repeated)
            )
    write_encoded(folder, images, WORDS_A_FEATURE)


def _vectors(
    store: Store, folder: Path, features: Output, vlad_model: Output, options: VladOptions
) -> None:
    model = store.arrays(vlad_model)
    full = shard_vectors(ShardReader(store, Shard(features)), model, options)
    reduced = read_record(model, Reduction).apply(full, options.final_power)
    write_record(folder, vectors=reduced.astype(np.float16))


def _codes(store: Store, folder: Path, shard: Shard, quantiser: Output) -> None:
    reader, index = ShardReader(store, shard), read_faiss(store, quantiser)
    described = reader.vectors.any(axis=1)  # FAISS would rank a zero vector high for every query
    ids = reader.ids[described].astype(np.int64)
    index.add_with_ids(reader.vectors[described].astype(np.float32), ids)
    write_faiss(folder, index)
