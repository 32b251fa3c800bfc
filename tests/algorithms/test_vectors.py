import faiss
import numpy as np
import pytest

from cbir import CbirError
from cbir.extractor import sift
from cbir.options import PRESETS, Options, VladOptions
from cbir.vectors import object_bank, pq, reciprocal
from cbir.vectors.aggregation import full_vectors, learn_aggregator
from cbir.vectors.pca import learn_reduction
from cbir.vectors.vlad import unit
from cbir.vocabulary.nearest import nearest

PACKED = np.random.default_rng(0).integers(0, 256, (3000, 64), np.uint8) & 0x77


def first_points(points, count):
    return points[:count] * np.float32(0.9)


@pytest.mark.parametrize(
    "preset", [name for name in PRESETS if name.startswith(("vlad", "default"))]
)
def test_each_variant_agrees_with_turning_every_descriptor(preset):
    options = Options().updated(PRESETS[preset] | {"vlad.centres": 4}).vlad
    model, points = learn_aggregator(PACKED, options, first_points), sift.unpack(PACKED[:200])
    labels = ((points[:, None] - model.centres) ** 2).sum(axis=2).argmin(axis=1)
    blocks = np.zeros((4, options.descriptor_dimensions))
    for point, label in zip(points, labels, strict=True):
        residual = point - model.centres[label]
        residual = unit(residual) if options.residual_norm else residual
        blocks[label] += (
            residual @ model.axes[label % len(model.axes)] if len(model.axes) else residual
        )
    blocks = np.sign(blocks) * abs(blocks) ** options.power
    found, blank = full_vectors([PACKED[:200], PACKED[:0]], model, options)
    np.testing.assert_allclose(
        found, unit((unit(blocks) if options.intra else blocks).ravel()), atol=1e-3
    )
    assert not blank.any()


def test_lcs_decorrelates_each_centres_descriptors_and_adaptation_centres_them():
    options, points = VladOptions(centres=2, residual_norm=False), sift.unpack(PACKED)
    model = learn_aggregator(PACKED, options, first_points)
    covariance = np.cov((points[nearest(points, model.centres) == 1] @ model.axes[1]).T)
    np.testing.assert_allclose(covariance, np.diag(np.diag(covariance)), atol=1e-6)
    assert abs(model.aggregate(PACKED, options)).max() > 10
    assert abs(model.adapted(PACKED).aggregate(PACKED, options)).max() < 0.01


def test_fisher_vectors_agree_with_their_formula():
    options = VladOptions(kind="fisher", centres=3, descriptor_dimensions=8)
    model = learn_aggregator(PACKED, options, first_points)
    points = (sift.unpack(PACKED[:50]) - model.origin) @ model.basis
    scaled = (points[:, None] - model.means) / np.sqrt(model.variances)
    density = model.weights * np.exp(-(scaled**2).sum(2) / 2) / np.sqrt(model.variances).prod(1)
    shares = density / density.sum(axis=1, keepdims=True)
    expected = (shares[:, :, None] * scaled).sum(axis=0) / np.sqrt(model.weights)[:, None]
    np.testing.assert_allclose(model.aggregate(PACKED[:50], options), expected, atol=2e-3)


def test_whitening_evens_out_the_variances():
    vectors = np.random.default_rng(0).standard_normal((500, 24), np.float32) * np.arange(1, 25)
    reduction = learn_reduction(vectors, 16, whitening=1)
    spreads = ((vectors - reduction.mean) @ reduction.components.T).std(axis=0)
    np.testing.assert_allclose(spreads, spreads[0], 0.01)


def test_the_object_bank_keeps_the_strongest_responses():
    bank = np.eye(4, dtype=np.float32)
    described = object_bank.describe(np.array([[0.1, 0.6, 0.2, 0.5]]), bank)
    np.testing.assert_allclose(described, [[0, 0.8, 0, 0.6]])


def test_reciprocal_neighbours_overtake_a_nearer_stranger_from_another_crowd():
    angles = np.array([0.25, 0.3, 0.33, -0.2, -0.21, -0.22, -0.23, -0.24, -0.245, -0.26])
    vectors, query = np.c_[np.cos(angles), np.sin(angles)], np.array([np.cos(0.03), np.sin(0.03)])
    assert 3 in np.argsort(-vectors @ query)[:3]
    assert set(np.argsort(-reciprocal.similarities(query, vectors, 4))[:3]) == {0, 1, 2}


def test_too_few_vectors_for_pca_keep_their_similarities():
    vectors = unit(np.random.default_rng(0).standard_normal((5, 300), np.float32))
    reduced = learn_reduction(vectors, 16).apply(vectors)
    np.testing.assert_allclose(reduced @ reduced.T, vectors @ vectors.T, atol=1e-5)


def filled(empty, vectors, ids):
    index = faiss.clone_index(empty)
    index.add_with_ids(vectors[ids], ids)
    return index


@pytest.mark.parametrize(("count", "images"), [(20, 20), (600, 600), (600, 10**5)])
def test_a_merged_index_answers_as_one_built_whole(count, images):
    vectors = unit(np.random.default_rng(0).standard_normal((count, 32), np.float32))
    empty, ids = pq.train(vectors, images, 8), np.arange(count)
    whole = filled(empty, vectors, ids[1:])
    shards = [filled(empty, vectors, part) for part in np.array_split(ids, 3)]
    merged = pq.merge(empty, shards, removed=ids[:1])
    for vector in vectors[:5]:
        assert pq.search(merged, vector, 9)[0].tolist() == pq.search(whole, vector, 9)[0].tolist()


def test_a_shard_of_another_codebook_is_refused():
    vectors = unit(np.random.default_rng(0).standard_normal((600, 32), np.float32))
    ours, theirs = pq.train(vectors[:300], 300, 8), pq.train(vectors[300:], 300, 8)
    with pytest.raises(CbirError, match="another codebook"):
        pq.merge(ours, [filled(theirs, vectors, np.arange(9))], np.array([]))


@pytest.mark.filterwarnings("error")
def test_a_mixture_recovers_well_parted_clusters():
    rng = np.random.default_rng(0)
    labels = np.r_[0, 1, 2, rng.choice(3, 600, p=(0.6, 0.3, 0.1))]
    packed = PACKED[labels] ^ rng.integers(0, 2, (603, 64), np.uint8)
    options = VladOptions(kind="fisher", centres=3, descriptor_dimensions=8)
    model = learn_aggregator(packed, options, first_points)
    points = (sift.unpack(packed) - model.origin) @ model.basis
    clusters = [points[labels == label] for label in range(3)]
    np.testing.assert_allclose(model.weights, np.bincount(labels) / 603, atol=1e-4)
    np.testing.assert_allclose(model.means, [c.mean(axis=0) for c in clusters], atol=1e-4)
    np.testing.assert_allclose(model.variances, [c.var(axis=0) + 1e-5 for c in clusters], 0.01)
