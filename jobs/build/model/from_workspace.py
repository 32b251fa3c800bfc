"""Taking the model from another workspace instead of learning one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbir.errors import UsageError
from cbir.jobs.build.model.parts import model_parts
from cbir.jobs.build.model.words import Tree
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.jobs.snapshot import Snapshot
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store

_MODEL_OPTIONS = ("vocabulary.", "vlad.")


def settings_with(lender: Snapshot, settings: Mapping[str, Any]) -> dict[str, Any]:
    """`settings`, and the options that the lender's model was learned with."""
    fixed = {k: v for k, v in lender.options.flat().items() if k.startswith(_MODEL_OPTIONS)}
    if lender.options.vectors.only:
        fixed["vectors.only"] = True
    for name, value in settings.items():
        if fixed.get(name, value) != value:
            raise UsageError(f"The model of {lender.store} fixes {name} at {fixed[name]}.")
    return {**settings, **fixed}


def borrow(build: Build, lender: Snapshot) -> None:
    """Copy the lender's model, and pin it. The kind of FAISS index must suit our own size."""
    build.plan.vocabulary_from = str(lender.store)
    for part in model_parts(build.options):
        source = lender.manifest.outputs[part.pin.name]
        build.pins.set(part.pin, build.run_here(CopyPart(source, lender.store)))


class CopyPart(Task):
    step = "train/borrowed"
    source: Output
    lender: Store = unkeyed()

    def write(self, store: Store, folder: Path) -> Tree | None:
        for name in self.source.files:
            (folder / Path(name).name).write_bytes(self.lender.contents(self.source, name))
        return self.source.summary_as(Tree) if self.source.summary else None
