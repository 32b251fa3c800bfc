"""The extract stage: each shard's images become features, thumbnails and sizes."""

import os
import platform
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cbir.errors import CbirError
from cbir.jobs.build.erasure import erase_removed
from cbir.jobs.build.extraction_report import take_stock
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.jobs.extract_files import extract_files
from cbir.options import ExtractOptions
from cbir.storage import locations
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.contents.shard_summary import Contents, Fault, Skip
from cbir.storage.workspace.contents.shards import Extracted, Shard, ShardReader, write_extracted
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store

_FEW_CRASHES = 3  # so many images of a shard may kill their workers, even if they are most of it


def extract(build: Build) -> None:
    def task_for(name: str) -> ExtractShard:
        donors = (extracted(build, donor) for donor in build.plan.donors.get(name, ()))
        return ExtractShard(
            name,
            build.options.extract,
            build.listing.root,
            build.entries[name],
            donors=[donor for donor in donors if donor],
        )

    # The largest first, so that the workers finish together.
    names = sorted(build.entries, key=lambda name: -sum(e.size for e in build.entries[name]))
    outputs = build.attempt("extract", "images", [task_for(name) for name in names])
    by_name = dict(zip(names, outputs, strict=True))
    for name in build.entries:
        build.shards[name] = Shard(by_name[name] or _one_by_one(build, task_for(name)))
    erase_removed(build)
    build.keep(*(shard.features for shard in build.shards.values()))
    build.plan.donors = {}
    take_stock(build)


def extracted(build: Build, name: str, options: ExtractOptions | None = None) -> Shard | None:
    """The shard of that name, if it has been extracted with the build's options, or with others."""
    output = build.done.get(ExtractShard(name, options or build.options.extract).key)
    return Shard(output) if output else None


def _one_by_one(build: Build, whole: "ExtractShard") -> Output:
    """Find the images that crash a worker, and make their shard from the others."""
    entries = whole.entries
    singles = [replace(whole, name=f"{whole.name}/{e.id}", entries=[e]) for e in entries]
    outputs = build.attempt("extract singly", "images", singles)
    crashed = [entry.id for entry, output in zip(entries, outputs, strict=True) if not output]
    if len(crashed) > max(_FEW_CRASHES, len(entries) / 2) and not build.accept_losses:
        raise CbirError(
            "Workers die on most images, so the fault is likely theirs: too little memory, or "
            "a broken installation. To skip those images instead, pass --accept-losses."
        )
    donors = [Shard(output) for output in outputs if output]
    return build.run_one("extract", replace(whole, donors=donors, crashed=crashed))


class ExtractShard(Task):
    step = "extract/shard"
    name: str  # a hash of its files as they were when they were dealt
    options: ExtractOptions
    root: str = unkeyed(default="")
    entries: Sequence[Entry] = unkeyed(default=())
    donors: Sequence[Shard] = unkeyed(default=())  # what these hold is copied, not extracted
    crashed: Sequence[int] = unkeyed(default=())  # the ids that kill their worker

    @property
    def weight(self) -> int:
        return len(self.entries)

    def write(self, store: Store, folder: Path) -> Contents:
        results, many_frames = self._donated(store)
        todo = [entry for entry in self.entries if entry.id not in results]
        for entry, outcome in zip(todo, extract_files(self.root, todo, self.options), strict=True):
            results[entry.id] = outcome.result
            if outcome.has_more_frames:
                many_frames.add(entry.id)
        ours = {entry.id: results[entry.id] for entry in self.entries}
        images = [result for result in ours.values() if isinstance(result, Extracted)]
        if todo and not images:
            self._require_root()
        write_extracted(folder, images)
        return Contents(
            ids=[image.id for image in images],
            counts=[len(image.frames) for image in images],
            skipped={image: result for image, result in ours.items() if isinstance(result, Skip)},
            many_frames=[image.id for image in images if image.id in many_frames],
        )

    def _donated(self, store: Store) -> tuple[dict[int, Extracted | Skip], set[int]]:
        """By id, what is known without reading a file; and which of those have more frames."""
        crash = Skip(Fault.BAD, "it crashes the worker that decodes it")
        results: dict[int, Extracted | Skip] = dict.fromkeys(self.crashed, crash)
        many_frames: set[int] = set()
        for donor in self.donors:
            reader, contents = ShardReader(store, donor), donor.contents
            results |= contents.skipped
            results |= {image: reader.extracted(row) for row, image in enumerate(contents.ids)}
            many_frames.update(contents.many_frames)
        return results, many_frames

    def _require_root(self) -> None:
        if not locations.is_remote(self.root) and not os.path.isdir(self.root):
            raise CbirError(f"A worker on {platform.node()} cannot see the images in {self.root}.")
