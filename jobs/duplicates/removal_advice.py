"""From what the pictures show to what is safe to do with their files."""

from collections import defaultdict
from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

from cbir.jobs.duplicates.judging import Judged, Member
from cbir.jobs.duplicates.originals import Checked
from cbir.jobs.duplicates.results import SAME_BYTES, Copy, DuplicateSet


class Advice(NamedTuple):
    sets: list[DuplicateSet]  # largest first
    freed_bytes: int


class _Row(NamedTuple):
    """One file of a copy."""

    first: Checked
    member: Member
    file: Checked

    @property
    def entry(self) -> Hashable:
        return self.file.presence.entry

    @property
    def is_redundant(self) -> bool:
        """Equal bytes prove it even of absent files; but not of the only one that is left."""
        return self.member.redundant and self.file.state in (self.first.state, "absent")

    @property
    def is_replaceable(self) -> bool:
        """Whether the first would do in its place, and is surely there and another file."""
        services = self.first.presence.service, self.file.presence.service
        may_be_the_first = self.member.kind == SAME_BYTES and services[0] != services[1]
        both_there = self.first.state == self.file.state == "unchanged"
        return self.is_redundant and both_there and not may_be_the_first

    def can_delete(self, needed: Set[Hashable]) -> bool:
        return self.is_replaceable and self.entry not in needed


def advise(judged: Sequence[Judged]) -> Advice:
    by_set = [_rows(each) for each in judged]
    rows = [row for own in by_set for row in own]
    needed = _needed_entries([each.first for each in judged], rows)
    sets = [
        DuplicateSet(each.first.path, tuple(_copy(row, needed) for row in own), each.thumbnail)
        for each, own in zip(judged, by_set, strict=True)
        if own
    ]
    sets.sort(key=lambda each: (-len(each.copies), each.first))
    return Advice(sets, _freed_bytes([row for row in rows if row.can_delete(needed)]))


def _rows(judged: Judged) -> list[_Row]:
    rows = (_Row(judged.first, member, file) for member in judged.members for file in member.files)
    return sorted(rows, key=lambda row: row.file.path)


def _needed_entries(firsts: list[Checked], rows: list[_Row]) -> set[Hashable]:
    """All that the files which stay rest on: themselves, and whatever they link to.

    Against other images, a file can be a copy in several sets, and be the first of one too.
    """
    replaceable = {row.entry for row in rows if row.is_replaceable}
    staying = firsts + [row.file for row in rows if row.entry not in replaceable]
    return {entry for file in staying for entry in file.presence.route}


def _copy(row: _Row, needed: Set[Hashable]) -> Copy:
    member, file = row.member, row.file
    earliest = min(twin.path for twin in member.files) if member.kind != SAME_BYTES else file.path
    return Copy(
        file.path,
        member.kind,
        member.overlap,
        same_as=None if earliest == file.path else earliest,
        redundant=row.can_delete(needed) or (row.is_redundant and file.state == "absent"),
        keep=not row.can_delete(needed),
        confirmed=member.confirmed,
    )


def _freed_bytes(deleted: Sequence[_Row]) -> int:
    """A symbolic link holds no bytes, and a file's go only with the last of its hard links."""
    names: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    sizes = {}
    for row in deleted:
        presence = row.file.presence
        if not presence.is_link:
            names[presence.storage].add(row.entry)
            if len(names[presence.storage]) >= presence.names:
                sizes[presence.storage] = row.member.file_size
    return sum(sizes.values())
