"""The ranking methods: each scores the collection against a query."""

from collections.abc import Callable

import numpy as np

from cbir import asmk
from cbir.jobs.query import Query
from cbir.jobs.snapshot import Snapshot
from cbir.ranking import Ranking, best
from cbir.reduction import Reduction
from cbir.storage.records import read_record
from cbir.vlad import vlad

_RESCORED = 200  # of the nearest PQ codes, by their uncompressed vectors


def rank_asmk(snapshot: Snapshot, query: Query, count: int) -> Ranking:
    words = query.residuals.summed()
    ids = np.concatenate([segment.ids for segment in snapshot.segments])
    scores = np.concatenate(
        [asmk.score(s.inverted, words, snapshot.idf) for s in snapshot.segments]
    )
    return best(ids, scores * snapshot.directory.alive[ids], count)


def rank_vlad(snapshot: Snapshot, query: Query, count: int) -> Ranking:
    from cbir import pq

    full = vlad(query.features.descriptors, snapshot.vlad["centres"], snapshot.options.vlad.power)
    vector = read_record(snapshot.vlad, Reduction).apply(full)
    ids, _ = pq.search(snapshot.faiss, vector, max(count, _RESCORED))
    scores = snapshot.directory.vectors(ids).reshape(-1, len(vector)) @ vector
    return best(ids, scores, count, above=-np.inf)


RANKERS: dict[str, Callable[[Snapshot, Query, int], Ranking]] = {
    "asmk": rank_asmk,
    "vlad": rank_vlad,
}
