"""A shard's files: what the extract and encode stages keep of each image."""

from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.arrays import (
    AnyArray,
    BoolArray,
    Float16Array,
    Int32Array,
    Int64Array,
    IntArray,
    UInt8Array,
    UInt16Array,
    UInt64Array,
)
from cbir.extractor.sift import PACKED_BYTES
from cbir.spatial.verification import View
from cbir.storage.workspace.array_files import Arrays, ragged, starts_of, write_arrays
from cbir.storage.workspace.contents.descriptors import read_descriptors, write_descriptors
from cbir.storage.workspace.contents.shard_summary import Contents
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import ARRAYS, Store
from cbir.vocabulary.signatures import Signed, restore_summed
from cbir.vocabulary.tree import Quantised, Vocabulary
from cbir.words.bow import Placed, places_of

_ALL = slice(None)


class Extracted(NamedTuple):
    """One image, as extraction leaves it."""

    id: int
    checksum: str  # of the file
    file_size: int
    size: tuple[int, int]  # full width and height, upright
    working_size: tuple[int, int]
    orientation: int
    thumbnail: bytes
    frames: UInt16Array
    descriptors: UInt8Array


class Encoded(NamedTuple):
    """One image, as encoding leaves it."""

    words: Int32Array  # (n, k), nearest first
    signatures: UInt64Array  # (n, 2), in the nearest word
    repeated: UInt64Array  # from `cbir.vocabulary.signatures.repeated_words`


@dataclass(frozen=True)
class Shard:
    """The outputs that hold one shard's images, as far as they have been made."""

    features: Output
    words: Output | None = None
    vectors: Output | None = None
    codes: Output | None = None

    @property
    def contents(self) -> Contents:
        return Contents.from_json(self.features.summary)

    @property
    def outputs(self) -> dict[str, Output]:
        return {role: output for role, output in vars(self).items() if output}

    def with_words_only(self) -> "Shard":
        """So that a key does not change with the vectors' options."""
        return Shard(self.features, self.words)

    def bare(self) -> "Shard":
        """Without the summaries, which list every image."""
        return Shard(**{role: replace(output, summary={}) for role, output in self.outputs.items()})


def image_count(*shards: Shard) -> int:
    return sum(len(shard.contents.ids) for shard in shards)


def feature_count(*shards: Shard) -> int:
    return sum(sum(shard.contents.counts) for shard in shards)


def _joined(parts: list[AnyArray], dtype: type, width: int) -> AnyArray:
    return np.concatenate([np.empty((0, width), dtype), *parts])


def write_extracted(folder: Path, images: list[Extracted]) -> None:
    thumbnail_starts, thumbnails = ragged([image.thumbnail for image in images])
    checksums = b"".join(bytes.fromhex(image.checksum) for image in images)
    arrays: dict[str, IntArray] = {
        "ids": np.array([image.id for image in images], np.int32),
        "checksums": np.frombuffer(checksums, np.uint8).reshape(-1, 16),
        "sizes": np.array([(*i.size, *i.working_size) for i in images], np.int32).reshape(-1, 4),
        "file_sizes": np.array([image.file_size for image in images], np.int64),
        "orientations": np.array([image.orientation for image in images], np.uint8),
        "starts": starts_of([len(image.frames) for image in images]),
        "frames": _joined([image.frames for image in images], np.uint16, 4),
        "thumbnail_starts": thumbnail_starts,
        "thumbnails": thumbnails,
    }
    write_arrays(folder / ARRAYS, arrays)
    write_descriptors(folder, _joined([i.descriptors for i in images], np.uint8, PACKED_BYTES))


def write_erased(folder: Path, store: Store, features: Output, kept: Set[int]) -> None:
    """Copy an extracted shard, with the thumbnails of only the images that are `kept`."""
    reader, arrays = ShardReader(store, Shard(features)), store.arrays(features)
    thumbnails = [
        reader.thumbnail(row) if image in kept else b""
        for row, image in enumerate(reader.ids.tolist())
    ]
    copy = {name: arrays[name] for name in arrays}
    copy["thumbnail_starts"], copy["thumbnails"] = ragged(thumbnails)
    write_arrays(folder / ARRAYS, copy)
    write_descriptors(folder, reader.descriptors)


