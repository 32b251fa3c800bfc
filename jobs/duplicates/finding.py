"""The steps of a search for duplicates, and how their work is dealt to the cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import cv2
import numpy as np

from cbir.arrays import Float32Array, Int64Array
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.connectivity import components
from cbir.errors import CbirError
from cbir.jobs.chunking import runs
from cbir.jobs.duplicates import candidates, judging, screening, template_candidates
from cbir.jobs.duplicates.candidates import Described
from cbir.jobs.duplicates.judging import Verdicts
from cbir.jobs.duplicates.removal_advice import advise
from cbir.jobs.duplicates.results import Duplicates
from cbir.jobs.duplicates.subjects import Subject, indexed_subject, twins
from cbir.jobs.preflight import connector, listed
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.copies import fingerprints
from cbir.spatial.copies.sets import Link
from cbir.storage.locations import Place
from cbir.storage.sources.listing import Listing
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.root_files import Manifest
from cbir.storage.workspace.store import Store

if TYPE_CHECKING:
    from distributed import Client

Result = TypeVar("Result")

# Each is about a second's work.
_THUMBNAILS_A_TASK = 256
_OUTSIDERS_A_TASK = 32
_PAIRS_A_TASK = 400
_PIXELS_A_TASK = 20e6
_LEAST_PIXELS = 0.1e6  # what any picture costs besides its pixels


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
    reporter, listing = Progress(progress), None if against is None else listed(against)
    connect = connector(client, cluster, workers, snapshot.store, listing, reporter)
    with closing(Runner(connect, reporter)) as runner:
        search = _Search(snapshot, runner)
        found = search.across(listing) if listing else search.within()
    if lines := list(found.warnings()):
        reporter.say("\n".join(lines))
    return found


def _on_worker(
    store: Store, manifest: Manifest, work: Callable[..., Result], *given: Any
) -> Result:
    cv2.setNumThreads(1)
    return work(Snapshot(store, manifest), *given)


class _Search:
    """Files with the same bytes are one subject, so they are compared once."""

    def __init__(self, snapshot: Snapshot, runner: Runner) -> None:
        self._snapshot, self._runner = snapshot, runner
        self._twins = twins(snapshot)
        self._subject_of = {n: first for first, images in self._twins.items() for n in images}
        self._outsiders: dict[int, Subject] = {}

    def within(self) -> Duplicates:
        described = self._describe_indexed(mirror=True)
        prints, sizes = self._tables(described)
        alike = fingerprints.look_alikes_within(prints, np.array(list(self._twins)))
        links = self._in_crowds(fingerprints.crowds(prints, np.array(list(self._twins))), None)
        links += self._screened(
            *candidates.whole_frame_links(alike, sizes),
            *candidates.graph_links(self._snapshot, sizes),
            *(link for image in described for link in image.links),
        )
        # A picture with several files is a set, even with no link.
        links += [Link(n, n, np.eye(3)) for n, images in self._twins.items() if len(images) > 1]
        ends = np.array([link[:2] for link in links], int).reshape(-1, 2)
        clump = components(ends, len(sizes))
        verdicts = self._judged(judging.judge_within, links, lambda link: int(clump[link.one]))
        return self._results(verdicts, described, unreadable=[])

    def across(self, listing: Listing) -> Duplicates:
        paths = enumerate(sorted(listing.files), len(self._snapshot.directory.alive))
        entries = [Entry(number, path, *listing.files[path], "") for number, path in paths]
        work = [
            self._piece(len(run), candidates.describe_outsiders, listing.root, run)
            for run in runs(entries, _OUTSIDERS_A_TASK)
        ]
        theirs = [image for part in self._run("search", "images", work) for image in part]
        self._outsiders = {image.id: image.outsider for image in theirs if image.outsider}
        prints, sizes = self._tables(self._describe_indexed(mirror=False) + theirs)
        rows = np.array(list(self._outsiders), int), np.array(list(self._twins))
        screened = self._screened(
            *candidates.whole_frame_links(fingerprints.look_alikes(prints, *rows), sizes),
            *(link for image in theirs for link in image.links),
        )
        links = {(b, a): Link(b, a, np.linalg.inv(transform)) for a, b, transform in screened}
        crowded = fingerprints.crowds(prints, np.concatenate(rows))
        crowded = [each for each in crowded if not self._outsiders.keys().isdisjoint(each)]
        for link in self._in_crowds(crowded, set(self._outsiders)):
            links.setdefault((link.one, link.other), link)
        by_bytes = {self._snapshot.directory.checksum(image): image for image in self._twins}
        for outsider in self._outsiders.values():
            if (twin := by_bytes.get(outsider.checksum)) is not None:
                links[outsider.id, twin] = Link(outsider.id, twin, np.eye(3))
        verdicts = self._judged(judging.judge_across, links.values(), lambda link: link.one)
        unreadable = [entry.path for entry in entries if entry.id not in self._outsiders]
        return self._results(verdicts, theirs, [*unreadable, *listing.absent, *listing.blocked])

    def _piece(self, weight: int, work: Callable[..., Result], *given: Any) -> Piece[Result]:
        store, manifest = self._snapshot.store, self._snapshot.manifest
        return Piece(partial(_on_worker, store, manifest, work, *given), weight)

    def _run(self, step: str, unit: str, pieces: Sequence[Piece[Result]]) -> list[Result]:
        results = self._runner.map(f"duplicates {step}", unit, pieces)
        if any(result is None for result in results):
            raise CbirError(
                "Some images kill the workers. Build them into a workspace to find which."
            )
        return [result for result in results if result is not None]

    def _subject(self, picture: int) -> Subject:
        return self._outsiders.get(picture) or indexed_subject(self._snapshot, self._twins[picture])

    def _subjects(self, pairs: Iterable[Link | screening.Pair]) -> dict[int, Subject]:
        pictures = {picture for pair in pairs for picture in (pair.one, pair.other)}
        return {picture: self._subject(picture) for picture in pictures}

    def _describe_indexed(self, mirror: bool) -> list[Described]:
        work = [
            self._piece(
                sum(len(self._twins[n]) for n in run), candidates.describe_indexed, mirror, run
            )
            for run in runs(list(self._twins), _THUMBNAILS_A_TASK)
        ]
        return [image for part in self._run("prepare", "images", work) for image in part]

    def _tables(self, described: Sequence[Described]) -> tuple[Float32Array, Int64Array]:
        """The fingerprint and the size of every id."""
        count = max([len(self._snapshot.directory.alive), *(n + 1 for n in self._outsiders)])
        prints = np.zeros((count, fingerprints.SIDE, fingerprints.SIDE), np.float32)
        prints[[image.id for image in described]] = [image.fingerprint for image in described]
        sizes = np.ones((count, 2), int)
        for shard in self._snapshot.directory.readers():
            sizes[shard.ids] = shard.sizes
        for outsider in self._outsiders.values():
            sizes[outsider.id] = outsider.size
        return prints, sizes

    def _in_crowds(self, found: list[list[int]], outsiders: set[int] | None) -> list[Link]:
        subjects = ({picture: self._subject(picture) for picture in crowd} for crowd in found)
        work = [
            self._piece(
                len(crowd),
                template_candidates.likeliest_links,
                crowd,
                outsiders and outsiders & crowd.keys(),
            )
            for crowd in subjects
        ]
        return [link for part in self._run("crowds", "images", work) for link in part]

    def _screened(self, *links: Link) -> list[Link]:
        """Those that thumbnails do not refute, nearest first, with the lower id first in each."""
        subject = self._subject_of.get
        pairs = screening.pairs_of(Link(subject(a, a), subject(b, b), to) for a, b, to in links)
        work = [
            self._piece(len(run), screening.screen, self._subjects(run), run)
            for run in runs(pairs, _PAIRS_A_TASK)
        ]
        passed = [each for part in self._run("screen", "pairs", work) for each in part]
        return [each.link for each in sorted(passed, key=lambda each: each.distance)]

    def _judged(
        self, judge: Callable[..., Verdicts], links: Iterable[Link], key: Callable[[Link], int]
    ) -> list[Verdicts]:
        """Links that have the same `key` go to one task."""
        clumps = defaultdict(list)
        for link in links:
            clumps[key(link)].append(link)
        batches = self._batches(sorted(clumps.values(), key=len, reverse=True))
        work = [self._piece(len(subjects), judge, subjects, some) for subjects, some in batches]
        return self._run("compare", "images", work)

    def _batches(self, clumps: list[list[Link]]) -> Iterator[tuple[dict[int, Subject], list[Link]]]:
        subjects: dict[int, Subject] = {}
        links: list[Link] = []
        for clump in clumps:
            subjects |= self._subjects(clump)
            links += clump
            pixels = sum(prod(subject.size) + _LEAST_PIXELS for subject in subjects.values())
            if pixels >= _PIXELS_A_TASK or clump is clumps[-1]:
                yield subjects, links
                subjects, links = {}, []

    def _results(
        self, verdicts: Sequence[Verdicts], described: Sequence[Described], unreadable: list[str]
    ) -> Duplicates:
        sets, freed_bytes = advise([each for part in verdicts for each in part.sets])
        blank = (self._subject(image.id) for image in described if not image.fingerprint.any())
        doubtful = {(file.state, file.path) for part in verdicts for file in part.doubtful}
        return Duplicates(
            sets,
            unjudged=sorted(file.path for subject in blank for file in subject.files),
            unreadable=sorted(unreadable),
            absent=sorted(path for state, path in doubtful if state == "absent"),
            changed=sorted(path for state, path in doubtful if state == "changed"),
            freed_bytes=freed_bytes,
        )
