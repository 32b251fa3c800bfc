"""What every stage works with: keyed tasks, and the state of the build that runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cv2
import numpy as np

import cbir
from cbir import extractor
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.errors import CbirError
from cbir.options import Options
from cbir.storage import workspace
from cbir.storage.catalogue import Entry
from cbir.storage.listing import Listing
from cbir.storage.outputs import Output, digest
from cbir.storage.shards import Shard
from cbir.storage.store import Store

Item = TypeVar("Item")

GROWTH = 4  # what is pinned is learned again once the collection has grown so many times over

# Raise a stage's number when its code would give outputs that the old cannot stand in for.
_VERSIONS = {"extract": extractor.VERSION, "graph": 3}


class Task(NamedTuple):
    key: str
    write: Callable[[Store, Path], dict[str, Any] | None]  # fills a folder, returns a summary
    weight: int
    stands_for: Output | None = None  # an output that this one replaces, with no key changing

    def produce(self, store: Store) -> Output:
        return store.produce(self.key, partial(self.write, store), self.stands_for)


def task(
    step: str,
    write: Callable[..., dict[str, Any] | None],
    *keyed: Any,
    weight: int = 1,
    **other: Any,
) -> Task:
    """The call `write(store, folder, *keyed, **other)`, as the step "STAGE/NAME".

    Its output is reused for as long as `keyed` stays the same.
    """
    return Task(key_of(step, *keyed), partial(_call, write, keyed, other), weight)


def key_of(step: str, *keyed: Any) -> str:
    return f"{step}-{digest(_VERSIONS.get(step.partition('/')[0], 1), keyed)}"


def _pin_digest(settings: Any) -> str:
    return digest(settings, [_VERSIONS.get(stage, 1) for stage in ("extract", "train", "index")])


def _call(write: Callable[..., Any], keyed: Any, other: Any, store: Store, folder: Path) -> Any:
    return write(store, folder, *keyed, **other)


def _on_worker(store: Store, work: Task, version: str) -> Output:
    """A worker that joins in mid-build has missed the first check, so each task repeats it."""
    if version != cbir.__version__:
        raise CbirError(f"A worker runs cbir {cbir.__version__}, and this build runs {version}.")
    if not store.remote and store.read(workspace.IDENTITY) is None:
        raise CbirError(f"A worker cannot see the workspace {store}.")
    cv2.setNumThreads(1)
    return work.produce(store)


@dataclass
class Build:
    """One run of the stages. Each reads what the earlier ones left here, and adds its own."""

    store: Store
    plan: workspace.Plan
    options: Options
    listing: Listing
    runner: Runner
    progress: Progress
    done: dict[str, Output]  # every finished output in the workspace, by key
    confirm_hold: Callable[[], None]  # raises if another build has taken the workspace over
    retry_skipped: bool = False
    accept_losses: bool = False

    entries: dict[str, list[Entry]] = field(default_factory=dict)  # by shard; none removed
    shards: dict[str, Shard] = field(default_factory=dict)
    indexed: dict[int, str] = field(default_factory=dict)  # the collection's paths, by id
    report: dict[str, Any] = field(default_factory=dict)  # its counts, and the files left out
    segments: list[list[Output]] = field(default_factory=list)  # by batch
    edges: list[Output] = field(default_factory=list)  # by run of shards
    roles: dict[str, Output] = field(default_factory=dict)  # what the manifest will name
    kept: dict[str, Output] = field(default_factory=dict)  # what outlives this build, by key
    computed: int = 0  # tasks run so far

    def attempt(self, label: str, unit: str, tasks: Sequence[Task]) -> list[Output | None]:
        """Run the tasks that are not done yet. None stands for one that kills its workers."""
        missing = list({work.key: work for work in tasks if work.key not in self.done}.values())
        pieces = [
            Piece(partial(_on_worker, self.store, work, cbir.__version__), work.weight)
            for work in missing
        ]
        self.done |= {o.key: o for o in self.runner.map(label, unit, pieces) if o}
        self.computed += len(missing)
        return [self.done.get(work.key) for work in tasks]

    def run(self, label: str, unit: str, tasks: Sequence[Task]) -> list[Output]:
        """Like `attempt`, for tasks that must all succeed."""
        outputs = [output for output in self.attempt(label, unit, tasks) if output]
        if len(outputs) < len(tasks):
            raise CbirError(
                f"A task of the step '{label}' kills every worker that runs it, most likely for "
                "want of memory. Try fewer workers, or a lower index.segment_features; if that "
                "does not help, run `cbir check`."
            )
        return outputs

    def run_one(self, label: str, work: Task) -> Output:
        return self.run(label, "tasks", [work])[0]

    def run_here(self, work: Task) -> Output:
        """For bookkeeping that is not worth a cluster."""
        if work.key not in self.done:
            self.done[work.key] = work.produce(self.store)
            self.computed += 1
        return self.done[work.key]

    def keep(self, *outputs: Output, **roles: Output) -> None:
        self.roles |= roles
        self.kept |= {output.key: output for output in (*outputs, *roles.values())}

    def pinned(self, role: str, settings: Any, learn: Callable[[], Output]) -> Output:
        """An output learned from the collection, which stays while its `settings` do."""
        if not self.is_pinned(role, settings) or self.plan.pins[role]["key"] not in self.done:
            self.pin(role, settings, learn())
        self.keep(**{role: self.done[self.plan.pins[role]["key"]]})
        return self.roles[role]

    def is_pinned(self, role: str, settings: Any) -> bool:
        return self.plan.pins.get(role, {}).get("settings") == _pin_digest(settings)

    def pin(self, role: str, settings: Any, output: Output) -> None:
        self.plan.pins[role] = {"settings": _pin_digest(settings), "key": output.key}
        self.save_plan()

    def save_plan(self) -> None:
        self.confirm_hold()
        workspace.write_plan(self.store, self.plan)


def image_count(*shards: Shard) -> int:
    return sum(len(shard.features.summary["ids"]) for shard in shards)


def feature_count(*shards: Shard) -> int:
    return sum(sum(shard.features.summary["counts"]) for shard in shards)


def runs(items: Sequence[Item], length: int) -> list[Sequence[Item]]:
    """Consecutive runs of at most `length` items."""
    return [items[start : start + length] for start in range(0, len(items), length)]


def evenly(items: Sequence[Item], share: float) -> list[Item]:
    """About that share of the items and at least one, spread over them all."""
    count = int(np.clip(np.ceil(share * len(items)), 1, len(items)))
    return [items[i] for i in np.linspace(0, len(items) - 1, count).round().astype(int)]
