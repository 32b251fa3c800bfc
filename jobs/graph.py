"""The graph stage: every image retrieves candidates, and is verified against them.

A batch's images look in all batches up to their own. Edges are undirected, so earlier images
gain their edges to later ones with nothing rewritten.
"""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir import asmk
from cbir.area_ratio import survivors
from cbir.families import merged, varied
from cbir.graph import Pairs, adjacency, edge_of, edges_of
from cbir.jit import frozen
from cbir.jobs.index import removed_ids, with_words_only
from cbir.jobs.tasks import Build, Task, image_count, key_of, runs, task
from cbir.options import GraphOptions
from cbir.overlays import find_overlays
from cbir.storage.ahead import ahead
from cbir.storage.directory import Directory
from cbir.storage.edges import read_edges, write_edges
from cbir.storage.outputs import Output, digest
from cbir.storage.records import prefixed, read_record, read_vocabulary, write_record
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import Store
from cbir.verification import Verifier
from cbir.vocabulary import Quantised, Vocabulary

_SHARDS_A_BLOCK = 8  # of queries, in one retrieval task
_LEAST_TASKS = 48  # that verify a batch, where it has so many shards
_PATIENCE = 16  # candidates in a row that fail, after which the rest hardly ever give an edge


class _Block(NamedTuple):
    """Images that look for their candidates together."""

    shards: Sequence[Shard]
    parts: list[Sequence[Shard]]  # those shards, as the tasks that verify them
    segments: list[Output]  # where they look
    scope: str  # the digest of those


