"""Making a complete build the current one, and deleting all else.

A search that is still on the earlier build finds a file gone, and moves on to this one.
"""

import json
from dataclasses import asdict, replace
from pathlib import Path

from cbir.storage.workspace import root_files
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.outputs import Output, seal
from cbir.storage.workspace.root_files import DAMAGE, MANIFEST, Manifest
from cbir.storage.workspace.store import DamageError, Store, marker_name

_INVENTORY = "inventory.json"
_PREVIOUS = "previous.json"  # workspaces of version 0.1 have the manifest before the current one


def publish(store: Store, manifest: Manifest, kept: list[Output], done: dict[str, Output]) -> None:
    """Replace the manifest, which gains an inventory of every output that is `kept`."""
    text = json.dumps([asdict(output) for output in kept])
    key = f"manifest/inventory-{digest(text)}"

    def write(folder: Path) -> None:
        (folder / _INVENTORY).write_text(text)

    listing = done.get(key) or store.produce(key, write)
    manifest = replace(manifest, outputs={**manifest.outputs, "inventory": listing})
    if _current(store) != manifest:
        store.write(MANIFEST, seal(manifest))
    store.delete([name for name in (DAMAGE, _PREVIOUS) if store.read(name) is not None])
    _clean_up(store, [*kept, listing])


def inventory(store: Store, manifest: Manifest) -> list[Output]:
    """Every output of a build."""
    listing = manifest.roles.inventory
    return [*map(Output.from_json, json.loads(bytes(store.contents(listing, _INVENTORY)))), listing]


def _current(store: Store) -> Manifest | None:
    try:
        return root_files.read_manifest(store)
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
