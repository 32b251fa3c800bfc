"""Contact sheets: thumbnails in a grid, with outlines and captions."""

import base64
import html
import io
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from cbir.errors import CbirError, UsageError
from cbir.jobs.messages import printable
from cbir.jobs.scenes import Group
from cbir.jobs.search.query_image import Source, load
from cbir.jobs.search.results import Hit, Region, Results
from cbir.jobs.snapshot import Snapshot
from cbir.storage import locations
from cbir.storage.sources.pictures import SHEET_MARK, THUMBNAIL_SIDE, is_sheet

if TYPE_CHECKING:
    from cbir.jobs.duplicates import Copy, DuplicateSet

MOST_TILES, _OF_A_GROUP, _IN_A_NOTEBOOK = 1000, 10, 49
_COLUMNS, _GAP, _CAPTION = 5, 12, 40
_GROUND, _TEXT, _DIM = "#16181d", "#f2f2f2", "#9aa0ab"
_QUERY, _VERIFIED, _LINKED = "#4db8ff", "#3ddc6b", "#ffc233"
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


class Tile(NamedTuple):
    image: Image.Image  # no larger than a thumbnail
    title: str
    note: str
    colour: str = _DIM
    outline: Region | None = None  # in the pixels of `image`


def require_savable(path: locations.Place, tiles: int) -> None:
    """A slip of the keyboard must not cost a photo, so only an earlier sheet is ever replaced."""
    if os.path.isfile(path) and os.path.getsize(path) and not _holds_sheet(path):
        raise UsageError(
            f"{os.fspath(path)} exists, and is no sheet of cbir's. Save as another name."
        )
    if os.path.splitext(path)[1].lower() not in _FORMATS:
        raise UsageError(f"Cannot save as {os.fspath(path)}: the name must end in .jpg or .png.")
    if tiles > MOST_TILES:
        raise UsageError(f"A sheet holds {MOST_TILES:,} pictures, not {tiles:,}. Ask for fewer.")


