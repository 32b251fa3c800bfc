"""Query expansion over word vectors: average (Chum et al. 2007) and discriminative
(Arandjelović and Zisserman 2012)."""

import warnings

import numpy as np

from cbir.bow import WordVector, tf_idf
from cbir.features import POSITION_STEPS
from cbir.jit import Array

AVERAGE_RESULTS = 50
POSITIVE_RESULTS, NEGATIVES = 20, 200


def in_box(frames: Array, transform: Array, box: Array) -> Array:
    """Flag the packed frames in the query's box, which `transform` takes to their image."""
    back = np.linalg.inv(transform)
    x, y = back[:2, :2] / POSITION_STEPS @ frames[:, :2].T + back[:2, 2:]
    inside: Array = (x >= box[0]) & (x <= box[2]) & (y >= box[1]) & (y <= box[3])
    return inside


def average(vectors: list[WordVector]) -> WordVector:
    """AQE: the mean of the query's vector and those of its verified results."""
    totals = np.bincount(*map(np.concatenate, zip(*vectors, strict=True)))
    words = np.flatnonzero(totals)
    return WordVector(words.astype(np.int32), (totals[words] / len(vectors)).astype(np.float32))


def discriminative(positives: list[WordVector], negatives: list[Array], idf: Array) -> WordVector:
    """DQE: the weights of a linear SVM, with hinge loss and C = 1.

    `negatives` are the words of images that rank low. They are cut to the positives' words, so
    that the result is no longer than the average would be.
    """
    from scipy.sparse import csr_array
    from sklearn.svm import LinearSVC

    mean = average(positives)
    if not negatives:
        return mean
    columns = np.full(len(idf), -1, np.int32)
    columns[mean.words] = np.arange(len(mean.words))
    rows = positives + [tf_idf(words[columns[words] >= 0], idf) for words in negatives]
    words, weights = map(np.concatenate, zip(*rows, strict=True))
    starts = np.cumsum([0, *(len(row.words) for row in rows)], dtype=np.int32)
    matrix = csr_array((weights, columns[words], starts), (len(rows), len(mean.words)), np.float64)
    with warnings.catch_warnings(action="ignore"):  # close to convergence is as good for ranking
        svm = LinearSVC(C=1, loss="hinge", tol=0.05, max_iter=50, random_state=0)
        svm.fit(matrix, np.arange(len(rows)) < len(positives))
    return WordVector(mean.words, svm.coef_[0].astype(np.float32))