def write_encoded(folder: Path, images: list[Encoded], words_a_feature: int) -> None:
    words = _joined([image.words for image in images], np.int32, words_a_feature)
    arrays = {
        "words": words[:, 0],
        "next_words": words[:, 1:],
        "signatures": _joined([image.signatures for image in images], np.uint64, 2),
        "repeated_starts": starts_of([len(image.repeated) for image in images]),
        "repeated": _joined([image.repeated for image in images], np.uint64, 2),
    }
    write_arrays(folder / ARRAYS, arrays)


class ShardReader:
    """Reads a shard's images by row, opening and fetching only what is asked for."""

    def __init__(self, store: Store, shard: Shard) -> None:
        self._store, self._shard = store, shard

    @cached_property
    def _features(self) -> Arrays:
        return self._store.arrays(self._shard.features)

    @cached_property
    def _words(self) -> Arrays:
        assert self._shard.words
        return self._store.arrays(self._shard.words)

    @cached_property
    def _starts(self) -> list[int]:
        return list(self._features["starts"].tolist())

    @cached_property
    def _sides(self) -> list[float]:
        return list(self._features["sizes"][:, 2:].max(axis=1).astype(float).tolist())

    @cached_property
    def descriptors(self) -> UInt8Array:
        """Of all the images, one after another."""
        return read_descriptors(self._store, self._shard.features)

    @cached_property
    def vectors(self) -> Float16Array:
        assert self._shard.vectors
        return self._store.arrays(self._shard.vectors)["vectors"]

    @property
    def ids(self) -> Int32Array:
        return self._features["ids"]

    @property
    def sizes(self) -> Int32Array:
        return self._features["sizes"][:, :2]

    @property
    def counts(self) -> Int64Array:
        return np.diff(self._features["starts"])

    def release(self) -> None:
        """Let go of the descriptors, the one large thing that is held in memory."""
        vars(self).pop("descriptors", None)

    def file_size(self, row: int) -> int:
        return int(self._features["file_sizes"][row])

    def orientation(self, row: int) -> int:
        return int(self._features["orientations"][row])

    def span(self, row: int) -> slice:
        return slice(*self._starts[row : row + 2])

    def spans(self) -> list[slice]:
        """Each image's rows among the shard's features."""
        return list(map(slice, self._starts[:-1], self._starts[1:]))

    def checksum(self, row: int) -> str:
        return str(self._features["checksums"][row].tobytes().hex())

    def size(self, row: int) -> tuple[int, int]:
        width, height = self._features["sizes"][row, :2].tolist()
        return width, height

    def thumbnail(self, row: int) -> bytes:
        span = self._features["thumbnail_starts"][row : row + 2]
        return self._features.rows("thumbnails", *span).tobytes()

    def signed(self, row: int) -> Signed:
        start, stop = self._starts[row : row + 2]
        words = self._words
        return Signed(words.rows("words", start, stop), words.rows("signatures", start, stop))

    def view(self, row: int) -> View:
        frames = self._features.rows("frames", *self._starts[row : row + 2])
        return View(frames, self.signed(row), self._sides[row])

    def query_view(self, row: int, vocabulary: Vocabulary, kept: BoolArray | slice = _ALL) -> View:
        """An image as a query: with all its words, which finds more edges than one would."""
        span, stored = self.span(row), self.view(row)
        points = vocabulary.projection.apply(self.descriptors[span][kept])
        signed = Quantised(vocabulary, points, self.words(span)[kept]).residuals().each()
        return View(stored.frames[kept], signed, stored.side)

    def placed(self, row: int) -> Placed:
        view = self.view(row)
        return Placed(view.signed.words, places_of(view.frames, self.size(row)))

    def summed(self, row: int) -> Signed:
        """An image's aggregated words, as ASMK* compares them."""
        span = self._words["repeated_starts"][row : row + 2]
        return restore_summed(self.signed(row), self._words.rows("repeated", *span))

    def words(self, span: slice) -> Int32Array:
        """Some features' nearest words, (n, k)."""
        return np.column_stack([self._words["words"][span], self._words["next_words"][span]])

    def extracted(self, row: int) -> Extracted:
        """An image as `write_extracted` took it."""
        return Extracted(
            int(self.ids[row]),
            self.checksum(row),
            self.file_size(row),
            self.size(row),
            tuple(self._features["sizes"][row, 2:].tolist()),
            self.orientation(row),
            self.thumbnail(row),
            self._features["frames"][self.span(row)],
            self.descriptors[self.span(row)],
        )
