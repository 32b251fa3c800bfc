"""What a search returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, overload

from cbir.storage.saving import path_cell, spreadsheet

Match = Literal["verified", "linked"]
Region = tuple[tuple[float, float], ...]
_OPTIONAL = ("columns", "via", "mirrored")


@dataclass(frozen=True)
class Hit:
    """One image of the collection, as an answer to a query.

    Attributes:
        path: Relative to the collection's images, with "/".
        score: Orders the hits of one search, and means nothing between searches.
        match: "verified" if its geometry agrees with the query's; "linked" if the query's box was
            followed there over one or two verified edges; None if it is only ranked.
        inliers: The features that agree with the query directly.
        region: For a match, where the corners of the query's box lie, clockwise from its top left,
            in pixels of the full-size, upright image. They may lie outside it.
        columns: Its row of the list that the collection was built from, if any.
        via: For a linked match, the images that led to it, starting from a verified one.
        mirrored: Whether it matches the query's mirror image.
    """

    path: str
    score: float
    match: Match | None = None
    inliers: int = 0
    region: Region | None = None
    columns: dict[str, Any] = field(default_factory=dict, hash=False)
    via: tuple[str, ...] = ()
    mirrored: bool = False

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if value or key not in _OPTIONAL}


@dataclass(frozen=True)
class Results(Sequence[Hit]):
    """A sequence of hits, best first, with every match before the rest."""

    query: str
    box: tuple[float, float, float, float]  # as searched: cut to the image, or the whole of it
    features: int  # found in the box; with none, nothing can be ranked
    verified: bool  # whether geometry was checked at all; if not, no hit is called a match
    hits: tuple[Hit, ...]
    _html: Callable[["Results"], str] | None = field(default=None, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_html": None}

    def _repr_html_(self) -> str | None:
        """How a notebook shows them."""
        return self._html(self) if self._html else None

    @overload
    def __getitem__(self, index: int) -> Hit: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Hit]: ...
    def __getitem__(self, index: int | slice) -> Hit | Sequence[Hit]:
        return self.hits[index]

    def __len__(self) -> int:
        return len(self.hits)

    @property
    def matches(self) -> list[Hit]:
        return [hit for hit in self.hits if hit.match]

    def to_json(self) -> dict[str, Any]:
        hits = [hit.to_json() for hit in self.hits]
        return {"query": self.query, "box": self.box, "features": self.features, "results": hits}

    def to_csv(self) -> bytes:
        """A row for each hit, with its region's corners and its list's columns."""
        names = list({name: None for hit in self.hits for name in hit.columns})
        corners = [f"{axis}{corner}" for corner in range(1, 5) for axis in "xy"]
        rows = [["rank", "path", "score", "match", "inliers", *corners, *names]]
        for rank, hit in enumerate(self.hits, 1):
            region = sum(hit.region, ()) if hit.region else [None] * 8
            facts = rank, path_cell(hit.path), hit.score, hit.match, hit.inliers
            rows.append([*facts, *region, *map(hit.columns.get, names)])  # type: ignore[list-item]
        return spreadsheet(rows)
