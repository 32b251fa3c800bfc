"""Reading users' files, wherever they are."""

import io
import shutil
import tempfile
from typing import IO

from cbir.storage import locations

_IN_MEMORY = 32_000_000  # bytes; a larger file is read from disk as the decoder needs it


def fetch(place: str, size: int = 0) -> IO[bytes]:
    """A local, seekable copy of a file of about `size` bytes."""
    place = locations.normalised(place)
    if size <= _IN_MEMORY:
        return io.BytesIO(locations.read_bytes(place))
    if not locations.is_remote(place):
        return open(place, "rb")
    system, path = locations.resolve(place)
    copy = tempfile.TemporaryFile()  # noqa: SIM115 - the caller closes it
    with system.open(path) as source:
        shutil.copyfileobj(source, copy)
    copy.seek(0)
    return copy
