"""Handing a collection's data to other tools."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cbir.errors import CbirError, UsageError
from cbir.jobs.export import reconstruction
from cbir.jobs.snapshot import Snapshot
from cbir.option_fields import one_of
from cbir.storage import locations
from cbir.storage.saving import replacing, utf8
from cbir.storage.workspace.contents.array_records import FAISS

_ROWS = 50_000  # written at a time


def export(
    snapshot: Snapshot, what: str, path: locations.Place, overwrite: bool, /, **where: Any
) -> list[str]:
    """Returns anything that the user should be told. `where` is the cluster, for duplicates."""
    notes: list[str] = []
    write = EXPORTS[one_of(what, EXPORTS, "export")]
    if what not in ("groups", "duplicates") and _is_csv(path):
        raise UsageError(f"Only groups and duplicates can be a CSV file; {what} cannot.")
    if what == "duplicates":
        write = partial(_duplicates, **where)
    elif any(choice is not None for choice in where.values()):
        raise UsageError(f"Of the exports, only duplicates runs on a cluster; {what} does not.")
    if os.path.lexists(path) and not overwrite:
        raise UsageError(f"{os.fspath(path)} exists. Name another file, or pass --overwrite.")
    try:
        write(snapshot, Path(path), notes)
    except OSError as error:
        raise CbirError(f"Cannot write {os.fspath(path)}: {locations.describe(error)}.") from error
    return notes


def _is_csv(path: locations.Place) -> bool:
    return Path(path).suffix.lower() == ".csv"


def _duplicates(snapshot: Snapshot, path: Path, notes: list[str], **where: Any) -> None:
    from cbir.jobs.duplicates import duplicates

    with replacing(path) as file:  # first, so that a bad path fails before the long search
        found = duplicates(snapshot, **where)
        if _is_csv(path):
            file.write(found.to_csv())
        else:
            pq.write_table(found.to_table(), file)
    notes.append(found.summary())


def _vectors(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    directory, length = snapshot.directory, snapshot.options.vlad.dimensions
    schema = pa.schema(
        {"id": pa.int64(), "path": pa.string(), "vector": pa.list_(pa.float32(), length)}
    )
    ids = np.flatnonzero(directory.alive)
    with replacing(path) as file, pq.ParquetWriter(file, schema) as writer:
        for some in np.split(ids, range(_ROWS, len(ids), _ROWS)):
            paths = [utf8(directory.path(image)) for image in some.tolist()]
            vectors = pa.FixedSizeListArray.from_arrays(directory.vectors(some).ravel(), length)
            writer.write_table(pa.table([some, paths, vectors], schema=schema))


def _faiss(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    with replacing(path) as file:
        file.write(snapshot.store.contents(snapshot.roles.faiss, FAISS))


EXPORTS: dict[str, Callable[[Snapshot, Path, list[str]], None]] = {
    "vectors": _vectors,
    "faiss": _faiss,
    "pairs": reconstruction.pairs,
    "groups": reconstruction.groups,
    "duplicates": _duplicates,
    "graph": reconstruction.graph,
    "matches": reconstruction.matches,
}
