"""Checking every file of a workspace against its checksum, and recording any damage."""

import os
from contextlib import nullcontext, suppress

from cbir.cluster.progress import Progress
from cbir.storage import locations, remote
from cbir.storage.read_ahead import ahead
from cbir.storage.workspace import lock, publishing, root_files
from cbir.storage.workspace.integrity import changed_at, checksum
from cbir.storage.workspace.outputs import Output, seal, unseal
from cbir.storage.workspace.store import DamageError, Store, marker_name


def check(place: locations.Place, progress: bool = True) -> dict[str, str]:
    """What is wrong with each faulty file. Search then refuses them, and a build redoes them."""
    store = Store(place)
    with root_files.reaching(store):
        return _check(store, progress)


def _check(store: Store, progress: bool) -> dict[str, str]:
    faults = {}
    try:
        root_files.require_workspace(store)
    except DamageError:
        faults[root_files.IDENTITY] = "damaged" if store.read(root_files.IDENTITY) else "missing"
    writable = store.remote or os.access(store.url, os.W_OK)
    with lock.building(store) if writable else nullcontext():
        faults |= _faulty_records(store)
        marked, named = store.markers(), _published(store)
        faults |= {name: "damaged" for name, output in marked.items() if output is None}
        faults |= {marker_name(o.key): "missing" for o in named if marker_name(o.key) not in marked}
        outputs = {output.folder: output for output in (*named, *marked.values()) if output}
        files = [(output, name) for output in outputs.values() for name in output.files]
        newest = 0 if store.remote else _latest_change(store, files)
        results = ahead(lambda file: _fault(store, *file), files, 4)
        spoiled = set()
        with Progress(progress).step("check", len(files), "files") as advance:
            for (output, name), result in zip(files, results, strict=True):
                if fault := result.result():
                    faults[f"{output.folder}/{name}"] = fault
                    spoiled.add(output.folder)
                advance(1)
        if faults and writable:
            store.write(root_files.DAMAGE, seal(sorted(faults)))
            store.delete([name for name, o in marked.items() if o is None or o.folder in spoiled])
        elif writable and store.read(root_files.DAMAGE) is not None:
            store.delete([root_files.DAMAGE])
        if writable and newest and not faults:
            store.write(root_files.CHECKED, seal(newest))
    return faults


def _faulty_records(store: Store) -> dict[str, str]:
    found = {n: store.read(n) for n in (root_files.PLAN, root_files.MANIFEST)}
    faults = {
        name: "damaged" for name, data in found.items() if data is not None and not unseal(data)
    }
    plan = root_files.read_plan(store)
    if found[root_files.PLAN] is None and plan:
        faults[root_files.PLAN] = "missing"
    if found[root_files.MANIFEST] is None and plan and plan.published:
        faults[root_files.MANIFEST] = "missing"
    return faults


def _published(store: Store) -> list[Output]:
    """The current build's outputs, as far as they can still be told."""
    outputs: list[Output] = []
    with suppress(DamageError):
        if manifest := root_files.read_manifest(store):
            outputs += manifest.outputs.values()
            outputs += publishing.inventory(store, manifest)
    return outputs


def _latest_change(store: Store, files: list[tuple[Output, str]]) -> int:
    latest = 0
    for output, name in files:
        with suppress(FileNotFoundError):
            latest = max(latest, changed_at(store.place(f"{output.folder}/{name}")))
    return latest


def _fault(store: Store, output: Output, name: str) -> str | None:
    size, expected = output.files[name]

    def examine(system: remote.FileSystem, path: str) -> str | None:
        with system.open(path) as file:
            if file.seek(0, os.SEEK_END) != size:
                return "of the wrong size"
            file.seek(0)
            return None if checksum(file) == expected else "damaged"

    try:
        return remote.read(store.place(f"{output.folder}/{name}"), examine)
    except FileNotFoundError:
        return "missing"
