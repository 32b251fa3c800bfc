"""The index stage: inverted-file segments, the merged FAISS index, and the directory."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbir import asmk, bow, gvp
from cbir.families import families
from cbir.jobs.tasks import GROWTH, Build, Task, evenly, feature_count, image_count, key_of, task
from cbir.options import LONGEST_PHRASE, PhraseOptions
from cbir.storage.directory import write_directory
from cbir.storage.outputs import Output
from cbir.storage.records import prefixed, read_faiss, write_faiss, write_record
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import Store

_IDF_IMAGES = 100_000  # enough to know how common each word is
_IDF_SHARDS_A_TASK = 16
_ONE_SEGMENT = 8_000_000  # features: more would keep one worker for seconds while the rest wait


def index(build: Build) -> None:
    if not build.options.vectors.only:
        _index_words(build)
    codes = [shard.codes for shard in build.shards.values()]
    merging = task("index/faiss", _merge, build.roles["quantiser"], codes, removed_ids(build))
    build.keep(faiss=build.run_one("index codes", merging), directory=_directory(build))


def _index_words(build: Build) -> None:
    settings = build.roles["vocabulary"], build.options.encode
    if len(build.indexed) >= GROWTH * build.plan.idf_images:  # even under a borrowed vocabulary
        build.plan.pins.pop("idf", None)
    idf = build.pinned("idf", settings, partial(_learn_idf, build))
    groups = [list(_segmented(build, batch)) for batch in build.plan.batches]
    each, grid = [shards for batch in groups for shards in batch], build.options.phrases
    tasks = [task("index/segment", _segment, shards, idf) for shards in each]
    tasks += [task("index/phrases", _phrase_norms, shards, idf, grid) for shards in each]
    outputs = build.run("index words", "tasks", tasks)
    segments = iter(outputs)
    build.segments = [[next(segments) for _ in batch] for batch in groups]
    for role, made in (("segment", outputs[: len(each)]), ("phrases", outputs[len(each) :])):
        build.keep(**{f"{role} {number}": output for number, output in enumerate(made)})


def removed_ids(build: Build) -> list[int]:
    """The images that the shards still hold, but the collection does not."""
    held = (image for shard in build.shards.values() for image in shard.features.summary["ids"])
    return [image for image in held if image not in build.indexed]


def with_words_only(shard: Shard) -> Shard:
    """So that a key does not change with the vectors' options."""
    return Shard(shard.features, shard.words)


def _segmented(build: Build, batch: list[str]) -> Iterator[list[Shard]]:
    """Runs of a batch's shards that each fit in a segment, and are about as large as each other."""
    shards = [with_words_only(build.shards[name]) for name in batch]
    total, most = feature_count(*shards), build.options.index.segment_features
    even = total / max(-(-total // most), 1 + (total > _ONE_SEGMENT))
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


def _learn_idf(build: Build) -> Output:
    shards = evenly(
        [*map(with_words_only, build.shards.values())], _IDF_IMAGES / len(build.indexed)
    )
    words, count = build.roles["vocabulary"].summary["words"], -(-len(shards) // _IDF_SHARDS_A_TASK)
    tasks = [task("index/holders", _holders, shards[n::count], words) for n in range(count)]
    counts = build.run("index counts", "tasks", tasks)
    build.plan.idf_images = len(build.indexed)
    return build.run_here(task("index/idf", _idf, counts, image_count(*shards)))


def _holders(store: Store, folder: Path, shards: Sequence[Shard], words: int) -> None:
    """For each word, the number of images that have it."""
    holders = np.zeros(words, np.int32)
    for shard in (ShardReader(store, shard) for shard in shards):
        for row in range(len(shard.ids)):
            holders[shard.signed(row).words] += 1  # a repeated index adds once
    write_record(folder, holders=holders)


def _idf(store: Store, folder: Path, counts: Sequence[Output], images: int) -> None:
    holders = np.sum([store.arrays(part)["holders"] for part in counts], axis=0)
    write_record(folder, idf=asmk.inverse_document_frequency(holders, images))


def _segment(store: Store, folder: Path, shards: Sequence[Shard], idf: Output) -> dict[str, Any]:
    ids, placed, summed, weights = [], [], [], store.arrays(idf)["idf"]
    for reader in (ShardReader(store, shard) for shard in shards):
        for row, image in enumerate(reader.ids.tolist()):
            words, places = reader.placed(row)
            ids.append(image)
            placed.append(bow.Placed(words.copy(), places))  # a view would hold the whole file
            summed.append(reader.summed(row))
    occurrences = bow.invert(placed, weights)
    del placed
    inverted = asmk.invert(summed, weights)
    leaders = families(inverted, summed, weights)
    named = prefixed("bow.", occurrences)
    write_record(folder, inverted, ids=np.array(ids, np.int32), leaders=leaders, **named)
    return {"images": len(ids)}


def _phrase_norms(
    store: Store, folder: Path, shards: Sequence[Shard], idf: Output, options: PhraseOptions
) -> None:
    """Apart from the segment, so that another grid does not cost a new graph."""
    readers, weights = (ShardReader(store, shard) for shard in shards), store.arrays(idf)["idf"]
    images = (reader.placed(row) for reader in readers for row in range(len(reader.ids)))
    norms = [gvp.inverse_roots(gvp.phrases(image, weights, options), options) for image in images]
    write_record(folder, norms=np.reshape(norms, (-1, LONGEST_PHRASE)))


def _merge(
    store: Store, folder: Path, quantiser: Output, codes: Sequence[Output], removed: list[int]
) -> None:
    from cbir import pq

    shards = (read_faiss(store, shard) for shard in codes)
    write_faiss(folder, pq.merge(read_faiss(store, quantiser), shards, np.array(removed)))


def _directory(build: Build) -> Output:
    shards = [(shard, shard.features.summary["ids"]) for shard in build.shards.values()]
    parts = build.indexed, build.listing.columns, shards, build.plan.next_id, build.report
    folders = [output.folder for shard, _ in shards for output in vars(shard).values() if output]
    key = key_of("index/directory", build.indexed, repr(build.listing.columns), folders, *parts[3:])
    return build.run_here(Task(key, lambda _, folder: write_directory(folder, *parts), 1))
