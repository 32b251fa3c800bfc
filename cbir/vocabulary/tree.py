"""The vocabulary tree (Nistér and Stewénius 2006) with multi-path quantisation, MPQ."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import Float32Array, Int8Array, Int32Array, UInt8Array
from cbir.options import VocabularyOptions
from cbir.vocabulary.kmeans import kmeans
from cbir.vocabulary.nearest import Level, nearest_in_cells
from cbir.vocabulary.projection import Projection
from cbir.vocabulary.signatures import Residuals, rotate

WORDS_A_FEATURE = 5  # of a query; an indexed feature is filed under its nearest alone
_FEATURES_A_WORD = 64
_MOST_WORDS = 2**20
_TWO_LEVELS = 2**17  # more words than this get a third level
# A small collection gets finer words than its size suggests, down to this many features each:
# in a coarse vocabulary an image has most of the words, and they tell images apart no more.
_SMALL_WORDS, _SMALL_FEATURES_A_WORD = 8192, 12
_COPY = 0.06  # squared distance from a word's centre; an ordinary feature lies at about 0.5
_FEW_COPIES = 0.03  # of a cell's points


class TreeShape(NamedTuple):
    words: int
    levels: int

    @property
    def branches(self) -> int:
        return max(1, round(float(self.words ** (1 / self.levels))))


def tree_shape(features: int, options: VocabularyOptions) -> TreeShape:
    """The tree for a collection of so many features."""
    small = min(features // _SMALL_FEATURES_A_WORD, _SMALL_WORDS)
    words = options.words or min(max(features // _FEATURES_A_WORD, small), _MOST_WORDS)
    words = max(1, min(words, features))
    return TreeShape(words, options.levels or (2 if words <= _TWO_LEVELS else 3))


def grow(
    points: Float32Array, words: float, levels: int, rng: np.random.Generator
) -> list[list[Float32Array]]:
    """A subtree of about `words` leaves: for each level, the centres of each of its cells.

    A cell's share of the leaves follows its share of the points, so words are evenly used.
    """
    if levels == 1:
        return [[_leaves(points, words / len(points), rng)]]
    centres, labels = kmeans(points, max(1, round(words ** (1 / levels))), rng)
    tree = [[centres], *([] for _ in range(levels - 1))]
    for label in range(len(centres)):
        members = points[labels == label]
        below = grow(members, words * len(members) / len(points), levels - 1, rng)
        for level, cells in zip(tree[1:], below, strict=True):
            level.extend(cells)
    return tree


def _leaves(points: Float32Array, words_a_point: float, rng: np.random.Generator) -> Float32Array:
    """One cell's words, with the copies of a feature counted once.

    Video frames or a watermark would otherwise get words of their own. Their residuals would then
    be mere noise, and their signatures would match nothing.
    """
    while True:
        centres, labels = kmeans(points, max(1, round(words_a_point * len(points))), rng)
        residuals = points - centres[labels]
        central = np.flatnonzero(np.einsum("ij,ij->i", residuals, residuals) < _COPY)
        copies = np.delete(central, np.unique(labels[central], return_index=True)[1])
        if len(copies) <= _FEW_COPIES * len(points):
            return centres
        points = np.delete(points, copies, axis=0)


def side_by_side(trees: list[list[Level]]) -> list[Level]:
    """Subtrees of equal depth as one, whose first level has their cells in order."""
    return [
        Level(
            np.concatenate([level.centres for level in levels]),
            np.concatenate([level.halves for level in levels]),
            np.cumsum(np.concatenate([[0], *(np.diff(level.starts) for level in levels)])),
        )
        for levels in zip(*trees, strict=True)
    ]


def descend(tree: list[Level], points: Float32Array, paths: int, words: int) -> Int32Array:
    """Each point's nearest leaves, (n, words) int32, keeping `paths` nodes at each level.

    Where the paths reach too few leaves, -1 fills the row.
    """
    nodes = np.zeros((len(points), 1), np.int32)
    for level in tree:
        nodes = nearest_in_cells(points, nodes, level, words if level is tree[-1] else paths)
    return nodes


class Vocabulary(NamedTuple):
    """Everything that turns descriptors into words and signatures."""

    projection: Projection
    tree: list[Level]
    pivots: Int8Array  # (words, 128), from `cbir.vocabulary.signatures.make_pivots`

    def quantise(self, descriptors: UInt8Array, paths: int) -> "Quantised":
        """Give packed descriptors their WORDS_A_FEATURE nearest words."""
        points = self.projection.apply(descriptors)
        return Quantised(self, points, descend(self.tree, points, paths, WORDS_A_FEATURE))


class Quantised(NamedTuple):
    """Features with their words, nearest first."""

    vocabulary: Vocabulary
    points: Float32Array  # (n, dimensions)
    words: Int32Array  # (n, WORDS_A_FEATURE)

    def part(self, span: slice, words: int = WORDS_A_FEATURE) -> "Quantised":
        return Quantised(self.vocabulary, self.points[span], self.words[span, :words])

    def residuals(self) -> Residuals:
        rotated = rotate(self.points, self.vocabulary.projection.rotation)
        return Residuals(rotated, np.array(self.words), self.vocabulary.pivots)
