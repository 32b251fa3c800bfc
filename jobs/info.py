"""What a workspace holds, whether its build is complete or not."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from cbir.options import STAGES
from cbir.storage import locations, publishing, workspace
from cbir.storage.directory import Directory, Report
from cbir.storage.shards import Shard
from cbir.storage.store import Store


def info(place: locations.Place) -> dict[str, Any]:
    store = Store(place)
    with workspace.reaching(store):
        return _facts(store)


def _facts(store: Store) -> dict[str, Any]:
    workspace.require_workspace(store)
    manifest = workspace.read_manifest(store)
    if manifest:
        plan, outputs = manifest.plan, publishing.inventory(store, manifest)
        report = Directory(store, manifest.roles.directory).report
        facts = {"words": 0, "edges": 0, "groups": 0} | asdict(report)
        for role in manifest.outputs.keys() & {"vocabulary", "adjacency", "groups"}:
            facts |= manifest.outputs[role].summary
    else:
        plan, outputs = workspace.read_plan(store) or workspace.Plan(), [*store.finished().values()]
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
