"""A CSV file of queries: `path,x1,y1,x2,y2`, where the box may be empty or absent."""

import re
from typing import NamedTuple

from cbir.errors import CbirError, UsageError
from cbir.jobs.search.box import Box
from cbir.storage import locations
from cbir.storage.sources import tables
from cbir.storage.sources.listing import locate

_BOX = ("x1", "y1", "x2", "y2")
_OTHER_BOXES = {
    "x",
    "y",
    "w",
    "h",
    "x0",
    "y0",
    "xmin",
    "ymin",
    "xmax",
    "ymax",
    "left",
    "box",
    "bbox",
}


class ListedQuery(NamedTuple):
    name: str  # as the file has it
    place: str
    box: Box | None


def read_queries(file: locations.Place) -> list[ListedQuery]:
    place = locations.normalised(file)
    shown, rows = locations.redacted(place), tables.read_csv(place, ("path", *_BOX))
    if not rows:
        raise CbirError(f"{shown} has no queries.")
    names = {re.sub(r"[\W_]", "", name.lower()) for name in rows[0].cells}
    if names & {*_BOX, *_OTHER_BOXES} and not rows[0].cells.keys() >= set(_BOX):
        raise CbirError(f"{shown} must give a box in the four columns x1, y1, x2 and y2.")
    queries = []
    for line, cells in rows:
        values = [cells.get(name, "") for name in _BOX]
        try:
            box = Box.checked([*map(_number, values)]) if any(values) else None
        except UsageError as error:
            raise CbirError(f"{shown}, line {line}: {error}") from None
        path = cells["path"]
        image = locate(locations.folder_of(place), path)
        queries.append(ListedQuery(locations.redacted(path), image, box))
    return queries


def _number(text: str) -> str:
    """Much of the world writes 136,5."""
    if re.fullmatch(r"[1-9]\d?,\d{3}", text):
        raise UsageError(f"In {text!r} the comma may mark thousands or decimals. Write it without.")
    return text.replace(",", ".")
