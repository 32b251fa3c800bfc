"""The ranking methods: each scores the collection against a query."""

from collections.abc import Callable

import numpy as np

from cbir import asmk
from cbir.jobs import by_words
from cbir.jobs.query import Query
from cbir.jobs.snapshot import Snapshot
from cbir.ranking import Ranking, best
from cbir.recipe import Recipe
from cbir.reduction import Reduction
from cbir.storage.records import read_record
from cbir.verification import Fit
from cbir.vlad import vlad

_RESCORED = 200  # of the nearest PQ codes, by their uncompressed vectors


def rank_asmk(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    words = query.residuals.summed()
    scores = snapshot.by_id(lambda segment: asmk.score(segment.inverted, words, snapshot.idf))
    return by_words.best_of(scores * snapshot.directory.alive, count)


def rank_vlad(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    from cbir import pq

    full = vlad(query.features.descriptors, snapshot.vlad["centres"], snapshot.options.vlad.power)
    vector = read_record(snapshot.vlad, Reduction).apply(full)
    ids, _ = pq.search(snapshot.faiss, vector, max(count, _RESCORED))
    scores = snapshot.directory.vectors(ids).reshape(-1, len(vector)) @ vector
    return best(ids, scores, count, above=-np.inf)


RANKERS: dict[str, Callable[[Snapshot, Query, Recipe, int], Ranking]] = {
    "asmk": rank_asmk,
    "bow": by_words.rank_bow,
    "gvp": by_words.rank_gvp,
    "fsf-gvp": by_words.rank_fsf_gvp,
    "vlad": rank_vlad,
}
# The expansions that ask again, with a query made from the verified results.
REQUERIES: dict[str, Callable[[Snapshot, Query, Recipe, dict[int, Fit], int], Ranking]] = {
    "average": by_words.expand_average,
    "discriminative": by_words.expand_discriminative,
}
