"""Erasing what the shards hold of removed files: their thumbnails, and why any were skipped.

The features stay until their batch is merged, so nothing that was made from a shard is redone.
"""

from functools import partial
from pathlib import Path
from typing import Any

from cbir.jobs.tasks import Build, Task
from cbir.storage.outputs import Output
from cbir.storage.shards import Shard, write_erased
from cbir.storage.store import Store


def erase_removed(build: Build) -> None:
    tasks = {}
    for name, shard in build.shards.items():
        features, present = shard.features, {entry.id for entry in build.entries[name]}
        if not _traced(features.summary) <= present:
            write = partial(_erase, features=features, present=present)
            tasks[name] = Task(features.key, write, weight=1, stands_for=features)
            del build.done[features.key]
    outputs = build.run("erase removed", "shards", list(tasks.values()))
    build.shards |= {name: Shard(output) for name, output in zip(tasks, outputs, strict=True)}


def _traced(summary: dict[str, Any]) -> set[int]:
    """The ids of which a shard has a thumbnail or a reason, which may quote the file's name."""
    pictured = set(summary["ids"]).difference(summary.get("erased", ()))
    return pictured | {image for image, *_ in summary["skipped"]}


def _erase(store: Store, folder: Path, features: Output, present: set[int]) -> dict[str, Any]:
    write_erased(folder, store, features, present)
    summary = features.summary
    return summary | {
        "erased": [image for image in summary["ids"] if image not in present],
        "skipped": [row for row in summary["skipped"] if row[0] in present],
        "skipped_contents": [row for row in summary["skipped_contents"] if row[0] in present],
    }
