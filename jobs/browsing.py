"""Looking through a collection: its images by path, and each as a picture to show."""

import os
import unicodedata
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any

from cbir.errors import CbirError, NotFoundError, UsageError
from cbir.jobs import scenes
from cbir.jobs.snapshot import Snapshot
from cbir.storage import locations
from cbir.storage.sources import pictures
from cbir.storage.sources.listing import locate

VIEW_SIDE = 2000  # pixels


@dataclass(frozen=True)
class Indexed:
    """An image of a collection. Its id holds for as long as its file is unchanged."""

    id: int
    path: str
    width: int
    height: int
    columns: dict[str, Any] = field(default_factory=dict, hash=False)
    checksum: str = field(default="", repr=False)  # of its file: ids recur in other collections

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "checksum"}


def indexed(snapshot: Snapshot, image: int | str) -> Indexed:
    """By its id or its path."""
    directory = snapshot.directory
    number = directory.ids.get(image, -1) if isinstance(image, str) else image
    if not (0 <= number < len(directory.alive) and directory.alive[number]):
        raise NotFoundError(f"The collection has no image {image!r}. It may have been removed.")
    path, size = directory.path(number), directory.size(number)
    return Indexed(number, path, *size, directory.columns(number), directory.checksum(number))


def own(snapshot: Snapshot, image: Indexed) -> Indexed:
    """The image as this build has it, which may be under a new name."""
    with suppress(NotFoundError):
        if (present := indexed(snapshot, image.id)).checksum == image.checksum:
            return present
    raise UsageError(
        f"{image.path} is an image of another collection, or has been removed from this one. "
        "Search with its file."
    )


def original(snapshot: Snapshot, image: Indexed) -> IO[bytes] | None:
    """The file that was indexed, unless it is out of reach or has plainly changed."""
    try:
        file = locations.opened(locate(snapshot.images_root, image.path))
    except Exception:  # each remote file system has errors of its own
        return None
    if file.seek(0, os.SEEK_END) != snapshot.directory.file_size(image.id):
        file.close()
        return None
    file.seek(0)
    return file


def is_missing(snapshot: Snapshot, image: Indexed) -> bool:
    """Whether its original is known to be gone, without fetching anything."""
    if locations.is_remote(locate(snapshot.images_root, image.path)):
        return False
    with original(snapshot, image) or nullcontext() as file:
        return file is None


def view(file: IO[bytes], side: int = VIEW_SIDE) -> tuple[bytes, tuple[int, int]]:
    """An image file as an upright JPEG that any browser shows, and its full size."""
    picture = pictures.decode(file, lambda *size: min(1, side / max(size)))
    return picture.jpeg(side, quality=88), picture.size


def picture(snapshot: Snapshot, image: Indexed, large: bool) -> bytes:
    """A JPEG: the thumbnail, which also serves for a `large` view of a missing original."""
    with suppress(CbirError, OSError):
        if large and (file := original(snapshot, image)):
            with file:
                return view(file)[0]
    return snapshot.directory.thumbnail(image.id)


class Shelves:
    """The lists that someone browsing pages through, each made once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    @cached_property
    def _paths(self) -> list[tuple[str, str]]:
        directory = self.snapshot.directory
        return sorted(
            (_folded("\n".join(map(str, [path, *directory.columns(image).values()]))), path)
            for path, image in directory.ids.items()
        )

    def paths(self, containing: str) -> list[str]:
        """Those with some text in their path or columns, whatever its case and composition."""
        wanted = _folded(containing)
        return [path for folded, path in self._paths if wanted in folded]

    @cached_property
    def groups(self) -> list[scenes.Group]:
        return scenes.groups(self.snapshot, "verified")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
