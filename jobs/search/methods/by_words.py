"""Ranking by words: BoW with or without augmentation, visual phrases, and query expansion."""

import numpy as np

from cbir.arrays import BoolArray, Float64Array, FloatArray
from cbir.jobs.search.query import Query
from cbir.jobs.snapshot import Snapshot
from cbir.ranking import Ranking, best
from cbir.recipe import Recipe
from cbir.spatial.verification import MATCH_INLIERS, Fit
from cbir.words import augmentation, bow, expansion, gvp

_FREQUENCY_POWER = 0.1  # in FSF-GVP's score; the paper joins the two parts without saying how


def rank_bow(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    return best_of(_cosines(snapshot, _vector(snapshot, query), recipe), count)


def rank_gvp(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    return best_of(_phrase_scores(snapshot, query, recipe, snapshot.directory.alive), count)


def rank_fsf_gvp(snapshot: Snapshot, query: Query, recipe: Recipe, count: int) -> Ranking:
    words = gvp.frequent_words(query.placed.words, snapshot.idf, recipe.fsf_words)
    counts = snapshot.by_id(lambda segment: gvp.frequencies(segment.occurrences, words))
    passed = snapshot.directory.alive & (counts >= recipe.fsf_threshold)
    frequency = counts * passed * snapshot.word_norms
    wanted = max(1, int(np.ceil(recipe.fsf_images * passed.sum())))
    chosen = np.zeros(len(passed), bool)
    chosen[best_of(frequency, wanted).images] = True
    frequency /= max(frequency.max(), 1e-30)
    joined = _phrase_scores(snapshot, query, recipe, chosen) * frequency**_FREQUENCY_POWER
    # The images with no phrase, and those that GVP never saw, follow by their frequency.
    return best_of(
        np.where(joined, joined, frequency * joined[joined > 0].min(initial=1) / 2), count
    )


def expand_average(
    snapshot: Snapshot, query: Query, recipe: Recipe, fits: dict[int, Fit], count: int
) -> Ranking:
    vector = expansion.average(_positives(snapshot, query, fits, expansion.AVERAGE_RESULTS))
    return best_of(_cosines(snapshot, vector, recipe), count)


def expand_discriminative(
    snapshot: Snapshot, query: Query, recipe: Recipe, fits: dict[int, Fit], count: int
) -> Ranking:
    positives = _positives(snapshot, query, fits, expansion.POSITIVE_RESULTS)
    first = _cosines(snapshot, positives[0], recipe)
    first[list(fits)] = 0
    scored = np.flatnonzero(first)
    # In a small collection the lowest 200 would be all the rest, right answers included.
    wanted = min(expansion.NEGATIVES, len(scored) // 2)
    lowest = best(scored, -first[scored], wanted, above=-np.inf).images
    negatives = [snapshot.directory.words(image) for image in lowest.tolist()]
    vector = expansion.discriminative(positives, negatives, snapshot.idf)
    return best_of(_cosines(snapshot, vector, recipe), count, signed=True)


def best_of(scores: FloatArray, count: int, signed: bool = False) -> Ranking:
    """The best of scores that are given for every id. Zero stands for no evidence."""
    ids = np.flatnonzero(scores)
    return best(ids, scores[ids], count, above=-np.inf if signed else 0)


def _vector(snapshot: Snapshot, query: Query) -> bow.WordVector:
    return bow.tf_idf(query.placed.words, snapshot.idf)


def _cosines(snapshot: Snapshot, vector: bow.WordVector, recipe: Recipe) -> FloatArray:
    """Between `vector` and each id's word vector, augmented as the recipe says."""
    idf, alive = snapshot.idf, snapshot.directory.alive
    scores: FloatArray
    if recipe.augment == "spatial":
        by_cell = np.zeros((len(alive), augmentation.CELLS), np.float32)
        for segment in snapshot.segments:
            augmentation.products_by_cell(segment.occurrences, segment.ids, vector, idf, by_cell)
        scores = augmentation.spatially_augmented(by_cell, snapshot.augmentation)
    else:
        scores = snapshot.by_id(lambda segment: bow.products(segment.occurrences, vector, idf))
        if recipe.augment == "all":
            scores = augmentation.augmented(scores, snapshot.augmentation)
        else:
            scores *= snapshot.word_norms
    cosines: FloatArray = scores * alive * bow.inverse_length(vector.weights)
    return cosines


def _phrase_scores(
    snapshot: Snapshot, query: Query, recipe: Recipe, chosen: BoolArray
) -> Float64Array:
    options, length = snapshot.options.phrases, recipe.phrase_length
    phrases = gvp.phrases(query.placed, snapshot.idf, options)
    scores = np.zeros(len(chosen))
    for segment, norms in zip(snapshot.segments, snapshot.phrase_norms, strict=True):
        images = np.flatnonzero(chosen[segment.ids])
        found = gvp.score(segment.occurrences, phrases, images, length, options)
        scores[segment.ids[images]] = found * norms[images, length - 1]
    normalised: Float64Array = scores * gvp.inverse_roots(phrases, options)[length - 1]
    return normalised


def _positives(
    snapshot: Snapshot, query: Query, fits: dict[int, Fit], most: int
) -> list[bow.WordVector]:
    """The query's vector, and one of what lies in its box for each of the best verified results."""
    vectors = [_vector(snapshot, query)]
    for image in sorted(fits, key=lambda image: -fits[image].inliers)[:most]:
        if fits[image].inliers >= MATCH_INLIERS:
            view = snapshot.directory.view(image)
            inside = expansion.in_box(view.frames, fits[image].transform, query.bounds)
            vectors.append(bow.tf_idf(view.signed.words[inside], snapshot.idf))
    return vectors
