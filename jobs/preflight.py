"""Choosing the cluster, and checking that its workers can do the job before they are given any."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import cbir
from cbir.cluster.connecting import ClusterError, connect
from cbir.cluster.progress import Progress
from cbir.errors import CbirError
from cbir.storage import locations, tables

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def checked_client(
    client: "Client | None",
    cluster: locations.Place | None,
    workers: int | None,
    needed: dict[str, list[str]],
    progress: Progress,
) -> Iterator["Client"]:
    """`needed` gives, for each thing that workers must see, files of which one is proof."""
    target = None if cluster is None else os.fspath(cluster)
    if target and target.endswith(".json") and not os.path.isfile(target):
        raise CbirError(f"There is no scheduler file {target}.")
    spec = tables.read_toml(target) if target and target.lower().endswith(".toml") else target
    try:
        with nullcontext(client) if client else connect(spec, workers) as connected:
            if client or target:
                _check(connected, needed, progress)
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
            import fsspec

            import cbir
        except ImportError:
            return f"lacks cbir: install version {version} there"
        if cbir.__version__ != version:
            return f"runs cbir {cbir.__version__}: install version {version} there"
        for what, files in needed.items():
            cause = ""
            for file in files:
                try:
                    system, path = fsspec.core.url_to_fs(file, use_listings_cache=False)
                    system.info(path)
                    break
                except Exception as error:
                    cause = f"{type(error).__name__}: {error}"
            else:
                return f"cannot see {what} ({cause})"
        return ""

    return probe
