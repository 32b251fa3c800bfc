"""The graph stage: every image retrieves candidates, and is verified against them.

A batch's images look in all batches up to their own. Edges are undirected, so earlier images
gain their edges to later ones with nothing rewritten.

An image that turns out to carry a mark looks a second time, without the mark's features. They
would fill its candidates with strangers, and hide the fits of what lies beneath.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir import asmk
from cbir.families import merged, varied
from cbir.footprints import among_places, feature_places, places_at
from cbir.graph import Edges, adjacency, among, best_attempts, edges_of, joined
from cbir.jit import Array, frozen
from cbir.jobs.index import removed_ids, with_words_only
from cbir.jobs.tasks import Build, Task, image_count, runs, task
from cbir.linking import Findings, pairs_of
from cbir.options import GraphOptions
from cbir.overlay_finding import Images, InPlace, find_overlays
from cbir.overlays import resting_edges
from cbir.signatures import Signed
from cbir.stamps import Picture
from cbir.storage.ahead import ahead
from cbir.storage.directory import Directory
from cbir.storage.edges import read_edges, write_edges
from cbir.storage.outputs import Output, digest
from cbir.storage.overlays import overlay_arrays
from cbir.storage.records import prefixed, read_record, read_vocabulary, write_record
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import Store
from cbir.verification import Verifier, View
from cbir.vocabulary import Quantised, Vocabulary

_SHARDS_A_BLOCK = 8  # of queries, in one retrieval task
_LEAST_TASKS = 48  # that verify a batch, where it has so many shards


class _Block(NamedTuple):
    """Images that look for their candidates together."""

    parts: list[Sequence[Shard]]  # their shards, as the tasks that verify them
    segments: list[Output]  # where they look
    scope: str  # the digest of those
    first_looks: list[Output]  # for a second look, each part's first; otherwise empty

    @property
    def shards(self) -> list[Shard]:
        return [shard for part in self.parts for shard in part]


def graph(build: Build) -> None:
    blocks = _blocks(build)
    first_looks = _look(build, blocks, "graph")
    again = []
    for block, outputs in zip(blocks, first_looks, strict=True):
        marked = [n for n, output in enumerate(outputs) if output.summary["marked"]]
        if marked:
            parts, firsts = [block.parts[n] for n in marked], [outputs[n] for n in marked]
            again.append(block._replace(parts=parts, first_looks=firsts))
    second_looks = _look(build, again, "unmarked")
    first, second = (list(chain.from_iterable(looks)) for looks in (first_looks, second_looks))
    given = first, second, removed_ids(build), build.plan.next_id
    linking = task("graph/adjacency", _link, *given, directory=build.roles["directory"])
    build.edges = first + second
    build.keep(*build.edges, adjacency=build.run_one("graph link", linking))


def _blocks(build: Build) -> list[_Block]:
    blocks = []
    segments: list[Output] = []
    for batch, own in zip(build.plan.batches, build.segments, strict=True):
        segments = [*segments, *own]
        scope = digest(segments)
        # A task spends a while opening shards, so in a large batch it verifies several.
        together = min(_SHARDS_A_BLOCK, 2 ** (len(batch) // (2 * _LEAST_TASKS)).bit_length())
        for shards in runs([with_words_only(build.shards[n]) for n in batch], _SHARDS_A_BLOCK):
            blocks.append(_Block(runs(shards, together), segments, scope, []))
    return blocks


def _look(build: Build, blocks: list[_Block], label: str) -> list[list[Output]]:
    """Retrieve and verify, where that is not done yet. Gives each block's outputs, by part."""
    options, directory, idf = build.options.graph, build.roles["directory"], build.roles["idf"]

    def preparing(block: _Block) -> Task:
        images = sum(segment.summary["images"] for segment in block.segments)
        shards = [shard.bare() for shard in block.shards]
        given = shards, block.first_looks, idf, images, options.postings
        return task("graph/queries", _prepare, *given, weight=image_count(*block.shards))

    def retrieving(block: _Block, queries: Output) -> list[Task]:
        how: dict[str, Any] = {"weight": image_count(*block.shards), "directory": directory}
        given = queries, idf, options.candidates, not block.first_looks
        return [task("graph/candidates", _retrieve, s, *given, **how) for s in block.segments]

    def verifying(block: _Block, candidates: list[Output]) -> list[Task]:
        return [
            task(
                "graph/edges",
                _verify,
                *(part, first_look, block.scope, options),
                weight=image_count(*part),
                candidates=candidates,
                model=build.roles["vocabulary"],
                directory=directory,
            )
            for part, first_look in zip_longest(block.parts, block.first_looks)
        ]

    keys = [[work.key for work in verifying(block, [])] for block in blocks]
    undone = [b for b, own in zip(blocks, keys, strict=True) if set(own) - build.done.keys()]
    prepared = build.run(f"{label} prepare", "images", [*map(preparing, undone)])
    retrievals = [*map(retrieving, undone, prepared)]
    # Segment by segment, so that a worker with a small cache fetches each one once.
    by_segment = [work for tasks in zip_longest(*retrievals) for work in tasks if work]
    build.run(f"{label} retrieve", "queries", by_segment)
    candidates = [[build.done[work.key] for work in tasks] for tasks in retrievals]
    build.run(f"{label} verify", "images", [*chain(*map(verifying, undone, candidates))])
    return [[build.done[key] for key in own] for own in keys]


