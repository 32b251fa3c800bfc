from collections import Counter, defaultdict
from math import comb

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from cbir.extractor.features import pack_frames
from cbir.options import PhraseOptions
from cbir.words import augmentation, bow, expansion, gvp

WORDS = 30
IDF = np.random.default_rng(0).uniform(0.5, 3, WORDS).astype(np.float32)


def pictures(seed, count=5):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(20, 90, count)
    return [
        bow.Placed(
            rng.integers(WORDS, size=n, dtype=np.int32),
            rng.integers(256, size=(n, 2), dtype=np.uint8),
        )
        for n in sizes
    ]


def dense(words):
    return np.bincount(words, minlength=WORDS) * IDF


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def bow_scores(images, query):
    index = bow.invert(images, IDF)
    return bow.products(index, bow.tf_idf(query.words, IDF), IDF) * index.norms


def gvp_scores(images, query, length, options):
    def root(image):
        return gvp.inverse_roots(gvp.phrases(image, IDF, options), options)[length - 1]

    phrases, index = gvp.phrases(query, IDF, options), bow.invert(images, IDF)
    found = gvp.score(index, phrases, np.arange(len(images)), length, options)
    return found * [root(image) for image in images] * root(query)


@pytest.mark.parametrize("seed", range(3))
def test_bow_is_the_cosine_of_tf_idf_and_gvp_of_length_one_equals_it(seed):
    query, *images = pictures(seed)
    expected = [cosine(dense(query.words), dense(image.words)) for image in images]
    np.testing.assert_allclose(bow_scores(images, query), expected, 1e-5)
    np.testing.assert_allclose(
        gvp_scores(images, query, 1, PhraseOptions(repeats=999)), expected, 1e-5
    )


@pytest.mark.parametrize(
    ("length", "columns", "rows", "repeats"), [(2, 6, 7, 2), (3, 3, 2, 1), (5, 2, 4, 9)]
)
def test_gvp_agrees_with_its_formula(length, columns, rows, repeats):
    def capped(image):
        seen = Counter()
        for word, (x, y) in zip(image.words, image.places.tolist(), strict=True):
            seen[word] += 1
            if seen[word] <= repeats:
                yield word, x * columns // 256, y * rows // 256

    def kernel(a, b):
        bins = defaultdict(list)
        for word, x, y in capped(a):
            for other, u, v in capped(b):
                bins[u - x, v - y] += [IDF[word] ** 2] if word == other else []
        return sum(
            sum(votes) * comb(len(votes) - 1, length - 1) for votes in bins.values() if votes
        )

    query, *images = pictures(length)
    expected = [kernel(query, b) / np.sqrt(kernel(query, query) * kernel(b, b)) for b in images]
    found = gvp_scores(images, query, length, PhraseOptions(columns, rows, repeats))
    np.testing.assert_allclose(found, expected, 1e-4)


def test_gvp_scores_just_the_images_that_it_is_given():
    (query, *images), options = pictures(0), PhraseOptions()
    given = bow.invert(images, IDF), gvp.phrases(query, IDF, options)
    everything = gvp.score(*given, np.arange(4), 2, options)
    assert gvp.score(*given, np.array([1, 3]), 2, options).tolist() == everything[[1, 3]].tolist()


def test_fsf_takes_the_most_frequent_words_and_then_the_rarest():
    words, idf = np.array([0, 1, 1, 1, 2, 3, 4, 4]), np.array([1, 0.1, 9, 2, 0.2])
    assert gvp.frequent_words(words, idf, 0.6).tolist() == [1, 2, 4]


def test_augmented_scores_are_cosines_with_the_vectors_written_out():
    query, *images = pictures(1, 4)
    left_half = sum(0x0F << 8 * row for row in range(8))
    visible = np.array([left_half, 2**64 - 1], np.uint64)
    lengths, whole = augmentation.Lengths(IDF), np.array([augmentation.EVERY_CELL])
    norms = [
        lengths.norms(images, np.append(whole, visible)),
        *(lengths.norms([i], whole) for i in images[1:]),
    ]
    table = augmentation.Augmentation(
        np.int32([0, 0]), np.int32([1, 2]), visible, np.float32(norms)
    )
    index, vector, by_cell = (
        bow.invert(images, IDF),
        bow.tf_idf(query.words, IDF),
        np.zeros((3, 64), np.float32),
    )
    augmentation.products_by_cell(index, np.arange(3), vector, IDF, by_cell)

    own, first, second = (dense(image.words) for image in images)
    seen = dense(images[1].words[images[1].places[:, 0] < 128])
    for found, gained in (
        (augmentation.augmented(bow.products(index, vector, IDF), table), first),
        (augmentation.spatially_augmented(by_cell, table), seen),
    ):
        expected = [cosine(dense(query.words), v) for v in (own + gained + second, first, second)]
        np.testing.assert_allclose(found, expected, 1e-4)


def test_the_cells_that_an_edge_maps_inside():
    shift = np.array([[[1, 0, 0.75], [0, 1, 0], [0, 0, 1]]])
    cells = augmentation.visible_cells(shift, np.array([[1, 1]]), np.array([1, 0.5]))
    assert cells.tolist() == [0x03030303]


def test_expansion_takes_the_features_that_map_into_the_box():
    frames = pack_frames(np.array([[60, 20, 2, 0], [20, 20, 2, 0], [60, 70, 2, 0]], float), 100)
    shift = np.array([[1, 0, 0.4], [0, 1, 0], [0, 0, 1]])
    assert expansion.in_box(frames, shift, np.array([0.1, 0.1, 0.3, 0.3])).tolist() == [
        True,
        False,
        False,
    ]


def test_dqe_turns_against_a_word_that_aqe_keeps_because_the_negatives_have_it():
    idf = np.ones(WORDS, np.float32)
    positives = [bow.tf_idf(np.array([1, 2, own]), idf) for own in (5, 6, 7)]
    mean = expansion.average(positives)
    np.testing.assert_allclose(mean.weights, np.array([3, 3, 1, 1, 1]) / 3**1.5, 1e-5)
    learned = expansion.discriminative(positives, [np.array([2, 20 + n]) for n in range(9)], idf)
    assert learned.words.tolist() == mean.words.tolist() == [1, 2, 5, 6, 7]
    assert learned.weights[0] > 0 > learned.weights[1]


@pytest.mark.parametrize("seed", range(3))
def test_discriminative_expansion_finds_the_svm_that_liblinear_does(seed):
    rng, idf = np.random.default_rng(seed), np.ones(300, np.float32)
    positives = [bow.tf_idf(rng.integers(0, 150, 60), idf) for _ in range(8)]
    negatives = [rng.integers(50, 300, 60) for _ in range(40)]
    learned = expansion.discriminative(positives, negatives, idf)
    rows = positives + [bow.tf_idf(w[np.isin(w, learned.words)], idf) for w in negatives]
    dense = np.array([np.bincount(row.words, row.weights, 300)[learned.words] for row in rows])
    exact = LinearSVC(C=1, loss="hinge", max_iter=10**5).fit(dense, np.arange(48) < 8)
    np.testing.assert_allclose(learned.weights, exact.coef_[0], atol=0.02)
