"""Ground truth in the forms that `cbir evaluate` reads, as cases over the collection's paths."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from cbir.errors import CbirError, UsageError
from cbir.jobs.search.box import Box
from cbir.storage import locations
from cbir.storage.sources import tables
from cbir.storage.sources.listing import list_images, locate


class Case(NamedTuple):
    name: str
    place: str  # of the query image
    indexed: bool  # whether that image is in the collection
    box: Box | None
    positives: frozenset[str]
    junk: frozenset[str] = frozenset()


class Known(NamedTuple):
    """The collection's images."""

    root: str
    paths: list[str]

    def case(self, path: str, positives: Iterable[str], junk: Iterable[str] = ()) -> Case:
        return Case(
            path, locate(self.root, path), True, None, frozenset(positives), frozenset(junk)
        )


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    stems = defaultdict(list)
    for path in paths:
        stems[PurePosixPath(path).stem].append(path)
    return dict(stems)


def oxford(known: Known, truth: str | None) -> list[Case]:
    """A folder of NAME_query.txt, NAME_good.txt, NAME_ok.txt and NAME_junk.txt.

    A query image that is not indexed is looked for under the folder above that one.
    """
    files = sorted(Path(_required(truth, "the ground-truth folder")).glob("*_query.txt"))
    if not files:
        raise CbirError(f"{truth} has no files named like NAME_query.txt.")
    stems, beside = _by_stem(known.paths), None

    def labelled(name: str, *kinds: str) -> frozenset[str]:
        texts = (tables.read_text(f"{files[0].parent}/{name}_{kind}.txt") for kind in kinds)
        return frozenset(p for text in texts for s in text.split() for p in stems.get(s, ()))

    cases = []
    for file in files:
        name = file.name.removesuffix("_query.txt")
        stem, *box = tables.read_text(str(file)).split() or [""]
        stem = stem.removeprefix("oxc1_")
        if stem in stems:
            place = locate(known.root, stems[stem][0])
        else:
            beside = beside or _by_stem(list_images(file.parent.parent).files)
            if stem not in beside:
                raise CbirError(
                    f"The query image {stem} is neither indexed nor under {file.parent.parent}."
                )
            place = str(file.parent.parent / beside[stem][0])
        labels = labelled(name, "good", "ok"), labelled(name, "junk")
        cases.append(Case(name, place, stem in stems, Box.checked(box), *labels))
    return cases


def _numbered(known: Known, pattern: str, size: int) -> list[list[tuple[int, str]]]:
    """The images whose names give a number, in groups of `size` consecutive numbers."""
    groups = defaultdict(list)
    for path in known.paths:
        if found := re.fullmatch(pattern, PurePosixPath(path).stem):
            groups[int(found[1]) // size].append((int(found[1]), path))
    return [sorted(group) for group in groups.values()]


def ukbench(known: Known, truth: str | None) -> list[Case]:
    """Files named ukbench00000 onwards: each is a query for the four views of its object."""
    groups = [[path for _, path in group] for group in _numbered(known, r"ukbench(\d+)", 4)]
    return [known.case(path, group) for group in groups for path in group]


def holidays(known: Known, truth: str | None) -> list[Case]:
    """Files named by six digits: one that ends in 00 is a query for the rest of its hundred."""
    groups = [[p for _, p in g] for g in _numbered(known, r"(\d{6})", 100) if g[0][0] % 100 == 0]
    return [known.case(group[0], group[1:], group[:1]) for group in groups]


def labels(known: Known, truth: str | None) -> list[Case]:
    """A CSV file of `path,label`: each image is a query for the others of its label.

    A path is as the collection has it, or relative to the file. An image need not be indexed.
    """
    file = _required(truth, "a CSV file of path and label")
    rows = tables.read_csv(file, ("path", "label"))
    if rows and "label" not in rows[0].cells:
        raise CbirError(f"{locations.redacted(file)} has no column named 'label'.")
    indexed = {locations.normalised(locate(known.root, path)): path for path in known.paths}
    members: dict[str, dict[str, None]] = defaultdict(dict)
    for _, cells in (row for row in rows if row.cells["label"]):
        inside, beside = (
            locations.normalised(locate(root, cells["path"]))
            for root in (known.root, locations.folder_of(file))
        )
        members[cells["label"]][inside if inside in indexed else beside] = None
    cases = []
    for places in members.values():
        group = frozenset(indexed[place] for place in places if place in indexed)
        for place in places:
            if path := indexed.get(place):
                cases.append(known.case(path, group - {path}, [path]))
            else:
                cases.append(
                    Case(os.path.basename(locations.redacted(place)), place, False, None, group)
                )
    return cases


def _required(truth: str | None, what: str) -> str:
    if truth is None:
        raise UsageError(f"This protocol needs {what}.")
    return locations.normalised(truth)


READERS: dict[str, Callable[[Known, str | None], list[Case]]] = {
    "oxford": oxford,
    "ukbench": ukbench,
    "holidays": holidays,
    "labels": labels,
}
