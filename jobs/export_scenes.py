"""Exports for 3D reconstruction: pairs to match, lists of groups, edges and correspondences."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cbir.graph import edge_ends
from cbir.grouping import Links
from cbir.jobs import scenes
from cbir.jobs.graph import verifier_of
from cbir.jobs.snapshot import Snapshot
from cbir.pairing import choose_pairs
from cbir.storage import locations
from cbir.storage.listing import locate
from cbir.storage.records import read_record
from cbir.storage.writing import path_cell, replacing, spreadsheet, utf8

_IMAGE = {"image": pa.string(), "width": pa.int32(), "height": pa.int32(), "orientation": pa.int8()}
_ENDS = {f"{name}{end}": kind for end in (1, 2) for name, kind in _IMAGE.items()}
_ROWS = 2000  # written at a time


def _links(snapshot: Snapshot) -> Links:
    return read_record(snapshot.groups, Links, "links.")


def _namer(snapshot: Snapshot, links: Path, notes: list[str]) -> Callable[[str], str]:
    """Names as COLMAP's lists can carry them. If any cannot be, all get links in a folder."""
    paths, root = snapshot.directory.ids, snapshot.images_root

    def is_safe(path: str) -> bool:
        odd = " " in path or "://" in path or path.startswith(("#", "/", "../"))
        return path.isprintable() and not odd

    def safe(path: str) -> str:
        plain = is_safe(path) and "%" not in path
        return path if plain else quote(os.fsencode(path), safe="").replace("..", ".%2E")

    if all(map(is_safe, paths)):
        return str
    for path in paths:
        link = links / safe(path)
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.is_symlink():
            link.unlink()
        link.symlink_to(locate(root, path))
    notes.append(f"Some names do not fit this format. Give COLMAP {links} as its image folder.")
    if locations.is_remote(root):
        notes.append("Its links name URLs: download the images, and point the links at them.")
    return safe


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


def pairs(snapshot: Snapshot, path: Path, notes: list[str]) -> None:
    chosen = choose_pairs(_links(snapshot), snapshot.forest("verified"))
    name, of = (
        _namer(snapshot, path.with_name(f"{path.stem}-images"), notes),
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
    name = _namer(snapshot, path / "images", notes)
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
        for edge, (a, b) in enumerate(edge_ends(edges).tolist()):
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
            held, verifier = reader, verifier_of(snapshot.vocabulary, reader, row)
            for _, b in links:
                fits = [
                    f for f in verifier.fits(directory.view(b)) if not snapshot.on_overlay(b, f)
                ]
                points = np.vstack([np.empty((0, 4)), *(fit.points for fit in fits)])
                points *= np.repeat([max(directory.size(a)), max(directory.size(b))], 2)
                yield a, b, *points.T.astype(np.float32)

    columns = {name: pa.list_(pa.float32()) for name in ("x1", "y1", "x2", "y2")}
    _write_pairs(snapshot, path, columns, rows())
