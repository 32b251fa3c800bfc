"""Making a complete build the current one, and deleting what no search can need any more."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from cbir.storage.workspace import root_files
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.outputs import Output, seal
from cbir.storage.workspace.root_files import DAMAGE, MANIFEST, PREVIOUS, Manifest
from cbir.storage.workspace.store import DamageError, Store, marker_name

_INVENTORY = "inventory.json"


def publish(store: Store, manifest: Manifest, kept: list[Output], done: dict[str, Output]) -> None:
    """Replace the manifest, which gains an inventory of every output that is `kept`."""
    text = json.dumps([asdict(output) for output in kept])
    key = f"manifest/inventory-{digest(text)}"

    def write(folder: Path) -> None:
        (folder / _INVENTORY).write_text(text)

    listing = done.get(key) or store.produce(key, write)
    manifest = replace(manifest, outputs={**manifest.outputs, "inventory": listing})
    current = _intact(store, MANIFEST)
    is_new = current is not None and current.outputs != manifest.outputs
    previous = current if is_new else _intact(store, PREVIOUS)
    spared = _spared(store, previous, manifest) if previous else []
    if is_new and spared:
        store.write(PREVIOUS, seal(previous))
    if current != manifest:
        store.write(MANIFEST, seal(manifest))

    stale = [DAMAGE] if spared else [DAMAGE, PREVIOUS]
    store.delete([name for name in stale if store.read(name) is not None])
    _clean_up(store, [*kept, listing, *spared])


def _spared(store: Store, previous: Manifest, latest: Manifest) -> list[Output]:
    """The build before stays for searches still running, unless it holds something removed."""
    with suppress(DamageError):
        old, new = (Directory(store, each.roles.directory) for each in (previous, latest))
        if new.covers(old):
            return inventory(store, previous)
    return []


def inventory(store: Store, manifest: Manifest) -> list[Output]:
    """Every output of a build."""
    listing = manifest.roles.inventory
    return [*map(Output.from_json, json.loads(bytes(store.contents(listing, _INVENTORY)))), listing]


def _intact(store: Store, name: str) -> Manifest | None:
    try:
        return root_files.read_manifest(store, name)
    except DamageError:
        return None


def _clean_up(store: Store, keep: list[Output]) -> None:
    """Markers go first, so that an interruption leaves none whose files are gone."""
    markers = {marker_name(output.key) for output in keep}
    store.delete([name for name in store.sizes("markers") if name not in markers])
    kept = {output.folder for output in keep}
    folders = {name: "/".join(name.split("/")[:3]) for name in store.sizes("outputs")}
    unused = {name: folder for name, folder in folders.items() if folder not in kept}
    store.delete(sorted(unused if store.remote else set(unused.values())))
