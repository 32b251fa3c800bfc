"""Dropping the candidates whose thumbnails plainly differ, so that few originals are read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cbir.arrays import FloatArray
from cbir.jobs.duplicates.subjects import Subject, grey_of, shrunk, thumbnail_of
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.copies.alignment import Raster
from cbir.spatial.copies.comparison import glance
from cbir.spatial.copies.sets import Link

_SIDE = 128  # pixels: halving a thumbnail hides its own compression
_SAME_GUESS = 0.05  # transforms that differ by less lead to one alignment


class Pair(NamedTuple):
    one: int
    other: int
    guesses: list[FloatArray]  # transforms, from different sources


class Screened(NamedTuple):
    distance: float
    link: Link


def pairs_of(links: Iterable[Link]) -> list[Pair]:
    """Each pair of pictures once, with the lower id first."""
    guesses: defaultdict[tuple[int, int], list[FloatArray]] = defaultdict(list)
    for one, other, transform in links:
        if one > other:
            one, other, transform = other, one, np.linalg.inv(transform)
        known = guesses[one, other]
        if one != other and all(np.abs(transform - each).max() > _SAME_GUESS for each in known):
            known.append(transform)
    return [Pair(*ends, found) for ends, found in sorted(guesses.items()) if found]


def screen(
    snapshot: Snapshot, subjects: Mapping[int, Subject], pairs: Sequence[Pair]
) -> list[Screened]:
    @lru_cache(len(subjects))
    def small(picture: int) -> Raster:
        grey = grey_of(thumbnail_of(snapshot, subjects[picture]))
        return Raster(shrunk(grey, _SIDE), subjects[picture].size)

    passed = []
    for one, other, guesses in pairs:
        glances = (glance(small(one), small(other), guess) for guess in guesses)
        if best := min(filter(None, glances), key=lambda each: each.distance, default=None):
            passed.append(Screened(best.distance, Link(one, other, best.transform)))
    return passed
