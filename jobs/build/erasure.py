"""Erasing what the shards hold of removed files: their thumbnails, and why any were skipped.

The features stay until their batch is merged, so nothing that was made from a shard is redone.
"""

from dataclasses import replace
from pathlib import Path

from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task
from cbir.storage.workspace.contents.shard_summary import Contents
from cbir.storage.workspace.contents.shards import Shard, write_erased
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store


def erase_removed(build: Build) -> None:
    tasks = {}
    for name, shard in build.shards.items():
        present = {entry.id for entry in build.entries[name]}
        if not _traced(shard.contents) <= present:
            tasks[name] = EraseRemoved(shard, present)
            del build.done[shard.features.key]
    outputs = build.run("erase removed", "shards", list(tasks.values()))
    build.shards |= {name: Shard(output) for name, output in zip(tasks, outputs, strict=True)}


def _traced(contents: Contents) -> set[int]:
    """The ids of which a shard has a thumbnail or a reason, which may quote the file's name."""
    return set(contents.ids).difference(contents.erased).union(contents.skipped)


class EraseRemoved(Task):
    """Its output takes the place of the shard's, under the same key."""

    shard: Shard
    present: set[int]

    @property
    def key(self) -> str:
        return self.shard.features.key

    @property
    def replaces(self) -> Output:
        return self.shard.features

    def write(self, store: Store, folder: Path) -> Contents:
        write_erased(folder, store, self.shard.features, self.present)
        before = self.shard.contents
        return replace(
            before,
            erased=[image for image in before.ids if image not in self.present],
            skipped={i: skip for i, skip in before.skipped.items() if i in self.present},
        )
