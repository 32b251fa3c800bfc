"""Results and reports as people read them in a terminal."""

import json
from collections.abc import Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from cbir.jobs.messages import amount, left_out, printable, size
from cbir.jobs.search.results import Hit, Results
from cbir.option_fields import choices
from cbir.options import DECLARED, Options

if TYPE_CHECKING:
    from cbir.jobs.duplicates import DuplicateSet
    from cbir.jobs.scenes import Group


def no_features(found: Results) -> str:
    return f"{printable(found.query)}: no match. There are no features to search with."


def results(found: Results, top: int) -> Iterator[str]:
    name, matches = printable(found.query), found.matches
    if not found.features:
        yield no_features(found)
    elif not found.verified:
        yield f"{name}: the most similar images, not verified"
        yield from (_hit(rank, hit) for rank, hit in enumerate(found, 1))
    else:
        more = "; there may be more, so raise --top" if len(matches) == top else ""
        yield f"{name}: {amount(len(matches), 'match', 'matches') if matches else 'no match'}{more}"
        yield from (_hit(rank, hit) for rank, hit in enumerate(matches, 1))
        if rest := found[len(matches) :]:
            yield "  Not matches, only the next most similar:"
            yield from (_hit(rank, hit) for rank, hit in enumerate(rest, len(matches) + 1))


def _hit(rank: int, hit: Hit) -> str:
    if hit.region:
        xs, ys = zip(*hit.region, strict=True)
        box = ",".join(str(round(v)) for v in (min(xs), min(ys), max(xs), max(ys)))
        state = f"verified, {hit.inliers:,} inliers" if hit.match == "verified" else "linked"
        state += ", mirrored" * hit.mirrored
        facts = f"{state:<24} at {box:<20}"
    else:
        facts = f"score {hit.score:<8.3g}"
    columns = "".join(f"  {key}={value}" for key, value in hit.columns.items() if value)
    return printable(f"{rank:>5}  {facts}  {hit.path}{columns}")


def group(number: int, found: "Group") -> Iterator[str]:
    yield f"Group {number}: {len(found.images):,} images, centred on {printable(found.centre)}"
    for parent, image, weight in found.tree:
        yield printable(f"  {image}  joined to {parent} (strength {weight:g})")


def duplicates(found: "DuplicateSet") -> Iterator[str]:
    yield printable(found.first)
    for copy in found.copies:
        twin = f"  (the same bytes as {copy.same_as})" if copy.same_as else ""
        verdict = "redundant" if copy.redundant else "" if copy.confirmed else "unconfirmed"
        yield printable(f"  {copy.kind:<13}{copy.overlap:>5.0%}  {verdict:<13}{copy.path}{twin}")


def info(facts: dict[str, Any]) -> Iterator[str]:
    if facts["complete"]:
        counts = [
            amount(facts[f"{noun}s"], noun)
            for noun in ("image", "feature", "word", "edge", "group")
        ]
        yield ", ".join(counts)
    else:
        yield f"Not searchable yet: {facts['extracted']:,} of {facts['files']:,} files extracted"
    yield f"Images:     {printable(facts['images_root'])}"
    yield f"Vocabulary: {_origin(facts['vocabulary_from'])}"
    yield f"Options:    {_changed(facts['options'])}"
    yield f"\n{'stage':<10}{'on disk':>10}{'seconds':>10}"
    for name, stage in facts["stages"].items():
        state = "" if stage["finished"] else "  not finished"
        yield f"{name:<10}{size(stage['bytes']):>10}{stage['seconds']:>10.1f}{state}"
    seconds = sum(stage["seconds"] for stage in facts["stages"].values())
    yield f"{'all':<10}{size(facts['bytes']):>10}{seconds:>10.1f}"
    from cbir.storage.workspace.contents.directory import Report

    report = Report(**{field.name: facts[field.name] for field in fields(Report)})
    if lines := list(left_out(report)):
        yield "\n" + "\n".join(lines)


def _origin(lender: str | None) -> str:
    return f"learned on {printable(lender or 'this collection')}"


def _changed(values: dict[str, Any]) -> str:
    defaults = Options().flat()
    changed = [f"{k}={json.dumps(v)}" for k, v in values.items() if v != defaults.get(k)]
    return " ".join(changed) or "the defaults"


def faults(found: dict[str, str]) -> Iterator[str]:
    yield from (f"{name} is {fault}" for name, fault in found.items())
    yield "Run `cbir build` again to repair this." if found else "Every file is intact."


def evaluation(report: dict[str, Any]) -> Iterator[str]:
    for name, value in report["scores"].items():
        yield f"{name.replace('_', ' '):<16} {value:.{2 if name == 'mAP' else 3}f}"
    count = len(report["queries"])
    yield f"\nQueries:    {count:,}, of which {report['queries_indexed']:,} are indexed"
    if unanswerable := report["queries_without_answers"]:
        yield f"            {unanswerable:,} more have no answer in the collection, so are left out"
    yield f"Collection: {amount(report['images'], 'image')}; {_changed(report['options'])}"
    yield f"Vocabulary: {_origin(report['vocabulary'])}"
    yield "Search:     " + " ".join(
        f"--{key.replace('_', '-')} {value}" for key, value in report["settings"].items()
    )


def options() -> Iterator[str]:
    """Every option with its default, as a TOML file that `--config` accepts."""
    for name, declared in DECLARED.items():
        listed = f" One of: {', '.join(choices(declared))}." if choices(declared) else ""
        yield f"# {declared.metadata['doc']}{listed}\n{name} = {json.dumps(declared.default)}\n"
