"""Taking the model from another workspace instead of learning one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cbir.errors import UsageError
from cbir.jobs.snapshot import Snapshot
from cbir.jobs.tasks import Build, task
from cbir.jobs.train import model_settings
from cbir.storage.outputs import Output
from cbir.storage.store import Store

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

    def copy(role: str) -> Output:
        source = lender.manifest.outputs[role]
        output = build.run_here(task(f"train/{role}", _copy, source, lender=lender.store))
        build.keep(**{role: output})
        return output

    build.plan.vocabulary_from = str(lender.store)
    for role, settings in model_settings(build.options).items():
        build.pin(role, settings, copy(role))


def _copy(store: Store, folder: Path, source: Output, *, lender: Store) -> dict[str, Any]:
    for name in source.files:
        (folder / Path(name).name).write_bytes(lender.contents(source, name))
    return source.summary
