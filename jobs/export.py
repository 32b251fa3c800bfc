"""Handing a collection's data to other tools."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cbir.errors import CbirError, UsageError
from cbir.jobs.snapshot import Snapshot
from cbir.options import one_of
from cbir.storage import locations
from cbir.storage.records import FAISS

_ROWS = 50_000  # written at a time


def export(snapshot: Snapshot, what: str, path: locations.Place, overwrite: bool) -> None:
    write = EXPORTS[one_of(what, EXPORTS, "export")]
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{os.fspath(path)} exists. Name another file, or pass --overwrite.")
    try:
        write(snapshot, Path(path))
    except OSError as error:
        raise CbirError(f"Cannot write {os.fspath(path)}: {locations.describe(error)}.") from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is complete."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _text(path: str) -> str:
    """Parquet's strings are UTF-8, so a name's other bytes are written as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _vectors(snapshot: Snapshot, path: Path) -> None:
    directory, length = snapshot.directory, snapshot.options.vlad.dimensions
    schema = pa.schema(
        {"id": pa.int64(), "path": pa.string(), "vector": pa.list_(pa.float32(), length)}
    )
    ids = np.flatnonzero(directory.alive)
    with _replacing(path) as file, pq.ParquetWriter(file, schema) as writer:
        for some in np.split(ids, range(_ROWS, len(ids), _ROWS)):
            paths = [_text(directory.path(image)) for image in some.tolist()]
            vectors = pa.FixedSizeListArray.from_arrays(directory.vectors(some).ravel(), length)
            writer.write_table(pa.table([some, paths, vectors], schema=schema))


def _faiss(snapshot: Snapshot, path: Path) -> None:
    with _replacing(path) as file:
        file.write(snapshot.store.contents(snapshot.manifest.outputs["faiss"], FAISS))


EXPORTS: dict[str, Callable[[Snapshot, Path], None]] = {"vectors": _vectors, "faiss": _faiss}
