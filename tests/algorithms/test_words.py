import numpy as np
import pytest

from cbir.jobs.build.model import sampling
from cbir.options import VocabularyOptions
from cbir.ranking import best
from cbir.vectors.vlad import unit
from cbir.vocabulary.kmeans import kmeans
from cbir.vocabulary.nearest import Level, nearest, nearest_in_cells
from cbir.vocabulary.signatures import Residuals, Signed, repeated_words, restore_summed
from cbir.vocabulary.tree import descend, grow, tree_shape
from cbir.words import asmk


def points(rng, count):
    return unit(rng.standard_normal((count, 64), np.float32))


def bits(signatures):
    return np.unpackbits(np.ascontiguousarray(signatures).view(np.uint8), -1, bitorder="little")


@pytest.mark.parametrize("seed", range(5))
def test_nearest_centres_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    level = Level.of([0.9 * points(rng, size) for size in (1, 3, 40, 1500, 2)])
    queries = points(rng, rng.integers(1, 300))
    cells = np.array([rng.choice(6, 2, replace=False) - 1 for _ in queries], np.int32)
    for query, own, found in zip(
        queries, cells, nearest_in_cells(queries, cells, level, 4), strict=True
    ):
        distances = ((level.centres - query) ** 2).sum(axis=1)
        allowed = np.concatenate(
            [distances[slice(*level.starts[c : c + 2])] for c in own if c >= 0]
        )
        np.testing.assert_allclose(distances[found[found >= 0]], np.sort(allowed)[:4], atol=1e-4)


