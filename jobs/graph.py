"""The graph stage: every image retrieves candidates, and is verified against them.

A batch's images look in all batches up to their own. Edges are undirected, so earlier images
gain their edges to later ones with nothing rewritten.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir import asmk
from cbir.area_ratio import survivors
from cbir.families import merged, varied
from cbir.graph import Pairs, adjacency, edge_of, edges_of
from cbir.jobs.index import removed_ids, with_words_only
from cbir.jobs.tasks import Build, Task, image_count, key_of, runs, task
from cbir.options import GraphOptions
from cbir.overlays import find_overlays
from cbir.storage.directory import Directory
from cbir.storage.edges import read_edges, write_edges
from cbir.storage.outputs import Output, digest
from cbir.storage.records import prefixed, read_record, read_vocabulary, write_record
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import Store
from cbir.verification import Verifier
from cbir.vocabulary import Quantised, Vocabulary

_SHARDS_A_BLOCK = 8  # of queries, in one retrieval task


def graph(build: Build) -> None:
    options, directory = build.options.graph, build.roles["directory"]
    keys, segments = [], []
    retrievals: list[tuple[int, Task]] = []
    waiting = []
    for batch, own in zip(build.plan.batches, build.segments, strict=True):
        segments += own
        scope = digest(segments)
        images = sum(segment.summary["images"] for segment in segments)
        for block in runs([with_words_only(build.shards[name]) for name in batch], _SHARDS_A_BLOCK):
            wanted = [key_of("graph/edges", shard, scope, options) for shard in block]
            keys += wanted
            if any(key not in build.done for key in wanted):
                common = [shard.bare() for shard in block], build.roles["idf"], images, options
                how: dict[str, Any] = {"weight": image_count(*block), "directory": directory}
                tasks = [task("graph/candidates", _retrieve, s, *common, **how) for s in segments]
                retrievals += enumerate(tasks)
                waiting += [(shard, scope, [work.key for work in tasks]) for shard in block]
    # Segment by segment, so that a worker with a small cache fetches each one once.
    retrievals.sort(key=lambda numbered: numbered[0])
    build.run("graph retrieve", "queries", [work for _, work in retrievals])

    verifications = [
        task(
            "graph/edges",
            _verify,
            *(shard, scope, options),
            weight=image_count(shard),
            candidates=[build.done[key] for key in found],
            model=build.roles["vocabulary"],
            directory=directory,
        )
        for shard, scope, found in waiting
    ]
    build.run("graph verify", "images", verifications)
    edges = build.edges = [build.done[key] for key in keys]
    linking = task(
        "graph/adjacency", _link, edges, removed_ids(build), build.plan.next_id, directory=directory
    )
    build.keep(*edges, adjacency=build.run_one("graph link", linking))


def _retrieve(
    store: Store,
    folder: Path,
    segment: Output,
    block: Sequence[Shard],
    weights: Output,
    images: int,
    options: GraphOptions,
    *,
    directory: Output,
) -> None:
    """Each query's best candidates within one segment."""
    arrays, idf = store.arrays(segment), store.arrays(weights)["idf"]
    inverted, ids = read_record(arrays, asmk.InvertedFile), arrays["ids"]
    inverted = inverted._replace(norms=inverted.norms * Directory(store, directory).alive[ids])
    numbers = dict(zip(ids.tolist(), range(len(ids)), strict=True))
    readers = [ShardReader(store, shard) for shard in block]
    queries = np.concatenate([reader.ids for reader in readers])
    found = np.zeros((len(queries), options.candidates), np.int32)
    scores, leading = np.zeros(found.shape, np.float32), np.zeros(found.shape, bool)
    words = (reader.summed(row) for reader in readers for row in range(len(reader.ids)))
    for row, (image, query) in enumerate(zip(queries.tolist(), words, strict=True)):
        query = asmk.within_budget(query, idf, images, options.postings)
        similarity = asmk.score(inverted, query, idf)
        if image in numbers:
            similarity[numbers[image]] = 0
        chosen, similarity = varied(similarity, arrays["leaders"], options.candidates)
        found[row, : len(chosen)], scores[row, : len(chosen)] = ids[chosen], similarity
        leading[row, : len(chosen)] = arrays["leaders"][chosen] == chosen
    write_record(folder, queries=queries, found=found, scores=scores, leading=leading)


def _verify(
    store: Store,
    folder: Path,
    shard: Shard,
    scope: str,
    options: GraphOptions,
    *,
    candidates: Sequence[Output],
    model: Output,
    directory: Output,
) -> None:
    """Verify a shard's images against their best candidates from all the segments."""
    reader, others = ShardReader(store, shard), Directory(store, directory)
    vocabulary, parts = read_vocabulary(store, model), [store.arrays(c) for c in candidates]
    rows = np.isin(parts[0]["queries"], reader.ids)
    found, scores, leading = (
        np.hstack([part[name][rows] for part in parts]) for name in ("found", "scores", "leading")
    )
    rows_of_pairs, fits = [], []
    for row, image in enumerate(reader.ids.tolist()):
        verifier = verifier_of(vocabulary, reader, row)
        ranking = merged(found[row], scores[row], leading[row], options.candidates)
        for other, similarity in zip(*(part.tolist() for part in ranking), strict=True):
            tentative = verifier.tentative(others.view(other))
            counts = len(tentative.distances), np.count_nonzero(survivors(tentative.matches))
            tried = list(tentative.fits())
            doubtful = tried.pop().inliers if tried and tried[-1].doubtful else 0
            rows_of_pairs.append((image, other, similarity, *counts, doubtful))
            fits += [edge_of(image, other, fit) for fit in tried]
    write_edges(folder, edges_of(fits))
    table = np.array(rows_of_pairs, float).reshape(-1, 6)
    counted = table[:, 3:].T.astype(np.uint16)
    write_record(
        folder, Pairs(table[:, :2].astype(np.int32), table[:, 2].astype(np.float32), *counted)
    )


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
    return {"edges": len(linked.inliers)}
