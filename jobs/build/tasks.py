"""A task: the inputs of one piece of a stage's work, and how to make its output from them."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, dataclass_transform

from cbir import extractor
from cbir.storage.workspace.keys import digest, has_default
from cbir.storage.workspace.outputs import Output, Summary
from cbir.storage.workspace.store import Store

# Raise a stage's number when its code would give outputs that the old cannot stand in for.
_VERSIONS = {"extract": extractor.VERSION, "graph": 3}


def version_of(stage: str) -> int:
    return _VERSIONS.get(stage, 1)


def unkeyed(*, default: Any = MISSING) -> Any:
    """Declares an input that is no part of the key, since the keyed ones settle the output."""
    return field(default=default, metadata={"unkeyed": True})


class Work(Protocol):
    """What a build runs. Nearly all of it is a `Task`."""

    @property
    def key(self) -> str: ...
    @property
    def weight(self) -> int: ...
    def produce(self, store: Store) -> Output: ...


@dataclass_transform(frozen_default=True, field_specifiers=(unkeyed,))
class Task(ABC):
    """A subclass is a frozen dataclass of a task's inputs, which travels to a worker.

    Its output is reused for as long as its key holds: a hash of its fields, in their order, but
    for the `unkeyed` ones. A field that has its default is left out, so one can be added.
    """

    step: ClassVar[str]  # "STAGE/NAME"

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    @abstractmethod
    def write(self, store: Store, folder: Path) -> Summary | None:
        """Fill `folder` with the output's files. What is returned is kept in its marker."""

    @property
    def weight(self) -> int:
        """How far it moves the progress bar."""
        return 1

    @property
    def replaces(self) -> Output | None:
        """An output that this one is an edited copy of, and stands for in other keys."""
        return None

    @cached_property
    def key(self) -> str:
        inputs = []
        for declared in fields(self):  # type: ignore[arg-type]
            if not declared.metadata.get("unkeyed") and not has_default(self, declared):
                value = getattr(self, declared.name)
                inputs.append(value if declared.default is MISSING else {declared.name: value})
        return f"{self.step}-{digest(version_of(self.step.partition('/')[0]), inputs)}"

    def produce(self, store: Store) -> Output:
        return store.produce(self.key, lambda folder: self.write(store, folder), self.replaces)
