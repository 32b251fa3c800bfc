"""Reading users' files, wherever they are."""

import io
import shutil
import tempfile
from typing import IO

from cbir.storage import locations, remote

_IN_MEMORY = 32_000_000  # bytes; a larger file is read from disk as the decoder needs it


def fetch(place: str, size: int = 0) -> IO[bytes]:
    """A local, seekable copy of a file of about `size` bytes."""
    place = locations.normalised(place)
    if size <= _IN_MEMORY:
        return io.BytesIO(locations.read_bytes(place))
    return remote.read(place, _downloaded) if locations.is_remote(place) else open(place, "rb")


def _downloaded(system: remote.FileSystem, path: str) -> IO[bytes]:
    with system.open(path) as source:
        copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
        shutil.copyfileobj(source, copy)
    copy.seek(0)
    return copy
