"""Before any work: that there are images, and that the cluster's workers can do the job."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import cbir
from cbir import precompilation
from cbir.cluster.connecting import ClusterError, Target, connect
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.errors import CbirError, UsageError
from cbir.storage import locations
from cbir.storage.remote import UnreachableError
from cbir.storage.sources import tables
from cbir.storage.sources.listing import Listing, list_images, locate
from cbir.storage.workspace.root_files import IDENTITY
from cbir.storage.workspace.store import Store

if TYPE_CHECKING:
    from distributed import Client


def listed(images: locations.Place, had_images: bool = False) -> Listing:
    shown = locations.redacted(locations.normalised(images))
    advice = ""
    if had_images:
        advice = (
            " Nothing was changed. Is its disk mounted? --accept-losses confirms a loss of most "
            "files, but some must be left."
        )
    try:
        listing = list_images(images)
    except UnreachableError as error:
        raise CbirError(f"Cannot list {shown}: {locations.describe(error)}.") from error
    except OSError as error:
        raise CbirError(f"Cannot list {shown}: {locations.describe(error)}.{advice}") from error
    if not listing.files:
        failures = [
            f" {path!r}: {why}." for path, why in (listing.absent | listing.blocked).items()
        ]
        raise CbirError(f"There are no images in {shown}.{''.join(failures[:1])}{advice}")
    return listing


def connector(
    client: "Client | None",
    cluster: locations.Place | None,
    workers: int | None,
    store: Store,
    listing: Listing | None,
    progress: Progress,
) -> Callable[[], AbstractContextManager["Client"]]:
    """Check the choice of cluster now, and return the function that connects to it."""
    if sum(choice is not None for choice in (workers, cluster, client)) > 1:
        raise UsageError("Give only one of workers, cluster and client.")
    if workers is not None and not 1 <= workers <= 1024:
        raise UsageError(f"workers must be from 1 to 1024, not {workers}.")
    needed = (
        {"IMAGES": [locate(listing.root, p) for p in islice(listing.files, 5)]} if listing else {}
    )
    needed["WORKSPACE"] = [store.place(IDENTITY)]
    return partial(_checked_client, client, _target(cluster), workers, needed, progress)


def _target(cluster: locations.Place | None) -> Target:
    """What `--cluster` names: an address, a scheduler file, or the content of a TOML spec."""
    if cluster is None:
        return None
    text = os.fspath(cluster)
    if text.lower().endswith(".toml"):
        return tables.read_toml(text)
    if os.path.isfile(text) or text.endswith(".json"):
        tables.read_text(locations.normalised(text))  # Dask would wait for a missing one for ever
        return Path(locations.normalised(text))
    return text


@contextmanager
def _checked_client(
    client: "Client | None",
    target: Target,
    workers: int | None,
    needed: dict[str, list[str]],
    progress: Progress,
) -> Iterator["Client"]:
    """`needed` gives, for each thing that workers must see, files of which one is proof."""
    try:
        with nullcontext(client) if client else connect(target, workers) as connected:
            if client or target is not None:
                _check(connected, needed, progress)
            else:  # the workers share this machine's cache of kernels
                warm_ups = [Piece(warm_up) for warm_up in precompilation.outstanding()]
                Runner(lambda: nullcontext(connected), progress).map("compile", "parts", warm_ups)
            yield connected
    except ClusterError as error:
        raise CbirError(locations.redacted(str(error))) from error


def _check(client: "Client", needed: dict[str, list[str]], progress: Progress) -> None:
    if not client.nthreads():
        progress.say("The cluster has no workers yet. Waiting for the first.")
        client.submit(int, pure=False).result()  # an adaptive cluster grows only when given work
    faults = {"The scheduler": client.run_on_scheduler(_probe({}))}
    faults |= {f"Worker {address}": fault for address, fault in client.run(_probe(needed)).items()}
    if lines := [f"{who} {fault}." for who, fault in faults.items() if fault]:
        more = f" {len(lines) - 3} more are at fault." if len(lines) > 3 else ""
        raise CbirError(locations.redacted(" ".join(lines[:3])) + more)


def _probe(needed: dict[str, list[str]]) -> Callable[[], str]:
    """A closure travels by value, so it runs even where cbir is missing."""
    version = cbir.__version__

    def probe() -> str:
        try:
            import cbir
        except ImportError:
            return f"lacks cbir: install version {version} there"
        if cbir.__version__ != version:
            return f"runs cbir {cbir.__version__}: install version {version} there"
        from cbir.storage import remote

        for what, files in needed.items():
            cause = ""
            for file in files:
                try:
                    remote.info(file)
                    break
                except OSError as error:
                    cause = f"{type(error).__name__}: {error}"
            else:
                return f"cannot see {what} ({cause})"
        return ""

    return probe
