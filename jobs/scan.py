"""The scan stage: bring the catalogue up to date with the listing, and put new files in shards."""

from contextlib import suppress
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
from cbir.storage.workspace import Plan

# The catalogue is the one output that cannot be computed again, so it is stored twice.
_COPIES = ("scan/catalogue", "scan/spare")
_BYTES_A_FEATURE, _MODEL_BYTES = 150, 10**7


def scan(build: Build) -> None:
    entries = _known_entries(build)
    plan, listing = build.plan, build.listing
    _refuse_heavy_loss(build, entries)

    before = Options().updated(plan.options).extract
    names = {entry.shard for entry in entries}
    extracted = {n: o for n in names if (o := build.done.get(extraction_key(n, before)))}
    entries = _reconciled(build, entries, extracted)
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
    _announce(build, len(new), len(listing.files))


def _known_entries(build: Build) -> list[Entry]:
    for copy in _COPIES:
        if output := build.done.get(f"{copy}-{build.plan.catalogue}"):
            with suppress(DamageError):
                return read_catalogue(build.store, output)
            del build.done[output.key]
    build.plan = Plan(options=build.plan.options)
    return []


def _is_hidden_by_error(path: str, listing: Listing) -> bool:
    """A file that gave an error, or whose folder did, is not known to be gone."""
    folders = (path[: at + 1] for at, letter in enumerate(path) if letter == "/")
    return bool(listing.blocked) and any(p in listing.blocked for p in (path, *folders))


def _refuse_heavy_loss(build: Build, entries: list[Entry]) -> None:
    listing = build.listing
    paths = [entry.path for entry in entries if not entry.removed]
    lost = sum(p not in listing.files and not _is_hidden_by_error(p, listing) for p in paths)
    if lost > len(paths) / 2 and not build.accept_losses:
        raise CbirError(
            f"{lost:,} of the collection's {len(paths):,} files are not in "
            f"{locations.redacted(listing.root)}, so nothing was changed. Is that the right "
            "folder, and is its disk mounted? To remove them from the collection, pass "
            "--accept-losses."
        )


def _reconciled(build: Build, entries: list[Entry], extracted: dict[str, Output]) -> list[Entry]:
    """Mark as removed the files that are gone, have changed, or are to be tried again."""
    listing = build.listing
    again = {
        image
        for output in extracted.values()
        for image, kind, _ in output.summary["skipped"]
        if kind == UNREAD or build.retry_skipped
    }

    def has_same_bytes(entry: Entry) -> bool:
        """Copying a folder gives its files new times, which must not cost a new extraction."""
        output = extracted.get(entry.shard)
        if not output or entry.id not in output.summary["ids"]:
            return False
        row = output.summary["ids"].index(entry.id)
        with suppress(OSError), fetch(locate(listing.root, entry.path), entry.size) as file:
            return checksum(file) == ShardReader(build.store, Shard(output)).checksum(row)
        return False

    result, touched = {}, []
    for entry in entries:
        stamp = listing.files.get(entry.path)
        if entry.removed or (stamp is None and _is_hidden_by_error(entry.path, listing)):
            result[entry.id] = entry
        elif stamp is None or stamp.size != entry.size or entry.id in again:
            result[entry.id] = entry._replace(removed=True)
        else:
            result[entry.id] = entry._replace(version=stamp.version)
            touched += [entry] if stamp.version != entry.version else []
    if touched:
        with build.progress.step("scan contents", len(touched), "files") as advance:
            for entry, same in zip(touched, ahead(has_same_bytes, touched, 8), strict=True):
                result[entry.id] = result[entry.id]._replace(removed=not same.result())
                advance(1)
    return list(result.values())


def _announce(build: Build, new: int, total: int) -> None:
    line = f"{'scan':<18} {amount(total, 'file')}, {new:,} new or changed"
    if new:
        needed = new * build.options.extract.features * _BYTES_A_FEATURE + _MODEL_BYTES
        line += f"; expect to need up to {size(needed)} of disk"
    build.progress.say(line)
