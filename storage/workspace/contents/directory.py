"""The directory: for every id, whether it is in the collection, its path, and where its data is."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict, TypeVar

import numpy as np

from cbir.arrays import Float32Array, Int32Array, IntArray
from cbir.spatial.verification import View
from cbir.storage.workspace.array_files import ragged, write_arrays
from cbir.storage.workspace.contents.shards import Shard, ShardReader
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import ARRAYS, Store
from cbir.words.bow import Placed

Answer = TypeVar("Answer")
_REPORT = "report.json"


class SkippedFile(TypedDict):
    path: str
    reason: str


@dataclass(frozen=True)
class Report:
    """A collection's counts, and the files that were left out of it."""

    images: int = 0
    features: int = 0
    skipped: list[SkippedFile] = field(default_factory=list)
    other_files: dict[str, int] = field(default_factory=dict)  # no images: how many, by extension
    many_frames: int = 0  # images whose files have further frames


def write_directory(
    folder: Path,
    paths: Mapping[int, str],
    columns: Mapping[str, dict[str, Any]],
    shards: list[Shard],
    count: int,
    report: Report,
) -> None:
    """`paths` has the indexed images, by id. Every id in the shards is below `count`."""
    alive = np.zeros(count, bool)
    alive[list(paths)] = True
    homes = np.full((count, 2), -1, np.int32)
    for number, ids in enumerate(shard.contents.ids for shard in shards):
        homes[ids, 0], homes[ids, 1] = number, np.arange(len(ids))
    names = [paths.get(image, "") for image in range(count)]
    texts = {
        "paths": [os.fsencode(name) for name in names],
        "columns": [_json(columns[name]) if columns.get(name) else b"" for name in names],
        "shards": [_json(asdict(shard.bare())) for shard in shards],
    }
    arrays = {"alive": alive, "homes": homes}
    for name, rows in texts.items():
        arrays[f"{name}_starts"], arrays[name] = ragged(rows)
    write_arrays(folder / ARRAYS, arrays)
    (folder / _REPORT).write_bytes(_json(asdict(report)))


def _json(value: Any) -> bytes:
    return json.dumps(value, default=str).encode()


class Directory:
    def __init__(self, store: Store, output: Output) -> None:
        self._store, self._output = store, output
        self._arrays = store.arrays(output)
        self._readers: dict[int, ShardReader] = {}
        self.alive = self._arrays["alive"]  # a flag for every id

    def _text(self, name: str, row: int) -> bytes:
        start, stop = self._arrays[f"{name}_starts"][row : row + 2].tolist()
        return self._arrays[name][start:stop].tobytes()

    def path(self, image: int) -> str:
        return os.fsdecode(self._text("paths", image))

    def columns(self, image: int) -> dict[str, Any]:
        text = self._text("columns", image)
        return dict(json.loads(text)) if text else {}

    @cached_property
    def ids(self) -> dict[str, int]:
        """Every indexed image, by path."""
        return {self.path(image): image for image in np.flatnonzero(self.alive).tolist()}

    @cached_property
    def report(self) -> Report:
        return Report(**json.loads(bytes(self._store.contents(self._output, _REPORT))))

    def home(self, image: int) -> tuple[ShardReader, int]:
        """The shard that holds an image, and its row there."""
        number, row = self._arrays["homes"][image].tolist()
        return self._reader(number), row

    def readers(self) -> list[ShardReader]:
        return [*map(self._reader, range(len(self._arrays["shards_starts"]) - 1))]

    def _reader(self, number: int) -> ShardReader:
        if number not in self._readers:
            record = json.loads(self._text("shards", number))
            shard = Shard(**{role: Output.from_json(o) for role, o in record.items() if o})
            self._readers[number] = ShardReader(self._store, shard)
        return self._readers[number]

    def _ask(self, question: Callable[[ShardReader, int], Answer], image: int) -> Answer:
        return question(*self.home(image))

    def view(self, image: int) -> View:
        return self._ask(ShardReader.view, image)

    def placed(self, image: int) -> Placed:
        return self._ask(ShardReader.placed, image)

    def words(self, image: int) -> Int32Array:
        return self._ask(ShardReader.signed, image).words

    def size(self, image: int) -> tuple[int, int]:
        return self._ask(ShardReader.size, image)

    def orientation(self, image: int) -> int:
        return self._ask(ShardReader.orientation, image)

    def checksum(self, image: int) -> str:
        return self._ask(ShardReader.checksum, image)

    def file_size(self, image: int) -> int:
        return self._ask(ShardReader.file_size, image)

    def thumbnail(self, image: int) -> bytes:
        return self._ask(ShardReader.thumbnail, image)

    def vectors(self, images: IntArray) -> Float32Array:
        """The uncompressed vectors of some images: (n, dimensions) float32."""
        homes = map(self.home, images.tolist())
        return np.array([reader.vectors[row] for reader, row in homes], np.float32)
