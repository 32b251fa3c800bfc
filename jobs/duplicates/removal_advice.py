"""From what the pictures show to what is safe to do with their files."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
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
    def redundant(self) -> bool:
        """Equal bytes prove it even of absent files; but not of the only one that is left."""
        return self.member.redundant and self.file.state in (self.first.state, "absent")

    @property
    def removable(self) -> bool:
        return self.redundant and self.first.state == self.file.state == "unchanged"


def advise(judged: Sequence[Judged]) -> Advice:
    rows = [list(_rows(each)) for each in judged]
    flat = [row for some in rows for row in some]
    # Against other images, a file can be a copy in several sets, and be the first of one too.
    spare = {row.file.presence.route[0] for row in flat if row.removable}
    kept = [each.first for each in judged]
    kept += [row.file for row in flat if row.file.presence.route[0] not in spare]
    needed = {entry for file in kept for entry in file.presence.route}

    sets = [
        DuplicateSet(each.first.path, tuple(_copy(row, needed) for row in some), each.thumbnail)
        for each, some in zip(judged, rows, strict=True)
        if some
    ]
    gone = [row for row in flat if row.removable and row.file.presence.route[0] not in needed]
    return Advice(sorted(sets, key=lambda each: (-len(each.copies), each.first)), _freed(gone))


def _rows(judged: Judged) -> Iterator[_Row]:
    rows = (_Row(judged.first, member, file) for member in judged.members for file in member.files)
    yield from sorted(rows, key=lambda row: row.file.path)


def _copy(row: _Row, needed: set[Hashable]) -> Copy:
    member, file = row.member, row.file
    earliest = min(twin.path for twin in member.files) if member.kind != SAME_BYTES else file.path
    free = file.presence.route[0] not in needed
    return Copy(
        file.path,
        member.kind,
        member.overlap,
        same_as=None if earliest == file.path else earliest,
        redundant=row.redundant and (free or file.state == "absent"),
        keep=not (row.removable and free),
        confirmed=member.confirmed,
    )


def _freed(gone: Sequence[_Row]) -> int:
    """A symbolic link holds no bytes, and a file's go only with the last of its hard links."""
    names: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
    sizes = {}
    for _, member, file in gone:
        route, storage, count, _ = file.presence
        if len(route) == 1:
            names[storage].add(route[0])
            if len(names[storage]) >= count:
                sizes[storage] = member.file_size
    return sum(sizes.values())
