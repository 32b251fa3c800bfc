"""What each of two copies has lost or gained, beside the other."""

from functools import cached_property
from math import inf, log
from typing import NamedTuple

import numpy as np

from cbir.arrays import FloatArray
from cbir.spatial.copies import agreement, fine_detail, provenance, quantisation
from cbir.spatial.copies.alignment import Raster, zoom
from cbir.spatial.copies.limits import LIMITS
from cbir.spatial.copies.outlines import CORNERS, extent, moved, shown


class Traits(NamedTuple):
    """What one of two copies is like, beside the other."""

    shown: float  # the share of it that the other shows
    within: bool  # the other shows all of it, to a pixel
    scale: float  # its pixels along one of the other's
    added: int  # cells of content that were added to it
    surrounded: bool  # it has a border, or is a collage
    paler: bool  # it has lost its hues, or all but a palette of them
    enlarged: bool  # it has more pixels, but no more detail
    softened: bool  # it has as many pixels, but has lost the finest detail
    worn: bool  # it was compressed or filtered from the other
    adds_nothing: bool  # its compression, or its smaller size, accounts for how its pixels differ

    def faults(self) -> tuple[int, ...]:
        """Of two copies, the one whose faults sort first is the better and less edited."""
        has_more = self.shown < LIMITS.whole
        reduced = self.scale * LIMITS.same_scale < 1
        return (
            self.added,
            self.surrounded,
            not has_more,
            self.paler,
            self.enlarged,
            reduced,
            self.softened,
            self.worn,
        )


