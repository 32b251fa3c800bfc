"""The catalogue: every file that a shard holds, as a Parquet table."""

import os
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store

_FILE = "catalogue.parquet"
_SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "path": pa.binary(),  # a file's name need not be UTF-8
        "size": pa.int64(),
        "version": pa.string(),
        "shard": pa.string(),
        "removed": pa.bool_(),
    }
)


class Entry(NamedTuple):
    id: int  # never reused: a changed file is removed, and added under a new id
    path: str
    size: int
    version: str
    shard: str
    removed: bool = False

    def erased(self) -> "Entry":
        """All that is kept of a removed file: that its shard has a place for it."""
        return Entry(self.id, "", 0, "", self.shard, removed=True)


def write_catalogue(folder: Path, entries: list[Entry]) -> None:
    columns = dict(zip(Entry._fields, zip(*entries, strict=True), strict=True))
    columns["path"] = tuple(map(os.fsencode, columns["path"]))
    with (folder / _FILE).open("wb") as file:
        pq.write_table(pa.table(columns, _SCHEMA), file, compression="zstd")


def read_catalogue(store: Store, output: Output) -> list[Entry]:
    columns = pq.ParquetFile(pa.BufferReader(store.contents(output, _FILE))).read().to_pydict()
    columns["path"] = map(os.fsdecode, columns["path"])
    return list(map(Entry, *(columns[name] for name in Entry._fields)))