def _marks(store: Store, first_looks: Sequence[Output]) -> dict[int, Array]:
    """The images that are due a second look, each with the places of its stamps."""
    marks = {}
    for arrays in map(store.arrays, first_looks):
        stamps = read_record(arrays, Edges, "stamps.")
        sources = np.repeat(stamps.source, np.diff(stamps.starts))
        for image in arrays["marked"].tolist():
            seen = places_at(stamps.points[sources == image, :2])
            places, counts = np.unique(seen, return_counts=True)
            marks[image] = places[counts > 1]  # what shows just once may be the scene, by chance
    return marks


def _unmarked(reader: ShardReader, row: int, mark: Array) -> Array:
    """Flag an image's features that are not at the places of its `mark`."""
    return ~among_places(feature_places(reader.view(row).frames), mark)


def _prepare(
    store: Store,
    folder: Path,
    shards: Sequence[Shard],
    first_looks: Sequence[Output],
    idf: Output,
    images: int,
    postings: int,
) -> None:
    """Invert a block's images, each with the words that its budget of `postings` allows."""
    weights, marks = store.arrays(idf)["idf"], _marks(store, first_looks)
    ids, queries = [], []
    for reader in (ShardReader(store, shard) for shard in shards):
        for row, image in enumerate(reader.ids.tolist()):
            if first_looks and image not in marks:
                continue
            summed = reader.summed(row)
            if first_looks:
                own = reader.signed(row).words[_unmarked(reader, row, marks[image])]
                summed = Signed(*(part[np.isin(summed.words, own)] for part in summed))
            ids.append(image)
            queries.append(asmk.within_budget(summed, weights, images, postings))
    write_record(folder, asmk.invert(queries, weights), ids=np.array(ids, np.int32))


