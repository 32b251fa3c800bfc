"""A search: rank, verify the best, follow the object through the graph, and outline the matches."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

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

_LEADER = 0.8  # of the best match's inliers: diffusion may not displace an image with so many,
_BEYOND_DOUBT = 25  # nor one with these: such images stand in the order of their inliers
_IN_PLACE = 0.002  # of the longer side
_HINTED, _MATCHED, _LEADING, _ITSELF = 1, 2, 3, 4


def search(snapshot: Snapshot, query: Query, recipe: Recipe, top: int) -> Results:
    if recipe.mirror:
        plain = replace(recipe, mirror=False)
        return _merged(
            *(search(snapshot, q, plain, top) for q in (query, query.mirrored())), top=top
        )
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
        for image in _itself(snapshot, query, fits):
            scores[image] = _ITSELF + fits[image].inliers / (1 + len(query.features.frames))
        hits = _hits(snapshot, query, scores, fits, reached, top)
    return Results(query.name, query.box, len(query.features.frames), recipe.verify > 0, hits)


def _merged(straight: Results, *others: Results, top: int) -> Results:
    best: dict[str, Hit] = {}
    for hit in sorted(chain(straight, *others), key=_merit, reverse=True):
        best.setdefault(hit.path, hit)
    merged = list(best.values())[:top]
    scores = sorted((hit.score for hit in merged), reverse=True)
    rescored = (replace(hit, score=score) for hit, score in zip(merged, scores, strict=True))
    return replace(straight, hits=tuple(rescored))


def _merit(hit: Hit) -> tuple[bool, int, float]:
    """Orders the hits of two searches, whose scores do not compare once they are verified."""
    return hit.match is not None, hit.inliers if hit.match else 0, hit.score


def verify(snapshot: Snapshot, query: Query, images: Array) -> dict[int, Fit]:
    """The best fit of each image that has one."""
    if not len(images):
        return {}
    verifier, fits = Verifier(query.view), {}
    for image in images.tolist():
        for fit in verifier.fits(snapshot.directory.view(image)):
            if not snapshot.on_overlay(image, fit) or _is_sought(query, fit):
                fits[image] = fit
                break
    return fits


def correspondences(snapshot: Snapshot, query: Query, image: int, mirror: bool) -> Array:
    """(n, 4): the inliers of an image's best fit, in pixels of the query and then of the image."""
    best = np.empty((0, 4))
    for side in (query, query.mirrored()) if mirror else (query,):
        for fit in verify(snapshot, side, np.array([image])).values():
            theirs = fit.points[:, 2:] * max(snapshot.directory.size(image))
            best = max(best, np.hstack([side.in_pixels(fit.points[:, :2]), theirs]), key=len)
    return best


def _is_sought(query: Query, fit: Fit) -> bool:
    """Whether the query is about the overlay that a fit rests on, and does not merely carry it.

    It is if the overlay fills much of a small box, or of a picture of just that part of the other.
    """
    extent, box = (np.prod(corners[2:] - corners[:2]) for corners in (fit.extent, query.bounds))
    narrow = query.share < 0.5 or box * abs(np.linalg.det(fit.transform)) < 0.25
    return bool(fit.inliers >= len(query.features.frames) / 3 or (narrow and extent >= box / 4))


def _itself(snapshot: Snapshot, query: Query, fits: dict[int, Fit]) -> Iterator[int]:
    """The query's own picture comes first, though a closer view of a box may have more inliers."""
    box = np.reshape(query.box, (2, 2)) / max(query.size)
    for image, fit in fits.items():
        if fit.inliers >= MATCH_INLIERS and snapshot.directory.size(image) == query.size:
            moved = project(fit.transform, query.corners[::2]) - box
            yield from [image] if np.abs(moved).max() < _IN_PLACE else []


def _follow(snapshot: Snapshot, query: Query, fits: dict[int, Fit]) -> Reached:
    inliers = np.array([fit.inliers for fit in fits.values()], np.float32)
    seeds = Seeds(
        np.array(list(fits), np.int32),
        inliers,
        inliers >= MATCH_INLIERS,
        np.array([fit.transform for fit in fits.values()]),
        np.array([fit.extent for fit in fits.values()]),
    )
    barred = snapshot.overlays.edges
    if any(snapshot.on_overlay(image, fit) for image, fit in fits.items()):  # then it is sought
        barred = np.zeros(len(barred), bool)
    return diffuse(snapshot.adjacency, seeds, query.bounds, barred)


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
    leading = max(MATCH_INLIERS, min(_LEADER * most, _BEYOND_DOUBT))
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
    if reached:
        links = {reached.images[row].item(): int(row) for row in np.flatnonzero(reached.hops > 0)}
    for image in sorted(scores, key=scores.__getitem__, reverse=True)[:top]:
        fit = fits.get(image)
        match: Match | None = None
        region, via = None, []
        if fit and fit.inliers >= MATCH_INLIERS:
            match, corners = "verified", fit.outline(query.corners)
        elif reached and image in links:
            match, corners = "linked", project(reached.transforms[links[image]], query.corners)
            via = [directory.path(earlier) for earlier in reached.chain(links[image])]
        if match:
            pixels = (corners * max(directory.size(image))).round(1) + 0.0  # never -0.0
            region = tuple(map(tuple, pixels.tolist()))
        flipped = bool(match and query.corners[0, 0] > query.corners[1, 0])
        score, inliers = float(f"{scores[image]:.7g}"), fit.inliers if fit else 0
        path, columns = directory.path(image), directory.columns(image)
        hits.append(Hit(path, score, match, inliers, region, columns, tuple(via), flipped))
    return tuple(hits)
