"""What a path rests on: the links that it passes through, and the storage that it shares."""

import os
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


def presence(place: str) -> Presence:
    """An object in a bucket, or a file that is not there, is known by its name alone."""
    place = locations.normalised(place)
    if locations.is_remote(place) or not os.path.exists(place):
        return Presence((place,), place)
    status, route = os.stat(place), [_entry(place)]
    while os.path.islink(place):
        place = os.path.join(os.path.dirname(place), os.readlink(place))
        route.append(_entry(place))
    storage = status.st_dev, status.st_ino
    return Presence(tuple(route), storage, status.st_nlink, status.st_mtime_ns)


def _entry(place: str) -> Hashable:
    folder = os.stat(os.path.dirname(place))
    return folder.st_dev, folder.st_ino, os.path.basename(place)
