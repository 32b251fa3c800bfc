"""The state of one build: what its stages hand on to each other, and how they run their tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import cv2

import cbir
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.errors import CbirError
from cbir.jobs.build.pins import Pins
from cbir.jobs.build.tasks import Work
from cbir.options import Options
from cbir.storage.sources.listing import Listing
from cbir.storage.workspace import root_files
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.contents.directory import Report
from cbir.storage.workspace.contents.shards import Shard
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.roles import Roles
from cbir.storage.workspace.store import Store


@dataclass(kw_only=True)
class Build:
    """One run of the stages. Each reads what the earlier ones left here, and adds its own."""

    store: Store
    plan: root_files.Plan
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
    report: Report = field(default_factory=Report)
    segments: list[list[Output]] = field(default_factory=list)  # by batch
    edges: list[Output] = field(default_factory=list)  # by run of shards
    roles: Roles = field(default_factory=Roles)  # what the manifest will name
    kept: dict[str, Output] = field(default_factory=dict)  # what else outlives this build, by key
    computed: int = 0  # tasks run so far

    @property
    def pins(self) -> Pins:
        return Pins(self.plan.pins, self.done, self.save_plan)

    @property
    def removed_ids(self) -> list[int]:
        """The images that the shards still hold, but the collection does not."""
        held = (image for shard in self.shards.values() for image in shard.contents.ids)
        return [image for image in held if image not in self.indexed]

    def attempt(self, label: str, unit: str, tasks: Sequence[Work]) -> list[Output | None]:
        """Run the tasks that are not done yet. None stands for one that kills its workers."""
        missing = {task.key: task for task in tasks if task.key not in self.done}
        pieces = [
            Piece(partial(_on_worker, self.store, task, cbir.__version__), task.weight)
            for task in missing.values()
        ]
        outputs = self.runner.map(label, unit, pieces)
        self.done |= {output.key: output for output in outputs if output}
        self.computed += len(missing)
        return [self.done.get(task.key) for task in tasks]

    def run(self, label: str, unit: str, tasks: Sequence[Work]) -> list[Output]:
        """Like `attempt`, for tasks that must all succeed."""
        outputs = [output for output in self.attempt(label, unit, tasks) if output]
        if len(outputs) < len(tasks):
            raise CbirError(
                f"A task of the step '{label}' kills every worker that runs it, most likely for "
                "want of memory. Try fewer workers, or a lower index.segment_features; if that "
                "does not help, run `cbir check`."
            )
        return outputs

    def run_one(self, label: str, task: Work) -> Output:
        return self.run(label, "tasks", [task])[0]

    def run_here(self, task: Work) -> Output:
        """For bookkeeping that is not worth a cluster."""
        if task.key not in self.done:
            self.done[task.key] = task.produce(self.store)
            self.computed += 1
        return self.done[task.key]

    def keep(self, *outputs: Output) -> None:
        """Spare outputs that have no role from being deleted when the build ends."""
        self.kept |= {output.key: output for output in outputs}

    def save_plan(self) -> None:
        self.confirm_hold()
        root_files.write_plan(self.store, self.plan)


def _on_worker(store: Store, task: Work, version: str) -> Output:
    """A worker that joins in mid-build has missed the first check, so each task repeats it."""
    if version != cbir.__version__:
        raise CbirError(f"A worker runs cbir {cbir.__version__}, and this build runs {version}.")
    if not store.remote and store.read(root_files.IDENTITY) is None:
        raise CbirError(f"A worker cannot see the workspace {store}.")
    cv2.setNumThreads(1)
    return task.produce(store)
