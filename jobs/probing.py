"""On a worker: search for each of some images, and for its mirror image, to find its copies."""

import io
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from cbir import asmk
from cbir.copies import Likeness, Small, frames_agree, likeness
from cbir.features import Features, mirrored, pack_frames, unpack_frames
from cbir.jit import Array
from cbir.jobs.extract import extract_files
from cbir.jobs.methods import asmk_ranking
from cbir.jobs.snapshot import Snapshot
from cbir.storage.shards import Extracted
from cbir.storage.store import Store
from cbir.verification import Verifier, View

_LEAST_FEATURES = 20
_PROBE_FEATURES = 500  # the coarsest, which outlast shrinking and compression
_CANDIDATES, _PATHS = 12, 3


class Probe(NamedTuple):
    """What was found for one image."""

    id: int
    checksum: str
    judged: bool
    copies: list[tuple[int, Array, Likeness]]  # each with the transform to it


def _small(thumbnail: bytes, size: tuple[int, int]) -> Small:
    return Small(
        np.asarray(Image.open(io.BytesIO(thumbnail), formats=["JPEG"]).convert("RGB")), size
    )


def stored_small(snapshot: Snapshot, image: int) -> Small:
    return _small(snapshot.directory.thumbnail(image), snapshot.directory.size(image))


def probe_all(store: Store, manifest: Any, root: str | None, given: Sequence[Any]) -> list[Probe]:
    """Of the files given as entries under `root` or, with no root, of the collection's own ids."""
    cv2.setNumThreads(1)
    snapshot = Snapshot(store, manifest)
    if root is None:
        images = (reader.extracted(row) for reader, row in map(snapshot.directory.home, given))
        return [_probe(snapshot, image, image.id) for image in images]
    loaded = extract_files(root, given, snapshot.options.extract)
    return [_probe(snapshot, image, -1) for image, _ in loaded if isinstance(image, Extracted)]


def _probe(snapshot: Snapshot, image: Extracted, itself: int) -> Probe:
    judged, copies = len(image.frames) >= _LEAST_FEATURES, {}
    small, size = cache(partial(_small, image.thumbnail, image.size)), snapshot.directory.size
    for other, transform in _alignments(snapshot, image, itself) if judged else ():
        if other in copies or not frames_agree(image.size, size(other), transform):
            continue
        if alike := likeness(small(), stored_small(snapshot, other), transform):
            copies[other] = other, transform, alike
    return Probe(image.id, image.checksum, judged, list(copies.values()))


def _alignments(snapshot: Snapshot, image: Extracted, itself: int) -> Iterator[tuple[int, Array]]:
    width, side = image.working_size[0], float(max(image.working_size))
    coarsest = np.argsort(image.frames[:, 2], kind="stable")[-_PROBE_FEATURES:]
    plain = Features(unpack_frames(image.frames, side), image.descriptors).take(coarsest)
    flipped = mirrored(plain, width, snapshot.options.extract.upright)
    flip = np.array([[-1, 0, width / side], [0, 1, 0], [0, 0, 1]])
    budget = len(snapshot.directory.alive), snapshot.options.graph.postings
    for features, first in ((plain, np.eye(3)), (flipped, flip)):
        residuals = snapshot.vocabulary.quantise(features.descriptors, _PATHS).residuals()
        verifier = Verifier(View(pack_frames(features.frames, side), residuals.each(), side))
        words = asmk.within_budget(residuals.summed(), snapshot.idf, *budget)
        for other in asmk_ranking(snapshot, words, _CANDIDATES).images.tolist():
            if other != itself and (
                fit := next(verifier.fits(snapshot.directory.view(other)), None)
            ):
                yield other, fit.exact_transform @ first
