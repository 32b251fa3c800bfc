"""A build: the stages in order, and then the manifest."""

import errno
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any, overload

from cbir import extractor
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Runner
from cbir.errors import CbirError
from cbir.jobs.build.model import from_workspace
from cbir.jobs.build.stages.augment import augment
from cbir.jobs.build.stages.encode import encode
from cbir.jobs.build.stages.extract import extract
from cbir.jobs.build.stages.graph import graph
from cbir.jobs.build.stages.group import group
from cbir.jobs.build.stages.index import index
from cbir.jobs.build.stages.scan import scan
from cbir.jobs.build.stages.train import train
from cbir.jobs.build.state import Build
from cbir.jobs.collection import Collection
from cbir.jobs.messages import amount, left_out
from cbir.jobs.preflight import connector, listed
from cbir.jobs.snapshot import Snapshot
from cbir.option_fields import one_of
from cbir.options import PRESETS, STAGES, Options, checked
from cbir.storage import locations
from cbir.storage.locations import Place
from cbir.storage.remote import UnreachableError
from cbir.storage.sources import tables
from cbir.storage.workspace import lock, publishing, root_files
from cbir.storage.workspace.store import DamageError, Store

if TYPE_CHECKING:
    from distributed import Client

# By their names, whose order `STAGES` gives.
_STAGES: dict[str, Callable[[Build], None]] = {
    stage.__name__: stage for stage in (scan, extract, train, encode, index, graph, augment, group)
}
_NOT_IF_COMPACT = ("graph", "augment", "group")


@overload
def build(
    images: Place,
    workspace: Place,
    *,
    until: None = ...,
    preset: str | Sequence[str] | None = ...,
    config: Place | None = ...,
    options: Mapping[str, Any] | None = ...,
    workers: int | None = ...,
    cluster: Place | None = ...,
    client: "Client | None" = ...,
    vocabulary: Place | None = ...,
    retry_skipped: bool = ...,
    accept_losses: bool = ...,
    progress: bool = ...,
) -> Collection: ...
@overload
def build(
    images: Place,
    workspace: Place,
    *,
    until: str,
    preset: str | Sequence[str] | None = ...,
    config: Place | None = ...,
    options: Mapping[str, Any] | None = ...,
    workers: int | None = ...,
    cluster: Place | None = ...,
    client: "Client | None" = ...,
    vocabulary: Place | None = ...,
    retry_skipped: bool = ...,
    accept_losses: bool = ...,
    progress: bool = ...,
) -> Collection | None: ...
def build(
    images: Place,
    workspace: Place,
    *,
    until: str | None = None,
    preset: str | Sequence[str] | None = None,
    config: Place | None = None,
    options: Mapping[str, Any] | None = None,
    workers: int | None = None,
    cluster: Place | None = None,
    client: "Client | None" = None,
    vocabulary: Place | None = None,
    retry_skipped: bool = False,
    accept_losses: bool = False,
    progress: bool = True,
) -> Collection | None:
    """Make `workspace` a searchable collection of `images`, doing only what is missing.

    Args:
        images: A folder, an fsspec URL, or a list of paths in a text, CSV or Parquet file.
        workspace: A folder or an fsspec URL: new, empty, or an earlier build's.
        until: The stage to stop after. Before the last one, the result is None.
        preset: A named set of options, such as "upright"; or several.
        config: A TOML file of options, which overrides the presets.
        options: Such as {"extract.features": 2000}, which override both. All three stay with
            the workspace until they are changed.
        workers: The size of the local cluster. By default it follows the cores and memory.
        cluster: A scheduler's address, a scheduler file, or a TOML spec of a cluster to start.
        client: A Dask client of the caller's own, which is left open.
        vocabulary: Another workspace, whose model is used instead of learning one.
        retry_skipped: Try again the files that were found to be bad.
        accept_losses: Go on even if most files have gone, or cannot be read.
        progress: Whether to report on standard error.
    """
    last = STAGES.index(one_of(until or STAGES[-1], STAGES, "stage"))
    settings: dict[str, Any] = {}
    for name in [preset] if isinstance(preset, str) else preset or ():
        settings |= PRESETS[one_of(name, PRESETS, "preset")]
    settings |= checked(tables.read_toml(config) if config else {}) | checked(options or {})
    lender = Snapshot(Store(vocabulary)) if vocabulary else None
    settings = from_workspace.settings_with(lender, settings) if lender else settings

    store, reporter, started = Store(workspace), Progress(progress), time.monotonic()
    was_established = False
    try:
        root_files.require_usable(store)
        plan = root_files.read_plan(store)
        Options().updated(plan.options if plan else {}).updated(settings)  # before anything is made
        listing = listed(images, had_images=plan is not None)
        connect = connector(client, cluster, workers, store, listing, reporter)
        root_files.establish(store)
        was_established = True
        with lock.building(store) as confirm_hold, closing(Runner(connect, reporter)) as runner:
            plan = root_files.read_plan(store) or root_files.Plan()
            chosen = Options().updated(plan.options).updated(settings)
            job = Build(
                store=store,
                plan=plan,
                options=chosen,
                listing=listing,
                runner=runner,
                progress=reporter,
                done=store.finished(),
                confirm_hold=confirm_hold,
                retry_skipped=retry_skipped,
                accept_losses=accept_losses,
            )
            for name in STAGES[: last + 1]:
                if name == "train" and lender:
                    from_workspace.borrow(job, lender)
                _run_stage(job, name)
            runner.close()
            if last == len(STAGES) - 1:
                _publish(job)
    except (OSError, DamageError, lock.LeaseLostError) as error:
        raise _failure(store, error, was_established) from error
    _summarise(job, STAGES[last], time.monotonic() - started)
    return Collection(workspace) if last == len(STAGES) - 1 else None


