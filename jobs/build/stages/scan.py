"""The scan stage: bring the catalogue up to date with the listing, and put new files in shards."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cbir.errors import CbirError
from cbir.jobs.build import batches
from cbir.jobs.build.changes import surviving
from cbir.jobs.build.stages.extract import extracted
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task
from cbir.jobs.messages import amount, size
from cbir.options import Options
from cbir.storage import locations
from cbir.storage.workspace import root_files
from cbir.storage.workspace.contents.catalogue import Entry, read_catalogue, write_catalogue
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.store import DamageError, Store

# The catalogue is the one output that cannot be computed again, so it is stored twice.
_COPIES = ("scan/catalogue", "scan/spare")
_BYTES_A_FEATURE, _MODEL_BYTES = 170, 10**7


def scan(build: Build) -> None:
    entries = _known_entries(build)
    plan, listing = build.plan, build.listing

    before = Options().updated(plan.options).extract
    names = {entry.shard for entry in entries}
    shards = {name: shard for name in names if (shard := extracted(build, name, before))}
    had = [entry for entry in entries if not entry.removed]
    kept = surviving(build, had, shards)
    _refuse_heavy_loss(build, had, kept)
    entries = [kept.get(entry.id) or entry.erased() for entry in entries]
    present = {entry.path for entry in kept.values()}
    new = [
        Entry(number, path, *listing.files[path], shard="")
        for number, path in enumerate(sorted(listing.files.keys() - present), plan.next_id)
    ]
    plan.next_id += len(new)
    entries = batches.compacted(plan, entries + batches.added(plan, new))

    plan.catalogue = digest(entries)
    for copy in _COPIES:
        build.keep(build.run_here(WriteCatalogue(f"{copy}-{plan.catalogue}", entries)))
    plan.options, plan.images = build.options.flat(), locations.redacted(listing.root)
    plan.finished = []
    build.save_plan()
    build.entries = {name: [] for batch in plan.batches for name in batch}
    for entry in entries:
        if not entry.removed:
            build.entries[entry.shard].append(entry)
    _announce(build, had, kept, new)


class WriteCatalogue(Task):
    name: str  # which the plan keeps, since the next build knows no entries to make a key from
    entries: list[Entry]

    @property
    def key(self) -> str:
        return self.name

    def write(self, store: Store, folder: Path) -> None:
        write_catalogue(folder, self.entries)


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


def _refuse_heavy_loss(build: Build, had: list[Entry], kept: dict[int, Entry]) -> None:
    listing, collection = build.listing, _collection(build.store, had)
    lost = sum(
        image not in kept and path not in listing.files for path, image in collection.items()
    )
    if lost > len(collection) / 2 and not build.accept_losses:
        raise CbirError(
            f"{lost:,} of the collection's {len(collection):,} files are not in "
            f"{locations.redacted(listing.root)}, so nothing was changed. Is that the right "
            "folder, and is its disk mounted? To remove them from the collection, pass "
            "--accept-losses."
        )


def _collection(store: Store, had: list[Entry]) -> dict[str, int]:
    """The ids that a search sees, by path. The catalogue may be ahead, by an unfinished build."""
    try:
        manifest = root_files.read_manifest(store)
        return Directory(store, manifest.roles.directory).ids if manifest else {}
    except DamageError:  # this build will repair it
        return {entry.path: entry.id for entry in had}


def _announce(build: Build, had: list[Entry], kept: dict[int, Entry], new: list[Entry]) -> None:
    changed = {entry.path for entry in new}
    gone = sum(entry.id not in kept and entry.path not in changed for entry in had)
    renamed = sum(entry.id in kept and kept[entry.id].path != entry.path for entry in had)
    line = f"{'scan':<18} {amount(len(build.listing.files), 'file')}, {len(new):,} new or changed"
    line += f", {renamed:,} renamed" if renamed else ""
    line += f", {gone:,} gone" if gone else ""
    options = build.options.extract
    waiting = [entries for name, entries in build.entries.items() if not extracted(build, name)]
    if waiting:
        needed = sum(map(len, waiting)) * options.features * _BYTES_A_FEATURE + _MODEL_BYTES
        line += f"; expect to need up to {size(needed)} of disk"
    build.progress.say(line)
