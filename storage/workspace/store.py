"""Writing and reading outputs in a workspace, which is a folder or an fsspec URL.

outputs/STAGE/STEP-HASH.ATTEMPT/   a task's files
markers/STAGE/STEP-HASH.json       written last: names the attempt and its checksums
"""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cbir.errors import CbirError
from cbir.storage import locations, remote
from cbir.storage.read_ahead import ahead
from cbir.storage.workspace.array_files import Arrays, Read
from cbir.storage.workspace.cache import Cache
from cbir.storage.workspace.integrity import BLOCK, Expected, block_sums, changed_at, checksum
from cbir.storage.workspace.outputs import Output, Summary, seal, summary_json, unseal
from cbir.storage.workspace.reading import read_local, read_remote

ARRAYS = "arrays.safetensors"
_REQUESTS = 32  # made of a bucket at once


class DamageError(CbirError):
    """A file of the workspace is not as it was written."""


@dataclass(frozen=True)
class Trust:
    """What lets a search map local files without reading them through, as a build must.

    A file is trusted if the file system shows no change since it was written or last checked.
    """

    checked_at: int = 0  # the latest time of change among the files that `cbir check` has read
    damaged: frozenset[str] = frozenset()  # the files that it found changed


class Store:
    """Small enough to travel with every task. With no `trust`, it checks all that it reads."""

    def __init__(self, place: locations.Place, trust: Trust | None = None) -> None:
        self.url = locations.normalised(place)
        self.remote = locations.is_remote(self.url)
        self._trust = trust

    def __str__(self) -> str:
        return locations.redacted(self.url)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.url,)

    @cached_property
    def _cache(self) -> Cache:
        return Cache()

    def place(self, name: str) -> str:
        """The path or URL of one of the workspace's files."""
        return locations.joined(self.url, name)

    # Small records, replaced whole.

    def read(self, name: str) -> bytes | None:
        try:
            return locations.read_bytes(self.place(name))
        except OSError as error:
            if locations.is_not_found(error):
                return None
            raise

    def write(self, name: str, data: bytes) -> None:
        """Replace a file atomically and durably."""
        if self.remote:
            remote.write(self.place(name), lambda system, path: system.pipe_file(path, data))
            return
        target = Path(self.place(name))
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
        if self.remote:
            for removal in ahead(self._delete_remote, names, _REQUESTS):
                removal.result()
            return
        for path in (Path(self.place(name)) for name in names):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    def _delete_remote(self, name: str) -> None:
        """One at a time, since fsspec's `rm` takes its names for patterns."""
        with suppress(FileNotFoundError):
            remote.write(self.place(name), lambda system, path: system.rm_file(path))

    def sizes(self, folder: str) -> dict[str, int]:
        """Every file below one of the workspace's folders."""
        if self.remote:
            found = remote.files_below(self.place(folder))
            return {f"{folder}/{name}": info["size"] for name, info in found.items()}
        sizes = {}
        for parent, _, names in os.walk(self.place(folder)):
            inside = Path(parent).relative_to(self.url).as_posix()
            for name in names:
                with suppress(FileNotFoundError):  # a running task's draft
                    sizes[f"{inside}/{name}"] = os.stat(os.path.join(parent, name)).st_size
        return sizes

    # Outputs.

    def produce(
        self,
        key: str,
        write: Callable[[Path], Summary | None],
        stands_for: Output | None = None,
    ) -> Output:
        """Have `write` fill a folder of this attempt's own, and then mark the output as done."""
        folder = f"outputs/{key}.{uuid.uuid4().hex[:8]}"
        files, blocks, written = {}, {}, {}
        with self._attempt(folder) as local:
            summary = summary_json(write(local))
            for path in sorted(p for p in local.rglob("*") if p.is_file()):
                name, size = path.relative_to(local).as_posix(), path.stat().st_size
                with path.open("rb") as file:
                    files[name] = (size, checksum(file))
                    if name == ARRAYS and size > BLOCK:  # the other files are only read whole
                        file.seek(0)
                        blocks[name] = block_sums(file)
                if self.remote:
                    remote.upload(path, self.place(f"{folder}/{name}"))
                else:
                    written[name] = changed_at(path)
        original = stands_for.content if stands_for else None
        return self.mark(Output(key, folder, files, summary, blocks, written, original))

    def mark(self, output: Output) -> Output:
        self.write(marker_name(output.key), seal(output))
        return output

    @contextmanager
    def _attempt(self, folder: str) -> Iterator[Path]:
        if self.remote:
            with tempfile.TemporaryDirectory(prefix="cbir-") as scratch:
                yield Path(scratch)
            return
        local = Path(self.place(folder))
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
            (c.result() for c in ahead(self.read, names, _REQUESTS))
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

    def arrays(self, output: Output) -> Arrays:
        trusted = self._is_trusted(output, ARRAYS)
        return Arrays(self._reader(output, ARRAYS, trusted), mapped=trusted)

    def contents(self, output: Output, name: str) -> memoryview:
        """The whole of one of an output's files, checked against its checksum."""
        size, _ = output.files[name]
        return self._reader(output, name, trusted=False)(0, size)

    def _is_trusted(self, output: Output, name: str) -> bool:
        if self.remote or self._trust is None:
            return False
        with suppress(FileNotFoundError):
            changed = changed_at(self.place(f"{output.folder}/{name}"))
            return changed == output.written.get(name) or changed <= self._trust.checked_at
        return False

    def _reader(self, output: Output, name: str, trusted: bool) -> Read:
        inside = f"{output.folder}/{name}"
        refusal = partial(self.damage, inside)
        if self._trust and inside in self._trust.damaged:
            raise refusal("is damaged")
        expected = Expected(*output.files[name], output.blocks.get(name, ""))
        if self.remote:
            return read_remote(self.place(inside), expected, refusal, self._cache)
        return read_local(self.place(inside), expected, refusal, trusted)

    def damage(self, name: str, fault: str) -> DamageError:
        return DamageError(
            f"{self}/{name} {fault}. To repair it, run `cbir check`, then build again."
        )


def marker_name(key: str) -> str:
    return f"markers/{key}.json"


def _sync(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
