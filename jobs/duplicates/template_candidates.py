"""On a worker: candidates within a crowd, whose pictures are too alike for thumbnails to rank."""

from collections.abc import Container, Mapping
from itertools import chain, islice

import numpy as np

from cbir.arrays import Float32Array, UInt8Array
from cbir.jobs.duplicates.originals import MOST_PIXELS, Originals
from cbir.jobs.duplicates.subjects import Subject
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.copies import templates
from cbir.spatial.copies.alignment import grey
from cbir.spatial.copies.fingerprints import nearest_rows
from cbir.spatial.copies.outlines import SYMMETRIES, whole_frame
from cbir.spatial.copies.sets import Link

_SAMPLE = 48  # pictures from which the template's fields are learned
_NEAREST = 3  # rows for each picture, which may include itself


def likeliest_links(
    snapshot: Snapshot, crowd: Mapping[int, Subject], outsiders: Container[int] | None
) -> list[Link]:
    """From each picture to its nearest, nearest first; or only from `outsiders` to the rest."""
    vectors = _read_fields(crowd)
    queries = [n for n in vectors if outsiders is None or n in outsiders]
    among = [n for n in vectors if outsiders is None or n not in outsiders]
    if not queries or not among:
        return []
    ours, theirs = (np.array([vectors[n] for n in side]) for side in (queries, among))
    pairs = [
        (one, among[row])
        for one, rows in zip(queries, nearest_rows(ours, theirs, _NEAREST), strict=True)
        for row in rows
        if row >= 0 and among[row] != one
    ]
    pairs.sort(key=lambda pair: np.linalg.norm(vectors[pair[0]] - vectors[pair[1]]))
    return [Link(a, b, whole_frame(crowd[a].size, crowd[b].size, SYMMETRIES[0])) for a, b in pairs]


def _read_fields(crowd: Mapping[int, Subject]) -> dict[int, Float32Array]:
    """Of the pictures whose originals are to be had."""
    originals = Originals(MOST_PIXELS)

    def miniature(picture: int) -> UInt8Array | None:
        original = originals.load(crowd[picture], MOST_PIXELS)
        return templates.miniature(grey(original.raster.pixels)) if original else None

    order = np.random.default_rng(0).permutation(list(crowd)).tolist()
    miniatures = ((n, found) for n in order if (found := miniature(n)) is not None)
    sample = dict(islice(miniatures, _SAMPLE))
    if not sample:
        return {}
    fields = templates.Fields.of(list(sample.values()))
    return {n: fields.read(found) for n, found in chain(sample.items(), miniatures)}
