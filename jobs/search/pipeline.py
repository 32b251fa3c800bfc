"""A search: rank, verify the best, follow the object through the graph, and outline the matches."""

from dataclasses import replace

import numpy as np

from cbir.arrays import IntArray
from cbir.coordinates import OriginalPixels, SideUnits, in_original
from cbir.final_ranking import Evidence, Standing, final_ranking
from cbir.graph.diffusion import Reached, Seeds, diffuse
from cbir.graph.overlays import fit_beneath, is_sought, query_overlay
from cbir.jobs.search.methods.registry import RANKERS, REQUERIES
from cbir.jobs.search.query import Query
from cbir.jobs.search.results import Hit, Match, Results
from cbir.jobs.snapshot import Snapshot
from cbir.recipe import Recipe
from cbir.spatial.homography import project
from cbir.spatial.verification import MATCH_INLIERS, Fit, Verifier

_IN_PLACE = 0.002  # of the longer side: how far a box may move between two files of one picture


def search(snapshot: Snapshot, query: Query, recipe: Recipe, top: int) -> Results:
    if recipe.mirror:
        plain = replace(recipe, mirror=False)
        straight = search(snapshot, query, plain, top)
        return _merged(straight, search(snapshot, query.mirrored(), plain, top), top)
    features = len(query.features.frames)
    hits = _best_hits(snapshot, query, recipe, top) if features else ()
    return Results(query.name, (*query.box,), features, recipe.verify > 0, hits)


def _best_hits(snapshot: Snapshot, query: Query, recipe: Recipe, top: int) -> tuple[Hit, ...]:
    count = max(top, recipe.verify)
    ranking = RANKERS[recipe.method](snapshot, query, recipe, count)
    tried = ranking.images[: recipe.verify]
    fits = verify(snapshot, query, tried)
    if recipe.expand in REQUERIES and any(fit.inliers >= MATCH_INLIERS for fit in fits.values()):
        ranking = REQUERIES[recipe.expand](snapshot, query, recipe, fits, count)
        fits |= verify(snapshot, query, np.setdiff1d(ranking.images[: recipe.verify], tried))
    reached = _follow(snapshot, query, fits) if fits and recipe.expand == "diffusion" else None
    evidence = Evidence(
        ranking,
        tried=recipe.verify,
        inliers={image: fit.inliers for image, fit in fits.items()},
        own_pictures={i for i, fit in fits.items() if _is_own_picture(snapshot, query, i, fit)},
        reached=reached,
        features=len(query.features.frames),
    )
    return _hits(snapshot, query, final_ranking(evidence)[:top], fits, reached)


def _merged(straight: Results, mirrored: Results, top: int) -> Results:
    best: dict[str, Hit] = {}
    for hit in sorted([*straight, *mirrored], key=_merit, reverse=True):
        best.setdefault(hit.path, hit)
    merged = list(best.values())[:top]
    scores = sorted((hit.score for hit in merged), reverse=True)
    rescored = (replace(hit, score=score) for hit, score in zip(merged, scores, strict=True))
    return replace(straight, hits=tuple(rescored))


def _merit(hit: Hit) -> tuple[bool, int, float]:
    """Orders the hits of two searches, whose scores do not compare once they are verified."""
    return hit.match is not None, hit.inliers if hit.match else 0, hit.score


def verify(snapshot: Snapshot, query: Query, images: IntArray) -> dict[int, Fit]:
    """The best fit of each image that has one. An overlay's counts only if it is sought."""
    if not len(images):
        return {}
    verifier, features = Verifier(query.view), len(query.features.frames)
    tentatives = {i: verifier.tentative(snapshot.directory.view(i)) for i in images.tolist()}
    best = {i: fit for i, tentative in tentatives.items() if (fit := next(tentative.fits(), None))}
    theirs = {image: overlay for image in best if (overlay := snapshot.overlays.of(image))}
    ours = query_overlay([(best[image], overlay) for image, overlay in theirs.items()], features)

    def counted(image: int) -> Fit | None:
        fit, overlays = best[image], [each for each in (theirs.get(image), ours) if each]
        if not any(overlay.bears(fit) for overlay in overlays):
            return fit
        if not fit.doubtful and is_sought(fit, query.bounds, query.share, features):
            return fit
        return fit_beneath(tentatives[image], overlays)

    return {image: fit for image in best if (fit := counted(image)) and not fit.doubtful}


def correspondences(snapshot: Snapshot, query: Query, image: int, mirror: bool) -> OriginalPixels:
    """(n, 4): the inliers of an image's best fit, in pixels of the query and then of the image."""
    best = np.empty((0, 4))
    for side in (query, query.mirrored()) if mirror else (query,):
        for fit in verify(snapshot, side, np.array([image])).values():
            ours = side.in_original(fit.query_points)
            theirs = in_original(fit.image_points, snapshot.directory.size(image))
            best = max(best, np.hstack([ours, theirs]), key=len)
    return OriginalPixels(best)


def _is_own_picture(snapshot: Snapshot, query: Query, image: int, fit: Fit) -> bool:
    """Whether an image has the query's size, and shows its box in the very same place."""
    if fit.inliers < MATCH_INLIERS or snapshot.directory.size(image) != query.size:
        return False
    box = np.reshape(query.box, (2, 2)) / max(query.size)
    return bool(np.abs(project(fit.transform, query.corners[::2]) - box).max() < _IN_PLACE)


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


def _hits(
    snapshot: Snapshot,
    query: Query,
    standings: list[tuple[int, Standing]],
    fits: dict[int, Fit],
    reached: Reached | None,
) -> tuple[Hit, ...]:
    directory, hits = snapshot.directory, []
    links = {}
    if reached:
        links = {reached.images[row].item(): int(row) for row in np.flatnonzero(reached.hops > 0)}
    for image, standing in standings:
        fit = fits.get(image)
        match: Match | None = None
        region, via = None, []
        if fit and fit.inliers >= MATCH_INLIERS:
            match, corners = "verified", fit.outline(query.corners)
        elif reached and image in links:
            match = "linked"
            corners = SideUnits(project(reached.transforms[links[image]], query.corners))
            via = [directory.path(earlier) for earlier in reached.chain(links[image])]
        if match:
            pixels = in_original(corners, directory.size(image)).round(1) + 0.0  # never -0.0
            region = tuple(map(tuple, pixels.tolist()))
        flipped = bool(match and query.working.is_mirrored)
        score, inliers = float(f"{standing.score:.7g}"), fit.inliers if fit else 0
        path, columns = directory.path(image), directory.columns(image)
        hits.append(Hit(path, score, match, inliers, region, columns, tuple(via), flipped))
    return tuple(hits)
