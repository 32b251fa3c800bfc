"""One complete build of a workspace, with its files opened as search comes to need them."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cbir import extractor
from cbir.arrays import AnyArray, Float32Array, Float64Array
from cbir.errors import CbirError, UsageError
from cbir.graph.edges import Adjacency
from cbir.option_fields import one_of
from cbir.options import LEVELS, STAGES, Options
from cbir.spatial.verification import Fit
from cbir.storage.workspace import root_files
from cbir.storage.workspace.array_files import Arrays
from cbir.storage.workspace.contents.array_records import (
    read_aggregator,
    read_faiss,
    read_record,
    read_vocabulary,
)
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.contents.overlay_arrays import StoredOverlays
from cbir.storage.workspace.integrity import changed_at
from cbir.storage.workspace.store import ARRAYS, Store
from cbir.vectors.aggregation import Aggregator
from cbir.vectors.pca import Reduction
from cbir.vocabulary.tree import Vocabulary
from cbir.words.asmk import InvertedFile
from cbir.words.augmentation import Augmentation
from cbir.words.bow import Occurrences

if TYPE_CHECKING:
    from cbir.graph.grouping import Forest


class Segment:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.ids = arrays["ids"]  # of its images, in the order of the inverted files' numbers

    @cached_property
    def inverted(self) -> InvertedFile:
        return read_record(self._arrays, InvertedFile)

    @cached_property
    def occurrences(self) -> Occurrences:
        return read_record(self._arrays, Occurrences, "bow.")


class Snapshot:
    def __init__(
        self, store: Store, manifest: root_files.Manifest | None = None, images: str | None = None
    ) -> None:
        with root_files.reaching(store):
            root_files.require_workspace(store)
            manifest = manifest or root_files.read_manifest(store)
            self.store = Store(store.url, root_files.read_trust(store))
        if manifest is None:
            plan = root_files.read_plan(store) or root_files.Plan()
            if plan.published:
                raise store.damage(root_files.MANIFEST, "is missing")
            missing = next((stage for stage in STAGES if stage not in plan.finished), STAGES[-1])
            raise CbirError(
                f"{store} cannot be searched yet: the {missing} stage has not finished. "
                "Run `cbir build` to the end."
            )
        if manifest.extractor != extractor.VERSION:
            raise CbirError(
                f"{store} was made by version {manifest.extractor} of the extractor, which this "
                f"cbir cannot reproduce (it has {extractor.VERSION}). Run `cbir build` again."
            )
        self.manifest, self.images_root = manifest, images or manifest.plan.images
        self.options = Options().updated(manifest.plan.options)
        self.roles = manifest.roles
        self.directory = Directory(self.store, self.roles.directory)
        self._change_times = self._read_change_times()

    def _read_change_times(self) -> dict[str, int]:
        times = {}
        for output in () if self.store.remote else self.manifest.outputs.values():
            with suppress(FileNotFoundError):  # what is mapped outlives its name
                times[output.key] = changed_at(self.store.place(f"{output.folder}/{ARRAYS}"))
        return times

    def has_been_written_to(self) -> bool:
        """Whether the model, the index or the graph has changed on disk since this was opened."""
        return not self._read_change_times().items() <= self._change_times.items()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.store, self.roles.vocabulary)

    @cached_property
    def idf(self) -> Float32Array:
        return self.store.arrays(self.roles.idf)["idf"]

    @cached_property
    def segments(self) -> list[Segment]:
        return [Segment(self.store.arrays(output)) for output in self.roles.segments]

    def by_id(self, score: Callable[[Segment], AnyArray]) -> Float32Array:
        """A value for every id, from one for each image of each segment."""
        values = np.zeros(len(self.directory.alive), np.float32)
        for segment in self.segments:
            values[segment.ids] = score(segment)
        return values

    @cached_property
    def word_norms(self) -> Float32Array:
        return self.by_id(lambda segment: segment.occurrences.norms)

    @cached_property
    def phrase_norms(self) -> list[Float64Array]:
        return [self.store.arrays(output)["norms"] for output in self.roles.phrases]

    @cached_property
    def augmentation(self) -> Augmentation:
        return read_record(self.store.arrays(self.roles.augmentation), Augmentation)

    @cached_property
    def adjacency(self) -> Adjacency:
        self.require_local_features("The graph")
        return read_record(self.store.arrays(self.roles.adjacency), Adjacency)

    def require_local_features(self, purpose: str) -> None:
        if self.options.vectors.only:
            raise UsageError(
                f"{purpose} needs more than vectors, and {self.store} is compact. "
                "Build it again with --set vectors.only=false."
            )

    @cached_property
    def groups(self) -> Arrays:
        self.require_local_features("Grouping")
        return self.store.arrays(self.roles.groups)

    def forest(self, level: str) -> "Forest":
        from cbir.graph.grouping import Forest

        return read_record(self.groups, Forest, f"{one_of(level, LEVELS, 'level')}.")

    @cached_property
    def overlays(self) -> StoredOverlays:
        return StoredOverlays(self.store.arrays(self.roles.adjacency), self.directory)

    def on_overlay(self, image: int, fit: Fit) -> bool:
        overlay = self.overlays.of(image)
        return overlay is not None and overlay.bears(fit)

    @cached_property
    def aggregator(self) -> Aggregator:
        return read_aggregator(self.store.arrays(self.roles.encoder), self.options.vlad)

    @cached_property
    def reduction(self) -> Reduction:
        return read_record(self.store.arrays(self.roles.encoder), Reduction)

    @cached_property
    def bank(self) -> Float32Array:
        return self.store.arrays(self.roles.quantiser)["bank"].astype(np.float32)

    @cached_property
    def faiss(self) -> Any:
        return read_faiss(self.store, self.roles.faiss)
