"""Reaching files by URL, through fsspec.

Three things are added to it. A name is never taken for a pattern or a chain of protocols. Every
failure is an `OSError`. And a public bucket is read without credentials.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote

from cbir.errors import CbirError

FileSystem = Any  # of fsspec's
Info = dict[str, Any]  # what it knows of a file
Answer = TypeVar("Answer")
Action = Callable[[FileSystem, str], Answer]  # is given a file system, and a path on it

# A URL starts with its protocol, or with layers such as simplecache:: before that.
URL_START = re.compile(r"(?:\w+::)*(?P<protocol>[a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_IN_ARCHIVE = re.compile(r"(zip|tar|libarchive)://(.*?)::(.+)", re.DOTALL)
_NO_CREDENTIALS = (
    "no credentials were found, and the bucket is not open to all. Set AWS_ACCESS_KEY_ID and "
    "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
)


class UnreachableError(OSError):
    """A whole service is out of reach, so there is no use in trying its other files."""


class Member(NamedTuple):
    """A file or folder within an archive, as in zip://scans/1.jpg::/data/box.zip."""

    protocol: str
    path: str
    archive: str

    @classmethod
    def of(cls, url: str) -> "Member | None":
        found = _IN_ARCHIVE.fullmatch(url)
        return cls(found[1], unquote(found[2]), found[3]) if found else None

    @property
    def url(self) -> str:
        path = re.sub("[%:]", lambda letter: quote(letter[0]), self.path)
        return f"{self.protocol}://{path}::{self.archive}"


def read(url: str, action: Action[Answer]) -> Answer:
    """Do something that changes nothing. Where S3 refuses us, it is asked again anonymously."""
    try:
        return write(url, action)
    except (PermissionError, UnreachableError) as error:
        refused = isinstance(error, PermissionError) or _is_named(error, "NoCredentialsError")
        if refused and re.search("(^|::)s3a?://", url):
            with suppress(PermissionError):
                return write(url, action, s3={"anon": True}, s3a={"anon": True})
        raise


def write(url: str, action: Action[Answer], **options: Any) -> Answer:
    """Do something with whatever credentials this machine has. `options` are by protocol."""
    try:
        return action(*_resolve(url, options))
    except (OSError, MemoryError, CbirError):
        raise
    except Exception as error:  # each file system has errors of its own
        raise _as_os_error(error) from error


def info(url: str) -> Info:
    return read(url, lambda system, path: dict(system.info(path)))


def files_below(url: str) -> dict[str, Info]:
    """Every file under a folder, by its path from there."""

    def find(system: FileSystem, folder: str) -> dict[str, Info]:
        prefix = f"{folder.rstrip('/')}/" if folder else ""
        found = system.find(folder, detail=True).items()
        return {p.removeprefix(prefix): facts for p, facts in found if p.startswith(prefix)}

    return read(url, find)


def upload(file: Path, url: str) -> None:
    write(url, lambda system, path: system.put_file(str(file), path))


def _resolve(url: str, options: dict[str, Any]) -> tuple[FileSystem, str]:
    import fsspec  # searching a local workspace does without it

    if member := Member.of(url):
        outer, path = _resolve(member.archive, options)
        return _archive(member.protocol, outer, path, outer.ukey(path), get_ident()), member.path
    start = URL_START.match(url)
    if start is None:
        return fsspec.filesystem("file"), url
    # No name holds a NUL, so one can hide what fsspec would take for a chain of protocols.
    hidden = start[0] + url[start.end() :].replace("::", "\0")
    own = options.get(start["protocol"], {}) | {"use_listings_cache": False}
    system, path = fsspec.core.url_to_fs(
        hidden, **({start["protocol"]: own} if "::" in start[0] else own)
    )
    return system, path.replace("\0", "::")


@lru_cache(maxsize=16)
def _archive(protocol: str, outer: FileSystem, path: str, version: str, thread: int) -> FileSystem:
    """Opening an archive reads its whole index, and threads cannot share an open one."""
    import fsspec

    return fsspec.filesystem(protocol, fo=outer.open(path), skip_instance_cache=True)


def _is_named(error: BaseException, name: str) -> bool:
    """Whether an error or its cause is of a class. Its library may not be installed to ask."""
    classes = (*type(error).__mro__, *type(error.__cause__).__mro__)
    return any(each.__name__ == name for each in classes)


def _as_os_error(error: Exception) -> OSError:
    if _is_named(error, "NoCredentialsError"):
        return UnreachableError(_NO_CREDENTIALS)
    if _is_named(error, "BotoCoreError"):
        advice = "Check the network, AWS_ENDPOINT_URL and the credentials"
        return UnreachableError(f"{str(error).rstrip('.')}. {advice}")
    if _is_named(error, "ClientResponseError"):
        status, message = getattr(error, "status", ""), getattr(error, "message", "")
        return OSError(f"{status} {message}")
    return OSError(str(error) or type(error).__name__)
