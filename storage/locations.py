"""Folders and files named by a path or an fsspec URL."""

import io
import os
import posixpath
import re
from typing import IO

from cbir.storage import remote

Place = str | os.PathLike[str]

_PASSWORD = re.compile(r"(?<=://)[^/@\s:\[]*:(?!:|\d+[/?#])[^@\s]*@(?:[^/@\s]*@)*")
# A lone name before the host is a token on the web, but only a user or a container elsewhere.
_WEB_USER = re.compile(r"(https?://)[^/?#\s]*@", re.IGNORECASE)
_WEB_QUERY = re.compile(r"(https?://[^?#\s]*)([?#][^\s'\"]*)", re.IGNORECASE)
# The names of parameters that carry a credential, in lower case and with letters alone.
_SECRET_PARAMETER = re.compile(
    r"""
    .*(token|secret|passw(or)?d|passphrase|pwd|signature|credentials?|jwt|hmac|sess(ion)?id)
    | .*(auth|authentication|authori[sz]ation)(code)?
    | .*(api|app|access|auth|secret|private|client|subscription|licen[cs]e|session)key(id)?
    | key|rlkey|wskey|sig|pass|bearer|session
    """,
    re.VERBOSE,
)


def is_url(place: str) -> bool:
    return remote.URL_START.match(place) is not None


def is_remote(place: str) -> bool:
    return is_url(place) and not place.startswith("file://")


def is_on_web(place: str) -> bool:
    start = remote.URL_START.match(place)
    return start is not None and start["protocol"].lower() in ("http", "https")


def normalised(place: Place) -> str:
    """A URL, or an absolute path that means the same to a worker with another current folder."""
    text = os.fspath(place)
    if member := remote.Member.of(text):
        return member._replace(path=member.path.strip("/"), archive=normalised(member.archive)).url
    if is_remote(text):
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))


def joined(folder: str, path: str) -> str:
    """The place of a relative path, which is taken as it is written."""
    if member := remote.Member.of(folder):
        return member._replace(path=f"{member.path}/{path}".lstrip("/")).url
    return f"{folder}/{path.replace('#', '%23') if is_on_web(folder) else path}"


def name_of(place: str) -> str:
    """The part that ends in the file's name: without a web address's query, or an archive."""
    if member := remote.Member.of(place):
        return member.path
    return re.split("[?#]", place)[0] if is_on_web(place) else place


def folder_of(place: str) -> str:
    if member := remote.Member.of(place):
        return member._replace(path=posixpath.dirname(member.path)).url
    return posixpath.dirname(name_of(place)) if is_remote(place) else os.path.dirname(place)


def read_bytes(place: str) -> bytes:
    if is_remote(place):
        return remote.read(place, lambda system, path: bytes(system.cat_file(path)))
    with open(place, "rb") as file:
        return file.read()


def opened(place: str) -> IO[bytes]:
    return io.BytesIO(read_bytes(place)) if is_remote(place) else open(place, "rb")


def redacted(text: str) -> str:
    """`text` without the credentials that URLs in it carry."""

    def without_signed_query(url: re.Match[str]) -> str:
        names = re.findall(r"[?&;#]([^=?&;#]*)=", url[2].lower())
        signed = any(_SECRET_PARAMETER.fullmatch(re.sub("[^a-z]", "", name)) for name in names)
        return url[1] if signed else url[0]

    if "://" not in text:
        return text
    return _WEB_QUERY.sub(without_signed_query, _WEB_USER.sub(r"\1", _PASSWORD.sub("", text)))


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
