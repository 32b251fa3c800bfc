"""A cache on local disk, under a cap, for byte ranges of a remote workspace's files.

Those files never change, so an entry is named by its file's identity and its range. Processes
share the cache without locks: an entry appears by a rename, and may vanish at any time.
"""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from cbir.errors import UsageError
from cbir.storage.arrays import Read, mapped

_BLOCK = 1 << 17  # about what verification reads of one image
_DEFAULT_MEGABYTES = 10_000


class Cache:
    def __init__(self) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = Path(os.environ.get("CBIR_CACHE_DIR") or home / "cbir")
        self.folder /= "blocks"  # eviction must never meet a file of the user's
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        megabytes = os.environ.get("CBIR_CACHE_MB") or _DEFAULT_MEGABYTES
        try:
            self.cap = int(float(megabytes) * 1e6)
        except ValueError:
            raise UsageError(f"CBIR_CACHE_MB must be a number, not {megabytes!r}") from None
        self._spare = 0  # bytes that may be added before the folder is measured again

    def reader(self, identity: str, size: int, fetch: Read) -> Read:
        """Read a file through the cache: by block, or in one mapped piece for a long range."""

        def read(start: int, stop: int) -> memoryview:
            if stop - start > _BLOCK:
                return self._entry(identity, start, stop, fetch)
            first = start - start % _BLOCK
            parts = [
                self._entry(identity, block, min(block + _BLOCK, size), fetch)[
                    max(start - block, 0) : stop - block
                ]
                for block in range(first, stop, _BLOCK)
            ]
            return memoryview(b"".join(parts))

        return read

    def _entry(self, identity: str, start: int, stop: int, fetch: Read) -> memoryview:
        path = self.folder / f"{identity}-{start}-{stop}"
        with suppress(FileNotFoundError):
            os.utime(path)
            if len(entry := mapped(path)) == stop - start:
                return entry
        data = fetch(start, stop)
        if len(data) <= self.cap // 2:
            self._make_room(len(data))
            draft = self.folder / uuid.uuid4().hex
            with suppress(OSError):  # a full cache disk only makes the next read slower
                draft.write_bytes(data)
                draft.replace(path)
                return mapped(path)
            draft.unlink(missing_ok=True)
        return memoryview(data)

    def _make_room(self, size: int) -> None:
        """Evict the entries used longest ago, down to nine tenths of the cap."""
        self._spare -= size
        if self._spare >= 0:
            return
        entries = []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        total = size + sum(length for _, length, _ in entries)
        for _, length, path in sorted(entries):
            if total <= 0.9 * self.cap:
                break
            with suppress(OSError):
                os.unlink(path)
            total -= length
        self._spare = self.cap // 50
