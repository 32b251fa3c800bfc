"""What a search for duplicates finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from cbir.jobs.messages import amount, printable, size
from cbir.storage.saving import path_cell, spreadsheet, utf8

SAME_BYTES = "same bytes"
_MOST_NAMED = 20
_COLUMNS = pa.schema(
    {
        "set": pa.int64(),
        "path": pa.string(),
        "page": pa.int32(),  # empty while a file is indexed as one picture
        "keep": pa.bool_(),
        "kind": pa.string(),
        "overlap": pa.float64(),
    }
)


@dataclass(frozen=True)
class Copy:
    path: str
    kind: str  # its most marked difference from the set's first image
    overlap: float  # the share of that image which it shows
    same_as: str | None = None  # an earlier copy in the set that has the same bytes
    redundant: bool = False  # the first image shows all that it shows, at least as well
    keep: bool = True  # false if it is redundant, and both files were just now found unchanged
    confirmed: bool = True  # false if an original was absent, so that thumbnails were compared


@dataclass(frozen=True)
class DuplicateSet:
    first: str  # the best and least edited; or, against other images, the one of those
    copies: tuple[Copy, ...]
    thumbnail: bytes | None = field(default=None, repr=False)  # of a first that is not indexed

    @property
    def images(self) -> list[str]:
        return [self.first, *(copy.path for copy in self.copies)]

    def to_json(self) -> dict[str, Any]:
        return {"images": self.images, "copies": [vars(copy) for copy in self.copies]}


@dataclass(frozen=True)
class Duplicates:
    sets: list[DuplicateSet]
    unjudged: list[str]  # blank or tiny: only their byte-for-byte copies are found
    unreadable: list[str]  # of the other images
    absent: list[str]  # originals that were needed, and could not be read
    changed: list[str]  # originals that were needed, and are not what was indexed: in no set
    freed_bytes: int  # by removing every copy that need not be kept

    @property
    def removable(self) -> list[str]:
        """The paths that need not be kept."""
        return sorted({copy.path for each in self.sets for copy in each.copies if not copy.keep})

    @property
    def doubts(self) -> dict[str, list[str]]:
        """The images that could not be judged in full, by the cause."""
        return {cause: getattr(self, cause) for cause in _CAUSES}

    def to_table(self) -> pa.Table:
        """A row for each image in a set, as `cbir export duplicates` writes them."""
        return pa.Table.from_pylist(list(self._rows(utf8)), _COLUMNS)

    def to_csv(self) -> bytes:
        rows = ([row.get(name) for name in _COLUMNS.names] for row in self._rows(path_cell))
        return spreadsheet([_COLUMNS.names, *rows])

    def _rows(self, spelled: Callable[[str], str]) -> Iterator[dict[str, Any]]:
        for number, each in enumerate(self.sets, 1):
            yield {"set": number, "path": spelled(each.first), "keep": True, "overlap": 1.0}
            for copy in each.copies:
                yield vars(copy) | {"set": number, "path": spelled(copy.path)}

    def summary(self) -> str:
        if not self.sets:
            return "No duplicates"
        sets = f"{amount(len(self.sets), 'set')} of copies"
        if not (count := len(self.removable)):
            return f"{sets}. No file is safe to remove."
        files = amount(count, "redundant file")
        return f"{sets}. Removing {files} would free {size(self.freed_bytes)}."

    def warnings(self, most: int | None = _MOST_NAMED) -> Iterator[str]:
        """`doubts` in words, naming at most `most` images for each cause."""
        for cause, paths in self.doubts.items():
            if paths:
                noun, what = _CAUSES[cause]
                yield f"{amount(len(paths), noun)} {what}:"
                yield from (f"  {printable(path)}" for path in paths[:most])
            if most is not None and len(paths) > most:
                yield f"  and {len(paths) - most:,} more, which `cbir duplicates --unjudged` lists"


_CAUSES = {
    "unjudged": ("image", "had too little detail to judge by anything but the bytes"),
    "unreadable": ("file", "could not be read"),
    "absent": (
        "original",
        "absent, so judged by thumbnails; only equal bytes make those redundant. "
        "If the images have moved, pass --images",
    ),
    "changed": ("original", "changed since the build, so left out. Run `cbir build` again"),
}
