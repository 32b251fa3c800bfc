"""Image vectors of any variant from features that were extracted once, scored in memory."""

from functools import cache
from typing import NamedTuple

import numpy as np

import cbir
from cbir.jobs.build.model.sampling import mini_batch_kmeans
from cbir.jobs.evaluate import ground_truth
from cbir.jobs.search.query import Query
from cbir.metrics import average_precision
from cbir.options import PRESETS, Options
from cbir.vectors.aggregation import learn_aggregator
from cbir.vectors.pca import learn_reduction
from cbir.vectors.vlad import normalised


def variant(preset="default", **changes):
    return Options().updated(PRESETS[preset] | {f"vlad.{k}": v for k, v in changes.items()}).vlad


class Vectors(NamedTuple):
    training: np.ndarray
    images: np.ndarray
    queries: np.ndarray

    def reduced(self, options):
        reduction = learn_reduction(self.training, options.dimensions, options.whitening)
        return Vectors(*(reduction.apply(part, options.final_power) for part in self))


class Lab:
    """One trial: its collection and queries, and the images that models are trained on."""

    def __init__(self, workspace, paths, training, gt=None):
        collection = cbir.open(workspace)
        snapshot = collection.snapshot
        known = ground_truth.Known(snapshot.manifest.plan.images, paths)

        def descriptors(path):
            reader, row = snapshot.directory.home(snapshot.directory.ids[path])
            return reader.descriptors[reader.spans()[row]]

        self.paths, self.is_oxford = paths, gt is not None
        self.cases = (
            ground_truth.oxford(known, str(gt)) if gt else ground_truth.ukbench(known, None)
        )
        queries = [
            Query.of(snapshot, case.place, case.box).features.descriptors for case in self.cases
        ]
        self.sets = [*map(descriptors, training)], [*map(descriptors, paths)], queries
        self.sample = self._sample(self.sets[0])
        self.same = paths == training
        self._blocks = cache(self._aggregated)

    @staticmethod
    def _sample(images):
        rows = np.concatenate(images)
        return rows[np.random.default_rng(0).choice(len(rows), 2**16, replace=False)]

    def _aggregated(self, options, adapt):
        model = learn_aggregator(self.sample, options, mini_batch_kmeans)
        own = model.adapted(self._sample(self.sets[1])) if adapt else model
        images, queries = (np.array([own.aggregate(d, options) for d in s]) for s in self.sets[1:])
        if self.same:
            return images, images, queries
        return np.array([model.aggregate(d, options) for d in self.sets[0]]), images, queries

    def full(self, options, adapt=False):
        """Unit vectors before PCA. Variants that differ only after the summing share the sums."""
        summing = ("kind", "centres", "rotation", "descriptor_dimensions", "residual_norm")
        shared = variant(**{name: getattr(options, name) for name in summing})
        return Vectors(*(normalised(part, options) for part in self._blocks(shared, adapt)))

    def reduced(self, options, adapt=False):
        return self.full(options, adapt).reduced(options)

    def scores(self, rankings):
        """Each query's AP, or its views in the first four, from rows of the collection."""
        lists = ([self.paths[row] for row in ranking] for ranking in rankings)
        pairs = zip(self.cases, lists, strict=True)
        if self.is_oxford:
            return np.array([100 * average_precision(r, c.positives, c.junk) for c, r in pairs])
        return np.array([len(case.positives.intersection(ranked[:4])) for case, ranked in pairs])

    def by_cosine(self, vectors):
        return self.scores(np.argsort(-vectors.queries @ vectors.images.T, axis=1))
