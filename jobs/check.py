"""Checking every file of a workspace against its checksum, and recording any damage."""

import os
from contextlib import nullcontext, suppress

from cbir.cluster.progress import Progress
from cbir.storage import locations, lock, publishing, workspace
from cbir.storage.ahead import ahead
from cbir.storage.outputs import Output, seal, unseal
from cbir.storage.store import DamageError, Store, checksum, marker_name


def check(place: locations.Place, progress: bool = True) -> dict[str, str]:
    """What is wrong with each faulty file. Search then refuses them, and a build redoes them."""
    store, faults = Store(place), {}
    try:
        workspace.require_workspace(store)
    except DamageError:
        faults[workspace.IDENTITY] = "damaged" if store.read(workspace.IDENTITY) else "missing"
    writable = store.remote or os.access(store.path(), os.W_OK)
    with lock.building(store) if writable else nullcontext():
        faults |= _faulty_records(store)
        marked, named = store.markers(), _published(store)
        faults |= {name: "damaged" for name, output in marked.items() if output is None}
        faults |= {marker_name(o.key): "missing" for o in named if marker_name(o.key) not in marked}
        outputs = {output.folder: output for output in (*named, *marked.values()) if output}
        files = [(output, name) for output in outputs.values() for name in output.files]
        results = ahead(lambda file: _fault(store, *file), files, 4)
        spoiled = set()
        with Progress(progress).step("check", len(files), "files") as advance:
            for (output, name), result in zip(files, results, strict=True):
                if fault := result.result():
                    faults[f"{output.folder}/{name}"] = fault
                    spoiled.add(output.folder)
                advance(1)
        if faults and writable:
            store.write(workspace.DAMAGE, seal(sorted(faults)))
            store.delete([name for name, o in marked.items() if o is None or o.folder in spoiled])
        elif writable and store.read(workspace.DAMAGE) is not None:
            store.delete([workspace.DAMAGE])
    return faults


def _faulty_records(store: Store) -> dict[str, str]:
    found = {n: store.read(n) for n in (workspace.PLAN, workspace.MANIFEST, workspace.PREVIOUS)}
    faults = {
        name: "damaged" for name, data in found.items() if data is not None and not unseal(data)
    }
    plan = workspace.read_plan(store)
    if found[workspace.PLAN] is None and plan:
        faults[workspace.PLAN] = "missing"
    if found[workspace.MANIFEST] is None and plan and plan.published:
        faults[workspace.MANIFEST] = "missing"
    return faults


def _published(store: Store) -> list[Output]:
    """The current build's outputs, as far as they can still be told."""
    outputs: list[Output] = []
    with suppress(DamageError):
        if manifest := workspace.read_manifest(store):
            outputs += manifest.outputs.values()
            outputs += publishing.inventory(store, manifest)
    return outputs


def _fault(store: Store, output: Output, name: str) -> str | None:
    size, expected = output.files[name]
    try:
        with store.system.open(store.path(f"{output.folder}/{name}")) as file:
            if file.seek(0, 2) != size:
                return "of the wrong size"
            file.seek(0)
            return None if checksum(file) == expected else "damaged"
    except FileNotFoundError:
        return "missing"
