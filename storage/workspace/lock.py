"""One builder at a time: a lock of the operating system's locally, a renewed lease remotely."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import filelock

from cbir.errors import CbirError
from cbir.storage import remote
from cbir.storage.workspace.outputs import seal, unseal
from cbir.storage.workspace.store import Store

LEASE_SECONDS = 50.0
_LEASE = "lease.json"


class LeaseLostError(CbirError):
    """The workspace is no longer this build's to write to."""


@contextmanager
def building(store: Store) -> Iterator[Callable[[], None]]:
    """Hold the workspace. Yields a function that raises if the hold has been lost."""
    if store.remote:
        with _leased(store) as confirm:
            yield confirm
        return
    lock = filelock.FileLock(store.place(".lock"), blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise CbirError(f"Another build is running on {store}. Wait for it to end.") from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _leased(store: Store) -> Iterator[Callable[[], None]]:
    owner, ended = uuid.uuid4().hex, threading.Event()
    busy = CbirError(
        f"Another build is running on {store}. Wait for it to end; if it has died, its lease "
        "lapses within a minute."
    )

    def lease() -> bytes:
        return seal({"owner": owner, "until": time.time() + LEASE_SECONDS})

    def holder() -> str | None:
        record = unseal(store.read(_LEASE) or b"")
        return record and (record["owner"] if record["until"] > time.time() else None)

    def create(system: remote.FileSystem, path: str) -> None:
        system.pipe_file(path, lease(), mode="create")

    def confirm() -> None:
        if (unseal(store.read(_LEASE) or b"") or {}).get("owner") != owner:
            raise LeaseLostError(f"Another build has taken {store} over, so this one has stopped.")

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 5):
            with suppress(Exception):  # the next turn tries again, and `confirm` tells of a loss
                confirm()
                store.write(_LEASE, lease())

    if holder():
        raise busy
    if store.read(_LEASE) is None:
        try:
            remote.write(store.place(_LEASE), create)
        except FileExistsError:
            raise busy from None
    else:
        store.write(_LEASE, lease())
        time.sleep(1)  # of two builds that take over a lapsed lease at once, the later one wins
    if holder() != owner:
        raise busy
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        ended.set()
        renewer.join()
        with suppress(CbirError, OSError):
            confirm()
            store.delete([_LEASE])
