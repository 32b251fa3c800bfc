"""Ranking by one vector an image: the FAISS index, the object bank, and reciprocal neighbours."""

from collections.abc import Callable

import numpy as np

from cbir.arrays import AnyArray, FloatArray, IntArray
from cbir.jobs.search.query import Query
from cbir.jobs.snapshot import Snapshot
from cbir.ranking import Ranking, best, reranked
from cbir.recipe import Recipe
from cbir.vectors import object_bank, reciprocal
from cbir.vectors.aggregation import full_vectors

_BANK_SHORTLIST, _RECIPROCAL_SHORTLIST = 1000, 500


def rank_vectors(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    from cbir.vectors import pq

    options = snapshot.options.vlad
    full = full_vectors([query.features.descriptors], snapshot.aggregator, options)
    vector = snapshot.reduction.apply(full, options.final_power)[0]

    steps: list[tuple[int, Callable[[AnyArray], FloatArray]]] = [
        (recipe.rescore, lambda v: v @ vector)
    ]
    if recipe.method == "object-bank":
        steps += [(_BANK_SHORTLIST, lambda v: object_bank.similarities(vector, v, snapshot.bank))]
    if recipe.expand == "reciprocal":
        k = recipe.reciprocal_k
        steps += [(_RECIPROCAL_SHORTLIST, lambda v: reciprocal.similarities(vector, v, k))]
    wanted = max(count, *(length for length, _ in steps))
    ids, scores, decoded = pq.search(snapshot.faiss, vector, wanted)
    rows = dict(zip(ids.tolist(), range(len(ids)), strict=True))

    def vectors(images: IntArray) -> FloatArray:
        if recipe.rescore:
            return snapshot.directory.vectors(images)
        return decoded[[rows[image] for image in images.tolist()]]

    ranking = best(ids, scores, wanted, above=-np.inf)
    for length, similarities in steps:
        if len(head := ranking.images[:length]):
            ranking = reranked(ranking, similarities(vectors(head)))
    return Ranking(ranking.images[:count], ranking.scores[:count])
