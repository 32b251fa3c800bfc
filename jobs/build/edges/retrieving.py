"""The graph's first step: a block of images finds its candidates in each segment."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.arrays import BoolArray, Float32Array, Int32Array
from cbir.graph.near_copies import varied
from cbir.jit import frozen
from cbir.jobs.build.edges.marks import read_marks, unmarked
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.storage.workspace.contents.array_records import read_record, write_record
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.contents.shards import Shard, ShardReader
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.vocabulary.signatures import Signed
from cbir.words import asmk


class InvertQueries(Task):
    """Invert a block's images, each with the words that its budget of `postings` allows."""

    step = "graph/queries"
    shards: Sequence[Shard]  # bare
    first_looks: Sequence[Output]  # for a second look, which only the marked images take
    idf: Output
    searched_images: int
    postings: int
    images: int = unkeyed()

    @property
    def weight(self) -> int:
        return self.images

    def write(self, store: Store, folder: Path) -> None:
        idf, marks = store.arrays(self.idf)["idf"], read_marks(store, self.first_looks)
        ids, queries = [], []
        for reader in (ShardReader(store, shard) for shard in self.shards):
            for row, image in enumerate(reader.ids.tolist()):
                if self.first_looks and image not in marks:
                    continue
                summed = reader.summed(row)
                if self.first_looks:
                    own = reader.signed(row).words[unmarked(reader, row, marks[image])]
                    kept = np.isin(summed.words, own)
                    summed = Signed(summed.words[kept], summed.signatures[kept])
                ids.append(image)
                queries.append(asmk.within_budget(summed, idf, self.searched_images, self.postings))
        write_record(folder, asmk.invert(queries, idf), ids=np.array(ids, np.int32))


class Candidates(NamedTuple):
    """For each of q queries, its best images within one segment. A score of 0 ends a row."""

    queries: Int32Array  # (q,) ids
    found: Int32Array  # (q, count) ids
    scores: Float32Array  # (q, count)
    leading: BoolArray  # (q, count): whether each leads its family of near-copies


class FindCandidates(Task):
    step = "graph/candidates"
    segment: Output
    queries: Output  # of `InvertQueries`
    idf: Output
    count: int
    by_family: bool  # not in a second look, since a heavy mark makes one family of all its images
    directory: Output = unkeyed()
    images: int = unkeyed()

    @property
    def weight(self) -> int:
        return self.images

    def write(self, store: Store, folder: Path) -> None:
        theirs, ours = store.arrays(self.segment), store.arrays(self.queries)
        ids, queries = theirs["ids"], ours["ids"]
        index, alive = (
            read_record(theirs, asmk.InvertedFile),
            Directory(store, self.directory).alive,
        )
        index = index._replace(norms=frozen(index.norms * alive[ids]))
        idf = store.arrays(self.idf)["idf"]
        table = asmk.score_many(index, read_record(ours, asmk.InvertedFile), idf)
        _, query_rows, own_columns = np.intersect1d(queries, ids, return_indices=True)
        table[query_rows, own_columns] = 0  # no image is its own candidate

        each_alone = frozen(np.arange(len(ids), dtype=np.int32))
        leaders = theirs["leaders"] if self.by_family else each_alone
        found = np.zeros((len(queries), self.count), np.int32)
        scores, leading = np.zeros(found.shape, np.float32), np.zeros(found.shape, bool)
        for row, similarities in enumerate(table):
            chosen, similarity = varied(similarities, leaders, self.count)
            found[row, : len(chosen)], scores[row, : len(chosen)] = ids[chosen], similarity
            leading[row, : len(chosen)] = leaders[chosen] == chosen
        write_record(folder, Candidates(queries, found, scores, leading))
