import numpy as np
import pytest

from cbir.extractor.features import pack_frames
from cbir.spatial.affine_fit import GeometryOptions
from cbir.spatial.homography import project
from cbir.spatial.matching import Matcher
from cbir.spatial.verification import VerificationOptions, Verifier, View
from cbir.vocabulary.signatures import Signed

SIDE = 1000.0


def similarity(scale, angle, x, y):
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def frames(rng, count, low=0, high=SIDE):
    position = rng.uniform(low, high, (count, 2))
    return np.c_[position, rng.uniform(4, 9, count), rng.uniform(-np.pi, np.pi, count)]


def carried(source, transform):
    turn = np.arctan2(transform[1, 0] - transform[0, 1], transform[0, 0] + transform[1, 1])
    scale = np.sqrt(np.linalg.det(transform[:2, :2]))
    return np.c_[project(transform, source[:, :2]), source[:, 2] * scale, source[:, 3] + turn]


def fits(ours, theirs, outliers=0, outlier_bits=42, faint=False, **options):
    """Row i of each matches; so do `outliers` more pairs, at random places."""
    rng = np.random.default_rng(1)
    ours, theirs = (np.vstack([side, frames(rng, outliers)]) for side in (ours, theirs))
    words, signatures = np.arange(len(ours), dtype=np.int32), np.zeros((len(ours), 2), np.uint64)
    other = signatures.copy()
    other[len(ours) - outliers :, 0] = 2**outlier_bits - 1
    query = View(pack_frames(ours, SIDE), Signed(words[:, None], signatures[:, None]), SIDE)
    image = View(pack_frames(theirs, SIDE), Signed(words, other), SIDE)
    verifier = Verifier(query, VerificationOptions(**options))
    return list(verifier.tentative(image).fits(faint) if faint else verifier.fits(image))


@pytest.mark.parametrize("seed", range(10))
def test_a_planted_transform_comes_back(seed):
    rng = np.random.default_rng(seed)
    transform = similarity(rng.uniform(0.5, 1.4), rng.uniform(-np.pi, np.pi), 500, 500)
    transform = transform @ [[1.15, 0.1, -570], [0, 0.9, -450], [0, 0, 1]]
    source = frames(rng, 30, 320, 680)
    (fit,) = fits(source, carried(source, transform), outliers=300)
    assert 28 <= fit.inliers <= 31
    np.testing.assert_allclose(
        SIDE * project(fit.transform, source[:, :2] / SIDE),
        project(transform, source[:, :2]),
        atol=4,
    )


def test_random_matches_do_not_verify():
    assert fits(np.empty((0, 4)), np.empty((0, 4)), outliers=1000) == []


@pytest.mark.parametrize(("count", "outliers", "counted"), [(4, 20, 4), (5, 0, 5), (11, 1000, 5)])
def test_a_fit_that_chance_could_give_is_faint_and_never_a_match(count, outliers, counted):
    source = frames(np.random.default_rng(0), count, 300, 700)
    assert fits(source, source, outliers) == []
    assert [fit.inliers for fit in fits(source, source, outliers, faint=True)] == [counted]


def test_options_set_how_closely_inliers_must_agree():
    rng = np.random.default_rng(0)
    source = frames(rng, 60, 100, 900)
    shaken = source + rng.uniform(-5, 5, source.shape) * (1, 1, 0, 0)
    assert fits(source, shaken)[0].inliers == 60
    assert fits(source, shaken, geometry=GeometryOptions(tolerance=4.0))[0].inliers < 45


def test_inliers_at_one_place_count_once():
    source = np.repeat(frames(np.random.default_rng(0), 5), 6, axis=0)
    assert fits(source, source) == []


def test_each_of_two_objects_gets_its_own_transform():
    rng = np.random.default_rng(0)
    large, small = frames(rng, 60, 0, 400), frames(rng, 20, 600, 900)
    moved = np.vstack(
        [carried(large, similarity(1, 0, 500, 0)), carried(small, similarity(0.5, 0, 0, 300))]
    )
    first, second = fits(np.vstack([large, small]), moved)
    assert (first.transform[0, 0], second.transform[0, 0]) == pytest.approx((1, 0.5), abs=0.01)


def test_a_few_inliers_among_many_close_strays_are_chance():
    source = frames(np.random.default_rng(0), 25, 400, 500)
    assert fits(source, source, outliers=500, outlier_bits=42)
    assert not fits(source, source, outliers=500, outlier_bits=10)


def test_an_outline_follows_perspective():
    transform = np.array([[0.9, 0.05, 30], [0.1, 1, 10], [3e-4, 0, 1]])
    source = frames(np.random.default_rng(0), 300, 100, 900)
    corners = np.array([[100.0, 100], [900, 100], [900, 900], [100, 900]])
    outline = SIDE * fits(source, carried(source, transform))[0].outline(corners / SIDE)
    np.testing.assert_allclose(outline, project(transform, corners), atol=1)


@pytest.mark.parametrize("seed", range(5))
def test_matching_is_one_to_one_and_nearest_first(seed):
    rng = np.random.default_rng(seed)
    pool = np.array([3, 8, 3 + 2**17, 70_000], np.int32)  # two of these share a bucket
    words = np.array([rng.choice(pool, 2, replace=False) for _ in range(40)])
    theirs = rng.choice(pool, 50)
    a, b = (rng.integers(2**64, size=(*w.shape, 2), dtype=np.uint64) >> 14 for w in (words, theirs))
    distances = np.bitwise_count(a[:, :, None] ^ b).sum(axis=-1).astype(int)
    distances = np.where(words[:, :, None] == theirs, distances, 128).min(axis=1)
    for ours, other, distance in Matcher(Signed(words, a), 48).match(Signed(theirs, b)):
        assert distance == distances[ours, other] == distances.min() <= 48
        distances[ours, :] = distances[:, other] = 128
    assert distances.min() > 48
