"""On a worker: comparing the originals of the candidates that are left."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from cbir.jobs.duplicates.originals import MOST_PIXELS, Checked, Originals
from cbir.jobs.duplicates.results import SAME_BYTES
from cbir.jobs.duplicates.subjects import Subject, stand_in
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.copies.comparison import Comparison, compare, glance
from cbir.spatial.copies.sets import Link, gather

_PREVIEW_PIXELS = 0.5e6  # enough to tell most of a burst apart, at a fraction of the cost
_PREVIEWED = 3e6  # pixels from which that is worth a second decoding


class Member(NamedTuple):
    """Files that have the same bytes, and how they compare with the first of their set."""

    files: list[Checked]
    file_size: int
    kind: str
    overlap: float
    redundant: bool
    confirmed: bool


class Judged(NamedTuple):
    first: Checked
    members: list[Member]
    thumbnail: bytes | None = None  # of a first that is not indexed


class Verdicts(NamedTuple):
    sets: list[Judged]
    doubtful: list[Checked]  # absent or changed


def judge_within(
    snapshot: Snapshot, subjects: Mapping[int, Subject], links: Sequence[Link]
) -> Verdicts:
    """`links`, nearest first, include every one that any of `subjects` has."""
    judge = _Judge(snapshot, subjects)
    copies = dict(gather(links, judge.compare, judge.rank))
    taken = {picture for each in copies.values() for picture in each}
    sets = []
    for picture in subjects.keys() - taken:
        if files := judge.files(picture):
            same = Member(files[1:], subjects[picture].file_size, SAME_BYTES, 1.0, True, True)
            sets.append(Judged(files[0], [same, *judge.members(picture, copies.get(picture, {}))]))
    return Verdicts(sets, judge.doubtful())


def judge_across(
    snapshot: Snapshot, subjects: Mapping[int, Subject], links: Sequence[Link]
) -> Verdicts:
    """Each of `links` leads from an image outside the collection to one in it."""
    judge = _Judge(snapshot, subjects)
    members: dict[int, list[Member]] = {link.one: [] for link in links}
    for link in links:
        ours = subjects[link.other]
        if ours.checksum == subjects[link.one].checksum:
            same = Member(judge.files(link.other), ours.file_size, SAME_BYTES, 1.0, True, True)
            members[link.one].append(same)
        elif found := judge.compare(link):
            members[link.one] += judge.members(link.one, {link.other: found})
    sets = [
        Judged(files[0], theirs, subjects[outsider].thumbnail)
        for outsider, theirs in members.items()
        if (files := judge.files(outsider))
    ]
    return Verdicts(sets, judge.doubtful())


class _Judge:
    def __init__(self, snapshot: Snapshot, subjects: Mapping[int, Subject]) -> None:
        self._snapshot, self._subjects = snapshot, subjects
        largest = max(prod(subject.size) for subject in subjects.values())
        self._originals = Originals(min(largest, MOST_PIXELS))
        self._holds_more: dict[int, bool] = {}
        self._confirmed: set[frozenset[int]] = set()

    def files(self, picture: int) -> list[Checked]:
        """Those that still have the picture, as far as is known."""
        checked = self._originals.checked(self._subjects[picture])
        return [file for file in checked if file.state != "changed"]

    def doubtful(self) -> list[Checked]:
        files = (f for subject in self._subjects.values() for f in self._originals.checked(subject))
        return [file for file in files if file.state != "unchanged"]

    def compare(self, link: Link) -> Comparison | None:
        pair, transform = [self._subjects[link.one], self._subjects[link.other]], link.transform
        if min(prod(subject.size) for subject in pair) > _PREVIEWED:
            one, other = (self._originals.load(subject, _PREVIEW_PIXELS) for subject in pair)
            if one and other and not glance(one.raster, other.raster, transform):
                return None
        one, other = (self._originals.load(subject, MOST_PIXELS) for subject in pair)
        if one and other:
            self._holds_more |= {link.one: one.holds_more, link.other: other.holds_more}
            self._confirmed.add(frozenset(link[:2]))
            return compare(one.raster, other.raster, transform)
        if not (self.files(link.one) and self.files(link.other)):
            return None
        ours, theirs = (stand_in(self._snapshot, subject) for subject in pair)
        return compare(ours, theirs, transform)

    def rank(self, picture: int, faults: tuple[int, ...]) -> Any:
        """Where the pixels do not tell, an edit is younger than its original, and often smaller."""
        subject = self._subjects[picture]
        file = self._originals.checked(subject)[0]
        plain = not self._holds_more.get(picture)
        age = file.presence.modified
        return file.state != "unchanged", faults, plain, age, -subject.file_size, file.path

    def members(self, first: int, copies: Mapping[int, Comparison]) -> Iterator[Member]:
        for picture, found in copies.items():
            confirmed = frozenset((first, picture)) in self._confirmed
            yield Member(
                self.files(picture),
                self._subjects[picture].file_size,
                found.kind,
                round(found.first.shown, 2),
                confirmed and found.redundant and not self._holds_more[picture],
                confirmed,
            )
