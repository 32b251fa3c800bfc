"""Reaching a cluster by its address, its scheduler file, or a spec of how to start it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client

Target = str | Path | Mapping[str, Any] | None  # an address, a scheduler file, or a spec

_CONNECT_SECONDS = 15


class ClusterError(Exception):
    """The cluster cannot be used. The message is meant for the user."""


@contextmanager
def connect(target: Target, workers: int | None) -> Iterator["Client"]:
    """A client of `target` or, with none, of a new local cluster. What it starts, it stops."""
    from distributed import Client

    from cbir.cluster.local import local_client

    if target is None:
        with local_client(workers) as client:
            yield client
        return
    with ExitStack() as stack:
        try:
            if isinstance(target, Mapping):
                where: dict[str, Any] = {"address": _start(target, stack)}
            else:
                where = {"scheduler_file" if isinstance(target, Path) else "address": str(target)}
            client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
        except ClusterError:
            raise
        except Exception as error:  # a cluster class may raise anything
            what = f"start {target['class']}" if isinstance(target, Mapping) else f"reach {target}"
            raise ClusterError(f"Cannot {what}: {error}") from error
        log = logging.getLogger("distributed.client")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)  # the runner reports a lost scheduler, with what to do
        yield stack.enter_context(client)


def _start(spec: Mapping[str, Any], stack: ExitStack) -> Any:
    from distributed.deploy.cluster import Cluster

    from cbir.cluster.local import caller_undisturbed

    known = ("class", "arguments", "workers", "adapt")
    if unknown := [key for key in spec if key not in known]:
        raise ClusterError(f"The cluster spec has {unknown[0]!r}; its keys are {', '.join(known)}.")
    if "class" not in spec:
        raise ClusterError(
            'The cluster spec needs a line like class = "dask_jobqueue.SLURMCluster".'
        )
    kind = resolve_name(spec["class"])
    if not (isinstance(kind, type) and issubclass(kind, Cluster)):
        raise ClusterError(f"{spec['class']} is not a Dask cluster class.")
    arguments = dict(spec.get("arguments", {}))
    if kind.__name__ == "LocalCluster":  # its dashboard would face every network
        arguments.setdefault("dashboard_address", "127.0.0.1:0")
    stack.enter_context(caller_undisturbed())
    cluster: Any = stack.enter_context(kind(**arguments))
    if "workers" in spec:
        cluster.scale(spec["workers"])
    if "adapt" in spec:
        cluster.adapt(**spec["adapt"])
    return cluster