def _run_stage(job: Build, name: str) -> None:
    start, computed = time.monotonic(), job.computed
    if not (job.options.vectors.only and name in _NOT_IF_COMPACT):
        _STAGES[name](job)
    if job.computed > computed:
        seconds = job.plan.seconds.get(name, 0) + time.monotonic() - start
        job.plan.seconds[name] = round(seconds, 2)
    job.plan.finished.append(name)
    job.save_plan()


def _publish(job: Build) -> None:
    job.confirm_hold()
    job.plan.published = True
    manifest = root_files.Manifest(job.plan, extractor.VERSION, job.roles.by_name())
    job.keep(*manifest.outputs.values())
    publishing.publish(job.store, manifest, list(job.kept.values()), job.done)
    job.save_plan()


def _failure(store: Store, error: Exception, was_established: bool) -> CbirError:
    with suppress(OSError):
        if was_established and not isinstance(error, UnreachableError) and _has_vanished(store):
            return CbirError(
                f"{store} vanished during the build. Check that its bucket or disk is still "
                "there, and build again."
            )
    if isinstance(error, CbirError):
        return error
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return CbirError(
            f"There is no space left to write to {store}: {locations.describe(error)}. Finished "
            "work is kept, and so is any earlier collection. Make room and build again."
        )
    return CbirError(
        f"The build of {store} stopped: {locations.redacted(str(error)).rstrip('.')}. "
        "Once that is mended, build again: finished work is kept."
    )


def _has_vanished(store: Store) -> bool:
    return store.read(root_files.IDENTITY) is None


def _summarise(job: Build, last: str, seconds: float) -> None:
    for line in left_out(job.report, most=10):
        job.progress.say(line)
    if last != STAGES[-1]:
        job.progress.say(f"Stopped after {last}, in {seconds:.1f} s.")
        return
    state = f"is built, in {seconds:.1f} s" if job.computed else "is up to date"
    counts = f"{amount(job.report.images, 'image')}, {amount(job.report.features, 'feature')}"
    job.progress.say(f"{job.store} {state}: {counts}.")
