"""A search: rank, verify the best, follow the object through the graph, and outline the matches."""

import numpy as np

from cbir.diffusion import Reached, Seeds, diffuse, prominence
from cbir.homography import project
from cbir.jit import Array
from cbir.jobs.methods import RANKERS, REQUERIES
from cbir.jobs.query import Query
from cbir.jobs.results import Hit, Match, Results
from cbir.jobs.snapshot import Snapshot
from cbir.ranking import Ranking
from cbir.recipe import Recipe
from cbir.verification import MATCH_INLIERS, Fit, Verifier

_LEADER = 0.8  # of the best match's inliers: diffusion may not displace an image with so many
_HINTED, _MATCHED, _LEADING = 1, 2, 3


def search(snapshot: Snapshot, query: Query, recipe: Recipe, top: int) -> Results:
    hits: tuple[Hit, ...] = ()
    if len(query.features.frames):
        count = max(top, recipe.verify)
        ranking = RANKERS[recipe.method](snapshot, query, recipe, count)
        fits = verify(snapshot, query, tried := ranking.images[: recipe.verify])
        if recipe.expand in REQUERIES and any(f.inliers >= MATCH_INLIERS for f in fits.values()):
            ranking = REQUERIES[recipe.expand](snapshot, query, recipe, fits, count)
            fits |= verify(snapshot, query, np.setdiff1d(ranking.images[: recipe.verify], tried))
        reached = _follow(snapshot, query, fits) if fits and recipe.expand == "diffusion" else None
        scores = _scores(ranking, recipe.verify, fits, reached)
        hits = _hits(snapshot, query, scores, fits, reached, top)
    return Results(query.name, query.box, len(query.features.frames), recipe.verify > 0, hits)


def verify(snapshot: Snapshot, query: Query, images: Array) -> dict[int, Fit]:
    """The best fit of each image that has one."""
    if not len(images):
        return {}
    verifier, view = Verifier(query.view), snapshot.directory.view
    fits = {image: next(verifier.fits(view(image)), None) for image in images.tolist()}
    return {image: fit for image, fit in fits.items() if fit}


def _follow(snapshot: Snapshot, query: Query, fits: dict[int, Fit]) -> Reached:
    inliers = np.array([fit.inliers for fit in fits.values()], np.float32)
    seeds = Seeds(
        np.array(list(fits), np.int32),
        inliers,
        inliers >= MATCH_INLIERS,
        np.array([fit.transform for fit in fits.values()]),
        np.array([fit.extent for fit in fits.values()]),
    )
    return diffuse(snapshot.adjacency, seeds, query.bounds)


def _scores(
    ranking: Ranking, verified: int, fits: dict[int, Fit], reached: Reached | None
) -> dict[int, float]:
    """Scores from 0 to 1 in tiers, so that every match comes before the rest."""
    if not fits:
        return dict(zip(ranking.images.tolist(), ranking.scores.tolist(), strict=True))
    most = max(fit.inliers for fit in fits.values())
    first = dict(zip(ranking.images.tolist(), ranking.scores.clip(max=1).tolist(), strict=True))
    direct = {i: (fit.inliers + max(first.get(i, 0), 0)) / (most + 1) for i, fit in fits.items()}
    if reached is None:
        tiers = {i: _MATCHED if f.inliers >= MATCH_INLIERS else _HINTED for i, f in fits.items()}
        return first | {image: tier + direct[image] for image, tier in tiers.items()}

    unmatched = ~np.isin(ranking.images[:verified], reached.images[reached.hops >= 0])
    own = prominence(ranking.scores, ranking.scores[:verified][unmatched])
    weights = dict(zip(first, own.tolist(), strict=True))
    scores = {image: weight / (1 + weight) for image, weight in weights.items()}
    for image, spread, hops in zip(*(part.tolist() for part in reached[:3]), strict=True):
        weight = spread if hops >= 0 else spread + weights.get(image, 0)
        scores[image] = (_MATCHED if hops >= 0 else 0) + weight / (1 + weight)
    leading = max(MATCH_INLIERS, _LEADER * most)
    return scores | {i: _LEADING + direct[i] for i, fit in fits.items() if fit.inliers >= leading}


def _hits(
    snapshot: Snapshot,
    query: Query,
    scores: dict[int, float],
    fits: dict[int, Fit],
    reached: Reached | None,
    top: int,
) -> tuple[Hit, ...]:
    directory, hits = snapshot.directory, []
    links = {}
    if reached is not None:
        linked = reached.hops > 0
        links = dict(zip(reached.images[linked].tolist(), reached.transforms[linked], strict=True))
    for image in sorted(scores, key=scores.__getitem__, reverse=True)[:top]:
        fit = fits.get(image)
        match: Match | None = None
        region = None
        if fit and fit.inliers >= MATCH_INLIERS:
            match, corners = "verified", fit.outline(query.corners)
        elif image in links:
            match, corners = "linked", project(links[image], query.corners)
        if match:
            region = tuple(map(tuple, (corners * max(directory.size(image))).round(1).tolist()))
        score, inliers = float(f"{scores[image]:.7g}"), fit.inliers if fit else 0
        hits.append(
            Hit(directory.path(image), score, match, inliers, region, directory.columns(image))
        )
    return tuple(hits)
