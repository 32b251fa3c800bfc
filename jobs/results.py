"""What a search returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, overload

Match = Literal["verified", "linked"]
Region = tuple[tuple[float, float], ...]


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
    """

    path: str
    score: float
    match: Match | None = None
    inliers: int = 0
    region: Region | None = None
    columns: dict[str, Any] = field(default_factory=dict, hash=False)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "columns" or value}


@dataclass(frozen=True)
class Results(Sequence[Hit]):
    """A sequence of hits, best first, with every match before the rest."""

    query: str
    box: tuple[float, float, float, float]  # as searched: cut to the image, or the whole of it
    features: int  # found in the box; with none, nothing can be ranked
    verified: bool  # whether geometry was checked at all; if not, no hit is called a match
    hits: tuple[Hit, ...]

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
