"""Our named tuples of arrays, such as the model or an inverted file, as flat files."""

from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cbir.arrays import AnyArray
from cbir.options import VladOptions
from cbir.storage.workspace.array_files import Arrays, write_arrays
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import ARRAYS, Store
from cbir.vectors.aggregation import KINDS, Aggregator
from cbir.vocabulary.nearest import Level
from cbir.vocabulary.projection import Projection
from cbir.vocabulary.tree import Vocabulary

Record = TypeVar("Record")
FAISS = "index.faiss"


def write_record(folder: Path, record: Any = None, **more: AnyArray) -> None:
    """Store a named tuple's arrays, and any others beside them."""
    write_arrays(folder / ARRAYS, {**(record._asdict() if record else {}), **more})


def read_record(arrays: Arrays, kind: type[Record], prefix: str = "") -> Record:
    return kind(*(arrays[prefix + name] for name in kind._fields))  # type: ignore[attr-defined]


def prefixed(prefix: str, record: Any) -> dict[str, AnyArray]:
    """A named tuple's arrays, named so that they can share a file with another's."""
    return {prefix + name: array for name, array in record._asdict().items()}


def write_tree(folder: Path, tree: list[Level], record: Any = None, **more: AnyArray) -> None:
    for depth, level in enumerate(tree):
        more |= prefixed(f"level{depth}.", level)
    write_record(folder, record, **more)


def read_tree(arrays: Arrays) -> list[Level]:
    tree: list[Level] = []
    while f"level{len(tree)}.centres" in arrays:
        tree.append(read_record(arrays, Level, f"level{len(tree)}."))
    return tree


def read_vocabulary(store: Store, output: Output) -> Vocabulary:
    arrays = store.arrays(output)
    return Vocabulary(read_record(arrays, Projection), read_tree(arrays), arrays["pivots"])


def read_aggregator(arrays: Arrays, options: VladOptions) -> Aggregator:
    aggregator: Aggregator = read_record(arrays, KINDS[options.kind])
    return aggregator


def write_faiss(folder: Path, index: Any) -> None:
    import faiss

    (folder / FAISS).write_bytes(faiss.serialize_index(index).tobytes())


def read_faiss(store: Store, output: Output) -> Any:
    import faiss

    return faiss.deserialize_index(np.frombuffer(store.contents(output, FAISS), np.uint8))
