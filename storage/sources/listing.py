"""Finding the files of a collection: in a folder, in a bucket, or named by a list."""

import os
import posixpath
import stat
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cbir.errors import CbirError
from cbir.storage import locations, remote
from cbir.storage.read_ahead import ahead
from cbir.storage.sources import extensions, tables
from cbir.storage.workspace.root_files import IDENTITY

_SYSTEM_NAMES = {"@eadir", "#recycle", "#snapshot", "$recycle.bin", "__macosx", "lost+found"}
_SYSTEM_NAMES |= {"system volume information", "@recycle", "thumbs.db", "desktop.ini"}
_THREADS = 16
LINKS_MARK = ".cbir-links"  # in a folder of links that an export made

Columns = dict[str, dict[str, Any]]  # a list's other cells: by path, and then by column


class Stamp(NamedTuple):
    """What tells, without reading a file, that it may have changed."""

    size: int  # 0 if it is not known
    version: str  # empty if nothing can be trusted to change when the content does


@dataclass
class Listing:
    root: str
    files: dict[str, Stamp] = field(default_factory=dict)  # by path within the root, with "/"
    absent: dict[str, str] = field(default_factory=dict)  # named, but not there: with the reason
    blocked: dict[str, str] = field(default_factory=dict)  # files and folders that gave an error
    others: Counter[str] = field(default_factory=Counter)  # files that are no images, by extension
    columns: Columns = field(default_factory=dict)

    def add(self, path: str, stamp: Stamp) -> None:
        if extensions.is_never_an_image(name := locations.name_of(path)):
            self.others[extensions.extension(name)] += 1
        else:
            self.files[path] = stamp

    def fail(self, path: str, error: BaseException) -> None:
        (self.absent if locations.is_not_found(error) else self.blocked)[path] = locations.describe(
            error
        )


def locate(root: str, path: str) -> str:
    """Where a file is. A list may give absolute paths and URLs as well as relative paths."""
    return path if _is_absolute(path) else locations.joined(root, path.removeprefix("./"))


def _is_absolute(path: str) -> bool:
    return locations.is_url(path) or os.path.isabs(path)


def list_images(images: locations.Place) -> Listing:
    place = locations.normalised(images)
    if not locations.is_remote(place):
        return _walk_folder(place) if stat.S_ISDIR(os.stat(place).st_mode) else _read_list(place)
    return _walk_bucket(place) if remote.read(place, _is_folder) else _read_list(place)


def _is_folder(system: remote.FileSystem, path: str) -> bool:
    """A web server calls its index pages files, and only `isdir` looks into them."""
    return bool(system.info(path)["type"] == "directory" or system.isdir(path))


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
        names = {entry.name for entry in entries}
        is_ours = IDENTITY in names or (folder and LINKS_MARK in names)
        if is_ours or (status.st_dev, status.st_ino) in seen:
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
                listing.add(path, _local_stamp(status))
    return listing


def _walk_bucket(root: str) -> Listing:
    found = remote.files_below(root)
    workspaces = tuple(p.removesuffix(IDENTITY) for p in found if posixpath.basename(p) == IDENTITY)
    listing = Listing(root)
    for key, info in found.items():
        is_folder = not key or key.endswith("/")
        hidden = any(map(_is_passed_over, key.split("/")))
        if not (is_folder or hidden or key.startswith(workspaces)):
            listing.add(f"./{key}" if _is_absolute(key) else key, _remote_stamp(info))
    return listing


def _local_stamp(status: os.stat_result) -> Stamp:
    """Files can share a size and a modification time, but a rename or a write changes the rest."""
    return Stamp(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}")


def _remote_stamp(info: remote.Info) -> Stamp:
    """Only a tag of the content counts: a time may be another file's too, as may a weak tag."""
    tag = str(info.get("ETag") or info.get("etag") or info.get("CRC") or "")
    return Stamp(info["size"] or 0, "" if tag.startswith("W/") else tag)


def _read_list(place: str) -> Listing:
    listing = Listing(locations.folder_of(place))
    for row in _list_rows(place):
        path = row.pop("path")
        if locations.redacted(path) != path:
            raise CbirError(
                f"{locations.redacted(path)} is listed with credentials, which would be stored in "
                "the workspace. Give them through the environment instead."
            )
        # A bucket's keys may hold two slashes in a row, and then mean another file than with one.
        is_key = locations.is_url(path) or (locations.is_remote(listing.root) and "//" in path)
        path = path if is_key else posixpath.normpath(path)
        row = {k: locations.redacted(v) if isinstance(v, str) else v for k, v in row.items()}
        if listing.columns.setdefault(path, row) != row:
            raise CbirError(f"{locations.redacted(place)} has two different rows for {path}.")

    stamps = ahead(lambda path: _stamp(locate(listing.root, path)), listing.columns, _THREADS)
    for path, stamp in zip(listing.columns, stamps, strict=True):
        try:
            listing.add(path, stamp.result())
        except remote.UnreachableError:
            raise
        except (OSError, ValueError) as error:  # a name with a NUL in it is a ValueError
            listing.fail(path, error)
    return listing


def _stamp(place: str) -> Stamp:
    if locations.is_remote(place):
        return _remote_stamp(remote.info(place))
    status = os.stat(locations.normalised(place))
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a file")
    return _local_stamp(status)


def _list_rows(place: str) -> list[dict[str, Any]]:
    name, shown = locations.name_of(place), locations.redacted(place)
    kind = extensions.extension(name)
    if kind in (".csv", ".tsv"):
        return [row.cells for row in tables.read_csv(place, ("path",))]
    if kind in (".parquet", ".pq"):
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            table = pq.ParquetFile(pa.BufferReader(locations.read_bytes(place))).read()
        except pa.ArrowException as error:
            raise CbirError(f"{shown} is not a valid Parquet file: {error}") from None
        names = ["path" if each.lower() == "path" else each for each in table.column_names]
        rows: list[dict[str, Any]] = table.rename_columns(names).to_pylist()
        if not all(row.get("path") and isinstance(row["path"], str) for row in rows):
            raise CbirError(f"{shown} needs a text column named 'path', with a value in every row.")
        return rows
    if extensions.is_named_as_image(name):
        raise CbirError(f"{shown} is one image. Name a folder of images, or a list of them.")
    lines = tables.read_text(place, "surrogateescape").replace("\r", "\n").split("\n")
    return [{"path": line.strip().strip('"')} for line in lines if line.strip()]