def graph(build: Build) -> None:
    options, directory, idf = build.options.graph, build.roles["directory"], build.roles["idf"]
    keys, blocks = [], []
    segments: list[Output] = []
    for batch, own in zip(build.plan.batches, build.segments, strict=True):
        segments = [*segments, *own]
        scope = digest(segments)
        # A task spends a while opening shards, so in a large batch it verifies several.
        together = min(_SHARDS_A_BLOCK, 2 ** (len(batch) // (2 * _LEAST_TASKS)).bit_length())
        for shards in runs([with_words_only(build.shards[n]) for n in batch], _SHARDS_A_BLOCK):
            parts = runs(shards, together)
            wanted = [key_of("graph/edges", part, scope, options) for part in parts]
            keys += wanted
            if any(key not in build.done for key in wanted):
                blocks.append(_Block(shards, parts, segments, scope))

    def preparing(block: _Block) -> Task:
        images = sum(segment.summary["images"] for segment in block.segments)
        given = [shard.bare() for shard in block.shards], idf, images, options.postings
        return task("graph/queries", _prepare, *given, weight=image_count(*block.shards))

    def retrieving(block: _Block, queries: Output) -> list[Task]:
        how: dict[str, Any] = {"weight": image_count(*block.shards), "directory": directory}
        given = queries, idf, options.candidates
        return [task("graph/candidates", _retrieve, s, *given, **how) for s in block.segments]

    prepared = build.run("graph prepare", "images", [*map(preparing, blocks)])
    retrievals = [*map(retrieving, blocks, prepared)]
    # Segment by segment, so that a worker with a small cache fetches each one once.
    by_segment = [work for tasks in zip_longest(*retrievals) for work in tasks if work]
    build.run("graph retrieve", "queries", by_segment)

    verifications = [
        task(
            "graph/edges",
            _verify,
            *(part, block.scope, options),
            weight=image_count(*part),
            candidates=[build.done[work.key] for work in tasks],
            model=build.roles["vocabulary"],
            directory=directory,
        )
        for block, tasks in zip(blocks, retrievals, strict=True)
        for part in block.parts
    ]
    build.run("graph verify", "images", verifications)
    edges = build.edges = [build.done[key] for key in keys]
    linking = task(
        "graph/adjacency", _link, edges, removed_ids(build), build.plan.next_id, directory=directory
    )
    build.keep(*edges, adjacency=build.run_one("graph link", linking))


def _prepare(
    store: Store, folder: Path, shards: Sequence[Shard], idf: Output, images: int, postings: int
) -> None:
    """Invert a block's images, each with the words that its budget of `postings` allows."""
    readers, weights = [ShardReader(store, shard) for shard in shards], store.arrays(idf)["idf"]
    summed = (reader.summed(row) for reader in readers for row in range(len(reader.ids)))
    queries = [asmk.within_budget(words, weights, images, postings) for words in summed]
    ids = np.concatenate([reader.ids for reader in readers])
    write_record(folder, asmk.invert(queries, weights), ids=ids)


def _retrieve(
    store: Store,
    folder: Path,
    segment: Output,
    block: Output,
    idf: Output,
    count: int,
    *,
    directory: Output,
) -> None:
    """Each query's best candidates within one segment."""
    theirs, ours = store.arrays(segment), store.arrays(block)
    ids, leaders, queries = theirs["ids"], theirs["leaders"], ours["ids"]
    index = read_record(theirs, asmk.InvertedFile)
    index = index._replace(norms=frozen(index.norms * Directory(store, directory).alive[ids]))
    table = asmk.score_many(index, read_record(ours, asmk.InvertedFile), store.arrays(idf)["idf"])
    table[np.intersect1d(queries, ids, return_indices=True)[1:]] = 0
    found = np.zeros((len(queries), count), np.int32)
    scores, leading = np.zeros(found.shape, np.float32), np.zeros(found.shape, bool)
    for row, similarities in enumerate(table):
        chosen, similarity = varied(similarities, leaders, count)
        found[row, : len(chosen)], scores[row, : len(chosen)] = ids[chosen], similarity
        leading[row, : len(chosen)] = leaders[chosen] == chosen
    write_record(folder, queries=queries, found=found, scores=scores, leading=leading)


def _verify(
    store: Store,
    folder: Path,
    shards: Sequence[Shard],
    scope: str,
    options: GraphOptions,
    *,
    candidates: Sequence[Output],
    model: Output,
    directory: Output,
) -> None:
    """Verify some shards' images against their best candidates from all the segments."""
    others, vocabulary = Directory(store, directory), read_vocabulary(store, model)
    parts = [store.arrays(output) for output in candidates]
    rows_of_pairs: list[tuple[Any, ...]] = []
    fits = []
    for loading in ahead(partial(_with_descriptors, store), shards, 1):
        reader = loading.result()
        rows = np.isin(parts[0]["queries"], reader.ids)
        found, scores, leading = (
            np.hstack([part[name][rows] for part in parts])
            for name in ("found", "scores", "leading")
        )
        for row, image in enumerate(reader.ids.tolist()):
            verifier, failures = verifier_of(vocabulary, reader, row), 0
            ranking = merged(found[row], scores[row], leading[row], options.candidates)
            for other, similarity in zip(*(part.tolist() for part in ranking), strict=True):
                if failures == _PATIENCE:  # coarse groups need only the similarity
                    rows_of_pairs.append((image, other, similarity, 0, 0, 0))
                    continue
                tentative = verifier.tentative(others.view(other))
                counts = len(tentative.distances), np.count_nonzero(survivors(tentative.matches))
                tried = list(tentative.fits(faint=True))
                failures = 0 if tried else failures + 1
                doubtful = tried.pop().inliers if tried and tried[-1].doubtful else 0
                rows_of_pairs.append((image, other, similarity, *counts, doubtful))
                fits += [edge_of(image, other, fit) for fit in tried]
    write_edges(folder, edges_of(fits))
    table = np.array(rows_of_pairs, float).reshape(-1, 6)
    counted = table[:, 3:].T.astype(np.uint16)
    write_record(
        folder, Pairs(table[:, :2].astype(np.int32), table[:, 2].astype(np.float32), *counted)
    )


def _with_descriptors(store: Store, shard: Shard) -> ShardReader:
    reader = ShardReader(store, shard)
    reader.descriptors  # noqa: B018 - this loads them
    return reader


def verifier_of(vocabulary: Vocabulary, shard: ShardReader, row: int) -> Verifier:
    """An indexed image as a query: with all its words, which finds more edges than one would."""
    span = shard.span(row)
    points = vocabulary.projection.apply(shard.descriptors[span])
    signed = Quantised(vocabulary, points, shard.words(span)).residuals().each()
    return Verifier(shard.view(row)._replace(signed=signed))


def _link(
    store: Store,
    folder: Path,
    edges: list[Output],
    removed: list[int],
    count: int,
    *,
    directory: Output,
) -> dict[str, Any]:
    ids = Directory(store, directory)
    linked = adjacency(read_edges(store, edges), ids.alive)
    shapes, features = np.ones((count, 2)), np.zeros(count)
    for shard in ids.readers():
        shapes[shard.ids] = shard.sizes / shard.sizes.max(axis=1, keepdims=True)
        features[shard.ids] = shard.counts
    write_record(folder, linked, **prefixed("overlays.", find_overlays(linked, shapes, features)))
    return {"edges": int(np.count_nonzero(~linked.faint))}
