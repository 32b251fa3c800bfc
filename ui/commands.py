"""What each command does with its arguments. Each returns the exit status."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import Any

import cbir
from cbir.errors import CbirError, UsageError
from cbir.jobs.messages import amount, printable
from cbir.recipe import Recipe
from cbir.ui import streams, text


def _show(arguments: Namespace, data: Any, lines: Iterable[str]) -> None:
    print(json.dumps(data) if arguments.json else "\n".join(lines))


def _opened(arguments: Namespace) -> tuple["cbir.Collection", dict[str, Any]]:
    """The collection, and how to search it."""
    collection = cbir.open(arguments.workspace)
    given = {field.name: getattr(arguments, field.name) for field in fields(Recipe)}
    collection.recipe(**given)  # a wrong flag is refused once, not for each query
    return collection, given


def _cluster(arguments: Namespace) -> dict[str, Any]:
    return {"workers": arguments.workers, "cluster": arguments.cluster}


def build(arguments: Namespace) -> int:
    given = vars(arguments)
    pairs = [setting.partition("=") for setting in given.pop("set")]
    if wrong := [key for key, equals, _ in pairs if not equals]:
        raise UsageError(f"--set takes KEY=VALUE, not {wrong[0]!r}.")
    cbir.build(**given, options={key: value for key, _, value in pairs})
    return 0


def search(arguments: Namespace) -> int:
    from cbir.jobs.search.box import Box
    from cbir.jobs.search.query_csv import ListedQuery, read_queries
    from cbir.jobs.search.query_image import name_of

    if arguments.top < 1:
        raise UsageError(f"--top must be 1 or more, not {arguments.top}.")
    if not arguments.images and not arguments.queries:
        raise UsageError("Name an IMAGE to search for, or a CSV file of them with --queries.")
    if arguments.box is not None and not arguments.images:
        raise UsageError("--box goes with an IMAGE. A --queries file gives its own boxes.")
    box = None if arguments.box is None else Box.checked(arguments.box.split(","))
    collection, how = _opened(arguments)
    queries = [ListedQuery(name_of(image), image, box) for image in arguments.images]
    queries += read_queries(arguments.queries) if arguments.queries else []
    if arguments.save:
        from cbir.jobs.export.sheets import require_savable

        tiles = len(queries) * (1 + min(arguments.top, len(collection)))
        require_savable(arguments.save, tiles)

    status, drawn = 0, []
    answers = collection.search_many(((q.place, q.box) for q in queries), top=arguments.top, **how)
    for query, results in zip(queries, answers, strict=True):
        if isinstance(results, CbirError):
            status = max(status, streams.complain(results))
            continue
        results = replace(results, query=query.name)
        if arguments.json and not results.features:
            print(text.no_features(results), file=sys.stderr)
        _show(arguments, results.to_json(), text.results(results, arguments.top))
        if arguments.save:
            drawn.append((query.place, results))
        elif streams.is_abandoned():
            break
    if drawn:
        collection.draw(drawn, arguments.save)
    return status


def serve(arguments: Namespace) -> int:
    from cbir.ui.server import serve

    serve(cbir.open(arguments.workspace, arguments.images), arguments.host, arguments.port)
    return 0


def groups(arguments: Namespace) -> int:
    collection = cbir.open(arguments.workspace)
    found, alone = collection.groups(arguments.level), collection.outliers(arguments.level)
    if arguments.save:
        collection.draw_groups(found, arguments.save)
    if arguments.outliers:
        _show(arguments, {"outliers": alone}, map(printable, alone))
        return 0
    for number, group in enumerate(found, 1):
        _show(arguments, group.to_json(), text.group(number, group))
    summary = f"{amount(len(found), 'group')}, and {amount(len(alone), 'image')} in none"
    print(summary, file=sys.stderr if arguments.json else sys.stdout)
    return 0


def duplicates(arguments: Namespace) -> int:
    collection = cbir.open(arguments.workspace, arguments.images)
    if arguments.save:
        from cbir.jobs.export.sheets import require_savable

        require_savable(arguments.save, tiles=1)
    found = collection.duplicates(arguments.against, **_cluster(arguments))
    if arguments.save:
        collection.draw_duplicates(found.sets, arguments.save)
    if arguments.unjudged:
        _show(arguments, found.doubts, found.warnings(most=None))
        return 0
    for each in found.sets:
        _show(arguments, each.to_json(), text.duplicates(each))
    print(found.summary(), file=sys.stderr if arguments.json else sys.stdout)
    return 0


def info(arguments: Namespace) -> int:
    from cbir.jobs.info import info

    facts = info(arguments.workspace)
    _show(arguments, facts, text.info(facts))
    return 0


def check(arguments: Namespace) -> int:
    from cbir.jobs.check import check

    faults = check(arguments.workspace)
    _show(arguments, {"faults": faults}, text.faults(faults))
    return 1 if faults else 0


def evaluate(arguments: Namespace) -> int:
    from cbir.jobs.evaluate.scoring import evaluate

    collection, how = _opened(arguments)
    where = {"images": arguments.images, "top": arguments.top}
    report = evaluate(collection, arguments.protocol, arguments.truth, **where, **how)
    _show(arguments, report, text.evaluation(report))
    return 0


def export(arguments: Namespace) -> int:
    collection, where = cbir.open(arguments.workspace, arguments.images), _cluster(arguments)
    for note in collection.export(arguments.what, arguments.file, arguments.overwrite, **where):
        print(note, file=sys.stderr)
    print(f"Wrote {printable(arguments.file)}", file=sys.stderr)
    return 0


def options(arguments: Namespace) -> int:
    print("\n".join(text.options()))
    return 0
