"""How files are dealt into shards and batches, and how small batches are merged."""

import math
from collections import Counter

from cbir.jobs.chunking import runs
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.root_files import Plan

_MOST_BATCHES = 5
_SHARDS = 64  # in a batch, where the bounds on a shard's size allow
_SMALLEST, _SMALLEST_MERGED, _LARGEST = 4, 32, 256  # images in a shard


def _shard_size(images: int, smallest: int) -> int:
    return max(smallest, min(math.ceil(images / _SHARDS), _LARGEST))


def _dealt(entries: list[Entry], size: int) -> dict[str, list[Entry]]:
    """Shards, each named by a hash of its files as they are now."""
    named = {digest(run): run for run in runs(entries, size)}
    return {name: [entry._replace(shard=name) for entry in run] for name, run in named.items()}


def added(plan: Plan, new: list[Entry]) -> list[Entry]:
    """Make a batch of new files."""
    shards = _dealt(new, _shard_size(len(new), _SMALLEST))
    if shards:
        plan.batches.append(list(shards))
    return [entry for shard in shards.values() for entry in shard]


def compacted(plan: Plan, entries: list[Entry]) -> list[Entry]:
    """Merge the latest batches if there are too many, or if most of their images are removed.

    Their small shards, and those with a removed image, are dealt anew. Extraction fills those by
    copying from the old ones, and the merged batch is then encoded and linked like any other.
    """
    live = Counter(entry.shard for entry in entries if not entry.removed)
    held = Counter(entry.shard for entry in entries)
    first = _first_to_merge(
        [sum(live[name] for name in batch) for batch in plan.batches],
        [sum(held[name] for name in batch) for batch in plan.batches],
    )
    if first is None:
        return entries
    names = [name for batch in plan.batches[first:] for name in batch]
    size = _shard_size(live.total(), _SMALLEST_MERGED)
    dissolved = {name for name in names if live[name] < max(size / 2, held[name])}
    moved = {entry.id: entry for entry in entries if entry.shard in dissolved and not entry.removed}
    shards = _dealt(list(moved.values()), size)
    for name, shard in shards.items():
        sources = {moved[entry.id].shard for entry in shard}
        plan.donors[name] = sorted(sources.union(*(plan.donors.get(s, ()) for s in sources)))
    merged = [name for name in names if name not in dissolved] + list(shards)
    plan.batches[first:] = [merged] if merged else []
    kept = [entry for entry in entries if entry.shard not in dissolved]
    return kept + [entry for shard in shards.values() for entry in shard]


def _first_to_merge(live: list[int], held: list[int]) -> int | None:
    """Only a tail is merged, since a batch's edges depend on all the batches before it."""
    for first in range(len(live)):
        if sum(live[first:]) < sum(held[first:]) / 2:
            return first
    if len(live) <= _MOST_BATCHES:
        return None
    first = len(live) - 2
    while first and live[first - 1] <= 2 * sum(live[first:]):
        first -= 1
    return first
