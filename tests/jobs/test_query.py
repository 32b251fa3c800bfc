import numpy as np
import pytest

from benchmarks.synthetic import leaves
from cbir import UsageError
from cbir.coordinates import WorkingImage
from cbir.jobs.search.box import Box
from cbir.jobs.search.query import Query


@pytest.mark.parametrize("seed", range(20))
def test_a_point_comes_back_from_any_working_image(seed):
    rng = np.random.default_rng(seed)
    window = np.sort(rng.uniform(0, 5000, (2, 2)), axis=0)
    working = WorkingImage(tuple(rng.integers(50, 900, 2)), window, is_mirrored=seed % 2)
    points = rng.uniform(*window, (9, 2))
    units = working.to_side_units(working.from_original(points))
    assert 0 <= units.min() <= units.max() <= 1
    np.testing.assert_allclose(working.to_original(working.from_side_units(units)), points)


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ((1, 2, 3), "four numbers"),
        ((50, 50, 20, 30), "not a width and height"),
        ((0, 0, "nan", 9), "empty"),
        ((500, 0, 600, 100), "outside a.jpg, which is 400×300"),
        ((0.1, 0.1, 0.9, 0.9), "not fractions"),
    ],
)
def test_a_wrong_box_is_explained(numbers, message):
    with pytest.raises(UsageError, match=message):
        Box.checked(numbers).within((400, 300), "a.jpg")


def test_a_query_has_only_the_features_in_its_box(collection):
    query = Query.of(collection.snapshot, leaves(0), (100, 60, 500, 200))
    assert query.box == (100, 60, 400, 200)
    assert query.share == pytest.approx(300 * 140 / (400 * query.size[1]))
    points = query.working.to_original(query.features.positions)
    assert len(points) > 100
    assert (points >= (100, 60)).all()
    assert (points <= (400, 200)).all()
    np.testing.assert_allclose(query.in_original(query.corners), query.box.corners)


def test_a_mirrored_query_still_speaks_of_the_original(collection):
    query = Query.of(collection.snapshot, leaves(0), (20, 60, 200, 200))
    mirror = query.mirrored()
    assert mirror.corners[0, 0] > mirror.corners[1, 0]
    np.testing.assert_allclose(mirror.in_original(mirror.corners), query.box.corners)
    across = mirror.placed.places[:, 0].astype(int) + query.placed.places[:, 0]
    assert np.abs(across - 255).max() <= 1
