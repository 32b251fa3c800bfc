import numpy as np
import pytest

from cbir.final_ranking import Evidence, RankingOptions, Tier, final_ranking
from cbir.graph.diffusion import Reached
from cbir.ranking import Ranking


def evidence(similarities, inliers, reached=None, own=()):
    """Image i has `similarities[i]`. `reached` gives some images their spread and hops."""
    ranking = Ranking(np.arange(len(similarities)), np.array(similarities, float))
    if reached:
        spread, hops = map(np.array, zip(*reached.values(), strict=True))
        reached = Reached(np.array(list(reached)), spread, hops, None, None)
    return Evidence(ranking, len(similarities), inliers, own, reached, features=500)


def tiers(*given, **more):
    return [(image, standing.tier) for image, standing in final_ranking(evidence(*given, **more))]


def order(*given, **more):
    return [image for image, _ in tiers(*given, **more)]


def test_with_no_fit_the_first_ranking_stands_with_its_scores():
    ranked = final_ranking(evidence([7.5, 2, 2, -1], {}))
    assert [(image, s.score) for image, s in ranked] == [(0, 7.5), (1, 2), (2, 2), (3, -1)]


def test_without_diffusion_inliers_decide_and_similarity_breaks_ties():
    assert tiers([9, 0.8, 0.7, 0.6, 0.5], {1: 7, 3: 12, 2: 12, 4: 30, 8: 11}) == [
        *((image, Tier.MATCHED) for image in (4, 2, 3, 8)),
        (1, Tier.HINTED),
        (0, Tier.RANKED),
    ]


def test_diffusion_orders_the_matches_but_for_the_strongest():
    inliers, reached = {0: 12, 1: 25, 2: 90}, {0: (5, 0), 1: (2, 0), 2: (1, 0), 7: (9, 1)}
    assert order([0.3, 0.2, 0.1], inliers, reached) == [2, 1, 7, 0]
    stricter = RankingOptions(leading_inliers=50)
    ranked = final_ranking(evidence([0.3, 0.2, 0.1], inliers, reached), stricter)
    assert [image for image, _ in ranked] == [2, 7, 0, 1]


def test_among_weak_matches_those_near_the_best_lead():
    reached = {0: (1, 0), 1: (2, 0), 2: (3, 0)}
    assert order([0.3, 0.2, 0.1], {0: 15, 1: 12, 2: 11}, reached) == [0, 1, 2]
    assert order([0.3, 0.2, 0.1], {0: 15, 1: 11, 2: 11}, reached) == [0, 2, 1]


def test_an_outstanding_similarity_beats_a_weak_edge_but_no_match():
    reached = {1: (0.001, 0), 2: (0.5, -1)}
    assert order([0.9, 0.11, 0.1, 0.1], {1: 10}, reached) == [1, 0, 2, 3]


def test_the_querys_own_picture_is_first_though_another_has_more_inliers():
    assert tiers([0.5, 0.4], {0: 90, 1: 20}, own={1}) == [(1, Tier.ITSELF), (0, Tier.MATCHED)]


@pytest.mark.parametrize("seed", range(10))
def test_scores_fall_and_every_match_precedes_the_rest(seed):
    rng = np.random.default_rng(seed)
    inliers = {image: int(rng.integers(6, 40)) for image in rng.choice(30, 10).tolist()}
    reached = {image: (rng.exponential(), rng.integers(-1, 3) or -1) for image in range(20, 40)}
    reached |= {image: (rng.exponential(), 0 if n >= 10 else -1) for image, n in inliers.items()}
    ranked = final_ranking(evidence(np.sort(rng.exponential(size=30))[::-1], inliers, reached))
    scores = [standing.score for _, standing in ranked]
    assert scores == sorted(scores, reverse=True)
    matches = {image for image, (_, hops) in reached.items() if hops >= 0}
    assert {image for image, _ in ranked[: len(matches)]} == matches
