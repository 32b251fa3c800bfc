"""Tiny runs of the costliest kernels, so that several processes can share their compilation.

Left to a build, every worker would compile each kernel when its stage came to it. The arrays here
are read-only wherever a build's are mapped from files, since Numba compiles each kind apart.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cbir import extractor
from cbir.arrays import Float32Array
from cbir.coordinates import SideUnits
from cbir.extractor import affine_shape
from cbir.graph import diffusion, near_copies
from cbir.graph.edges import Edge, adjacency, edges_of
from cbir.jit import awaits_caching, frozen
from cbir.options import ExtractOptions
from cbir.spatial import affine_fit, area_ratio, homography
from cbir.spatial.matching import Matcher
from cbir.vocabulary.kmeans import kmeans
from cbir.vocabulary.signatures import Residuals, Signed, repeated_words, restore_summed
from cbir.words import asmk

Record = TypeVar("Record", bound=tuple[Any, ...])

_COUNT = 40


def _stored(record: Record) -> Record:
    return type(record)(*map(frozen, record))


def _noise(*shape: int) -> Float32Array:
    return np.random.default_rng(0).random(shape, np.float32)


def _extraction() -> None:
    extractor.extract((255 * _noise(128, 128)).astype(np.uint8), ExtractOptions())


def _words() -> None:
    labels = kmeans(_noise(_COUNT, 8) / np.float32(3), 4, np.random.default_rng(0))[1].astype(
        np.int32
    )
    residuals = Residuals(_noise(_COUNT, 128), labels[:, None], frozen(np.ones((4, 128), np.int8)))
    each, idf = Signed(labels, residuals.each().signatures[:, 0]), frozen(np.ones(4, np.float32))
    images = [restore_summed(_stored(each), frozen(repeated_words(labels, residuals.summed())))]
    index = asmk.invert(images, idf)
    leaders = near_copies.families(index, images, idf)
    near_copies.varied(asmk.score_many(_stored(index), _stored(index), idf)[0], frozen(leaders), 1)


def _matches() -> affine_fit.Matches:
    words, signatures = np.arange(_COUNT, dtype=np.int32), np.zeros((_COUNT, 2), np.uint64)
    matcher = Matcher(Signed(words.reshape(-1, 1), signatures.reshape(-1, 1, 2)), 1)
    frames = (60_000 * _noise(_COUNT, 4)).astype(np.uint16)
    pairs = matcher.match(_stored(Signed(words, signatures)))
    return affine_fit.correspond(pairs, frozen(frames), 500.0, frozen(frames), 500.0)


def _verification() -> None:
    matches, flags, transform = _matches(), np.ones(_COUNT, bool), np.empty((3, 3))
    options = affine_fit.GeometryOptions()
    affine_fit.best_affine(matches, flags.copy(), 4, transform, flags, options)
    affine_fit.count_places(matches, flags, 1.0)
    affine_fit.astray(matches, transform, options)
    affine_fit.enclosed(matches, flags, options)
    area_ratio.survivors(matches)


def _search() -> None:
    edge = Edge(0, 1, _COUNT, np.eye(3)[:2], np.full((_COUNT, 4), 100, np.uint8))
    graph, box = _stored(adjacency(edges_of([edge]), 2)), SideUnits(np.array([0.0, 0, 1, 1]))
    first, inliers = np.zeros(1, np.int32), np.full(1, _COUNT, np.float32)
    seeds = diffusion.Seeds(first, inliers, inliers > 0, np.eye(3)[None], box[None])
    diffusion.diffuse(graph, seeds, box, np.zeros(1, bool))
    points, zeros = 500 * _noise(2, _COUNT), np.zeros(_COUNT, np.float32)
    matches = affine_fit.Matches(points, points, zeros, zeros)
    homography.refine(matches, np.ones(_COUNT, bool), np.eye(3), 500.0 * _noise(4, 2).astype(float))


# The longest first, each with a kernel whose being in the cache shows that it has been run.
WARM_UPS: dict[Callable[[], None], Any] = {
    _extraction: affine_shape.adapt,
    _verification: affine_fit.best_affine,
    _words: near_copies._varied,
    _search: diffusion._iterate,
}


def outstanding() -> list[Callable[[], None]]:
    """The warm-ups that this machine has not run yet."""
    return [warm_up for warm_up, kernel in WARM_UPS.items() if awaits_caching(kernel)]
