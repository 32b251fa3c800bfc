"""The graph's edges as a Parquet table."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cbir.graph.edges import Edges
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store

_FILE = "edges.parquet"


def write_edges(folder: Path, edges: Edges) -> None:
    table = pa.table(
        {
            "source": edges.source,
            "target": edges.target,
            "inliers": edges.inliers,
            "transform": pa.FixedSizeListArray.from_arrays(edges.transform.ravel(), 6),
            "points": pa.LargeListArray.from_arrays(4 * edges.starts, edges.points.ravel()),
        }
    )
    with (folder / _FILE).open("wb") as file:
        pq.write_table(table, file, compression="zstd")


def read_edges(store: Store, outputs: list[Output]) -> Edges:
    files = (pq.ParquetFile(pa.BufferReader(store.contents(o, _FILE))) for o in outputs)
    table = pa.concat_tables([file.read(use_threads=False) for file in files])
    transform, points = (table[name].combine_chunks() for name in ("transform", "points"))
    return Edges(
        table["source"].to_numpy(),
        table["target"].to_numpy(),
        table["inliers"].to_numpy(),
        np.asarray(transform.flatten()).reshape(-1, 2, 3),
        np.asarray(points.offsets) // 4,
        np.asarray(points.flatten()).reshape(-1, 4),
    )
