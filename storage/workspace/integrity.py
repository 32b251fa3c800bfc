"""Making sure that the bytes read from a workspace are the bytes that were written.

Kernels index one stored array by another without checking, so damage must be found before they
run. A file has a checksum for each block, which lets a reader check just what it reads.
"""

import base64
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import IO

import xxhash

BLOCK = 1 << 17  # bytes: about what verification reads of one image
_SUM_BYTES = 4


def checksum(file: IO[bytes]) -> str:
    return str(hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())  # type: ignore[call-overload]


def block_sums(file: IO[bytes]) -> str:
    blocks = iter(partial(file.read, BLOCK), b"")
    return base64.b64encode(b"".join(map(_block_sum, blocks))).decode()


def changed_at(path: str | os.PathLike[str]) -> int:
    """When a local file was last written or copied, in ns. No program can set this back."""
    status = os.stat(path)
    return status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns


def _block_sum(block: bytes | memoryview) -> bytes:
    return xxhash.xxh3_64_digest(block)[:_SUM_BYTES]


@dataclass(frozen=True)
class Expected:
    """What one file must hold. Without `blocks`, the whole of it is a single block."""

    size: int
    checksum: str
    blocks: str = ""  # from `block_sums`

    @cached_property
    def _sums(self) -> bytes:
        return base64.b64decode(self.blocks)

    @property
    def block_size(self) -> int:
        return BLOCK if self.blocks else max(self.size, 1)

    def blocks_round(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Where each block that a range of bytes touches starts and stops."""
        step = self.block_size
        for first in range(start - start % step, min(stop, self.size), step):
            yield first, min(first + step, self.size)

    def holds(self, start: int, data: memoryview) -> bool:
        """Whether `data`, some whole blocks from the byte `start` on, is intact."""
        if not self.blocks:
            return xxhash.xxh3_128_hexdigest(data) == self.checksum
        sums = b"".join(_block_sum(data[at : at + BLOCK]) for at in range(0, len(data), BLOCK))
        return self._sums.startswith(sums, start // BLOCK * _SUM_BYTES)
