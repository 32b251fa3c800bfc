"""Writing and reading outputs in a workspace, which is a folder or an fsspec URL.

outputs/STAGE/STEP-HASH.ATTEMPT/   a task's files
markers/STAGE/STEP-HASH.json       written last: names the attempt and its checksums
"""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import xxhash

from cbir.errors import CbirError
from cbir.storage import locations
from cbir.storage.ahead import ahead
from cbir.storage.arrays import Arrays, Read, mapped
from cbir.storage.cache import Cache
from cbir.storage.outputs import Output, digest, seal, unseal

ARRAYS = "arrays.safetensors"


class DamageError(CbirError):
    """A file of the workspace is not as it was written."""


class Store:
    """Small enough to travel with every task."""

    def __init__(self, place: locations.Place, damaged: frozenset[str] = frozenset()) -> None:
        self.url = locations.normalised(place)
        self.remote = locations.is_remote(self.url)
        self.damaged = damaged  # files that a check found changed, and that are not to be read

    def __str__(self) -> str:
        return locations.redacted(self.url)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.url,)

    @cached_property
    def _resolved(self) -> tuple[locations.FileSystem, str]:
        return locations.resolve(self.url)

    @cached_property
    def _cache(self) -> Cache:
        return Cache()

    @property
    def system(self) -> locations.FileSystem:
        return self._resolved[0]

    def path(self, name: str = "") -> str:
        """Where `system` has a file of the workspace."""
        return f"{self._resolved[1] if self.remote else self.url}/{name}".rstrip("/")

    # Small records, replaced whole.

    def read(self, name: str) -> bytes | None:
        try:
            return locations.read_bytes(f"{self.url}/{name}")
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, data: bytes) -> None:
        """Replace a file atomically and durably."""
        if self.remote:
            self.system.pipe_file(self.path(name), data)
            return
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}")
        try:
            draft.write_bytes(data)
            _sync(draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        _sync(target.parent)

    def delete(self, names: list[str]) -> None:
        """Remove files, and local folders with all they hold."""
        if self.remote and names:
            self.system.rm([self.path(name) for name in names])
        for path in [] if self.remote else [Path(self.path(name)) for name in names]:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    def sizes(self, folder: str) -> dict[str, int]:
        """Every file below one of the workspace's folders."""
        if self.remote:
            found = self.system.find(self.path(folder), detail=True)
            return {path[len(self.path()) + 1 :]: info["size"] for path, info in found.items()}
        sizes = {}
        for parent, _, names in os.walk(self.path(folder)):
            inside = Path(parent).relative_to(self.url).as_posix()
            for name in names:
                with suppress(FileNotFoundError):  # a running task's draft
                    sizes[f"{inside}/{name}"] = os.stat(os.path.join(parent, name)).st_size
        return sizes

    # Outputs.

    def produce(self, key: str, write: Callable[[Path], dict[str, Any] | None]) -> Output:
        """Have `write` fill a folder of this attempt's own, and then mark the output as done."""
        folder = f"outputs/{key}.{uuid.uuid4().hex[:8]}"
        with self._attempt(folder) as local:
            summary = write(local) or {}
            files = {}
            for path in sorted(p for p in local.rglob("*") if p.is_file()):
                name = path.relative_to(local).as_posix()
                with path.open("rb") as file:
                    files[name] = (path.stat().st_size, checksum(file))
                if self.remote:
                    self.system.put_file(str(path), self.path(f"{folder}/{name}"))
        output = Output(key, folder, files, summary)
        self.write(marker_name(key), seal(output))
        return output

    @contextmanager
    def _attempt(self, folder: str) -> Iterator[Path]:
        if self.remote:
            with tempfile.TemporaryDirectory(prefix="cbir-") as scratch:
                yield Path(scratch)
            return
        local = Path(self.path(folder))
        local.mkdir(parents=True)
        try:
            yield local
            for path in [*local.rglob("*"), local, local.parent]:
                _sync(path)
        except BaseException:
            shutil.rmtree(local, ignore_errors=True)  # on a full disk, give the space back
            raise

    def markers(self) -> dict[str, Output | None]:
        """By its name, what each marker says; None for a damaged one."""
        names = [name for name in self.sizes("markers") if name.endswith(".json")]
        contents = (
            (c.result() for c in ahead(self.read, names, 32))
            if self.remote
            else map(self.read, names)
        )
        records = (unseal(data or b"") for data in contents)
        return {n: r and Output.from_json(r) for n, r in zip(names, records, strict=True)}

    def finished(self) -> dict[str, Output]:
        """By key, the outputs that have a marker and whose files have the right sizes."""
        sizes = self.sizes("outputs")
        return {
            output.key: output
            for output in filter(None, self.markers().values())
            if all(sizes.get(f"{output.folder}/{n}") == s for n, (s, _) in output.files.items())
        }

    def arrays(self, output: Output, name: str = ARRAYS, checked: bool = False) -> Arrays:
        """Work that is stored, and reads the whole file anyway, should have it `checked`."""
        if checked:
            whole = self.contents(output, name)
            return Arrays(lambda start, stop: whole[start:stop], mapped=True)
        try:
            return Arrays(self._reader(output, name), mapped=not self.remote)
        except (ValueError, KeyError, TypeError):
            raise self._damage(f"{output.folder}/{name}", "is damaged") from None

    def contents(self, output: Output, name: str) -> memoryview:
        """The whole of one of an output's files, checked against its checksum."""
        size, expected = output.files[name]
        data = memoryview(self._reader(output, name)(0, size))
        if xxhash.xxh3_128_hexdigest(data) != expected:
            raise self._damage(f"{output.folder}/{name}", "is damaged")
        return data

    def _reader(self, output: Output, name: str) -> Read:
        size, content = output.files[name]
        inside = f"{output.folder}/{name}"
        if inside in self.damaged:
            raise self._damage(inside, "is damaged")
        path = self.path(inside)
        try:
            whole = None if self.remote else mapped(path)
        except FileNotFoundError:
            raise self._damage(inside, "is missing") from None
        if whole is not None:
            if len(whole) != size:
                raise self._damage(inside, "has the wrong size")
            return lambda start, stop: whole[start:stop]

        def fetch(start: int, stop: int) -> bytes:
            try:
                data = bytes(self.system.cat_file(path, start=start, end=stop))
            except FileNotFoundError:
                raise self._damage(inside, "is missing") from None
            if len(data) != stop - start:
                raise self._damage(inside, "has the wrong size")
            return data

        return self._cache.reader(digest(inside, content), size, fetch)

    def _damage(self, name: str, fault: str) -> DamageError:
        return DamageError(
            f"{self}/{name} {fault}. To repair it, run `cbir check`, then build again."
        )


def marker_name(key: str) -> str:
    return f"markers/{key}.json"


def checksum(file: IO[bytes]) -> str:
    return str(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())  # type: ignore[call-overload]


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
