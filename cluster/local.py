"""A Dask cluster on this machine: a single-threaded worker for each core, on loopback alone."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker

import dask
import psutil
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

_WORKER_BYTES = 2 * 2**30

_SETTINGS = {
    "distributed.scheduler.allowed-failures": 1,  # the runner has its own way with a crash
    "distributed.worker.profile.enabled": False,
    # Dask's watch on itself would take a tenth of a core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "10s",
    # Dask's default hands every freed block back to the system, which costs a quarter of our time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
    "distributed.nanny.pre-spawn-environ.OPENCV_FOR_THREADS_NUM": 1,
}


def default_workers() -> int:
    return int(max(1, min(CPU_COUNT, MEMORY_LIMIT // _WORKER_BYTES)))


@contextmanager
def local_client(workers: int | None) -> Iterator[Client]:
    with caller_undisturbed(), dask.config.set(_SETTINGS), ExitStack() as stack:
        stack.callback(logging.disable, logging.root.manager.disable)
        with _ctrl_c_deferred():
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=workers or default_workers(),
                    threads_per_worker=1,
                    memory_limit=0,  # Dask counts mapped files as used, and would pause the workers
                    host="127.0.0.1",
                    dashboard_address="127.0.0.1:0",
                    silence_logs=logging.CRITICAL,
                )
            )
            stack.callback(cluster.sync, _kill_workers, cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        stack.callback(logging.disable, logging.ERROR)  # Dask logs each connection that we cut
        yield client


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """A half-started cluster cannot be closed, so Ctrl-C waits until it has started.

    The workers inherit the blocked signal. Ctrl-C then reaches only us, and we stop them.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # starting it would unblock the signal
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


async def _kill_workers(cluster: LocalCluster) -> None:
    """A task's work counts only once its marker is written, so there is nothing to wait for."""
    for nanny in cluster.workers.values():
        if nanny.pid:
            nanny.close_gracefully()  # or it would start another worker
            with suppress(psutil.NoSuchProcess):
                psutil.Process(nanny.pid).kill()


@contextmanager
def caller_undisturbed() -> Iterator[None]:
    """Keep workers from running the caller's script again, and their environment from staying.

    Python starts a process by importing the main script, unless that claims to be a package's
    `__main__`. Our tasks need nothing from it, and most scripts have no guard against this.
    """
    main, environment = sys.modules["__main__"], dict(os.environ)
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
        for name in dask.config.get("distributed.nanny.pre-spawn-environ") | {
            key.rpartition(".")[2]: None for key in _SETTINGS if "environ" in key
        }:
            if name in environment:
                os.environ[name] = environment[name]
            else:
                os.environ.pop(name, None)
