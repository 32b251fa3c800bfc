"""The index stage: inverted-file segments, the merged FAISS index, and the directory."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.graph.near_copies import families
from cbir.jobs.build.model.words import Tree
from cbir.jobs.build.pins import GROWTH, Pin
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.jobs.chunking import evenly
from cbir.options import LONGEST_PHRASE, PhraseOptions
from cbir.storage.sources.listing import Columns
from cbir.storage.workspace.contents.array_records import (
    prefixed,
    read_faiss,
    write_faiss,
    write_record,
)
from cbir.storage.workspace.contents.directory import Report, write_directory
from cbir.storage.workspace.contents.shards import Shard, ShardReader, feature_count, image_count
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.words import asmk, bow, gvp

_IDF_IMAGES = 100_000  # enough to know how common each word is
_IDF_SHARDS_A_TASK = 16
_ONE_SEGMENT = 8_000_000  # features: more would keep one worker for seconds while the rest wait


def index(build: Build) -> None:
    if not build.options.vectors.only:
        build.roles.idf = _idf(build)
        _index_words(build)
    shards = list(build.shards.values())
    codes = [shard.codes for shard in shards if shard.codes]
    merging = MergeCodes(build.roles.quantiser, codes, build.removed_ids)
    build.roles.faiss = build.run_one("index codes", merging)
    directory = WriteDirectory(
        paths=build.indexed,
        column_text=repr(build.listing.columns),
        files=[(o.folder, bool(o.blocks)) for shard in shards for o in shard.outputs.values()],
        id_count=build.plan.next_id,
        report=build.report,
        columns=build.listing.columns,
        shards=shards,
    )
    build.roles.directory = build.run_here(directory)


def _idf(build: Build) -> Output:
    """It is counted again as the collection grows, even under a borrowed vocabulary."""
    pin = Pin("idf", (build.roles.vocabulary, build.options.encode))
    pinned = build.pins.output(pin)
    if pinned and len(build.indexed) < GROWTH * build.plan.idf_images:
        return pinned
    shards = [shard.with_words_only() for shard in build.shards.values()]
    shards = evenly(shards, _IDF_IMAGES / len(build.indexed))
    words = build.roles.vocabulary.summary_as(Tree).words
    count = math.ceil(len(shards) / _IDF_SHARDS_A_TASK)
    tasks = [CountHolders(shards[first::count], words) for first in range(count)]
    holders = build.run("index counts", "tasks", tasks)
    build.plan.idf_images = len(build.indexed)
    return build.pins.set(pin, build.run_here(WeighWords(holders, image_count(*shards))))


def _index_words(build: Build) -> None:
    by_batch = [list(_segmented(build, batch)) for batch in build.plan.batches]
    segments, idf = [shards for batch in by_batch for shards in batch], build.roles.idf
    inverting = [InvertSegment(shards, idf) for shards in segments]
    phrases = [NormPhrases(shards, idf, build.options.phrases) for shards in segments]
    outputs = build.run("index words", "tasks", [*inverting, *phrases])
    build.roles.segments, build.roles.phrases = outputs[: len(segments)], outputs[len(segments) :]
    in_order = iter(build.roles.segments)
    build.segments = [[next(in_order) for _ in batch] for batch in by_batch]


def _segmented(build: Build, batch: list[str]) -> Iterator[list[Shard]]:
    """Runs of a batch's shards that each fit in a segment, and are about as large as each other."""
    shards = [build.shards[name].with_words_only() for name in batch]
    total, most = feature_count(*shards), build.options.index.segment_features
    fewest_segments = 2 if total > _ONE_SEGMENT else 1
    even = total / max(math.ceil(total / most), fewest_segments)
    run: list[Shard] = []
    features = images = 0
    for shard in shards:
        full = features >= even > 0
        features, images = features + feature_count(shard), images + image_count(shard)
        if run and (full or features > most or images > asmk.MOST_IMAGES):
            yield run
            run, features, images = [], feature_count(shard), image_count(shard)
        run.append(shard)
    yield run


class CountHolders(Task):
    """For each word, the number of images that have it."""

    step = "index/holders"
    shards: Sequence[Shard]
    words: int

    def write(self, store: Store, folder: Path) -> None:
        holders = np.zeros(self.words, np.int32)
        for reader in (ShardReader(store, shard) for shard in self.shards):
            for row in range(len(reader.ids)):
                holders[reader.signed(row).words] += 1  # a repeated index adds once
        write_record(folder, holders=holders)


class WeighWords(Task):
    step = "index/idf"
    holders: Sequence[Output]
    images: int

    def write(self, store: Store, folder: Path) -> None:
        holders = np.sum([store.arrays(part)["holders"] for part in self.holders], axis=0)
        write_record(folder, idf=asmk.inverse_document_frequency(holders, self.images))


class Inverted(NamedTuple):
    images: int


class InvertSegment(Task):
    step = "index/segment"
    shards: Sequence[Shard]
    idf: Output

    def write(self, store: Store, folder: Path) -> Inverted:
        ids, placed, summed, idf = [], [], [], store.arrays(self.idf)["idf"]
        for reader in (ShardReader(store, shard) for shard in self.shards):
            for row, image in enumerate(reader.ids.tolist()):
                words, places = reader.placed(row)
                ids.append(image)
                placed.append(bow.Placed(words.copy(), places))  # a view would hold the whole file
                summed.append(reader.summed(row))
        occurrences = prefixed("bow.", bow.invert(placed, idf))
        del placed
        inverted = asmk.invert(summed, idf)
        leaders = families(inverted, summed, idf)
        write_record(folder, inverted, ids=np.array(ids, np.int32), leaders=leaders, **occurrences)
        return Inverted(len(ids))


class NormPhrases(Task):
    """Apart from the segment, so that another grid does not cost a new graph."""

    step = "index/phrases"
    shards: Sequence[Shard]
    idf: Output
    options: PhraseOptions

    def write(self, store: Store, folder: Path) -> None:
        idf, norms = store.arrays(self.idf)["idf"], []
        for reader in (ShardReader(store, shard) for shard in self.shards):
            for row in range(len(reader.ids)):
                phrases = gvp.phrases(reader.placed(row), idf, self.options)
                norms.append(gvp.inverse_roots(phrases, self.options))
        write_record(folder, norms=np.reshape(norms, (-1, LONGEST_PHRASE)))


class MergeCodes(Task):
    step = "index/faiss"
    quantiser: Output
    codes: Sequence[Output]
    removed: list[int]

    def write(self, store: Store, folder: Path) -> None:
        from cbir.vectors import pq

        empty = read_faiss(store, self.quantiser)
        shards = (read_faiss(store, shard) for shard in self.codes)
        write_faiss(folder, pq.merge(empty, shards, np.array(self.removed)))


class WriteDirectory(Task):
    step = "index/directory"
    paths: dict[int, str]
    column_text: str  # stands for the columns, whose values may be of any type
    files: list[tuple[str, bool]]  # stands for the shards: each folder, and if it has block sums
    id_count: int
    report: Report
    columns: Columns = unkeyed()
    shards: list[Shard] = unkeyed()

    def write(self, store: Store, folder: Path) -> None:
        write_directory(folder, self.paths, self.columns, self.shards, self.id_count, self.report)
