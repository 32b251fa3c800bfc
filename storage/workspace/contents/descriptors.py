"""Descriptors in Zarr: one array a task, in one chunk, since every pass reads a shard whole."""

from pathlib import Path

import numpy as np

from cbir.arrays import UInt8Array
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store

_ARRAY = "descriptors.zarr"


def write_descriptors(folder: Path, descriptors: UInt8Array) -> None:
    import zarr

    array = zarr.create_array(
        folder / _ARRAY,
        shape=descriptors.shape,
        dtype=descriptors.dtype,
        chunks=(max(1, len(descriptors)), descriptors.shape[1]),
        compressors=None,  # four bits a dimension leave nothing to gain
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    array[:] = descriptors


def read_descriptors(store: Store, output: Output) -> UInt8Array:
    """The files come through the store, which notices a missing chunk; Zarr would give zeros."""
    import zarr
    from zarr.core.buffer import cpu

    files = {
        name.removeprefix(f"{_ARRAY}/"): cpu.Buffer.from_bytes(store.contents(output, name))
        for name in output.files
        if name.startswith(f"{_ARRAY}/")
    }
    descriptors = np.asarray(zarr.open_array(zarr.storage.MemoryStore(dict(files)), mode="r")[:])
    return np.require(descriptors, requirements=["C", "W"])
