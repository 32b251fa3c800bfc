"""The encode stage: each feature's words and signature; each image's vector and its PQ code."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cbir.jobs.build.block_sums import with_block_sums
from cbir.jobs.build.image_vectors import with_vectors
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task
from cbir.jobs.chunking import runs
from cbir.options import EncodeOptions
from cbir.storage.workspace.contents.array_records import read_faiss, read_vocabulary, write_faiss
from cbir.storage.workspace.contents.shards import (
    Encoded,
    Shard,
    ShardReader,
    image_count,
    write_encoded,
)
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.vocabulary.signatures import repeated_words
from cbir.vocabulary.tree import WORDS_A_FEATURE

_TOGETHER = 32  # images quantised at once, so that each cell's matrix product is large


def encode(build: Build) -> None:
    shards = with_vectors(build, "encode vectors", list(build.shards.values()))
    shards = _with_codes(build, shards)
    if not build.options.vectors.only:
        shards = _with_words(build, shards)
    shards = with_block_sums(build, shards)
    build.shards = dict(zip(build.shards, shards, strict=True))
    build.keep(*(output for shard in shards for output in shard.outputs.values()))


def _with_codes(build: Build, shards: list[Shard]) -> list[Shard]:
    tasks = [MakeCodes(shard, build.roles.quantiser) for shard in shards]
    outputs = build.run("encode codes", "images", tasks)
    return [replace(shard, codes=output) for shard, output in zip(shards, outputs, strict=True)]


def _with_words(build: Build, shards: list[Shard]) -> list[Shard]:
    tasks = [AssignWords(s.features, build.roles.vocabulary, build.options.encode) for s in shards]
    outputs = build.run("encode words", "images", tasks)
    return [replace(shard, words=output) for shard, output in zip(shards, outputs, strict=True)]


class MakeCodes(Task):
    step = "encode/codes"
    shard: Shard
    quantiser: Output

    @property
    def weight(self) -> int:
        return image_count(self.shard)

    def write(self, store: Store, folder: Path) -> None:
        reader, index = ShardReader(store, self.shard), read_faiss(store, self.quantiser)
        described = reader.vectors.any(axis=1)  # FAISS ranks a zero vector high for every query
        ids = reader.ids[described].astype(np.int64)
        index.add_with_ids(reader.vectors[described].astype(np.float32), ids)
        write_faiss(folder, index)


class AssignWords(Task):
    step = "encode/words"
    features: Output
    vocabulary: Output
    options: EncodeOptions

    @property
    def weight(self) -> int:
        return image_count(Shard(self.features))

    def write(self, store: Store, folder: Path) -> None:
        shard = ShardReader(store, Shard(self.features))
        vocabulary = read_vocabulary(store, self.vocabulary)
        images = []
        for spans in runs(shard.spans(), _TOGETHER):
            first, last = spans[0].start, spans[-1].stop
            quantised = vocabulary.quantise(shard.descriptors[first:last], self.options.paths)
            for span in spans:
                rows = slice(span.start - first, span.stop - first)
                residuals = quantised.part(rows, words=1).residuals()
                signatures = residuals.each().signatures[:, 0]
                repeated = repeated_words(residuals.words, residuals.summed())
                images.append(Encoded(quantised.words[rows], signatures, repeated))
        write_encoded(folder, images, WORDS_A_FEATURE)
