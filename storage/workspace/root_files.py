"""The records at the top of a workspace.

cbir-workspace.json   says that this is a workspace, and of which format
plan.json             what the latest build decided, finished or not
manifest.json         the outputs of the last complete build, which search reads
damage.json           the files that `cbir check` found changed
checked.json          how recent the files were that it read
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from cbir.errors import CbirError
from cbir.storage import locations, remote
from cbir.storage.workspace.outputs import Output, seal, unseal
from cbir.storage.workspace.roles import Roles
from cbir.storage.workspace.store import Store, Trust

FORMAT = 1
IDENTITY = "cbir-workspace.json"
PLAN, MANIFEST = "plan.json", "manifest.json"
DAMAGE, CHECKED = "damage.json", "checked.json"


@dataclass
class Plan:
    """What must stay the same from one build to the next, so that finished work is found again."""

    options: dict[str, Any] = field(default_factory=dict)
    images: str = ""  # the root that paths are relative to; part of no key
    catalogue: str = ""  # the key of the latest scan's output
    next_id: int = 0
    batches: list[list[str]] = field(default_factory=list)  # the shards of each, by name
    donors: dict[str, list[str]] = field(default_factory=dict)  # shards to copy a repacked one from
    pins: dict[str, dict[str, str]] = field(default_factory=dict)  # learned outputs, by name
    trained_below: int = 0  # the model has seen the images with a lower id,
    trained_features: int = 0  # which had this many features
    idf_images: int = 0  # the collection's size when the idf was counted
    vocabulary_from: str = ""  # the workspace that lent the model, if one did
    seconds: dict[str, float] = field(default_factory=dict)  # of each stage, over all builds
    finished: list[str] = field(default_factory=list)  # the stages that the latest build completed
    published: bool = False  # whether any build has come as far as a manifest


@dataclass(frozen=True)
class Manifest:
    plan: Plan
    extractor: int  # the version of the code that made the features; queries need the same
    outputs: dict[str, Output]  # by the name of their role

    @property
    def roles(self) -> Roles:
        return Roles.from_names(self.outputs)


@contextmanager
def reaching(store: Store) -> Iterator[None]:
    """Explain in one line any failure to read the workspace."""
    try:
        yield
    except OSError as error:
        raise CbirError(f"Cannot read {store}: {locations.describe(error)}.") from error


def require_workspace(store: Store) -> None:
    data = store.read(IDENTITY)
    if data is None:
        if store.read(PLAN) is not None and unseal(store.read(PLAN) or b""):
            raise store.damage(IDENTITY, "is missing")
        raise CbirError(f"{store} is not a cbir workspace. Make one with `cbir build`.")
    version = _format(data)
    if version is None:
        raise store.damage(IDENTITY, "is damaged")
    _require_format(store, version)


def require_usable(store: Store) -> None:
    """Make sure that a build may write here: it is a workspace, an empty folder or nothing yet."""
    version = _format(store.read(IDENTITY) or b"")
    if version is not None:
        _require_format(store, version)
    elif read_plan(store) is None and _holds_files(store):
        raise CbirError(
            f"{store} holds other files and is not a cbir workspace, so nothing was written. "
            "Name a new or empty folder."
        )


def _holds_files(store: Store) -> bool:
    """Hidden ones do not count."""

    def look(system: remote.FileSystem, folder: str) -> bool:
        if system.info(folder)["type"] == "file":
            raise CbirError(f"{store} is a file. Name a new or empty folder as the workspace.")
        names = (path[len(folder) :].strip("/") for path in system.ls(folder, detail=False))
        return any(name and not name.startswith(".") for name in names)

    try:
        return remote.read(store.url, look)
    except FileNotFoundError:
        return False


def establish(store: Store) -> None:
    if _format(store.read(IDENTITY) or b"") is None:
        store.write(IDENTITY, json.dumps({"format": FORMAT}).encode())


def _format(data: bytes) -> int | None:
    try:
        return int(json.loads(data)["format"])
    except (ValueError, KeyError, TypeError):
        return None


def _require_format(store: Store, version: int) -> None:
    if version > FORMAT:
        raise CbirError(
            f"{store} has the newer format {version}, and this cbir reads format {FORMAT}. "
            "Upgrade cbir."
        )


def read_plan(store: Store) -> Plan | None:
    """The plan or, if that is lost, the manifest's copy of it."""
    record = unseal(store.read(PLAN) or b"")
    record = record or (unseal(store.read(MANIFEST) or b"") or {}).get("plan")
    return Plan(**record) if record else None


def write_plan(store: Store, plan: Plan) -> None:
    store.write(PLAN, seal(plan))


def read_manifest(store: Store) -> Manifest | None:
    data = store.read(MANIFEST)
    if data is None:
        return None
    record = unseal(data)
    if record is None:
        raise store.damage(MANIFEST, "is damaged")
    return Manifest(
        Plan(**record["plan"]),
        record["extractor"],
        {role: Output.from_json(output) for role, output in record["outputs"].items()},
    )


def read_trust(store: Store) -> Trust:
    """What the latest `cbir check` found."""
    damaged, checked_at = (unseal(store.read(name) or b"") for name in (DAMAGE, CHECKED))
    return Trust(checked_at or 0, frozenset(damaged or ()))