def _retrieve(
    store: Store,
    folder: Path,
    segment: Output,
    block: Output,
    idf: Output,
    count: int,
    by_family: bool,
    *,
    directory: Output,
) -> None:
    """Each query's best candidates within one segment.

    A second look does not go `by_family`, since a heavy mark makes one family of all its images.
    """
    theirs, ours = store.arrays(segment), store.arrays(block)
    ids, queries = theirs["ids"], ours["ids"]
    leaders = theirs["leaders"] if by_family else frozen(np.arange(len(ids), dtype=np.int32))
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
    first_look: Output | None,
    scope: str,
    options: GraphOptions,
    *,
    candidates: Sequence[Output],
    model: Output,
    directory: Output,
) -> dict[str, Any]:
    """Verify some shards' images against their best candidates from all the segments."""
    others, vocabulary = Directory(store, directory), read_vocabulary(store, model)
    parts = [store.arrays(output) for output in candidates]
    marks = _marks(store, [first_look] if first_look else [])
    findings = Findings(is_second_look=first_look is not None)

    def picture(image: int) -> Picture:
        reader, row = others.home(image)
        return Picture(reader.view(row), reader.size(row))

    for loading in ahead(partial(_with_descriptors, store), shards, 1):
        reader = loading.result()
        rows = {image: row for row, image in enumerate(reader.ids.tolist())}
        queries = parts[0]["queries"]
        for query in np.flatnonzero(np.isin(queries, reader.ids)):
            image = int(queries[query])
            row = rows[image]
            found, scores, leading = (
                np.concatenate([part[name][query] for part in parts])
                for name in ("found", "scores", "leading")
            )
            ranking = merged(found, scores, leading, options.candidates)
            kept = _unmarked(reader, row, marks[image]) if first_look else slice(None)
            ours = Picture(_query_view(vocabulary, reader, row, kept), reader.size(row))
            findings.look(image, ours, ranking, picture)
    write_edges(folder, edges_of(findings.edges))
    write_record(
        folder,
        pairs_of(findings.pairs),
        **prefixed("stamps.", edges_of(findings.stamps)),
        copies=np.array(findings.copies, np.int32).reshape(-1, 2),
        in_place=np.array(findings.in_place, bool),
        marked=np.array(findings.marked, np.int32),
    )
    return {"edges": len(findings.edges), "marked": len(findings.marked)}


def _with_descriptors(store: Store, shard: Shard) -> ShardReader:
    reader = ShardReader(store, shard)
    reader.descriptors  # noqa: B018 - this loads them
    return reader


def verifier_of(vocabulary: Vocabulary, shard: ShardReader, row: int) -> Verifier:
    """An indexed image as a query: with all its words, which finds more edges than one would."""
    return Verifier(_query_view(vocabulary, shard, row, slice(None)))


def _query_view(vocabulary: Vocabulary, shard: ShardReader, row: int, kept: Array | slice) -> View:
    span, stored = shard.span(row), shard.view(row)
    points = vocabulary.projection.apply(shard.descriptors[span][kept])
    signed = Quantised(vocabulary, points, shard.words(span)[kept]).residuals().each()
    return View(stored.frames[kept], signed, stored.side)


def _link(
    store: Store,
    folder: Path,
    first_looks: list[Output],
    second_looks: list[Output],
    removed: list[int],
    count: int,
    *,
    directory: Output,
) -> dict[str, Any]:
    ids, looks = Directory(store, directory), first_looks + second_looks
    shapes, features = np.ones((count, 2)), np.zeros(count)
    for shard in ids.readers():
        shapes[shard.ids] = shard.sizes / shard.sizes.max(axis=1, keepdims=True)
        features[shard.ids] = shard.counts
    images = Images(shapes, features, lambda image: ids.view(image).frames)

    records = [store.arrays(output) for output in looks]
    stamps = joined([read_record(arrays, Edges, "stamps.") for arrays in records])
    stamps = stamps.where(among(stamps, ids.alive))
    copies = np.concatenate([arrays["copies"] for arrays in records])
    copies = copies[ids.alive[copies].all(axis=1)]
    in_place = np.concatenate([arrays["in_place"] for arrays in records])
    edges = read_edges(store, looks)
    firsts = sum(output.summary["edges"] for output in first_looks)
    alive = among(edges, ids.alive)
    edges, second_look = edges.where(alive), np.flatnonzero(alive) >= firsts

    overlays = find_overlays(edges, InPlace(stamps, copies, in_place[alive]), images)
    resting = resting_edges(edges, overlays)
    kept = best_attempts(edges, second_look, resting)
    linked = adjacency(edges.where(kept), count)
    write_record(folder, linked, **overlay_arrays(overlays, resting[kept]))
    return {"edges": int(np.count_nonzero(~linked.faint))}
