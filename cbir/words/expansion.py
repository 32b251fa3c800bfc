"""Query expansion over word vectors: average (Chum et al. 2007) and discriminative
(Arandjelović and Zisserman 2012)."""

import numpy as np

from cbir.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt16Array,
)
from cbir.coordinates import SideUnits
from cbir.extractor.features import POSITION_STEPS
from cbir.jit import kernel
from cbir.words.bow import WordVector, tf_idf

AVERAGE_RESULTS = 50
POSITIVE_RESULTS, NEGATIVES = 20, 200
_COST = 1.0  # the SVM's C
# Close to convergence is as good for ranking, so the SVM stops at either of these.
_MOST_PASSES, _FLAT_GRADIENT = 50, 0.025


def in_box(frames: UInt16Array, transform: Float64Array, box: SideUnits) -> BoolArray:
    """Flag the packed frames in the query's box, which `transform` takes to their image."""
    back = np.linalg.inv(transform)
    x, y = back[:2, :2] / POSITION_STEPS @ frames[:, :2].T + back[:2, 2:]
    inside: BoolArray = (x >= box[0]) & (x <= box[2]) & (y >= box[1]) & (y <= box[3])
    return inside


def average(vectors: list[WordVector]) -> WordVector:
    """AQE: the mean of the query's vector and those of its verified results."""
    totals = np.bincount(*map(np.concatenate, zip(*vectors, strict=True)))
    words = np.flatnonzero(totals)
    return WordVector(words.astype(np.int32), (totals[words] / len(vectors)).astype(np.float32))


def discriminative(
    positives: list[WordVector], negatives: list[Int32Array], idf: Float32Array
) -> WordVector:
    """DQE: the weights of a linear SVM, with hinge loss and C = 1.

    `negatives` are the words of images that rank low. They are cut to the positives' words, so
    that the result is no longer than the average would be.
    """
    mean = average(positives)
    if not negatives:
        return mean
    columns = np.full(len(idf), -1, np.int32)
    columns[mean.words] = np.arange(len(mean.words))
    rows = positives + [tf_idf(words[columns[words] >= 0], idf) for words in negatives]
    words, weights = map(np.concatenate, zip(*rows, strict=True))
    starts = np.cumsum([0, *(len(row.words) for row in rows)], dtype=np.int32)
    labels = np.where(np.arange(len(rows)) < len(positives), 1.0, -1.0)
    rng = np.random.default_rng(0)
    orders = rng.permuted(np.tile(np.arange(len(rows)), (_MOST_PASSES, 1)), axis=1)
    normal = np.zeros(len(mean.words))
    _fit_svm(starts, columns[words], weights.astype(np.float64), labels, orders, normal)
    return WordVector(mean.words, normal.astype(np.float32))


@kernel
def _fit_svm(
    starts: Int32Array,
    columns: Int32Array,
    values: Float64Array,
    labels: Float64Array,
    orders: Int64Array,
    normal: Float64Array,
) -> None:
    """Dual coordinate descent (Hsieh et al. 2008, algorithm 1), with the bias as one more weight.

    Row i has `values[starts[i]:starts[i + 1]]` in the same span of `columns`. Each row of `orders`
    is one pass. `normal` starts as zeros, and ends as the weights.

    scikit-learn's solver would edit the process's warning filters, which searches share.
    """
    multipliers, bias = np.zeros(len(labels)), 0.0
    for order in orders:
        steepest = 0.0
        for row in order:
            score, square = bias, 1.0
            for k in range(starts[row], starts[row + 1]):
                score += normal[columns[k]] * values[k]
                square += values[k] * values[k]
            gradient = labels[row] * score - 1
            updated = min(max(multipliers[row] - gradient / square, 0.0), _COST)
            if updated != multipliers[row]:
                step = (updated - multipliers[row]) * labels[row]
                for k in range(starts[row], starts[row + 1]):
                    normal[columns[k]] += step * values[k]
                bias += step
                multipliers[row], steepest = updated, max(steepest, abs(gradient))
        if steepest < _FLAT_GRADIENT:
            return
