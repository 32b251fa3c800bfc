"""Finding the files of a collection: in a folder, in a bucket, or named by a list."""

import os
import posixpath
import stat
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cbir.errors import CbirError
from cbir.storage import formats, locations, tables
from cbir.storage.ahead import ahead
from cbir.storage.workspace import IDENTITY

_SYSTEM_NAMES = {"@eadir", "#recycle", "#snapshot", "$recycle.bin", "__macosx", "lost+found"}
_SYSTEM_NAMES |= {"system volume information", "@recycle", "thumbs.db", "desktop.ini"}
_THREADS = 16


class Stamp(NamedTuple):
    """What tells, without reading a file, that it may have changed."""

    size: int
    version: str  # the modification time, or a bucket's ETag


@dataclass
class Listing:
    root: str
    files: dict[str, Stamp] = field(default_factory=dict)  # by path within the root, with "/"
    absent: dict[str, str] = field(default_factory=dict)  # named, but not there: with the reason
    blocked: dict[str, str] = field(default_factory=dict)  # files and folders that gave an error
    others: Counter[str] = field(default_factory=Counter)  # files that are no images, by extension
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)  # a list's, by path

    def add(self, path: str, stamp: Stamp) -> None:
        if formats.is_never_an_image(path):
            self.others[formats.extension(path)] += 1
        else:
            self.files[path] = stamp

    def fail(self, path: str, error: BaseException) -> None:
        (self.absent if locations.is_not_found(error) else self.blocked)[path] = locations.describe(
            error
        )


def locate(root: str, path: str) -> str:
    """Where a file is. A list may give absolute paths and URLs as well as relative paths."""
    return path if "://" in path or os.path.isabs(path) else f"{root}/{path}"


def folder_of(place: str) -> str:
    return posixpath.dirname(place) if locations.is_remote(place) else os.path.dirname(place)


def list_images(images: locations.Place) -> Listing:
    place = locations.normalised(images)
    system, path = locations.resolve(place)
    if not system.isdir(path):
        if not system.exists(path):
            raise FileNotFoundError(place)
        return _read_list(place)
    return _walk_bucket(place) if locations.is_remote(place) else _walk_folder(place)


def _is_passed_over(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _walk_folder(root: str) -> Listing:
    """Follow links, but enter each folder once: by its own name if it has one under the root."""
    listing, seen, waiting = Listing(root), set(), deque([""])
    while waiting:
        folder = waiting.popleft()
        try:
            status = os.stat(os.path.join(root, folder))
            entries = sorted(os.scandir(os.path.join(root, folder)), key=lambda entry: entry.name)
        except OSError as error:
            if not folder:
                raise
            listing.fail(folder.rstrip("/"), error)
            continue
        if (status.st_dev, status.st_ino) in seen or any(e.name == IDENTITY for e in entries):
            continue
        seen.add((status.st_dev, status.st_ino))
        for entry in (e for e in entries if not _is_passed_over(e.name)):
            path = folder + entry.name
            try:
                status = entry.stat()
            except OSError as error:
                listing.fail(path, error)
                continue
            if stat.S_ISDIR(status.st_mode):
                (waiting.append if entry.is_symlink() else waiting.appendleft)(path + "/")
            elif stat.S_ISREG(status.st_mode):
                listing.add(path, Stamp(status.st_size, str(status.st_mtime_ns)))
    return listing


def _walk_bucket(root: str) -> Listing:
    system, prefix = locations.resolve(root)
    found = {p[len(prefix) :].lstrip("/"): i for p, i in system.find(prefix, detail=True).items()}
    workspaces = tuple(p.removesuffix(IDENTITY) for p in found if posixpath.basename(p) == IDENTITY)
    listing = Listing(root)
    for path, info in found.items():
        hidden = any(not part or _is_passed_over(part) for part in path.split("/"))
        if not hidden and not path.startswith(workspaces):
            listing.add(path, _remote_stamp(info))
    return listing


def _remote_stamp(info: dict[str, Any]) -> Stamp:
    keys = ("ETag", "etag", "mtime", "LastModified", "modify", "created")
    return Stamp(info["size"] or 0, str(next((info[key] for key in keys if key in info), "")))


def _read_list(place: str) -> Listing:
    listing = Listing(folder_of(place))
    for row in _list_rows(place):
        path = row.pop("path")
        if locations.redacted(path) != path:
            raise CbirError(
                f"{locations.redacted(path)} is listed with credentials, which would be stored in "
                "the workspace. Give them through the environment instead."
            )
        path = path if "://" in path else posixpath.normpath(path)
        if listing.columns.setdefault(path, row) != row:
            raise CbirError(f"{locations.redacted(place)} has two different rows for {path}.")

    stamps = ahead(lambda path: _stamp(locate(listing.root, path)), listing.columns, _THREADS)
    for path, stamp in zip(listing.columns, stamps, strict=True):
        try:
            listing.add(path, stamp.result())
        except Exception as error:  # each remote file system has errors of its own
            listing.fail(path, error)
    return listing


def _stamp(place: str) -> Stamp:
    if locations.is_remote(place):
        system, path = locations.resolve(place)
        return _remote_stamp(system.info(path))
    status = os.stat(locations.normalised(place))
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a file")
    return Stamp(status.st_size, str(status.st_mtime_ns))


def _list_rows(place: str) -> list[dict[str, Any]]:
    kind, shown = formats.extension(place), locations.redacted(place)
    if kind in (".csv", ".tsv"):
        return [row.cells for row in tables.read_csv(place, ("path",))]
    if kind in (".parquet", ".pq"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            table = pq.ParquetFile(pa.BufferReader(locations.read_bytes(place))).read()
        except pa.ArrowException as error:
            raise CbirError(f"{shown} is not a valid Parquet file: {error}") from None
        names = ["path" if name.lower() == "path" else name for name in table.column_names]
        rows: list[dict[str, Any]] = table.rename_columns(names).to_pylist()
        if not all(row.get("path") and isinstance(row["path"], str) for row in rows):
            raise CbirError(f"{shown} needs a text column named 'path', with a value in every row.")
        return rows
    if formats.is_named_as_image(place):
        raise CbirError(f"{shown} is one image. Name a folder of images, or a list of them.")
    lines = tables.read_text(place, "surrogateescape").replace("\r", "\n").split("\n")
    return [{"path": line.strip().strip('"')} for line in lines if line.strip()]
