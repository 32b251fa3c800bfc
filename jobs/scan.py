"""The scan stage: bring the catalogue up to date with the listing, and put new files in shards."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cbir.errors import CbirError
from cbir.jobs import batches
from cbir.jobs.extract import UNREAD, extraction_key
from cbir.jobs.tasks import Build, Task
from cbir.jobs.wording import amount, size
from cbir.options import Options
from cbir.storage import locations
from cbir.storage.ahead import ahead
from cbir.storage.catalogue import Entry, read_catalogue, write_catalogue
from cbir.storage.fetching import fetch
from cbir.storage.listing import Listing, locate
from cbir.storage.outputs import Output, digest
from cbir.storage.shards import Shard, ShardReader
from cbir.storage.store import DamageError, Store, checksum

# The catalogue is the one output that cannot be computed again, so it is stored twice.
_COPIES = ("scan/catalogue", "scan/spare")
_BYTES_A_FEATURE, _MODEL_BYTES = 170, 10**7


def scan(build: Build) -> None:
    entries = _known_entries(build)
    plan, listing = build.plan, build.listing

    before = Options().updated(plan.options).extract
    names = {entry.shard for entry in entries}
    extracted = {n: o for n in names if (o := build.done.get(extraction_key(n, before)))}
    had = [entry for entry in entries if not entry.removed]
    entries = _reconciled(build, entries, extracted)
    _refuse_heavy_loss(build, had, {entry.id for entry in entries if entry.removed})
    present = {entry.path for entry in entries if not entry.removed}
    new = [
        Entry(number, path, *listing.files[path], shard="")
        for number, path in enumerate(sorted(listing.files.keys() - present), plan.next_id)
    ]
    plan.next_id += len(new)
    entries = batches.compacted(plan, entries + batches.added(plan, new))

    plan.catalogue = digest(entries)

    def write(_: Store, folder: Path) -> None:
        write_catalogue(folder, entries)

    build.keep(*(build.run_here(Task(f"{copy}-{plan.catalogue}", write, 1)) for copy in _COPIES))
    plan.options, plan.images = build.options.flat(), locations.redacted(listing.root)
    plan.finished = []
    build.save_plan()
    build.entries = {name: [] for batch in plan.batches for name in batch}
    for entry in entries:
        if not entry.removed:
            build.entries[entry.shard].append(entry)
    gone = {entry.path for entry in had} - present - listing.files.keys()
    _announce(build, len(new), len(gone), len(listing.files))


def _known_entries(build: Build) -> list[Entry]:
    for copy in _COPIES:
        if output := build.done.get(f"{copy}-{build.plan.catalogue}"):
            with suppress(DamageError):
                return read_catalogue(build.store, output)
            del build.done[output.key]
    if build.plan.catalogue:
        build.progress.say(
            "The catalogue is lost, so the files are scanned as if for the first time."
        )
    build.plan = replace(build.plan, next_id=0, batches=[], donors={})
    return []


def _is_hidden_by_error(path: str, listing: Listing) -> bool:
    """A file that gave an error, or whose folder did, is not known to be gone."""
    folders = (path[:at] for at, letter in enumerate(path) if letter == "/")
    return bool(listing.blocked) and any(p in listing.blocked for p in (path, *folders))


def _refuse_heavy_loss(build: Build, had: list[Entry], removed: set[int]) -> None:
    listing = build.listing
    lost = sum(entry.id in removed and entry.path not in listing.files for entry in had)
    if lost > len(had) / 2 and not build.accept_losses:
        raise CbirError(
            f"{lost:,} of the collection's {len(had):,} files are not in "
            f"{locations.redacted(listing.root)}, so nothing was changed. Is that the right "
            "folder, and is its disk mounted? To remove them from the collection, pass "
            "--accept-losses."
        )


def _reconciled(build: Build, entries: list[Entry], extracted: dict[str, Output]) -> list[Entry]:
    """Mark as removed the files that are gone, have changed, or are to be tried again.

    Copying gives files new times and tidying gives them new names, and neither may cost a new
    extraction. So a file that could be a known one is compared with it by checksum.
    """
    listing = build.listing
    again = {
        image
        for output in extracted.values()
        for image, kind, _ in output.summary["skipped"]
        if kind == UNREAD or build.retry_skipped
    }
    settled, doubtful = {}, []
    for entry in entries:
        stamp = listing.files.get(entry.path)
        hidden = stamp is None and _is_hidden_by_error(entry.path, listing)
        same = hidden or (stamp == (entry.size, entry.version) and entry.id not in again)
        settled[entry.id] = entry if same else entry._replace(removed=True)
        doubtful += [] if same or entry.removed else [entry]

    known = _by_content(build.store, [e for e in doubtful if e.id not in again], extracted)
    sizes = {size for size, _ in known}
    taken = {entry.path for entry in settled.values() if not entry.removed}
    paths = [p for p, stamp in listing.files.items() if stamp.size in sizes and p not in taken]
    before = {entry.path: entry for entry in doubtful}
    for path, content in _checksums(build, paths):
        stamp = listing.files[path]
        if isinstance(content, BaseException):
            if path in before and before[path].id not in again:  # it stays, until it can be read
                settled[before[path].id] = before[path]
                listing.fail(path, content)
        elif twins := known.get((stamp.size, content)):
            entry = twins.pop(path) if path in twins else twins.popitem()[1]
            settled[entry.id] = entry._replace(path=path, version=stamp.version)
    return list(settled.values())


def _by_content(
    store: Store, entries: list[Entry], extracted: dict[str, Output]
) -> dict[tuple[int, str], dict[str, Entry]]:
    """The entries that were extracted, by size and checksum and then by path."""
    checksums: dict[int, str] = {}
    for name in {entry.shard for entry in entries} & extracted.keys():
        shard = ShardReader(store, Shard(extracted[name]))
        checksums |= {image: shard.checksum(row) for row, image in enumerate(shard.ids.tolist())}
        checksums |= dict(extracted[name].summary["skipped_contents"])
    known: dict[tuple[int, str], dict[str, Entry]] = {}
    for entry in (entry for entry in entries if entry.id in checksums):
        known.setdefault((entry.size, checksums[entry.id]), {})[entry.path] = entry
    return known


def _checksums(build: Build, paths: list[str]) -> Iterator[tuple[str, str | BaseException]]:
    def read(path: str) -> str:
        size = build.listing.files[path].size
        with fetch(locate(build.listing.root, path), size) as file:
            return checksum(file)

    if paths:
        with build.progress.step("scan contents", len(paths), "files") as advance:
            for path, content in zip(paths, ahead(read, paths, 8), strict=True):
                yield path, content.exception() or content.result()
                advance(1)


def _announce(build: Build, new: int, gone: int, total: int) -> None:
    line = f"{'scan':<18} {amount(total, 'file')}, {new:,} new or changed"
    line += f", {gone:,} gone" if gone else ""
    options = build.options.extract
    waiting = [e for n, e in build.entries.items() if extraction_key(n, options) not in build.done]
    if waiting:
        needed = sum(map(len, waiting)) * options.features * _BYTES_A_FEATURE + _MODEL_BYTES
        line += f"; expect to need up to {size(needed)} of disk"
    build.progress.say(line)
