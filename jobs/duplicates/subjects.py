"""What is compared: a picture, with every file that has its bytes."""

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import UInt8Array
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.copies.alignment import Raster
from cbir.storage.sources.listing import locate


class File(NamedTuple):
    path: str  # as users see it
    place: str  # where it is


class Subject(NamedTuple):
    id: int  # of its first file; the ids of images outside the collection follow the last
    checksum: str
    size: tuple[int, int]
    file_size: int
    files: tuple[File, ...]
    thumbnail: bytes | None = None  # of an image outside the collection


def twins(snapshot: Snapshot) -> dict[int, list[int]]:
    """The collection's ids, each under the first id that has its bytes."""
    by_bytes = defaultdict(list)
    for image in np.flatnonzero(snapshot.directory.alive).tolist():
        by_bytes[snapshot.directory.checksum(image)].append(image)
    return {images[0]: images for images in by_bytes.values()}


def indexed_subject(snapshot: Snapshot, images: list[int]) -> Subject:
    """Of ids that have the same bytes."""
    directory, first = snapshot.directory, images[0]
    paths = sorted(map(directory.path, images))
    files = tuple(File(path, locate(snapshot.images_root, path)) for path in paths)
    facts = directory.checksum(first), directory.size(first), directory.file_size(first)
    return Subject(first, *facts, files)


def grey_of(thumbnail: bytes) -> UInt8Array:
    return np.asarray(cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE))


def shrunk(grey: UInt8Array, side: int) -> UInt8Array:
    """With no side longer than `side`."""
    factor = min(1, side / max(grey.shape))
    width, height = (max(1, round(length * factor)) for length in grey.shape[::-1])
    return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def thumbnail_of(snapshot: Snapshot, subject: Subject) -> bytes:
    return subject.thumbnail or snapshot.directory.thumbnail(subject.id)


def stand_in(snapshot: Snapshot, subject: Subject) -> Raster:
    """Its thumbnail, in colour."""
    data = np.frombuffer(thumbnail_of(snapshot, subject), np.uint8)
    pixels = np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))
    return Raster(
        np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8), subject.size, codec="jpeg"
    )
