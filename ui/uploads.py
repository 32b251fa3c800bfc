"""The pictures that people have searched with, held for a while so that links to them work."""

import hashlib
from collections import OrderedDict
from threading import Lock

from fastapi import HTTPException, Request

from cbir.errors import NotFoundError

MOST_BYTES = 100 * 10**6
_HELD_BYTES = 250 * 10**6


async def received(request: Request) -> bytes:
    """A request's body, unless it is too large."""
    refusal = HTTPException(413, f"That file is over the limit of {MOST_BYTES // 10**6} MB.")
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise refusal
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MOST_BYTES:
            raise refusal
    return bytes(body)


class Uploads:
    """In memory alone. Those used longest ago make room for new ones."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, bytes] = OrderedDict()
        self._lock = Lock()

    def add(self, data: bytes) -> str:
        name = "u" + hashlib.sha256(data).hexdigest()[:24]
        with self._lock:
            self._held[name] = data
            self._held.move_to_end(name)
            while sum(map(len, self._held.values())) > _HELD_BYTES:
                self._held.popitem(last=False)
        return name

    def __getitem__(self, name: str) -> bytes:
        with self._lock:
            if name not in self._held:
                raise NotFoundError("The server no longer holds that picture. Choose it again.")
            self._held.move_to_end(name)
            return self._held[name]
