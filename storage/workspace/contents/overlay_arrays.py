"""The overlays that the graph stage stores beside the adjacency."""

from cbir.arrays import AnyArray, BoolArray
from cbir.graph.edges import Adjacency
from cbir.graph.footprints import Places, places_in
from cbir.graph.overlays import Overlay, Overlays
from cbir.storage.workspace.array_files import Arrays
from cbir.storage.workspace.contents.array_records import prefixed, read_record
from cbir.storage.workspace.contents.directory import Directory


def overlay_arrays(overlays: Overlays, resting: BoolArray) -> dict[str, AnyArray]:
    """What `StoredOverlays` reads. `resting` flags the adjacency's edges."""
    more = {"overlays.own_features": overlays.own_features, "overlays.edges": resting}
    return prefixed("overlays.", overlays.features) | more


def read_usable_graph(arrays: Arrays) -> tuple[Adjacency, BoolArray]:
    """The adjacency, and flags for its edges that are firm and rest on no overlay."""
    graph = read_record(arrays, Adjacency)
    return graph, ~arrays["overlays.edges"] & ~graph.faint


class StoredOverlays:
    def __init__(self, arrays: Arrays, directory: Directory) -> None:
        self._arrays, self._directory = arrays, directory
        self._overlays = None
        if "overlays.places" in arrays:
            features = read_record(arrays, Places, "overlays.")
            self._overlays = Overlays(features, arrays["overlays.own_features"])

    @property
    def edges(self) -> BoolArray:
        """Flags the adjacency's edges that rest on an overlay."""
        return self._arrays["overlays.edges"]

    def of(self, image: int) -> Overlay | None:
        if self._overlays is not None:
            return self._overlays.of(image)
        # Up to its version 2, the graph stage kept only the overlays' footprints.
        footprint = self._arrays["overlays.regions"][image]
        if not footprint.any():
            return None
        return Overlay(places_in(footprint), len(self._directory.words(image)))
