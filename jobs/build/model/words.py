"""Learning the vocabulary tree: its top level, and then the cells below as tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.jobs.build.model import sampling
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.storage.workspace.array_files import starts_of
from cbir.storage.workspace.contents.array_records import (
    read_record,
    read_tree,
    write_record,
    write_tree,
)
from cbir.storage.workspace.contents.descriptors import read_descriptors
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store
from cbir.vectors.vlad import KMeans
from cbir.vocabulary.nearest import Level, nearest
from cbir.vocabulary.projection import Projection, learn_projection
from cbir.vocabulary.signatures import make_pivots
from cbir.vocabulary.tree import grow, side_by_side


def top_level(build: Build, sample: sampling.Sample) -> Task:
    plain_sift = build.options.vocabulary.descriptor == "sift"
    return LearnTop(sample.parts, sample.shape.branches, plain_sift, sample.kmeans)


def learn_vocabulary(build: Build, sample: sampling.Sample) -> Output:
    top = build.run_one("train centres", top_level(build, sample))
    parts = build.run("train sort", "parts", [SortByCell(part, top) for part in sample.parts])
    sizes = np.sum([part.summary_as(Sorted).sizes for part in parts], axis=0)
    words_a_point = sample.shape.words / int(sizes.sum())
    used = np.flatnonzero(sizes)
    tasks = [
        GrowCells(cells.tolist(), parts, top, words_a_point, sample.shape.levels - 1)
        for cells in np.array_split(used, min(len(parts), len(used)))
    ]
    subtrees = build.run("train words", "cells", tasks)
    return build.run_one("train tree", JoinTree(top, used.tolist(), subtrees))


class LearnTop(Task):
    step = "train/top"
    sample: Sequence[Output]
    branches: int
    plain_sift: bool
    kmeans: KMeans = unkeyed()

    def write(self, store: Store, folder: Path) -> None:
        descriptors = sampling.head(store, self.sample)
        projection = learn_projection(descriptors, self.plain_sift)
        centres = self.kmeans(projection.apply(descriptors), self.branches)
        write_record(folder, projection, centres=centres)


class Sorted(NamedTuple):
    sizes: list[int]  # descriptors in each top-level cell


class SortByCell(Task):
    """Order a part of the sample by top-level cell, so that a cell's task reads just its rows."""

    step = "train/sorted"
    part: Output
    top: Output

    def write(self, store: Store, folder: Path) -> Sorted:
        model, descriptors = store.arrays(self.top), read_descriptors(store, self.part)
        cells = nearest(read_record(model, Projection).apply(descriptors), model["centres"])
        write_record(folder, descriptors=descriptors[np.argsort(cells, kind="stable")])
        return Sorted(np.bincount(cells, minlength=len(model["centres"])).tolist())


class GrowCells(Task):
    """The subtrees below some top-level cells."""

    step = "train/cells"
    cells: list[int]
    sorted_parts: Sequence[Output]
    top: Output
    words_a_point: float
    levels: int

    @property
    def weight(self) -> int:
        return len(self.cells)

    def write(self, store: Store, folder: Path) -> None:
        projection = read_record(store.arrays(self.top), Projection)
        parts = [
            (store.arrays(part), starts_of(part.summary_as(Sorted).sizes))
            for part in self.sorted_parts
        ]
        subtrees = []
        for cell in self.cells:
            rows = [part.rows("descriptors", *starts[cell : cell + 2]) for part, starts in parts]
            points = projection.apply(np.concatenate(rows))
            rng = np.random.default_rng(cell)
            grown = grow(points, self.words_a_point * len(points), self.levels, rng)
            subtrees.append([Level.of(level) for level in grown])
        tree = side_by_side(subtrees)
        write_tree(folder, tree, pivots=make_pivots(tree[-1].centres, projection.rotation))


class Tree(NamedTuple):
    words: int


class JoinTree(Task):
    step = "train/vocabulary"
    top: Output
    used_cells: list[int]
    subtrees: Sequence[Output]

    def write(self, store: Store, folder: Path) -> Tree:
        model, parts = store.arrays(self.top), [store.arrays(part) for part in self.subtrees]
        top = Level.of([model["centres"][self.used_cells]])
        below = side_by_side([read_tree(part) for part in parts])
        pivots = np.concatenate([part["pivots"] for part in parts])
        write_tree(folder, [top, *below], read_record(model, Projection), pivots=pivots)
        return Tree(len(pivots))
