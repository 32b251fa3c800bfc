"""One image's look at its candidates, and all that the graph keeps of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cbir.graph.edges import Edge, Pairs, edge_of
from cbir.graph.stamps import Picture, fit_in_place, is_whole_picture
from cbir.ranking import Ranking
from cbir.spatial.area_ratio import survivors
from cbir.spatial.verification import MATCH_INLIERS, Fit, Tentative, Verifier


@dataclass(frozen=True)
class LinkingOptions:
    patience: int = 16
    """Candidates in a row that fail, after which the rest hardly ever give an edge."""

    marked_stamps: int = 3
    """An image with so many, and no more matches of other kinds, probably carries a mark."""

    enough_stamps: int = 12
    """So many show nearly all of a mark's features, so that the first look can end."""


class Pair(NamedTuple):
    """One row of `Pairs`."""

    source: int
    target: int
    similarity: float
    matches: int = 0
    survivors: int = 0
    doubtful: int = 0


_DEFAULTS = LinkingOptions()


def pairs_of(rows: list[Pair]) -> Pairs:
    table = np.array(rows, float).reshape(-1, len(Pair._fields))
    counts = table[:, 3:].T.astype(np.uint16)
    return Pairs(table[:, :2].astype(np.int32), table[:, 2].astype(np.float32), *counts)


@dataclass
class Findings:
    """What some images have found, in their first look or in their second."""

    is_second_look: bool
    options: LinkingOptions = _DEFAULTS

    edges: list[Edge] = field(default_factory=list)
    in_place: list[bool] = field(default_factory=list)  # for each edge
    pairs: list[Pair] = field(default_factory=list)
    stamps: list[Edge] = field(default_factory=list)
    copies: list[tuple[int, int]] = field(default_factory=list)  # agree in place throughout
    marked: list[int] = field(default_factory=list)  # the images that are due a second look

    def look(
        self, image: int, query: Picture, candidates: Ranking, picture: Callable[[int], Picture]
    ) -> None:
        """Verify an image's candidates in order. `picture` gives each of them."""
        options, verifier = self.options, Verifier(query.view)
        failures = stamps = other_matches = 0
        pairs = []
        for other, similarity in zip(*(part.tolist() for part in candidates), strict=True):
            if failures == options.patience:  # coarse groups need only the similarity
                pairs.append(Pair(image, other, similarity))
                continue
            theirs = picture(other)
            tentative = verifier.tentative(theirs.view)
            fits = list(tentative.fits(faint=True))
            failures = 0 if fits else failures + 1

            in_place = fit_in_place(tentative, query, theirs)
            if in_place is None:
                other_matches += bool(fits) and fits[0].inliers >= MATCH_INLIERS
            elif is_whole_picture(in_place, query, theirs):
                self.copies.append((image, other))
            else:
                self.stamps.append(edge_of(image, other, in_place, sampled=False))
                stamps += 1
                if self.is_second_look:
                    fits = _with_fit_beneath(fits, in_place, tentative)

            doubtful = fits.pop().inliers if fits and fits[-1].doubtful else 0
            self.edges += [edge_of(image, other, fit) for fit in fits]
            self.in_place += [in_place is not None and _repeats(fit, in_place) for fit in fits]
            surviving = int(np.count_nonzero(survivors(tentative.matches)))
            matches = len(tentative.distances)
            pairs.append(Pair(image, other, similarity, matches, surviving, doubtful))
            if not self.is_second_look and stamps >= max(options.enough_stamps, other_matches):
                break
        if not self.is_second_look and stamps >= max(options.marked_stamps, other_matches):
            self.marked.append(image)  # its pairs may be the mark's doing, so they are not kept
        else:
            self.pairs += pairs


def _with_fit_beneath(fits: list[Fit], stamp: Fit, tentative: Tentative) -> list[Fit]:
    """Where the best fit is a stamp, put the best of the other matches after it.

    `Tentative.fits` would take all that lies within a frame for the frame's own repetition.
    """
    if not fits or not _repeats(fits[0], stamp):
        return fits
    beneath = next(tentative.fits(faint=True, without=fits[0].agreeing | stamp.agreeing), None)
    kept = [] if fits[0].doubtful else fits[:1]
    return [*kept, beneath] if beneath else kept


def _repeats(fit: Fit, other: Fit) -> bool:
    """Whether most of a fit's inliers are also those of another, of the same matches."""
    return bool(other.agreeing[fit.agreeing].mean() > 0.5)
