"""The graph's second step: each image is verified against its best candidates."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.graph.edge_finding import Findings, pairs_of
from cbir.graph.edges import edges_of
from cbir.graph.near_copies import merged
from cbir.graph.stamps import Picture
from cbir.jobs.build.edges.marks import read_marks, unmarked
from cbir.jobs.build.edges.retrieving import Candidates
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.options import GraphOptions
from cbir.ranking import Ranking
from cbir.storage.read_ahead import ahead
from cbir.storage.workspace.contents.array_records import (
    prefixed,
    read_record,
    read_vocabulary,
    write_record,
)
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.contents.edge_table import write_edges
from cbir.storage.workspace.contents.shards import Shard, ShardReader, image_count
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store


class Look(NamedTuple):
    edges: int
    marked: int  # images that are due a second look


class VerifyCandidates(Task):
    step = "graph/edges"
    shards: Sequence[Shard]
    first_look: Output | None  # if this is their second
    scope: str  # a digest of the segments in which they look, which settles the candidates
    options: GraphOptions
    vocabulary: Output = unkeyed()
    directory: Output = unkeyed()
    candidates: Sequence[Output] = unkeyed(default=())  # from each of those segments

    @property
    def weight(self) -> int:
        return image_count(*self.shards)

    def write(self, store: Store, folder: Path) -> Look:
        directory = Directory(store, self.directory)
        vocabulary = read_vocabulary(store, self.vocabulary)
        by_segment = [read_record(store.arrays(output), Candidates) for output in self.candidates]
        queries = by_segment[0].queries
        marks = read_marks(store, [self.first_look] if self.first_look else [])
        findings = Findings(is_second_look=self.first_look is not None)

        def picture(image: int) -> Picture:
            reader, row = directory.home(image)
            return Picture(reader.view(row), reader.size(row))

        for loading in ahead(partial(_with_descriptors, store), self.shards, 1):
            reader = loading.result()
            rows = {image: row for row, image in enumerate(reader.ids.tolist())}
            for query in np.flatnonzero(np.isin(queries, reader.ids)).tolist():
                image = int(queries[query])
                row = rows[image]
                kept = unmarked(reader, row, marks[image]) if self.first_look else slice(None)
                ours = Picture(reader.query_view(row, vocabulary, kept), reader.size(row))
                findings.look(image, ours, self._best(by_segment, query), picture)
        _write_findings(folder, findings)
        return Look(len(findings.edges), len(findings.marked))

    def _best(self, by_segment: list[Candidates], query: int) -> Ranking:
        return merged(
            np.concatenate([part.found[query] for part in by_segment]),
            np.concatenate([part.scores[query] for part in by_segment]),
            np.concatenate([part.leading[query] for part in by_segment]),
            self.options.candidates,
        )


def _with_descriptors(store: Store, shard: Shard) -> ShardReader:
    reader = ShardReader(store, shard)
    reader.descriptors  # noqa: B018 - this loads them
    return reader


def _write_findings(folder: Path, findings: Findings) -> None:
    write_edges(folder, edges_of(findings.edges))
    write_record(
        folder,
        pairs_of(findings.pairs),
        **prefixed("stamps.", edges_of(findings.stamps)),
        copies=np.array(findings.copies, np.int32).reshape(-1, 2),
        in_place=np.array(findings.in_place, bool),
        marked=np.array(findings.marked, np.int32),
    )