def _holds_sheet(path: locations.Place) -> bool:
    with (
        suppress(OSError, Image.DecompressionBombError),
        Image.open(path, formats=("JPEG", "PNG")) as image,
    ):
        return is_sheet(image)
    return False


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font has no accents, so prefer one of the system's."""
    for name in ("DejaVuSans.ttf", "Arial.ttf", "arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, 12)
    return ImageFont.load_default(13)


def save_results(
    snapshot: Snapshot, searches: Sequence[tuple[Source, Results]], path: locations.Place
) -> None:
    save(_sections(snapshot, searches), path)


def as_html(snapshot: Snapshot, source: Source, results: Results) -> str:
    """A search's first hits as one picture, for a notebook."""
    first = replace(results, hits=results.hits[:_IN_A_NOTEBOOK])
    _sheet(_sections(snapshot, [(source, first)])).save(file := io.BytesIO(), "JPEG", quality=85)
    names = html.escape(printable(", ".join(hit.path for hit in first)))
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{names}" style="max-width:100%" src="data:image/jpeg;base64,{data}">'


def _sections(snapshot: Snapshot, searches: Sequence[tuple[Source, Results]]) -> list[list[Tile]]:
    sections = []
    for source, results in searches:
        tiles = [_hit_tile(snapshot, hit) for hit in results]
        matches = len(results.matches)
        sections.append([_query_tile(snapshot, source, results), *tiles[:matches]])
        if results.verified:
            sections.append(tiles[matches:])
        else:
            sections[-1] += tiles
    return sections


def save_groups(snapshot: Snapshot, groups: Sequence[Group], path: locations.Place) -> None:
    sections = []
    for number, group in enumerate(groups[: MOST_TILES // _OF_A_GROUP], 1):
        tiles = [
            Tile(_thumbnail(snapshot, p), p, f"group {number}") for p in group.images[:_OF_A_GROUP]
        ]
        note = f"group {number}: the centre of {len(group.images):,}"
        sections.append([tiles[0]._replace(note=note, colour=_QUERY), *tiles[1:]])
    save(sections, path)


def save_duplicates(
    snapshot: Snapshot, sets: Sequence["DuplicateSet"], path: locations.Place
) -> None:
    sections = []
    for number, each in enumerate(sets[: MOST_TILES // _OF_A_GROUP], 1):
        outside = each.thumbnail and Image.open(io.BytesIO(each.thumbnail), formats=["JPEG"])
        note = f"set {number}: the first of {len(each.images):,}"
        first = Tile(outside or _thumbnail(snapshot, each.first), each.first, note, _QUERY)
        copies = [_copy_tile(snapshot, copy) for copy in each.copies[: _OF_A_GROUP - 1]]
        sections.append([first, *copies])
    save(sections, path)


def _copy_tile(snapshot: Snapshot, copy: "Copy") -> Tile:
    tile = Tile(_thumbnail(snapshot, copy.path), copy.path, copy.kind)
    return tile._replace(note=f"{copy.kind}, redundant", colour=_LINKED) if copy.redundant else tile


def _thumbnail(snapshot: Snapshot, path: str) -> Image.Image:
    data = snapshot.directory.thumbnail(snapshot.directory.ids[path])
    return Image.open(io.BytesIO(data), formats=["JPEG"])


def _scaled(region: Region, factor: float) -> Region:
    return tuple((x * factor, y * factor) for x, y in region)


def _query_tile(snapshot: Snapshot, source: Source, results: Results) -> Tile:
    picture = load(snapshot, source, lambda *size: min(1, 2 * THUMBNAIL_SIDE / max(size)))
    image = Image.open(io.BytesIO(picture.thumbnail()))
    x1, y1, x2, y2 = results.box
    outline = _scaled(((x1, y1), (x2, y1), (x2, y2), (x1, y2)), max(image.size) / max(picture.size))
    note = "query: no match" if results.verified and not results.matches else "query"
    return Tile(image, os.path.basename(results.query), note, _QUERY, outline)


def _hit_tile(snapshot: Snapshot, hit: Hit) -> Tile:
    number, image = snapshot.directory.ids[hit.path], _thumbnail(snapshot, hit.path)
    if hit.region is None:
        return Tile(image, hit.path, "only ranked")
    outline = _scaled(hit.region, max(image.size) / max(snapshot.directory.size(number)))
    if hit.match == "linked":
        return Tile(image, hit.path, "linked", _LINKED, outline)
    return Tile(image, hit.path, f"verified, {hit.inliers:,} inliers", _VERIFIED, outline)


def save(sections: Sequence[Sequence[Tile]], path: locations.Place) -> None:
    require_savable(path, sum(map(len, sections)))
    (text := PngInfo()).add_text("comment", SHEET_MARK)
    sheet, kind = _sheet(sections), _FORMATS[os.path.splitext(path)[1].lower()]
    try:
        sheet.save(path, kind, quality=88, subsampling=0, comment=SHEET_MARK, pnginfo=text)
    except OSError as error:
        raise CbirError(f"Cannot write {os.fspath(path)}: {locations.describe(error)}.") from error


def _sheet(sections: Sequence[Sequence[Tile]]) -> Image.Image:
    """Each section starts on a row of its own."""
    rows = [s[start : start + _COLUMNS] for s in sections for start in range(0, len(s), _COLUMNS)]
    heights = [max(tile.image.height for tile in row) for row in rows]
    width = _GAP + max(map(len, rows), default=1) * (THUMBNAIL_SIDE + _GAP)
    total_height = sum(heights) + len(rows) * (_CAPTION + _GAP)
    columns = max(1, math.ceil(total_height / 60_000))  # JPEG's limit
    per_column = max(1, math.ceil(len(rows) / columns))
    tops = [
        _GAP + sum(h + _CAPTION + _GAP for h in heights[n - n % per_column : n])
        for n in range(len(rows))
    ]
    bottom = max((top + h for top, h in zip(tops, heights, strict=True)), default=0)
    sheet = Image.new("RGB", (width * columns, bottom + _CAPTION + _GAP), _GROUND)
    for number, (row, top, height) in enumerate(zip(rows, tops, heights, strict=True)):
        for place, tile in enumerate(row):
            left = number // per_column * width + _GAP + place * (THUMBNAIL_SIDE + _GAP)
            _draw(sheet, tile, left, top + height)
    return sheet


def _draw(sheet: Image.Image, tile: Tile, left: int, baseline: int) -> None:
    image = tile.image.convert("RGB")
    if tile.outline:
        # Cut to the frame, or the outline of an object that fills it would be out of sight.
        shape = Image.new("L", image.size)
        ImageDraw.Draw(shape).polygon(tile.outline, 255)
        depth = cv2.distanceTransform(np.pad(np.asarray(shape), 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
        for colour, low, high in (("black", 0, 5), (tile.colour, 1, 4)):
            image.paste(colour, mask=Image.fromarray((depth > low) & (depth <= high)))
    sheet.paste(image, (left, baseline - image.height))
    pen, font = ImageDraw.Draw(sheet), _font()
    title = printable(tile.title)
    while font.getlength(title) > THUMBNAIL_SIDE:
        title = "…" + title[2:]
    pen.text((left, baseline + 4), title, _TEXT, font)
    pen.text((left, baseline + 21), tile.note, tile.colour, font)
