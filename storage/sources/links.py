"""What a path rests on: the links that it passes through, and the storage that it shares."""

import os
import unicodedata
from collections.abc import Hashable
from typing import NamedTuple

from cbir.storage import locations


class Presence(NamedTuple):
    # The directory entries from a path to its file: one, unless it is a symbolic link. Deleting
    # any of them breaks the path. Two spellings of one path give the same entry.
    route: tuple[Hashable, ...]
    storage: Hashable  # is the same for hard links to one file
    names: int = 1  # how many of those there are
    modified: int = 0  # nanoseconds
    # How a remote file is reached, as in s3://bucket. One object may be reached in several ways,
    # or through a mounted folder, and nothing would show that they are the same.
    service: str = ""

    @property
    def entry(self) -> Hashable:
        """What deleting the path would remove."""
        return self.route[0]

    @property
    def is_link(self) -> bool:
        return len(self.route) > 1


def presence(place: str) -> Presence:
    """An object in a bucket, or a file that is not there, is known by its name alone."""
    place = locations.normalised(place)
    if locations.is_remote(place):
        protocol, _, path = place.partition("://")
        return Presence((place,), place, service=f"{protocol}://{path.partition('/')[0]}")
    if not os.path.exists(place):
        return Presence((place,), place)
    status, route = os.stat(place), [_entry(place)]
    while os.path.islink(place):
        place = os.path.join(os.path.dirname(place), os.readlink(place))
        route.append(_entry(place))
    return Presence(tuple(route), status.st_ino, status.st_nlink, status.st_mtime_ns)


def _entry(place: str) -> Hashable:
    """The same on every machine that mounts the disk, which a device's number is not, and for
    every spelling that the disk accepts. To take two entries for one only keeps a file.
    """
    name = unicodedata.normalize("NFC", os.path.basename(place)).casefold()
    return os.stat(os.path.dirname(place)).st_ino, os.lstat(place).st_ino, name
