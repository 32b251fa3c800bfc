"""Folders and files named by a path or an fsspec URL."""

import io
import os
import re
from typing import IO, Any

Place = str | os.PathLike[str]
FileSystem = Any  # an fsspec file system

_PASSWORD = re.compile(r"(?<=://)[^/@\s:\[]*:(?!\d+/)[^@\s]*@")
_SIGNED_QUERY = re.compile(r"\?\S*(signature|sig|token|secret|password|key)=[^\s'\"]*", re.I)


def is_remote(place: str) -> bool:
    return "://" in place and not place.startswith("file://")


def normalised(place: Place) -> str:
    """A URL, or an absolute path that means the same to a worker with another current folder."""
    text = os.fspath(place)
    if is_remote(text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))


def resolve(place: str) -> tuple[FileSystem, str]:
    """The file system that holds `place`, and its path there. Listings are never cached."""
    import fsspec  # searching a local workspace does without it

    if not is_remote(place):
        return fsspec.filesystem("file", auto_mkdir=True), place
    try:
        system, path = fsspec.core.url_to_fs(place, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise OSError(f"cannot reach {redacted(place)}: {error}") from error
    return system, path


def read_bytes(place: str) -> bytes:
    if is_remote(place):
        system, path = resolve(place)
        return bytes(system.cat_file(path))
    with open(place, "rb") as file:
        return file.read()


def opened(place: str) -> IO[bytes]:
    return io.BytesIO(read_bytes(place)) if is_remote(place) else open(place, "rb")


def redacted(text: str) -> str:
    """`text` without the credentials that URLs in it carry."""
    return _SIGNED_QUERY.sub("", _PASSWORD.sub("", text))


def is_not_found(error: BaseException) -> bool:
    """fsspec reports any failed HTTP request as a missing file, with the true cause attached."""
    cause = error.__cause__
    http_failure = type(cause).__module__.startswith(("aiohttp", "asyncio")) or isinstance(
        cause, TimeoutError
    )
    if http_failure and getattr(cause, "status", None) not in (404, 410):
        return False
    return isinstance(error, FileNotFoundError | NotADirectoryError)


def describe(error: BaseException) -> str:
    """The cause of a failure to read or write, in a few words."""
    if is_not_found(error):
        return "no such file or folder"
    if isinstance(error, FileNotFoundError):
        error = error.__cause__ or error
    return redacted(str(getattr(error, "strerror", None) or error) or type(error).__name__)
