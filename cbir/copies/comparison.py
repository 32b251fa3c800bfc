"""Comparing two pictures: whether they are copies, which is the better, and how they differ."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, log
from typing import NamedTuple

import numpy as np

from cbir.copies import agreement, changes, provenance, quantisation, tones
from cbir.copies.alignment import Aligned, Raster, align, grey, zoom
from cbir.copies.outlines import CORNERS, extent, moved, shown
from cbir.jit import Array


@dataclass(frozen=True)
class Limits:
    """Levels are of 255."""

    agreeing: float = 0.6  # the share of textured blocks; a caption may cover the rest
    agreeing_if_unedited: float = 0.25  # coarse JPEG leaves blocks where there was faint detail
    faint_detail: float = 0.3  # variance, in a thumbnail: that of a photo taken in the dark
    firm_detail: float = 4.0  # variance, in an original: coarse JPEG still keeps this
    shared_grain: float = 0.45  # two exposures share none, and a copy nearly all
    changed: float = 0.4  # the share of the cells that additions may cover
    colour_shift: float = 1.5  # levels, beyond the pair's noise, that make another colour
    paler: float = 0.5  # a copy with this share of the other's hues has lost them
    same_scale: float = 1.002  # sizes are rounded
    whole: float = 0.985  # of a picture's area: less is a crop
    least_turn: float = 0.005  # radians
    explained: float = 2.5  # misfit: a picture's compression gives 1, and resampling adds some
    gain: float = 1.05  # see `Compression.gain`: from this, one of the two was filtered
    sharpened: float = 1.1  # likewise, of `provenance.sharpness`
    inherited: float = 0.5  # misfit: under this, the other picture has this one's artefacts
    hidden_steps: float = 1.35  # the misfit of a codec whose steps cannot be read, as a guess
    least_evidence: float = 0.03  # of surprise or impurity; two files of equal pixels show less
    finer_detail: float = 0.06  # see `provenance.finer_detail`: an enlargement has less
    same_detail: float = 0.75  # squared correlation of the finest detail; aliasing leaves less
    kept_detail: float = 0.8  # of a reduced copy's finest detail, which the better one must have


LIMITS = Limits()


class Traits(NamedTuple):
    """What one of two copies is like, beside the other."""

    shown: float  # the share of it that the other shows
    within: bool  # the other shows all of it, to a pixel
    scale: float  # its pixels along one of the other's
    added: int  # cells of content that were added to it
    surrounded: bool  # it has a border, or is a collage
    paler: bool  # it has lost its hues, or all but a palette of them
    enlarged: bool  # it has more pixels, but no more detail
    worn: bool  # it was compressed from the other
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
            self.worn,
        )


class Comparison(NamedTuple):
    """Of two pictures that are copies. Its properties describe the second, beside the first."""

    first: Traits
    second: Traits
    transform: Array
    recoloured: bool

    def reversed(self) -> "Comparison":
        return Comparison(self.second, self.first, np.linalg.inv(self.transform), self.recoloured)

    @property
    def kind(self) -> str:
        """Its most marked difference."""
        first, second, linear = self.first, self.second, self.transform[:2, :2]
        kinds = {
            "mirrored": np.linalg.det(linear) < 0,
            "turned": abs(np.arctan2(linear[1, 0], linear[0, 0])) > LIMITS.least_turn,
            "cropped": first.shown < LIMITS.whole,
            "uncropped": second.shown < (0.75 if second.surrounded else LIMITS.whole),
            "captioned": second.shown < LIMITS.whole or first.added or second.added,
            "recoloured": self.recoloured,
            "resized": max(first.scale, second.scale) > LIMITS.same_scale,
            "recompressed": True,
        }
        return next(kind for kind in kinds if kinds[kind])

    @property
    def redundant(self) -> bool:
        """Whether the first shows all that it shows, the same way up and at least as well."""
        first, second = self.first, self.second
        return (
            self.kind in ("cropped", "resized", "recompressed")
            and not (first.added or second.added or self.recoloured)
            and second.within
            and second.adds_nothing
            and first.faults() <= second.faults()
        )


class Glance(NamedTuple):
    transform: Array
    distance: float  # from 0, for pictures with the same detail, to 1


def glance(one: Raster, other: Raster, rough: Array) -> Glance | None:
    """A quick look at two pictures, much reduced. None if they are plainly no copies."""
    aligned = align(one.greyed(), other.greyed(), rough)
    if aligned is None:
        return None
    ours, theirs = agreement.detail(aligned.one), agreement.detail(aligned.other)
    found = agreement.moments(ours, theirs, aligned.inside, changes.CELL)
    if agreement.agreeing(found, LIMITS.faint_detail) < LIMITS.agreeing:
        return None
    own, their_own, shared = (float(values.sum()) for values in found)
    return Glance(aligned.transform, 1 - shared / max((own * their_own) ** 0.5, 1e-6))


def compare(one: Raster, other: Raster, rough: Array) -> Comparison | None:
    """None unless two RGB pictures are copies. `rough` takes the one to the other, nearly."""
    aligned = align(one, other, rough)
    if aligned is None:
        return None
    lumas = grey(aligned.one), grey(aligned.other)
    found = agreement.moments(
        agreement.detail(lumas[0]), agreement.detail(lumas[1]), aligned.inside
    )
    agreeing = agreement.agreeing(found, LIMITS.firm_detail)
    if agreeing < LIMITS.agreeing_if_unedited:
        return None
    one, other, transform = one.greyed(), other.greyed(), aligned.transform
    ours, theirs = _Side(one, other, transform), _Side(other, one, np.linalg.inv(transform))
    explained = not ours.complete or min(ours.misfit, theirs.misfit) <= LIMITS.explained
    if not explained and agreement.shared_grain(*lumas, aligned.inside) < LIMITS.shared_grain:
        return None
    edits = _edits(aligned, lumas)
    if edits is None:
        return None
    # Edits can account for much, so what they leave alone must agree all the more closely.
    close = agreeing >= LIMITS.agreeing and (explained or agreement.edges_coincide(found))
    if (edits.recoloured or any(edits.added)) and not close:
        return None
    first = ours.traits(theirs, edits.added[0], edits.paler[0])
    second = theirs.traits(ours, edits.added[1], edits.paler[1])
    # Two drawings of one logo agree as closely as copies do, but in other colours and frames.
    reframed = min(first.shown, second.shown) < LIMITS.whole
    if edits.recoloured and reframed and changes.is_page(lumas[0]):
        return None
    return Comparison(first, second, transform, edits.recoloured)


class _Edits(NamedTuple):
    added: tuple[int, int]
    recoloured: bool
    paler: tuple[bool, bool]


def _edits(aligned: Aligned, lumas: tuple[Array, Array]) -> _Edits | None:
    """None if the two differ by more than edits."""
    one, other, inside, _ = aligned
    colours = tones.Tones.of(one, other, inside)
    if not len(colours.one):
        return None
    found = changes.differences(*lumas, inside)
    recoloured, paler = colours.shift() > LIMITS.colour_shift + found.usual / 2, (False, False)
    if recoloured:
        ours, theirs = colours.hues()
        paler = ours + 0.1 < LIMITS.paler * theirs, theirs + 0.1 < LIMITS.paler * ours
        lumas = tones.matched(one, other, inside)
        found = changes.differences(*lumas, inside, leniency=changes.AFTER_RECOLOURING)
    else:
        recoloured = changes.colour_differs(one, other, inside, found.usual)
    if found.cells.mean() > LIMITS.changed:
        return None
    added, rewritten = changes.read_changes(*lumas, found)
    return None if rewritten else _Edits(added, recoloured, paler)


class _Side:
    """One of two aligned grey pictures, with the traces of its making."""

    def __init__(self, ours: Raster, theirs: Raster, transform: Array) -> None:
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

    def _fits_better(self, other: "_Side") -> bool:
        """Whether its compression accounts for the difference, and better than the other's does."""
        ours, theirs = (abs(log(side.misfit + 1e-3)) for side in (self, other))
        return self.misfit <= LIMITS.explained and ours < theirs

    def _is_worn(self, other: "_Side") -> bool:
        """Whether it was compressed from another of its size, as far as that shows."""
        if not self.complete or self.misfit > LIMITS.explained:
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

    def _is_enlarged(self, other: "_Side") -> bool:
        if not self.complete or self.scale <= LIMITS.same_scale:
            return False
        if other.compression.has_steps and other.misfit < LIMITS.inherited:
            return True
        if self._finer_detail < LIMITS.finer_detail / 2 and not other._fits_better(self):
            return True
        # Short of that, no one sign is enough: a photo may be soft, and a thumbnail sharpened.
        soft = self._finer_detail < LIMITS.finer_detail
        return sum((soft, other.sharpness > 1, self._fits_better(other))) >= 2

    def _is_explained(self, other: "_Side") -> bool:
        """Whether its own compression surely accounts for all that it has and the other has not."""
        if self._hides_steps and not other._is_pristine:  # only the other's steps can tell
            return self.misfit <= LIMITS.explained and not other._may_be_the_worse
        return self.misfit <= (LIMITS.hidden_steps if other._hides_steps else LIMITS.explained)

    def _adds_nothing(self, other: "_Side") -> bool:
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

    def _may_be_the_source(self, other: "_Side") -> bool:
        """Of a larger picture, which was then sharpened or made by repeating pixels."""
        if self.compression.gain > LIMITS.gain:
            return other._finer_detail < LIMITS.finer_detail
        # Aliasing makes a reduction sharper by adding detail. A source has the same, but stronger.
        likeness = self.sharpness * provenance.sharpness(*reversed(self._windows))
        return self.sharpness > LIMITS.sharpened and likeness > LIMITS.same_detail

    def traits(self, other: "_Side", added: int, paler: bool) -> Traits:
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
            worn=self._is_worn(other),
            adds_nothing=self.complete and self._adds_nothing(other),
        )
