"""Finding copies of one picture, within a collection or between it and another.

Each image, and its mirror image, is searched for on the cluster. Nothing is written or deleted.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.copies import SAME_BYTES, UNEDITED, Likeness, likeness
from cbir.errors import CbirError
from cbir.jit import Array
from cbir.jobs.preflight import connector, listed
from cbir.jobs.probing import Probe, probe_all, stored_small
from cbir.jobs.snapshot import Snapshot
from cbir.jobs.tasks import runs
from cbir.jobs.wording import amount, printable
from cbir.storage.catalogue import Entry
from cbir.storage.locations import Place

if TYPE_CHECKING:
    from distributed import Client

_IMAGES_A_TASK = 64


@dataclass(frozen=True)
class Copy:
    path: str
    kind: str  # its most marked difference from the set's first image
    overlap: float  # the share of that image which it shows
    same_as: str | None = None  # an earlier copy in the set that has the same bytes


@dataclass(frozen=True)
class DuplicateSet:
    first: str  # the largest; or, against other images, the one of those
    copies: tuple[Copy, ...]

    @property
    def images(self) -> list[str]:
        return [self.first, *(copy.path for copy in self.copies)]

    def to_json(self) -> dict[str, Any]:
        return {"images": self.images, "copies": [vars(copy) for copy in self.copies]}


class Duplicates(NamedTuple):
    sets: list[DuplicateSet]
    unjudged: list[str]  # with too few features: only their byte-for-byte copies are found
    unreadable: list[str]


def duplicates(
    snapshot: Snapshot,
    against: Place | None = None,
    *,
    workers: int | None = None,
    cluster: Place | None = None,
    client: "Client | None" = None,
    progress: bool | Callable[[int], None] = True,
) -> Duplicates:
    snapshot.require_local_features("Finding duplicates")
    reporter, directory = Progress(progress), snapshot.directory
    ours, listing = (
        np.flatnonzero(directory.alive).tolist(),
        None if against is None else listed(against),
    )
    entries = (
        [Entry(n, p, *listing.files[p], "") for n, p in enumerate(sorted(listing.files))]
        if listing
        else []
    )
    given: Sequence[Any] = entries or ours
    probe = partial(probe_all, snapshot.store, snapshot.manifest, listing.root if listing else None)
    pieces = [Piece(partial(probe, run), len(run)) for run in runs(given, _IMAGES_A_TASK)]
    connect = connector(client, cluster, workers, snapshot.store, listing, reporter)
    with closing(Runner(connect, reporter)) as runner:
        answers = runner.map("duplicates", "images", pieces)
    if None in answers:
        raise CbirError("Some images kill the workers. Build them into a workspace to find which.")
    probes = {probe.id: probe for answer in answers for probe in answer or ()}

    by_bytes = defaultdict(list)
    for image in ours:
        by_bytes[directory.checksum(image)].append(image)
    name = (lambda image: entries[image].path) if listing else directory.path
    sets = (
        _across(snapshot, probes, by_bytes, entries)
        if listing
        else _within(snapshot, probes, by_bytes)
    )
    found = Duplicates(
        sorted(sets, key=lambda each: (-len(each.copies), each.first)),
        sorted(name(probe.id) for probe in probes.values() if not probe.judged),
        [entry.path for entry in entries if entry.id not in probes],
    )
    unjudged = amount(len(found.unjudged), "image") if found.unjudged else "No image"
    reporter.say(f"{unjudged} had too few features to judge.")
    if found.unreadable:
        first = printable(found.unreadable[0])
        reporter.say(f"{amount(len(found.unreadable), 'file')} could not be read, such as {first}")
    return found


def _across(
    snapshot: Snapshot,
    probes: dict[int, Probe],
    by_bytes: dict[str, list[int]],
    entries: list[Entry],
) -> Iterator[DuplicateSet]:
    for probe in probes.values():
        found = {other: alike for other, _, alike in probe.copies}
        found |= dict.fromkeys(by_bytes.get(probe.checksum, ()), SAME_BYTES)
        if found:
            yield DuplicateSet(entries[probe.id].path, _copies(snapshot, found))


def _within(
    snapshot: Snapshot, probes: dict[int, Probe], by_bytes: dict[str, list[int]]
) -> Iterator[DuplicateSet]:
    """Largest first, each image takes the free ones that are copies of it, and not of a copy."""
    directory, stored = snapshot.directory, lru_cache(256)(partial(stored_small, snapshot))
    near: defaultdict[int, dict[int, Array]] = defaultdict(dict)
    for probe in probes.values():
        twin = by_bytes[probe.checksum][0]
        links = [link[:2] for link in probe.copies] + [(twin, np.eye(3))] * (twin != probe.id)
        for other, transform in links:
            near[probe.id][other], near[other][probe.id] = transform, np.linalg.inv(transform)

    def precedence(image: int) -> tuple[float, ...]:
        """Of equal sizes, the one with the most unedited copies is likely the original."""
        plain = sum(how.kind in UNEDITED for _, _, how in probes[image].copies)
        area = np.prod(directory.size(image), dtype=float)
        return -area, -plain, -directory.file_size(image), image

    def alike(first: int, other: int, transform: Array) -> Likeness | None:
        same = probes[other].checksum == probes[first].checksum
        known = SAME_BYTES if same else {n: how for n, _, how in probes[first].copies}.get(other)
        return known or likeness(stored(first), stored(other), transform)

    taken: set[int] = set()
    for first in (image for image in sorted(near, key=precedence) if image not in taken):
        found, tried, waiting = {}, {first}, deque([(first, np.eye(3))])
        while waiting:
            image, before = waiting.popleft()
            for other in sorted(near[image].keys() - tried - taken):
                tried.add(other)
                if how := alike(first, other, transform := near[image][other] @ before):
                    found[other] = how
                    waiting.append((other, transform))
        if found:
            taken |= {first, *found}
            yield DuplicateSet(directory.path(first), _copies(snapshot, found))


def _copies(snapshot: Snapshot, found: dict[int, Likeness]) -> tuple[Copy, ...]:
    directory, copies = snapshot.directory, []
    firsts: dict[str, str] = {}
    for path, image in sorted((directory.path(image), image) for image in found):
        twin = firsts.setdefault(directory.checksum(image), path)
        plain = twin == path or found[image] == SAME_BYTES
        copies.append(Copy(path, *found[image], None if plain else twin))
    return tuple(copies)
