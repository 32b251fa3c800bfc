"""Outputs: the immutable results of tasks, and the records that name them."""

import json
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any

import xxhash


@dataclass(frozen=True)
class Output:
    """What a marker says: the folder that holds a task's files, and what they must contain."""

    key: str  # the stage, a slash, the step, a dash, and a hash of all that decides the content
    folder: str  # within the workspace
    files: dict[str, tuple[int, str]]  # each one's size and checksum
    summary: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Output":
        files = {name: (size, checksum) for name, (size, checksum) in data["files"].items()}
        return cls(data["key"], data["folder"], files, data["summary"])

    @property
    def stage(self) -> str:
        return self.key.partition("/")[0]

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())


def digest(*parts: Any) -> str:
    """A hash of plain values, dataclasses and outputs.

    An output counts by its content, so one that is made again identically invalidates nothing.
    """

    def plain(value: Any) -> Any:
        if isinstance(value, Output):
            return value.files
        if is_dataclass(value):
            return vars(value)
        raise TypeError(f"{type(value).__name__} cannot be part of a key")

    return xxhash.xxh3_128_hexdigest(json.dumps(parts, default=plain, sort_keys=True).encode())[:24]


def seal(record: Any) -> bytes:
    """JSON on the first line, and its checksum on the second."""
    text = json.dumps(record, default=asdict).encode()
    return b'%s\n"%s"\n' % (text, xxhash.xxh3_64_hexdigest(text).encode())


def unseal(data: bytes) -> Any:
    """What `seal` was given, or None if the bytes have changed since."""
    text, _, checksum = data.partition(b"\n")
    intact = checksum == b'"%s"\n' % xxhash.xxh3_64_hexdigest(text).encode()
    return json.loads(text) if intact else None
