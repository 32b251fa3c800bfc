"""Outputs: the immutable results of tasks, and the records that name them."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Protocol, TypeVar, runtime_checkable

import xxhash

Record = TypeVar("Record", bound=tuple[Any, ...])


class _Named(Protocol):
    def _asdict(self) -> dict[str, Any]: ...


@runtime_checkable
class _Convertible(Protocol):
    def to_json(self) -> dict[str, Any]: ...


# What a task says of its output: a named tuple of plain values, or a record with a form of its own.
Summary = _Named | _Convertible


def summary_json(summary: Summary | None) -> dict[str, Any]:
    if summary is None:
        return {}
    return summary.to_json() if isinstance(summary, _Convertible) else summary._asdict()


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

    def summary_as(self, kind: type[Record]) -> Record:
        """The named tuple that its task returned."""
        return kind(**self.summary)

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


def seal(record: Any) -> bytes:
    """JSON on the first line, and its checksum on the second."""
    text = json.dumps(record, default=asdict).encode()
    return b'%s\n"%s"\n' % (text, xxhash.xxh3_64_hexdigest(text).encode())


def unseal(data: bytes) -> Any:
    """What `seal` was given, or None if the bytes have changed since."""
    text, _, checksum = data.partition(b"\n")
    intact = checksum == b'"%s"\n' % xxhash.xxh3_64_hexdigest(text).encode()
    return json.loads(text) if intact else None
