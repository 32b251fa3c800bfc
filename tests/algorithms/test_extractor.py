import cv2
import numpy as np
import pytest

from benchmarks.synthetic import leaves
from cbir.extractor import affine_shape, hessian, patches, sift
from cbir.extractor.extraction import extract, working_scale
from cbir.extractor.scale_space import scale_space
from cbir.options import ExtractOptions

GREY = cv2.cvtColor(leaves(0), cv2.COLOR_RGB2GRAY)


def blob(x, y, sigma):
    rows, columns = np.mgrid[:160, :200]
    bump = np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * sigma**2))
    return np.rint(30 + 200 * bump).astype(np.uint8)


@pytest.mark.parametrize(("x", "y", "sigma"), [(90.3, 70.6, 2.6), (101.5, 80, 5), (97, 83.2, 11)])
def test_a_blob_is_found_at_its_place_and_scale(x, y, sigma):
    found = hessian.detect(scale_space(blob(x, y, sigma)), 1e-3)
    best = found.take(found.strength.argmax())
    assert (best.x, best.y) == pytest.approx((x, y), abs=0.06 * sigma)
    assert best.sigma == pytest.approx(sigma, rel=0.1)


def test_weak_keypoints_keep_a_share_beside_strong_ones():
    x, y = np.random.default_rng(0).uniform(0, 800, (2, 20_000)).astype(np.float32)
    kept = hessian.strongest(hessian.Keypoints(x, y, x, np.where(x < 400, 100.0, 1.0)), 1024)
    assert len(kept.x) == 1024
    assert (kept.x > 400).sum() == pytest.approx(256, abs=8)


def test_patches_are_sampled_bilinearly():
    space, rng = scale_space(GREY), np.random.default_rng(0)
    x, y = rng.uniform(0, 299, (2, 20))
    sites = patches.locate(space, hessian.Keypoints(x, y, np.full(20, 1.6), x), 1)
    shapes, out = rng.normal(size=(4, 20)).astype(np.float32), np.empty((5, 5, 20), np.float32)
    patches.sample(space, sites, shapes, 1.5, out)
    v, u = np.mgrid[-2:3, -2:3][..., None] * 1.5 * 1.6
    xs = (x + shapes[0] * u + shapes[1] * v).clip(0, 398.99)
    ys = (y + shapes[2] * u + shapes[3] * v).clip(0, 298.99)
    level, left, top = space.octave(0)[0], xs.astype(int), ys.astype(int)
    expected = sum(
        level[top + j, left + i] * (1 - abs(xs - left - i)) * (1 - abs(ys - top - j))
        for i in (0, 1)
        for j in (0, 1)
    )
    np.testing.assert_allclose(out, expected, atol=1e-4)


def test_polar_gradients_agree_with_numpy():
    patch = np.random.default_rng(0).random((8, 8, 30), np.float32)
    magnitude, turns = np.empty((2, 6, 6, 30), np.float32)
    patches.polar_gradients(patch, magnitude, turns)
    gradient = patch[1:-1, 2:] - patch[1:-1, :-2] + 1j * (patch[2:, 1:-1] - patch[:-2, 1:-1])
    np.testing.assert_allclose(magnitude * np.exp(2j * np.pi * turns), gradient, atol=0.006)


def test_adaptation_whitens_the_second_moments():
    patch = np.random.default_rng(0).random((11, 11, 1), np.float32).cumsum(axis=0)
    shapes = np.array([[1], [0], [0], [1]], np.float32)
    affine_shape.adapt(patch, np.ones((9, 9), np.float32), shapes)
    d = np.reshape(
        [patch[1:-1, 2:] - patch[1:-1, :-2], patch[2:, 1:-1] - patch[:-2, 1:-1]], (2, -1)
    )
    shape = shapes.reshape(2, 2)
    moments = shape.T @ (d @ d.T + 0.02 * (d**2).sum() * np.eye(2)) @ shape
    np.testing.assert_allclose(moments / moments[0, 0], np.eye(2), atol=1e-3)
    assert np.linalg.det(shape) == pytest.approx(1, abs=1e-4)


def test_histograms_and_rootsift_agree_with_their_formulas():
    magnitude, turns = np.random.default_rng(0).random((2, 18, 18, 7), np.float32)
    weights, away = sift.cell_weights(18, 4.5), abs(turns[..., None] * 8 - np.arange(8))
    votes = magnitude[..., None] ** 8 * (1 - np.minimum(away, 8 - away)).clip(0)
    expected = np.einsum("ay,bx,yxko->abok", weights, weights, votes).reshape(128, 7)
    raw = sift.histograms(magnitude**8, turns, weights)
    np.testing.assert_allclose(raw, expected, atol=1e-4)

    packed = np.empty((7, 64), np.uint8)
    sift.pack_rootsift(raw, packed)
    clipped = np.minimum(raw / np.linalg.norm(raw, axis=0), 0.2)
    np.testing.assert_allclose(sift.unpack(packed), np.sqrt(clipped / clipped.sum(0)).T, atol=0.008)


@pytest.mark.parametrize("detector", ["hessian-affine", "opencv-sift"])
@pytest.mark.parametrize("upright", [False, True])
def test_features_turn_with_the_image_unless_upright(detector, upright):
    options = ExtractOptions(detector=detector, upright=upright)
    before, after = extract(GREY, options), extract(np.rot90(GREY, -1).copy(), options)
    nearest = (sift.unpack(before.descriptors) @ sift.unpack(after.descriptors).T).argmax(axis=1)
    x, y, _, angle = before.frames.T
    right = np.hypot(*(after.frames[nearest, :2] - np.c_[300 - y, x]).T) < 1
    assert right.mean() < 0.1 if upright else right.mean() > 0.6
    if not upright:
        assert np.median(np.sin(after.frames[nearest, 3] - angle)[right]) > 0.99


def test_a_faint_image_keeps_its_features():
    counts = [len(extract(g, ExtractOptions()).frames) for g in (GREY, 100 + GREY // 8)]
    assert counts[1] > 0.8 * counts[0]


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (11, 11), (13, 13), (300, 300)])
def test_a_blank_image_has_no_features(shape):
    assert extract(np.full(shape, 90, np.uint8), ExtractOptions()).descriptors.shape == (0, 64)


def test_the_working_size_caps_the_area_and_enlarges_the_small():
    options = ExtractOptions()
    assert working_scale(1024, 768, options) == working_scale(500, 375, options) == 1
    assert working_scale(16384, 1024, options) == 0.25
    assert 2 < working_scale(200, 150, options) < working_scale(1, 1, options) == 4
