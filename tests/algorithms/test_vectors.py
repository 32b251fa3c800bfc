import faiss
import numpy as np
import pytest

from cbir import CbirError, pq, sift
from cbir.reduction import learn_reduction
from cbir.vlad import unit, vlad


def test_vlad_agrees_with_its_formula():
    rng = np.random.default_rng(0)
    packed = rng.integers(0, 256, (200, 64), np.uint8) & 0x77
    points = sift.unpack(packed)
    centres = points[:8] * 0.9
    labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    sums = np.concatenate([(points[labels == k] - centres[k]).sum(axis=0) for k in range(8)])
    expected = np.sign(sums) * np.sqrt(abs(sums))
    np.testing.assert_allclose(vlad(packed, centres, 0.5), unit(expected), atol=1e-4)
    assert not vlad(packed[:0], centres, 0.5).any()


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
