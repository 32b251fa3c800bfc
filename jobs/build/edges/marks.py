"""The marks that a first look found on some images, which their second look leaves out."""

from collections.abc import Sequence

import numpy as np

from cbir.arrays import BoolArray, UInt16Array
from cbir.graph.edges import Edges
from cbir.graph.footprints import among_places, feature_places, places_at
from cbir.storage.workspace.contents.array_records import read_record
from cbir.storage.workspace.contents.shards import ShardReader
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store


def read_marks(store: Store, first_looks: Sequence[Output]) -> dict[int, UInt16Array]:
    """The images that are due a second look, each with the places of its stamps."""
    marks = {}
    for arrays in map(store.arrays, first_looks):
        stamps = read_record(arrays, Edges, "stamps.")
        sources = np.repeat(stamps.source, np.diff(stamps.starts))
        for image in arrays["marked"].tolist():
            seen = places_at(stamps.points[sources == image, :2])
            places, counts = np.unique(seen, return_counts=True)
            marks[image] = places[counts > 1]  # what shows just once may be the scene, by chance
    return marks


def unmarked(reader: ShardReader, row: int, mark: UInt16Array) -> BoolArray:
    """Flag an image's features that are not at the places of its `mark`."""
    return ~among_places(feature_places(reader.view(row).frames), mark)
