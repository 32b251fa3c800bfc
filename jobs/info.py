"""What a workspace holds, whether its build is complete or not."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from cbir.options import STAGES
from cbir.storage import locations
from cbir.storage.workspace import publishing, root_files
from cbir.storage.workspace.contents.directory import Directory, Report
from cbir.storage.workspace.contents.shards import Shard
from cbir.storage.workspace.store import Store


def info(place: locations.Place) -> dict[str, Any]:
    store = Store(place)
    with root_files.reaching(store):
        return _facts(store)


def _facts(store: Store) -> dict[str, Any]:
    root_files.require_workspace(store)
    manifest = root_files.read_manifest(store)
    if manifest:
        plan, outputs = manifest.plan, publishing.inventory(store, manifest)
        report = Directory(store, manifest.roles.directory).report
        facts = {"words": 0, "edges": 0, "groups": 0} | asdict(report)
        for role in manifest.outputs.keys() & {"vocabulary", "adjacency", "groups"}:
            facts |= manifest.outputs[role].summary
    else:
        plan, outputs = (
            root_files.read_plan(store) or root_files.Plan(),
            [*store.finished().values()],
        )
        shards = [Shard(output) for output in outputs if output.stage == "extract"]
        extracted = {image for shard in shards for image in shard.contents.ids}
        facts = asdict(Report()) | {"files": plan.next_id, "extracted": len(extracted)}
    sizes: Counter[str] = Counter()
    for output in outputs:
        sizes[output.stage] += output.size
    return {
        "complete": manifest is not None,
        **facts,
        "bytes": sizes.total(),
        "stages": {
            stage: {
                "finished": stage in plan.finished,
                "bytes": sizes[stage],
                "seconds": plan.seconds.get(stage, 0),
            }
            for stage in STAGES
        },
        "batches": len(plan.batches),
        "images_root": plan.images,
        "vocabulary_from": plan.vocabulary_from or None,
        "options": plan.options,
    }
