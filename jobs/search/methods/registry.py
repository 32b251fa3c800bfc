"""The ranking methods: each scores the collection against a query."""

from collections.abc import Callable

from cbir.jobs.search.methods import by_words
from cbir.jobs.search.methods.by_vectors import rank_vectors
from cbir.jobs.search.query import Query
from cbir.jobs.snapshot import Snapshot
from cbir.ranking import Ranking
from cbir.recipe import Recipe
from cbir.spatial.verification import Fit
from cbir.vocabulary.signatures import Signed
from cbir.words import asmk


def rank_asmk(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    return asmk_ranking(snapshot, query.residuals.summed(), count)


def asmk_ranking(snapshot: Snapshot, words: Signed, count: int) -> Ranking:
    scores = snapshot.by_id(lambda segment: asmk.score(segment.inverted, words, snapshot.idf))
    return by_words.best_of(scores * snapshot.directory.alive, count)


RANKERS: dict[str, Callable[[Snapshot, Query, Recipe, int], Ranking]] = {
    "asmk": rank_asmk,
    "bow": by_words.rank_bow,
    "gvp": by_words.rank_gvp,
    "fsf-gvp": by_words.rank_fsf_gvp,
    "vlad": rank_vectors,
    "object-bank": rank_vectors,
}
# The expansions that ask again, with a query made from the verified results.
REQUERIES: dict[str, Callable[[Snapshot, Query, Recipe, dict[int, Fit], int], Ranking]] = {
    "average": by_words.expand_average,
    "discriminative": by_words.expand_discriminative,
}
