"""Outputs: the immutable results of tasks, and the records that name them."""

import json
from dataclasses import asdict, dataclass, field, is_dataclass, replace
from typing import Any

import xxhash


@dataclass(frozen=True)
class Output:
    """What a marker says: the folder that holds a task's files, and what they must contain."""

    key: str  # the stage, a slash, the step, a dash, and a hash of all that decides the content
    folder: str  # within the workspace
    files: dict[str, tuple[int, str]]  # each one's size and checksum
    summary: dict[str, Any] = field(default_factory=dict)
    blocks: dict[str, str] = field(default_factory=dict)  # the checksums within each large file
    written: dict[str, int] = field(default_factory=dict)  # each local file's time of change
    # If this is an edited copy that serves all that its original did: that one's `files`.
    stands_for: dict[str, tuple[int, str]] | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Output":
        def files(role: str) -> dict[str, tuple[int, str]]:
            return {name: (size, checksum) for name, (size, checksum) in data[role].items()}

        original = files("stands_for") if data.get("stands_for") else None
        return replace(cls(**data), files=files("files"), stands_for=original)

    @property
    def content(self) -> dict[str, tuple[int, str]]:
        """What it counts as in the keys of the outputs that are made from it."""
        return self.stands_for or self.files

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
            return value.content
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
