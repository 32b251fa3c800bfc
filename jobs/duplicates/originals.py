"""Reading the originals, and noting for each whether it is still the file that was indexed."""

from functools import lru_cache
from math import ceil
from typing import IO, Literal, NamedTuple

import numpy as np

from cbir.jobs.duplicates.subjects import File, Subject
from cbir.spatial.copies.alignment import Raster
from cbir.spatial.copies.quantisation import BLOCK
from cbir.storage.sources import pictures
from cbir.storage.sources.codec_info import encoding
from cbir.storage.sources.fetching import fetch
from cbir.storage.sources.links import Presence, presence
from cbir.storage.workspace.integrity import checksum

State = Literal["unchanged", "absent", "changed"]

MOST_PIXELS = 40e6  # bounds a worker's memory; a larger picture is reduced, and never redundant
_CACHE_BYTES = 400e6
# EXIF's orientations that put the file's first pixel at the right, and at the bottom.
_FROM_THE_RIGHT, _FROM_THE_BOTTOM = (2, 3, 6, 7), (3, 4, 7, 8)
_TRANSPOSED = 5, 6, 7, 8


class Checked(NamedTuple):
    """A file, as it was just now found."""

    path: str
    state: State
    presence: Presence


class Original(NamedTuple):
    raster: Raster
    holds_more: bool  # than the raster shows: frames, alpha, bands or bits


class Originals:
    """For one task. No picture is larger than `most_pixels`."""

    def __init__(self, most_pixels: float) -> None:
        self._checked: dict[File, Checked] = {}
        self.load = lru_cache(max(2, int(_CACHE_BYTES / (3 * most_pixels))))(self._load)

    def checked(self, subject: Subject) -> list[Checked]:
        """Its files, starting with the one that should lead: present, no link, and the oldest."""
        for file in subject.files:
            if file not in self._checked and (opened := self._open(subject, file)):
                opened.close()

        def precedence(file: Checked) -> tuple[bool, int, int, int, str]:
            route, modified = file.presence.route, file.presence.modified
            return file.state != "unchanged", len(route), modified, len(file.path), file.path

        return sorted((self._checked[file] for file in subject.files), key=precedence)

    def _open(self, subject: Subject, file: File) -> IO[bytes] | None:
        """None unless it is unchanged."""
        state: State
        try:
            opened = fetch(file.place, subject.file_size)
            state = "unchanged" if checksum(opened) == subject.checksum else "changed"
        except Exception:  # each remote file system has errors of its own
            state = "absent"
        self._checked[file] = Checked(file.path, state, presence(file.place))
        if state == "changed":
            opened.close()
        return opened if state == "unchanged" else None

    def _load(self, subject: Subject, pixels: float) -> Original | None:
        """Reduced towards so many pixels. None if no file of it is to be had."""
        for file in subject.files:
            if opened := self._open(subject, file):
                try:
                    with opened:
                        return _decoded(opened, pixels)
                except pictures.BadImageError:  # another version of a decoder indexed it
                    self._checked[file] = self._checked[file]._replace(state="absent")
        return None


def _decoded(file: IO[bytes], pixels: float) -> Original:
    codec, is_plain, steps = encoding(file)
    file.seek(0)
    # Decoders reduce by whole numbers, and to no less than is asked.
    picture = pictures.decode(file, lambda w, h: 1 / ceil((w * h / pixels) ** 0.5))
    width, height = picture.size
    first_block = (
        width % BLOCK if picture.orientation in _FROM_THE_RIGHT else 0,
        height % BLOCK if picture.orientation in _FROM_THE_BOTTOM else 0,
    )
    if steps is not None and picture.orientation in _TRANSPOSED:
        steps = steps.T
    rgb = np.asarray(picture.pixels.convert("RGB"))
    raster = Raster(rgb, picture.size, first_block, codec, steps)
    return Original(raster, picture.has_more_frames or not is_plain)