class Side:
    """One of two aligned grey pictures, with the traces of its making."""

    def __init__(self, ours: Raster, theirs: Raster, transform: FloatArray) -> None:
        self._pair = ours, theirs, transform
        self._windows = provenance.same_window(ours, theirs, transform)
        self.scale = max(ours.size) / max(theirs.size) / zoom(transform)
        self.complete = not (ours.is_reduced or theirs.is_reduced)  # or the traces are lost
        self.compression = quantisation.compression(*self._windows, ours.steps)
        self.misfit = self.compression.misfit
        self._is_lossless = ours.codec in ("lossless", "palette")
        self._is_pristine = self._is_lossless and not self.compression.has_steps
        self._hides_steps = ours.codec == "other lossy"
        if self._hides_steps:
            self.misfit = min(self.misfit, LIMITS.hidden_steps)
        # Compression makes a picture neither softer in its broad detail nor sharper in its finest,
        # unless it rounds up what was rounded before.
        self.sharpness = provenance.sharpness(*self._windows)
        sharper = self.sharpness > LIMITS.sharpened and not ours.codec == theirs.codec == "jpeg"
        if sharper or self.compression.gain > LIMITS.gain:
            self.misfit = inf

    @property
    def _may_be_the_worse(self) -> bool:
        """Whether the two differ by about what its compression took, so the other may have that."""
        return LIMITS.inherited <= self.misfit <= LIMITS.explained

    @cached_property
    def _finer_detail(self) -> float:
        return provenance.finer_detail(self._windows[0], self.scale)

    @cached_property
    def _fine_detail(self) -> fine_detail.FineDetail:
        ours, theirs, _ = self._pair
        windows = provenance.same_window(*self._pair, fine_detail.WINDOW)
        return fine_detail.FineDetail(*windows, ours.steps, theirs.steps)

    @property
    def _is_same_scale(self) -> bool:
        return max(self.scale, 1 / self.scale) <= LIMITS.same_scale

    def _is_softened(self, other: "Side") -> bool:
        if not (self.complete and self._is_same_scale):
            return False
        return other._fine_detail.shared < LIMITS.wiped * min(1, self._fine_detail.shared)

    @cached_property
    def _has_own_detail(self) -> bool:
        """Whether it has detail that compressing the other could not have given it."""
        if self._fine_detail.shared < LIMITS.rounded_up:
            return True
        if not self._knows_steps:
            return False
        return self._left_imprint or self._fine_detail.out_of_reach > LIMITS.out_of_reach

    @property
    def _knows_steps(self) -> bool:
        """Whether its header gives all the rounding that can lie between it and the other."""
        is_jpeg = self._pair[0].steps is not None
        return is_jpeg and self._is_same_scale and not self.compression.saved_before

    @property
    def _left_imprint(self) -> bool:
        """Whether the other shows its steps, and so was made from it."""
        return self._knows_steps and self._fine_detail.imprint > LIMITS.imprint

    def _fits_better(self, other: "Side") -> bool:
        """Whether its compression accounts for the difference, and better than the other's does."""
        ours, theirs = (abs(log(side.misfit + 1e-3)) for side in (self, other))
        return self.misfit <= LIMITS.explained and ours < theirs

    def _is_worn(self, other: "Side") -> bool:
        """Whether it was made from another of its size, as far as that shows."""
        if not self.complete:
            return False
        if self._left_imprint != other._left_imprint:
            return other._left_imprint
        if self.misfit > LIMITS.explained or self._has_own_detail:
            return False
        if np.array_equal(*self._windows):  # one was merely decoded from the other
            return self._is_lossless and not other._is_lossless
        if self._is_pristine or other._is_pristine:
            return not self._is_pristine
        if self._hides_steps or other._hides_steps or other.misfit > LIMITS.explained:
            return self._fits_better(other)
        ours, theirs = self.compression, other.compression
        if abs(ours.surprise - theirs.surprise) > LIMITS.least_evidence:
            return ours.surprise < theirs.surprise
        return ours.impurity > theirs.impurity + LIMITS.least_evidence

    def _is_enlarged(self, other: "Side") -> bool:
        if not self.complete or self.scale <= LIMITS.same_scale:
            return False
        if provenance.repeats_pixels(*self._pair):
            return True
        if other.compression.has_steps and other.misfit < LIMITS.inherited:
            return True
        if self._finer_detail < LIMITS.finer_detail / 2 and not other._fits_better(self):
            return True
        # Short of that, no one sign is enough: a photo may be soft, and a thumbnail sharpened.
        soft = self._finer_detail < LIMITS.finer_detail
        return sum((soft, other.sharpness > 1, self._fits_better(other))) >= 2

    def _is_explained(self, other: "Side") -> bool:
        """Whether its own compression surely accounts for all that it has and the other has not."""
        if self._has_own_detail:
            return False
        if self._hides_steps and not other._is_pristine:  # only the other's steps can tell
            return self.misfit <= LIMITS.explained and not other._may_be_the_worse
        return self.misfit <= (LIMITS.hidden_steps if other._hides_steps else LIMITS.explained)

    def _adds_nothing(self, other: "Side") -> bool:
        ours, theirs, transform = self._pair
        finest = max(ours.size) / max(theirs.size) / np.linalg.norm(transform[:2, :2], -2)
        if finest > LIMITS.same_scale:  # along one axis at least
            return False
        if self.scale * LIMITS.same_scale >= 1:
            return self._is_explained(other)
        if other._may_be_the_worse and not self._fits_better(other):
            return False
        # Resamplers differ, so a smaller picture is asked only to have no detail of its own.
        kept = agreement.detail_kept(*self._windows) >= LIMITS.kept_detail
        return (kept or self._is_explained(other)) and not self._may_be_the_source(other)

    def _may_be_the_source(self, other: "Side") -> bool:
        """Of a larger picture, which was then sharpened or made by repeating pixels."""
        if self.compression.gain > LIMITS.gain:
            return other._finer_detail < LIMITS.finer_detail
        # Aliasing makes a reduction sharper by adding detail. A source has the same, but stronger.
        likeness = self.sharpness * provenance.sharpness(*reversed(self._windows))
        return self.sharpness > LIMITS.sharpened and likeness > LIMITS.same_detail

    def traits(self, other: "Side", added: int, paler: bool) -> Traits:
        ours, theirs, transform = self._pair
        corners = moved(transform, CORNERS * extent(ours.size)[:, None])
        overhang = np.maximum(-corners, corners - extent(theirs.size)[:, None]).max()
        within = bool(overhang * max(theirs.size) * self.scale <= 1)
        return Traits(
            shown=shown(ours.size, theirs.size, transform),
            within=within,
            scale=self.scale,
            added=added,
            surrounded=not within and provenance.is_surround(ours, theirs, transform),
            paler=paler or (ours.codec == "palette" and theirs.codec != "palette"),
            enlarged=self._is_enlarged(other),
            softened=self._is_softened(other),
            worn=self._is_worn(other),
            adds_nothing=self.complete and self._adds_nothing(other),
        )
