"""A cache on local disk, under a cap, for byte ranges of a remote workspace's files.

Those files never change, so an entry is named by its file's checksum and its range. Processes
share the cache without locks: an entry appears by a rename, and may vanish at any time.
"""

import os
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from cbir.errors import CbirError, UsageError
from cbir.storage import locations
from cbir.storage.workspace.array_files import mapped

_DEFAULT_MEGABYTES = 10_000


class Cache:
    def __init__(self) -> None:
        from platformdirs import user_cache_path  # searching a local workspace does without it

        self.folder = Path(os.environ.get("CBIR_CACHE_DIR") or user_cache_path("cbir", False))
        self.folder /= "blocks"  # eviction must never meet a file of the user's
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise CbirError(
                f"Cannot write to the cache in {self.folder}: {locations.describe(error)}. "
                "Set CBIR_CACHE_DIR to a folder that you can write to."
            ) from error
        megabytes = os.environ.get("CBIR_CACHE_MB") or _DEFAULT_MEGABYTES
        try:
            self.cap = int(float(megabytes) * 1e6)
        except ValueError:
            raise UsageError(f"CBIR_CACHE_MB must be a number, not {megabytes!r}") from None
        self._spare = 0  # bytes that may be added before the folder is measured again

    def get(self, name: str) -> memoryview | None:
        with suppress(FileNotFoundError):
            os.utime(self.folder / name)
            return mapped(self.folder / name)
        return None

    def put(self, name: str, data: bytes) -> memoryview:
        """Keep `data` if there is room. Returns it mapped if so, which frees its memory."""
        if len(data) <= self.cap // 2:
            self._make_room(len(data))
            draft = self.folder / uuid.uuid4().hex
            with suppress(OSError):  # a full cache disk only makes the next read slower
                draft.write_bytes(data)
                return mapped(draft.replace(self.folder / name))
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
