"""Finding copies of one picture, within a collection or between it and another.

Each image, and its mirror image, is searched for on the cluster. Nothing is written or deleted.
"""

import io
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.copies import SAME_BYTES, UNEDITED, Likeness, Small, frames_agree, likeness
from cbir.errors import CbirError
from cbir.features import Features, mirrored, pack_frames, unpack_frames
from cbir.jit import Array
from cbir.jobs.extract import extract_files
from cbir.jobs.methods import asmk_ranking
from cbir.jobs.preflight import connector, listed
from cbir.jobs.snapshot import Snapshot
from cbir.jobs.tasks import runs
from cbir.jobs.wording import amount
from cbir.storage.catalogue import Entry
from cbir.storage.locations import Place
from cbir.storage.shards import Extracted
from cbir.storage.store import Store
from cbir.verification import Verifier, View

if TYPE_CHECKING:
    from distributed import Client

_LEAST_FEATURES = 20
_PROBE_FEATURES = 500  # the coarsest, which outlast shrinking and compression
_CANDIDATES, _PATHS = 12, 3
_IMAGES_A_TASK = 64


@dataclass(frozen=True)
class Copy:
    path: str
    kind: str  # its most marked difference from the set's first image
    overlap: float  # the share of that image which it shows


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


class _Probe(NamedTuple):
    """What was found for one image."""

    id: int
    checksum: str
    judged: bool
    copies: list[tuple[int, Array, Likeness]]  # each with the transform to it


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
    probe = partial(
        _probe_all, snapshot.store, snapshot.manifest, listing.root if listing else None
    )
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
    reporter.say(f"{amount(len(found.unjudged), 'image')} had too few features to judge.")
    if found.unreadable:
        reporter.say(f"{amount(len(found.unreadable), 'file')} could not be read as images.")
    return found


def _small(thumbnail: bytes, size: tuple[int, int]) -> Small:
    return Small(
        np.asarray(Image.open(io.BytesIO(thumbnail), formats=["JPEG"]).convert("RGB")), size
    )


def _stored(snapshot: Snapshot, image: int) -> Small:
    return _small(snapshot.directory.thumbnail(image), snapshot.directory.size(image))


def _probe_all(store: Store, manifest: Any, root: str | None, given: Sequence[Any]) -> list[_Probe]:
    """Of the files given as entries under `root` or, with no root, of the collection's own ids."""
    cv2.setNumThreads(1)
    snapshot = Snapshot(store, manifest)
    if root is None:
        images = (reader.extracted(row) for reader, row in map(snapshot.directory.home, given))
        return [_probe(snapshot, image, image.id) for image in images]
    loaded = extract_files(root, given, snapshot.options.extract)
    return [_probe(snapshot, image, -1) for image, _ in loaded if isinstance(image, Extracted)]


def _probe(snapshot: Snapshot, image: Extracted, itself: int) -> _Probe:
    judged, copies = len(image.frames) >= _LEAST_FEATURES, {}
    small, size = cache(partial(_small, image.thumbnail, image.size)), snapshot.directory.size
    for other, transform in _alignments(snapshot, image, itself) if judged else ():
        if other in copies or not frames_agree(image.size, size(other), transform):
            continue
        if alike := likeness(small(), _stored(snapshot, other), transform):
            copies[other] = other, transform, alike
    return _Probe(image.id, image.checksum, judged, list(copies.values()))


def _alignments(snapshot: Snapshot, image: Extracted, itself: int) -> Iterator[tuple[int, Array]]:
    width, side = image.working_size[0], float(max(image.working_size))
    coarsest = np.argsort(image.frames[:, 2], kind="stable")[-_PROBE_FEATURES:]
    plain = Features(unpack_frames(image.frames, side), image.descriptors).take(coarsest)
    flipped = mirrored(plain, width, snapshot.options.extract.upright)
    flip = np.array([[-1, 0, width / side], [0, 1, 0], [0, 0, 1]])
    for features, first in ((plain, np.eye(3)), (flipped, flip)):
        residuals = snapshot.vocabulary.quantise(features.descriptors, _PATHS).residuals()
        verifier = Verifier(View(pack_frames(features.frames, side), residuals.each(), side))
        for other in asmk_ranking(snapshot, residuals.summed(), _CANDIDATES).images.tolist():
            if other != itself and (
                fit := next(verifier.fits(snapshot.directory.view(other)), None)
            ):
                yield other, fit.exact_transform @ first


def _across(
    snapshot: Snapshot,
    probes: dict[int, _Probe],
    by_bytes: dict[str, list[int]],
    entries: list[Entry],
) -> Iterator[DuplicateSet]:
    for probe in probes.values():
        found = {other: alike for other, _, alike in probe.copies}
        found |= dict.fromkeys(by_bytes.get(probe.checksum, ()), SAME_BYTES)
        if found:
            yield DuplicateSet(entries[probe.id].path, _copies(snapshot, found))


def _within(
    snapshot: Snapshot, probes: dict[int, _Probe], by_bytes: dict[str, list[int]]
) -> Iterator[DuplicateSet]:
    """Largest first, each image takes the free ones that are copies of it, and not of a copy."""
    directory, stored = snapshot.directory, lru_cache(256)(partial(_stored, snapshot))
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
        return SAME_BYTES if same else likeness(stored(first), stored(other), transform)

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
    copies = (Copy(snapshot.directory.path(image), *alike) for image, alike in found.items())
    return tuple(sorted(copies, key=lambda copy: copy.path))
