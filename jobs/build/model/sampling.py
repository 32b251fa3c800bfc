"""A random sample of the collection's descriptors, and k-means over it."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, UInt8Array
from cbir.extractor.sift import PACKED_BYTES
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task
from cbir.jobs.chunking import evenly, runs
from cbir.storage.workspace.contents.descriptors import read_descriptors, write_descriptors
from cbir.storage.workspace.contents.shards import feature_count
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.vectors.vlad import KMeans
from cbir.vocabulary.kmeans import kmeans
from cbir.vocabulary.tree import TreeShape, tree_shape

_A_WORD = 12  # descriptors sampled for each word; more did not make search more accurate
_LEAST = 100_000
_THINNEST = 1 / 16  # rather than sample more thinly than this, some shards are not read at all
_A_PART, _MOST_PARTS = 2**16, 64
_HEAD = 2**16  # descriptors that the small models are learned from
_MINI_BATCH = 4096
_SMALL = 500_000  # features: a build of so few would spend a fifth of its time importing dask-ml


class Sample:
    """Drawn when first asked for, in parts that are each shuffled."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._features = feature_count(*build.shards.values())
        self.shape: TreeShape = tree_shape(self._features, build.options.vocabulary)
        self.kmeans: KMeans = mini_batch_kmeans if self._features > _SMALL else lloyd_kmeans

    @cached_property
    def parts(self) -> list[Output]:
        words = 0 if self._build.options.vectors.only else self.shape.words
        wanted = max(words * _A_WORD, _LEAST)
        shards = [shard for shard in self._build.shards.values() if feature_count(shard)]
        shards = shards or list(self._build.shards.values())
        shards = evenly(shards, wanted / max(self._features, 1) / _THINNEST)
        share = min(1, wanted / max(feature_count(*shards), 1))
        count = min(wanted // _A_PART, _MOST_PARTS)
        groups = runs([shard.features for shard in shards], math.ceil(len(shards) / count))
        return self._build.run("train sample", "shards", [Draw(group, share) for group in groups])


class Drawn(NamedTuple):
    rows: int


class Draw(Task):
    step = "train/sample"
    shards: Sequence[Output]
    share: float

    @property
    def weight(self) -> int:
        return len(self.shards)

    def write(self, store: Store, folder: Path) -> Drawn:
        rng = np.random.default_rng(0)
        drawn = []
        for shard in self.shards:
            descriptors = read_descriptors(store, shard)
            drawn.append(descriptors[rng.random(len(descriptors)) < self.share])
        sample = np.concatenate(drawn)
        if not len(sample):  # even a collection of blank images needs a model
            sample = np.zeros((1, PACKED_BYTES), np.uint8)
        write_descriptors(folder, sample[rng.permutation(len(sample))])
        return Drawn(len(sample))


def head(store: Store, parts: Sequence[Output]) -> UInt8Array:
    """A small, shuffled sample of the whole sample."""
    share = _HEAD / sum(part.summary_as(Drawn).rows for part in parts)
    wholes = (read_descriptors(store, part) for part in parts)
    rows = np.concatenate([whole[: 1 + int(share * len(whole))].copy() for whole in wholes])
    return rows[np.random.default_rng(0).permutation(len(rows))]


def lloyd_kmeans(points: Float32Array, count: int) -> Float32Array:
    return kmeans(points, count, np.random.default_rng(0))[0]


def mini_batch_kmeans(points: Float32Array, count: int) -> Float32Array:
    """At most `count` centres for shuffled float32 points.

    Each step needs the one before, so the fit runs within one task rather than across workers.
    """
    import dask
    import dask.array as da
    from dask_ml.wrappers import Incremental
    from sklearn.cluster import MiniBatchKMeans

    count = min(count, len(points))
    blocks = da.from_array(points, chunks=(max(_MINI_BATCH, 3 * count), -1), name=False)
    model = Incremental(
        MiniBatchKMeans(count, random_state=0, n_init=1, compute_labels=False), shuffle_blocks=False
    )
    with dask.config.set(scheduler="synchronous"):
        model.fit(blocks)
    return np.array(model.estimator_.cluster_centers_, np.float32)