def test_kmeans_centres_are_their_members_means_and_never_empty():
    rng = np.random.default_rng(0)
    sample = np.repeat(points(rng, 6), 10, axis=0)
    centres, labels = kmeans(sample, 30, rng)
    assert len(centres) <= 6
    for label, centre in enumerate(centres):
        np.testing.assert_allclose(centre, sample[labels == label].mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("learn", [sampling.lloyd_kmeans, sampling.mini_batch_kmeans])
def test_either_kmeans_of_the_train_stage_finds_planted_centres(learn):
    rng = np.random.default_rng(0)
    planted = 0.9 * points(rng, 4)
    sample = planted[rng.integers(4, size=9000)] + 0.01 * points(rng, 9000)
    found = learn(sample, 24)
    assert np.linalg.norm(found[:, None] - planted, axis=2).min(axis=0).max() < 0.02


def test_more_paths_find_nearer_words_and_all_paths_the_nearest():
    rng = np.random.default_rng(0)
    tree = [Level.of(cells) for cells in grow(points(rng, 4000), 64, 3, rng)]
    queries, leaves = points(rng, 500), tree[-1].centres
    exact = ((queries[:, None] - leaves) ** 2).sum(axis=2).argmin(axis=1)
    right = [np.mean(descend(tree, queries, paths, 1)[:, 0] == exact) for paths in (1, 3, 32)]
    assert right[0] < right[1] < right[2] == 1


def test_the_tree_follows_the_collection():
    shapes = [tree_shape(count, VocabularyOptions()) for count in (0, 6000, 2**22, 10**10)]
    assert shapes == [(1, 2), (500, 2), (65536, 2), (2**20, 3)]
    assert tree_shape(10**7, VocabularyOptions(words=10**5, levels=5)).branches == 10


def residuals(rng, count, words_each):
    pivots = np.random.default_rng(9).integers(-40, 40, (50, 128), np.int8)
    words = np.array([rng.choice(50, words_each, replace=False) for _ in range(count)], np.int32)
    return Residuals(30 * rng.standard_normal((count, 128), np.float32), words, pivots)


def test_signatures_are_the_signs_of_residuals_and_of_their_sums():
    given = residuals(np.random.default_rng(0), 60, 3)
    differences = given.rotated[:, None] - given.pivots[given.words]
    assert np.array_equal(bits(given.each().signatures), differences > 0)
    summed = given.summed()
    assert np.array_equal(summed.words, np.unique(given.words))
    expected = [differences[given.words == word].sum(axis=0) > 0 for word in summed.words]
    assert np.array_equal(bits(summed.signatures), expected)


@pytest.mark.parametrize("count", [1, 5, 80])
def test_an_aggregation_is_restored_from_what_is_stored(count):
    given = residuals(np.random.default_rng(count), count, 1)
    each, summed = Signed(given.words[:, 0], given.each().signatures[:, 0]), given.summed()
    restored = restore_summed(each, repeated_words(given.words, summed))
    assert all(map(np.array_equal, restored, summed))


def test_asmk_agrees_with_its_formula():
    rng = np.random.default_rng(0)
    images, idf = [residuals(rng, 30, 1).summed() for _ in range(6)], rng.random(50, np.float32)

    def kernel(a, b):
        shared, i, j = np.intersect1d(a.words, b.words, return_indices=True)
        u = 1 - (bits(a.signatures[i]) != bits(b.signatures[j])).sum(axis=1) / 64
        return (idf[shared] ** 2 * u.clip(0) ** 3).sum()

    query = images[2]
    expected = [kernel(query, b) / np.sqrt(kernel(query, query) * kernel(b, b)) for b in images]
    np.testing.assert_allclose(asmk.score(asmk.invert(images, idf), query, idf), expected, 1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_scoring_many_is_the_same_sum_over_near_signatures(seed):
    rng = np.random.default_rng(seed)
    idf, base = rng.random(50, np.float32), rng.random((50, 128)) < 0.5

    def image():
        words = np.flatnonzero(rng.random(50) < rng.random()).astype(np.int32)
        noisy = base[words] ^ (rng.random((len(words), 128)) < rng.uniform(0.1, 0.4))
        return Signed(words, np.packbits(noisy, axis=1).view(np.uint64))

    def similarity(a, b):
        shared, i, j = np.intersect1d(a.words, b.words, return_indices=True)
        h = np.bitwise_count(a.signatures[i] ^ b.signatures[j]).sum(axis=1)
        norms = np.linalg.norm(idf[a.words]) * np.linalg.norm(idf[b.words])
        return (idf[shared] ** 2 * (1 - h / 64) ** 3)[h <= 48].sum() / max(norms, 1e-9)

    queries, images = ([image() for _ in range(count)] for count in (20, 30))
    table = asmk.score_many(asmk.invert(images, idf), asmk.invert(queries, idf), idf)
    np.testing.assert_allclose(table, [[similarity(a, b) for b in images] for a in queries], 1e-4)


def test_a_budget_keeps_the_rarest_words():
    idf = asmk.inverse_document_frequency(np.array([900, 10, 500, 20]), 1000)
    query = Signed(np.arange(4, dtype=np.int32), np.zeros((4, 2), np.uint64))
    assert asmk.within_budget(query, idf, 1000, 25).words.tolist() == [1, 3]
    assert len(asmk.within_budget(query, idf, 1000, 2000).words) == 4


def test_ranking_breaks_ties_by_id_and_drops_zeros():
    ids, scores = np.array([9, 4, 7, 1, 2]), np.array([1.0, 1.0, 3.0, 0.0, 1.0])
    assert best(ids, scores, 3).images.tolist() == [7, 2, 4]
    assert best(ids, scores, 10).images.tolist() == [7, 2, 4, 9]


def test_copies_of_a_feature_get_no_words_of_their_own():
    rng = np.random.default_rng(0)
    distinct = rng.normal(0, 0.1, (1200, 64))
    copies = distinct[:10].repeat(300, axis=0) + rng.normal(0, 0.01, (3000, 64))
    ((words,),) = grow(np.float32([*distinct, *copies]), 350, 1, rng)
    assert 90 <= len(words) <= 115


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1e-30, 0), (1e-4, 0), (1e-4, 0.2), (0.1, 0), (0.5, 0), (3, 0), (255, 0), (1e30, 0), (1, 1e5)],
)
def test_the_nearest_centre_is_found_at_any_scale(scale, shift, dtype):
    rng = np.random.default_rng(0)
    some, centres = ((rng.normal(size=(n, 8)) * scale + shift).astype(dtype) for n in (200, 20))
    distances = np.linalg.norm(some[:, None].astype(float) - centres, axis=2)
    assert nearest(some, centres).tolist() == distances.argmin(axis=1).tolist()


def test_the_nearest_centre_is_found_for_long_points_whole_numbers_and_the_largest_doubles():
    centres = np.eye(3, dtype=np.float32)
    assert nearest(np.float32([[0, 9, 5], [0, 0, 1], [7, 0, 0]]), centres).tolist() == [1, 2, 0]
    assert nearest(np.uint8([[250], [3]]), np.uint8([[0], [255]])).tolist() == [1, 0]
    assert nearest(np.array([[1e308], [-1e308]]), np.array([[-9e307], [9e307]])).tolist() == [1, 0]


def test_the_search_in_cells_refuses_what_would_overflow():
    centres, cells = np.eye(3, dtype=np.float32), np.zeros((3, 1), np.int32)
    with pytest.raises(ValueError, match="point is 9 long"):
        nearest_in_cells(9 * centres, cells, Level.of([centres]), 1)
    with pytest.raises(ValueError, match="centre is too long"):
        Level.of([9 * centres])
