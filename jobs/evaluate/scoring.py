"""Scoring a collection's searches against ground truth."""

import os
from statistics import mean
from typing import Any

from cbir.errors import CbirError
from cbir.jobs.collection import Collection
from cbir.jobs.evaluate.ground_truth import READERS, Case, Known
from cbir.jobs.search.results import Results
from cbir.metrics import average_precision, precision_and_recall
from cbir.option_fields import one_of
from cbir.storage import locations

_VIEWS = 4  # of each UKBench object


def evaluate(
    collection: Collection,
    protocol: str,
    truth: locations.Place | None = None,
    *,
    images: locations.Place | None = None,
    top: int | None = None,
    **how: Any,
) -> dict[str, Any]:
    """The scores, overall and for each query, with all that is needed to compare them.

    Args:
        protocol: "oxford", "ukbench", "holidays" or "labels".
        truth: The folder of Oxford-style files, or the CSV file of labels.
        images: Where the collection's images are, if they have moved.
        top: How far down each ranking is scored; by default, all the way.
        how: The arguments of `Collection.search` that choose the method.
    """
    plan, recipe = collection.snapshot.manifest.plan, collection.recipe(**how)
    root = locations.normalised(images) if images else collection.snapshot.images_root
    known = Known(root, collection.paths)
    listed = READERS[one_of(protocol, READERS, "protocol")](
        known, (truth and os.fspath(truth)) or None
    )
    cases = [case for case in listed if case.positives]
    if not cases:
        raise CbirError(
            f"The {protocol} ground truth has no query with an answer in this collection."
        )
    top = top or (_VIEWS if protocol == "ukbench" else len(collection))
    rows = []
    requests = ((case.place, case.box) for case in cases)
    for case, results in zip(cases, collection.search_many(requests, top=top, **how), strict=True):
        if isinstance(results, CbirError):
            raise results
        rows.append(_top_four(case, results) if protocol == "ukbench" else _ranked(case, results))
    overall = {("mAP" if key == "AP" else key): mean(row[key] for row in rows) for key in rows[0]}
    return {
        "protocol": protocol,
        "scores": overall,
        "settings": {**recipe.settings(), "top": top},
        "options": plan.options,
        "images": len(collection),
        "vocabulary": plan.vocabulary_from or "this collection",
        "queries_indexed": sum(case.indexed for case in cases),
        "queries_without_answers": len(listed) - len(cases),
        "queries": [{"query": case.name, **row} for case, row in zip(cases, rows, strict=True)],
    }


def _top_four(case: Case, results: Results) -> dict[str, float]:
    return {"top4": sum(hit.path in case.positives for hit in results[:_VIEWS])}


def _ranked(case: Case, results: Results) -> dict[str, float]:
    paths = [hit.path for hit in results if hit.path not in case.junk]
    row = {
        "AP": 100 * average_precision(paths, case.positives, case.junk),
        "precision_at_10": len(case.positives.intersection(paths[:10])) / 10,
    }
    if results.verified:
        called = {hit.path for hit in results.matches} - case.junk
        row["match_precision"], row["match_recall"] = precision_and_recall(called, case.positives)
    return row
