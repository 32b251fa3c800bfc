"""Pairs that may be copies. There are three sources:

- the graph's edges, for copies that keep some features, however they are cropped or captioned;
- a search for each image's mirror image, which the graph does not have;
- fingerprints, for whole pictures with too few features, or too many in common with others.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbir import extractor
from cbir.arrays import Float32Array, Int64Array
from cbir.extractor.features import Features, mirrored, pack_frames, unpack_frames
from cbir.graph.edges import edge_ends
from cbir.jobs.duplicates.subjects import File, Subject, grey_of, shrunk
from cbir.jobs.extract_files import extract_files
from cbir.jobs.search.methods.registry import asmk_ranking
from cbir.jobs.snapshot import Snapshot
from cbir.spatial.copies.fingerprints import LookAlike, fingerprint
from cbir.spatial.copies.outlines import MOST_SKEW, roughly_nested, whole_frame
from cbir.spatial.copies.sets import Link
from cbir.spatial.verification import Verifier, View
from cbir.storage.sources.listing import locate
from cbir.storage.workspace.contents.catalogue import Entry
from cbir.storage.workspace.contents.shards import Extracted
from cbir.words import asmk

_LEAST_FEATURES = 10  # fewer align nothing
_LEAST_SIDE = 64  # pixels of a thumbnail; a smaller one has hardly a feature
_MIRRORED_SIDE = 180  # pixels; only coarse features are wanted, and finer ones cost time
_LEAST_INLIERS = 15  # of an edge; even a small crop keeps more
_SKEW_OF_FEW_FEATURES = 2 * MOST_SKEW  # a fit to so few is less exact than the graph's
_EDGES_AT_ONCE = 50_000  # bounds the memory


class _Effort(NamedTuple):
    features: int  # the coarsest, which outlast shrinking and compression
    paths: int  # down the vocabulary's tree
    candidates: int


# One mirrored copy is enough, since the graph links it to the others.
_FOR_A_MIRROR_IMAGE = _Effort(features=150, paths=2, candidates=3)
_FOR_AN_OUTSIDER = _Effort(features=500, paths=3, candidates=12)


class Described(NamedTuple):
    """What a worker found for one image."""

    id: int
    fingerprint: Float32Array
    links: list[Link]
    outsider: Subject | None = None


def describe_indexed(snapshot: Snapshot, mirror: bool, images: Sequence[int]) -> list[Described]:
    """From their thumbnails. With `mirror`, each one's mirror image is searched for."""
    options, described = snapshot.options.extract, []
    for image in images:
        grey, links = grey_of(snapshot.directory.thumbnail(image)), []
        if mirror and min(grey.shape) >= _LEAST_SIDE:
            small = shrunk(grey, _MIRRORED_SIDE)
            features, size = extractor.extract(small, options), (small.shape[1], small.shape[0])
            links = list(_search(snapshot, image, features, size, _FOR_A_MIRROR_IMAGE, flip=True))
        described.append(Described(image, fingerprint(grey), links))
    return described


def describe_outsiders(snapshot: Snapshot, root: str, entries: Sequence[Entry]) -> list[Described]:
    """Those of the files under `root` that can be read."""
    described = []
    loaded = extract_files(root, entries, snapshot.options.extract)
    for entry, (image, _) in zip(entries, loaded, strict=True):
        if not isinstance(image, Extracted):
            continue
        size = image.working_size
        features = Features(unpack_frames(image.frames, max(size)), image.descriptors)
        links = [
            link
            for flip in (False, True)
            for link in _search(snapshot, image.id, features, size, _FOR_AN_OUTSIDER, flip)
        ]
        files = (File(entry.path, locate(root, entry.path)),)
        subject = Subject(image.id, image.checksum, image.size, entry.size, files, image.thumbnail)
        described.append(Described(image.id, fingerprint(grey_of(image.thumbnail)), links, subject))
    return described


def _search(
    snapshot: Snapshot,
    image: int,
    features: Features,
    size: tuple[int, int],
    effort: _Effort,
    flip: bool,
) -> Iterator[Link]:
    """`features` were found in a picture of `size`."""
    if len(features.frames) < _LEAST_FEATURES:
        return
    side, first = float(max(size)), np.eye(3)
    features = features.take(np.argsort(features.frames[:, 2], kind="stable")[-effort.features :])
    if flip:
        features = mirrored(features, size[0], snapshot.options.extract.upright)
        first[0] = -1, 0, size[0] / side
    residuals = snapshot.vocabulary.quantise(features.descriptors, effort.paths).residuals()
    verifier = Verifier(View(pack_frames(features.frames, side), residuals.each(), side))
    budget = len(snapshot.directory.alive), snapshot.options.graph.postings
    words = asmk.within_budget(residuals.summed(), snapshot.idf, *budget)
    for other in asmk_ranking(snapshot, words, effort.candidates).images.tolist():
        if other != image and (fit := next(verifier.fits(snapshot.directory.view(other)), None)):
            transform = fit.exact_transform @ first
            sizes = np.array([size, snapshot.directory.size(other)])
            if roughly_nested(sizes[0], sizes[1], transform, _SKEW_OF_FEW_FEATURES):
                yield Link(image, other, transform)


def graph_links(snapshot: Snapshot, sizes: Int64Array) -> Iterator[Link]:
    """The edges that put one picture within the other. `sizes` has a row for every id."""
    graph = snapshot.adjacency
    firm, all_ends = np.flatnonzero(graph.inliers >= _LEAST_INLIERS), edge_ends(graph)
    for start in range(0, len(firm), _EDGES_AT_ONCE):
        edges = firm[start : start + _EDGES_AT_ONCE]
        ends, transforms = all_ends[edges], np.tile(np.eye(3), (len(edges), 1, 1))
        transforms[:, :2] = graph.transform[edges]
        nested = roughly_nested(sizes[ends[:, 0]], sizes[ends[:, 1]], transforms, MOST_SKEW)
        yield from map(Link, *ends[nested].T.tolist(), transforms[nested])


def whole_frame_links(pairs: Iterable[LookAlike], sizes: Int64Array) -> Iterator[Link]:
    for one, other, symmetry in pairs:
        yield Link(one, other, whole_frame(sizes[one], sizes[other], symmetry))
