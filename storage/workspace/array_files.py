"""Named arrays in one flat file, in the safetensors layout.

The file is a header's length in eight bytes, a JSON header of each array's type, shape and byte
range, and the arrays. So an array can be mapped, or a few of its rows fetched from a bucket,
which the library's own reader cannot do.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from cbir.arrays import AnyArray, Int64Array, UInt8Array

Read = Callable[[int, int], memoryview]  # from one byte of a file up to another


def write_arrays(path: Path, arrays: Mapping[str, AnyArray]) -> None:
    from safetensors import SafetensorError  # a search does without it
    from safetensors.numpy import save_file

    path.touch()
    mode = path.stat().st_mode  # the library's file would be private, whatever the umask
    try:
        # It takes every array for contiguous.
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, path)
    except SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):  # a full disk, say
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    path.chmod(mode)


@dataclass(frozen=True)
class _Entry:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int


class Arrays:
    """An open file of arrays. They are read-only."""

    def __init__(self, read: Read, mapped: bool) -> None:
        self._read, self._mapped = read, mapped
        self._whole: dict[str, AnyArray] = {}
        data = 8 + int.from_bytes(bytes(read(0, 8)), "little")
        self._entries = {
            name: _Entry(_dtype(entry["dtype"]), entry["shape"], data + entry["data_offsets"][0])
            for name, entry in json.loads(bytes(read(8, data))).items()
        }

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __getitem__(self, name: str) -> AnyArray:
        if name not in self._whole:
            self._whole[name] = self._fetch(name, 0, self._entries[name].shape[0])
        return self._whole[name]

    def rows(self, name: str, start: int, stop: int) -> AnyArray:
        """Some rows of an array, without fetching or checking the rest."""
        if self._mapped or name in self._whole:
            return self[name][start:stop]
        return self._fetch(name, int(start), int(stop))

    def _fetch(self, name: str, start: int, stop: int) -> AnyArray:
        entry = self._entries[name]
        stop = min(stop, entry.shape[0])
        start = min(start, stop)
        row = prod(entry.shape[1:]) * entry.dtype.itemsize
        buffer = self._read(entry.start + start * row, entry.start + stop * row)
        array = np.frombuffer(buffer, entry.dtype).reshape(stop - start, *entry.shape[1:])
        array.flags.writeable = False
        return array


def _dtype(kind: str) -> np.dtype[Any]:
    return np.dtype(bool if kind == "BOOL" else f"<{kind[0].lower()}{int(kind[1:]) // 8}")


def ragged(rows: list[bytes]) -> tuple[Int64Array, UInt8Array]:
    """Byte strings as where each starts, and all their bytes."""
    return starts_of([len(row) for row in rows]), np.frombuffer(b"".join(rows), np.uint8)


def starts_of(lengths: list[int] | AnyArray) -> Int64Array:
    """Where each of some consecutive runs starts, and where the last ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def mapped(path: str | Path) -> memoryview:
    """A file in memory. Unlike Python's own mappings, Arrow's hold no file descriptor."""
    import pyarrow as pa

    with open(path, "rb") as file, pa.memory_map(file.name) as mapping:
        return memoryview(mapping.read_buffer())
