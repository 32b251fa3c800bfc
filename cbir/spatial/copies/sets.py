"""Gathering pictures into sets of copies, with few comparisons.

Each set has a first picture, its best, and every other is a copy of that one: so a slow pan is not
one set. Sets are joined by comparing their firsts, so n copies cost about n comparisons.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cbir.arrays import FloatArray
from cbir.spatial.copies.comparison import Comparison

_PATIENCE = 3  # failures, nearest first, after which a picture is taken for one of many alike


class Link(NamedTuple):
    """Two pictures that may be copies."""

    one: int
    other: int
    transform: FloatArray


class CopySet(NamedTuple):
    first: int
    copies: dict[int, Comparison]  # of the first with each


Compare = Callable[[Link], Comparison | None]
# A key by which the better of two copies sorts first, given a picture and its `Traits.faults`.
Rank = Callable[[int, tuple[int, ...]], Any]


def gather(links: Sequence[Link], compare: Compare, rank: Rank) -> Iterator[CopySet]:
    """`links` should have the likeliest copies first."""
    known: dict[tuple[int, int], Comparison | None] = {}

    def compared(link: Link) -> Comparison | None:
        if (link.one, link.other) not in known:
            found = known[link.one, link.other] = compare(link)
            known[link.other, link.one] = found and found.reversed()
        return known[link.one, link.other]

    while links:
        settled = set()
        for first, members in _joined(links, compared, rank).items():
            # Some joined while another picture was the first.
            tried = {n: compared(Link(first, n, to)) for n, to in members.items() if n != first}
            copies = {n: found for n, found in tried.items() if found}
            for form in _filled_in(copies, compared):
                del copies[form]  # to be gathered again, without the blank
            settled |= {first, *copies}
            if copies:
                yield CopySet(first, copies)
        links = [link for link in links if settled.isdisjoint(link[:2])]


def _filled_in(copies: dict[int, Comparison], compare: Compare) -> list[int]:
    """The copies with writing added, if it differs among them: then the first is a blank form."""
    written = [n for n, found in copies.items() if found.written_on]
    for one, other in pairwise(written):
        transform = copies[other].transform @ np.linalg.inv(copies[one].transform)
        if compare(Link(one, other, transform)) is None:
            return written
    return []


def _joined(
    links: Sequence[Link], compare: Compare, rank: Rank
) -> dict[int, dict[int, FloatArray]]:
    """For each set's first picture, the transform from it to each member."""
    first_of = {picture: picture for link in links for picture in link[:2]}
    sets: dict[int, dict[int, FloatArray]] = {picture: {picture: np.eye(3)} for picture in first_of}
    failures: Counter[int] = Counter()
    failed: set[frozenset[int]] = set()
    count = None
    while count != len(sets):  # a new first may match a set that the old one did not
        count = len(sets)
        for one, other, transform in links:
            a, b = first_of[one], first_of[other]
            if a == b or {a, b} in failed or min(failures[a], failures[b]) >= _PATIENCE:
                continue
            found = compare(Link(a, b, np.linalg.inv(sets[b][other]) @ transform @ sets[a][one]))
            if found is None:
                failed.add(frozenset((a, b)))
                failures.update((a, b))
                continue
            if rank(b, found.second.faults()) < rank(a, found.first.faults()):
                a, b, found = b, a, found.reversed()
            for member, to_member in sets.pop(b).items():
                sets[a][member], first_of[member] = to_member @ found.transform, a
    return sets
