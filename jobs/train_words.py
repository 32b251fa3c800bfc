"""Learning the vocabulary tree: its top level, and then the cells below as tasks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbir import vocabulary
from cbir.jobs import sampling
from cbir.jobs.tasks import Build, Task, task
from cbir.nearest import Level, nearest
from cbir.projection import Projection, learn_projection
from cbir.signatures import make_pivots
from cbir.storage.descriptors import read_descriptors
from cbir.storage.outputs import Output
from cbir.storage.records import read_record, read_tree, write_record, write_tree
from cbir.storage.store import Store
from cbir.vlad import KMeans


def top_level(build: Build, sample: sampling.Sample) -> Task:
    plain = build.options.vocabulary.descriptor == "sift"
    return task("train/top", _top, sample.parts, sample.shape.branches, plain, kmeans=sample.kmeans)


def learn_vocabulary(build: Build, sample: sampling.Sample) -> Output:
    shape, parts = sample.shape, sample.parts
    top = build.run_one("train centres", top_level(build, sample))
    sorted_parts = build.run(
        "train sort", "parts", [task("train/sorted", _sort, part, top) for part in parts]
    )
    sizes = np.sum([part.summary["sizes"] for part in sorted_parts], axis=0)
    words_a_point = shape.words / int(sizes.sum())
    used = np.flatnonzero(sizes)
    groups = [group.tolist() for group in np.array_split(used, min(len(parts), len(used)))]
    common = sorted_parts, top, words_a_point, shape.levels - 1
    tasks = [task("train/cells", _cells, cells, *common, weight=len(cells)) for cells in groups]
    subtrees = build.run("train words", "cells", tasks)
    return build.run_one(
        "train tree", task("train/vocabulary", _join, top, used.tolist(), subtrees)
    )


def _top(
    store: Store, folder: Path, parts: Sequence[Output], branches: int, plain: bool, kmeans: KMeans
) -> None:
    descriptors = sampling.head(store, parts)
    projection = learn_projection(descriptors, plain)
    centres = kmeans(projection.apply(descriptors), branches)
    write_record(folder, projection, centres=centres)


def _sort(store: Store, folder: Path, part: Output, top: Output) -> dict[str, Any]:
    """Order a part of the sample by top-level cell, so that a cell's task reads just its rows."""
    model, descriptors = store.arrays(top), read_descriptors(store, part)
    cells = nearest(read_record(model, Projection).apply(descriptors), model["centres"])
    write_record(folder, descriptors=descriptors[np.argsort(cells, kind="stable")])
    return {"sizes": np.bincount(cells, minlength=len(model["centres"])).tolist()}


def _cells(
    store: Store,
    folder: Path,
    cells: list[int],
    parts: Sequence[Output],
    top: Output,
    words_a_point: float,
    levels: int,
) -> None:
    projection = read_record(store.arrays(top), Projection)
    sources = [(store.arrays(part), np.cumsum([0, *part.summary["sizes"]])) for part in parts]
    subtrees = []
    for cell in cells:
        rows = [arrays.rows("descriptors", *starts[cell : cell + 2]) for arrays, starts in sources]
        points = projection.apply(np.concatenate(rows))
        rng = np.random.default_rng(cell)
        grown = vocabulary.grow(points, words_a_point * len(points), levels, rng)
        subtrees.append([Level.of(level) for level in grown])
    tree = vocabulary.side_by_side(subtrees)
    write_tree(folder, tree, pivots=make_pivots(tree[-1].centres, projection.rotation))


def _join(
    store: Store, folder: Path, top: Output, used: list[int], subtrees: Sequence[Output]
) -> dict[str, Any]:
    model, parts = store.arrays(top), [store.arrays(subtree) for subtree in subtrees]
    tree = [Level.of([model["centres"][used]]), *vocabulary.side_by_side([*map(read_tree, parts)])]
    pivots = np.concatenate([part["pivots"] for part in parts])
    write_tree(folder, tree, read_record(model, Projection), pivots=pivots)
    return {"words": len(pivots)}
