"""Exports for 3D reconstruction: pairs to match, lists of groups, edges and correspondences."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cbir.errors import UsageError
from cbir.graph.edges import edge_ends
from cbir.graph.grouping import Links
from cbir.graph.pairing import choose_pairs
from cbir.jobs import scenes
from cbir.jobs.messages import amount
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.verification import Verifier
from cbir.storage import locations
from cbir.storage.saving import path_cell, replacing, spreadsheet, utf8
from cbir.storage.sources import extensions
from cbir.storage.sources.listing import LINKS_MARK, locate
from cbir.storage.workspace.contents.array_records import read_record
from cbir.storage.workspace.keys import digest

_IMAGE = {"image": pa.string(), "width": pa.int32(), "height": pa.int32(), "orientation": pa.int8()}
_ENDS = {f"{name}{end}": kind for end in (1, 2) for name, kind in _IMAGE.items()}
_UNFIT = re.compile(r" |://|^(#|/|\.\./)")
_NOT_FOR_COLMAP = (".heic", ".heif", ".avif", ".qoi")
_ROWS = 2000  # written at a time


def _links(snapshot: Snapshot, kind: str = "links") -> Links:
    return read_record(snapshot.groups, Links, f"{kind}.")


def _namer(snapshot: Snapshot, links: Path, notes: list[str]) -> Callable[[str], str]:
    """Names as COLMAP's lists can carry them. If any cannot be, all get links in a folder."""
    paths, root = snapshot.directory.ids, snapshot.images_root
    if odd := [path for path in paths if extensions.extension(path) in _NOT_FOR_COLMAP]:
        notes.append(f"COLMAP may not read {amount(len(odd), 'image')}, such as {odd[0]!r}.")
    if not any(_UNFIT.search(path) or not path.isprintable() for path in paths):
        return str
    if links.exists() and not (links / LINKS_MARK).exists():
        raise UsageError(f"This export needs a folder of links, but {links} is something else.")
    links.mkdir(exist_ok=True)
    (links / LINKS_MARK).touch()
    for stale in [link for link in links.rglob("*") if link.is_symlink()]:
        stale.unlink()
    for path in paths:
        link = links / _safe(path)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(locate(root, path))
    notes.append(f"Some names do not fit this format. Give COLMAP {links} as its image folder.")
    if locations.is_remote(root):
        notes.append("Its links name URLs: download the images, and point the links at them.")
    return _safe


def _safe(path: str) -> str:
    """No two paths get the same name."""

    def escaped(letter: str) -> str:
        fits = letter.isprintable() and letter not in " #%"
        return letter if fits else quote(os.fsencode(letter))

    def part(name: str) -> str:
        name = {"": "%", ".": "%2E", "..": "%2E%2E"}.get(name) or "".join(map(escaped, name))
        return name if len(name.encode()) < 250 else f"%%{digest(name)}{name[-5:]}"

    return "/".join(map(part, path.split("/")))


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def pairs(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    chosen = choose_pairs(_links(snapshot), snapshot.forest("verified"), _links(snapshot, "hints"))
    name, of = (
        _namer(snapshot, path.with_name(f"{path.stem}-links"), notes),
        snapshot.directory.path,
    )
    _write_lines(path, (f"{name(of(a))} {name(of(b))}" for a, b in chosen))


def groups(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    found = list(enumerate(scenes.groups(snapshot, "verified"), 1))
    if path.suffix.lower() == ".csv":
        rows = [(number, path_cell(image)) for number, group in found for image in group.images]
        with replacing(path) as file:
            file.write(spreadsheet([("group", "path"), *rows]))
        return
    path.mkdir(exist_ok=True)
    name = _namer(snapshot, path / "links", notes)
    for stale in path.glob("group-[0-9][0-9][0-9][0-9]*.txt"):
        stale.unlink()
    for number, group in found:
        _write_lines(path / f"group-{number:04}.txt", map(name, group.images))


def _write_pairs(
    snapshot: Snapshot, path: Path, more: dict[str, Any], rows: Iterator[tuple[Any, ...]]
) -> None:
    """Each row is two ids, and then the values of the `more` columns."""
    directory, schema = snapshot.directory, pa.schema(_ENDS | more)

    def facts(image: int) -> tuple[Any, ...]:
        return utf8(directory.path(image)), *directory.size(image), directory.orientation(image)

    with replacing(path) as file, pq.ParquetWriter(file, schema) as writer:
        while some := [(*facts(a), *facts(b), *rest) for a, b, *rest in islice(rows, _ROWS)]:
            writer.write_table(pa.table([*map(list, zip(*some, strict=True))], schema=schema))


def graph(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    edges, size = snapshot.adjacency, snapshot.directory.size
    centre, overlay = snapshot.forest("verified").centre, snapshot.overlays.edges

    def rows() -> Iterator[tuple[Any, ...]]:
        firm = np.flatnonzero(~edges.faint)
        for edge, (a, b) in zip(firm, edge_ends(edges)[firm].tolist(), strict=True):
            affine = edges.transform[edge] * max(size(b)) / (max(size(a)), max(size(a)), 1)
            yield (
                a,
                b,
                edges.inliers[edge],
                affine.ravel(),
                bool(overlay[edge]),
                bool(centre[a] == centre[b]),
            )

    columns = {"inliers": pa.int32(), "affine": pa.list_(pa.float64(), 6)}
    _write_pairs(
        snapshot, path, columns | {"overlay": pa.bool_(), "same_group": pa.bool_()}, rows()
    )


def matches(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    """An edge keeps only a coarse sample of its inliers, so the pairs are verified again."""
    directory = snapshot.directory

    def rows() -> Iterator[tuple[Any, ...]]:
        held = None
        for a, links in groupby(_links(snapshot).ends.tolist(), key=lambda link: link[0]):
            reader, row = directory.home(a)
            if held and held is not reader:
                held.release()
            held, verifier = reader, Verifier(reader.query_view(row, snapshot.vocabulary))
            for _, b in links:
                fits = [
                    f for f in verifier.fits(directory.view(b)) if not snapshot.on_overlay(b, f)
                ]
                points = np.vstack([np.empty((0, 4)), *(fit.points for fit in fits)])
                points *= np.repeat([max(directory.size(a)), max(directory.size(b))], 2)
                yield a, b, *points.T.astype(np.float32)

    columns = {name: pa.list_(pa.float32()) for name in ("x1", "y1", "x2", "y2")}
    _write_pairs(snapshot, path, columns, rows())
