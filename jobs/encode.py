"""The encode stage: each feature's words and signature; each image's vector and its PQ code."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cbir.jit import Array
from cbir.jobs.tasks import Build, image_count, runs, task
from cbir.options import EncodeOptions, VladOptions
from cbir.reduction import Reduction
from cbir.signatures import repeated_words
from cbir.storage.arrays import Arrays
from cbir.storage.outputs import Output
from cbir.storage.records import read_faiss, read_record, read_vocabulary, write_faiss, write_record
from cbir.storage.shards import Encoded, Shard, ShardReader, write_encoded
from cbir.storage.store import Store
from cbir.vlad import vlad
from cbir.vocabulary import WORDS_A_FEATURE

_TOGETHER = 32  # images quantised at once, so that each cell's matrix product is large


def encode(build: Build) -> None:
    shards = with_vectors(build, "encode vectors", list(build.shards.values()))
    vocabulary, quantiser = build.roles["vocabulary"], build.roles["quantiser"]
    word_tasks, code_tasks = [], []
    for shard in shards:
        weight, options = image_count(shard), build.options.encode
        word_tasks += [
            task("encode/words", _words, shard.features, vocabulary, options, weight=weight)
        ]
        code_tasks += [task("encode/codes", _codes, shard, quantiser, weight=weight)]
    words = build.run("encode words", "images", word_tasks)
    codes = build.run("encode codes", "images", code_tasks)
    for name, shard, *outputs in zip(build.shards, shards, words, codes, strict=True):
        assert shard.vectors
        build.shards[name] = replace(shard, words=outputs[0], codes=outputs[1])
        build.keep(shard.vectors, *outputs)


def with_vectors(build: Build, label: str, shards: list[Shard]) -> list[Shard]:
    model, options = build.roles["vlad"], build.options.vlad
    tasks = [
        task("encode/vectors", _vectors, shard.features, model, options, weight=image_count(shard))
        for shard in shards
    ]
    outputs = build.run(label, "images", tasks)
    return [replace(shard, vectors=output) for shard, output in zip(shards, outputs, strict=True)]


def full_vectors(shard: ShardReader, model: Arrays, options: VladOptions, step: int = 1) -> Array:
    """The VLAD vectors of every `step`th image, before PCA."""
    centres = model["centres"]
    vectors = [vlad(shard.descriptors[s], centres, options.power) for s in shard.spans()[::step]]
    return np.array(vectors, np.float32).reshape(-1, centres.size)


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
    full = full_vectors(ShardReader(store, Shard(features)), model, options)
    write_record(folder, vectors=read_record(model, Reduction).apply(full).astype(np.float16))


def _codes(store: Store, folder: Path, shard: Shard, quantiser: Output) -> None:
    reader, index = ShardReader(store, shard), read_faiss(store, quantiser)
    described = reader.vectors.any(axis=1)  # FAISS would rank a zero vector high for every query
    ids = reader.ids[described].astype(np.int64)
    index.add_with_ids(reader.vectors[described].astype(np.float32), ids)
    write_faiss(folder, index)
