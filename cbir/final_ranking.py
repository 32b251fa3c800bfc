"""The order of a search's hits: every candidate with its evidence, and one key to sort them by."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from cbir.graph.diffusion import Reached, prominence
from cbir.ranking import Ranking
from cbir.spatial.verification import MATCH_INLIERS


@dataclass(frozen=True)
class RankingOptions:
    """Which matches lead. Diffusion favours the middle of a scene, and must not displace them."""

    leading_share: float = 0.8
    """Of the best match's inliers. A match with so many is as good as the best."""

    leading_inliers: int = 25
    """A match with so many is beyond doubt, however many the best has."""


class Tier(IntEnum):
    RANKED = 0  # by similarity, and by weak edges
    HINTED = 1  # has a fit that is too weak for a match; diffusion weighs that itself
    MATCHED = 2  # verified or linked
    LEADING = 3  # verified so strongly that diffusion has no say
    ITSELF = 4  # the query's own picture, though a closer view of a box may have more inliers


class Standing(NamedTuple):
    """The sort key: greater is better."""

    tier: Tier
    merit: float  # orders one tier, and is at most 1 wherever there are several

    @property
    def score(self) -> float:
        """One number that sorts alike."""
        return self.tier + self.merit


@dataclass(slots=True)
class Candidate:
    """An image, with all that speaks for it."""

    image: int
    similarity: float = 0.0  # by the ranking method
    inliers: int = 0  # of its fit with the query
    is_query: bool = False
    prominence: float = 0.0  # its similarity, in the units of `spread`
    spread: float = 0.0  # the evidence that diffusion brought it
    is_match: bool = False  # verified, or linked to an image that is


class Evidence(NamedTuple):
    """What the steps of one search have found."""

    ranking: Ranking
    tried: int  # how many of its best were put to the verifier
    inliers: dict[int, int]  # of each image that has a fit
    own_pictures: Collection[int]  # the images that are the query
    reached: Reached | None  # None if there was no diffusion
    features: int  # of the query


_DEFAULTS = RankingOptions()


def final_ranking(
    evidence: Evidence, options: RankingOptions = _DEFAULTS
) -> list[tuple[int, Standing]]:
    """Each image with its standing, best first. Ties stay in the order of the first ranking."""
    most = max(evidence.inliers.values(), default=0)
    leading = max(MATCH_INLIERS, min(options.leading_share * most, options.leading_inliers))

    def by_inliers(candidate: Candidate) -> float:
        tie_break = min(max(candidate.similarity, 0), 1)
        return (candidate.inliers + tie_break) / (most + 1)

    def standing(candidate: Candidate) -> Standing:
        if not evidence.inliers:
            return Standing(Tier.RANKED, candidate.similarity)
        if candidate.is_query:
            return Standing(Tier.ITSELF, candidate.inliers / (evidence.features + 1))
        if evidence.reached is None:
            if candidate.inliers:
                tier = Tier.MATCHED if candidate.is_match else Tier.HINTED
                return Standing(tier, by_inliers(candidate))
            return Standing(Tier.RANKED, min(candidate.similarity, 1))
        if candidate.inliers >= leading:
            return Standing(Tier.LEADING, by_inliers(candidate))
        if candidate.is_match:
            return Standing(Tier.MATCHED, _below_one(candidate.spread))
        return Standing(Tier.RANKED, _below_one(candidate.spread + candidate.prominence))

    standings = [(candidate.image, standing(candidate)) for candidate in candidates(evidence)]
    return sorted(standings, key=lambda entry: entry[1], reverse=True)


def candidates(evidence: Evidence) -> list[Candidate]:
    """Every image that was ranked, reached or verified, in that order."""
    ranking, reached = evidence.ranking, evidence.reached
    ranked = list(map(Candidate, ranking.images.tolist(), ranking.scores.tolist()))
    by_image = {candidate.image: candidate for candidate in ranked}

    def candidate_for(image: int) -> Candidate:
        if image not in by_image:
            by_image[image] = Candidate(image)
        return by_image[image]

    if reached is not None:
        failed = ~np.isin(ranking.images[: evidence.tried], reached.images[reached.hops >= 0])
        weights = prominence(ranking.scores, ranking.scores[: evidence.tried][failed])
        for candidate, weight in zip(ranked, weights.tolist(), strict=True):
            candidate.prominence = weight
        rows = reached.images.tolist(), reached.scores.tolist(), reached.hops.tolist()
        for image, spread, hops in zip(*rows, strict=True):
            candidate = candidate_for(image)
            candidate.spread, candidate.is_match = spread, hops >= 0
    for image, inliers in evidence.inliers.items():
        candidate = candidate_for(image)
        candidate.inliers, candidate.is_query = inliers, image in evidence.own_pictures
        candidate.is_match |= inliers >= MATCH_INLIERS
    return list(by_image.values())


def _below_one(weight: float) -> float:
    return weight / (1 + weight)
