"""Comparing two pictures: whether they are copies, which is the better, and how they differ."""

from typing import NamedTuple

import numpy as np

from cbir.arrays import FloatArray, UInt8Array
from cbir.spatial.copies import agreement, changes, tones
from cbir.spatial.copies.additions import additions, is_page
from cbir.spatial.copies.alignment import Aligned, Raster, align, grey
from cbir.spatial.copies.limits import LIMITS
from cbir.spatial.copies.traits import Side, Traits


class Comparison(NamedTuple):
    """Of two pictures that are copies. Its properties describe the second, beside the first."""

    first: Traits
    second: Traits
    transform: FloatArray
    recoloured: bool
    written_on: bool  # they are a page, and one has more writing on its plain ground

    def reversed(self) -> "Comparison":
        back = np.linalg.inv(self.transform)
        return self._replace(first=self.second, second=self.first, transform=back)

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
    transform: FloatArray
    distance: float  # from 0, for pictures with the same detail, to 1


def glance(one: Raster, other: Raster, rough: FloatArray) -> Glance | None:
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


def compare(one: Raster, other: Raster, rough: FloatArray) -> Comparison | None:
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
    ours, theirs = Side(one, other, transform), Side(other, one, np.linalg.inv(transform))
    explained = ours.complete and min(ours.misfit, theirs.misfit) <= LIMITS.explained
    has_grain = ours.complete and not explained  # reducing and compressing both wipe it
    if has_grain and agreement.shared_grain(*lumas, aligned.inside) < LIMITS.shared_grain:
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
    if edits.recoloured and reframed and is_page(lumas[0]):
        return None
    return Comparison(first, second, transform, edits.recoloured, edits.written_on)


class _Edits(NamedTuple):
    added: tuple[int, int]
    recoloured: bool
    paler: tuple[bool, bool]
    written_on: bool


def _edits(aligned: Aligned, lumas: tuple[UInt8Array, UInt8Array]) -> _Edits | None:
    """None if the two differ by more than edits."""
    one, other, inside, _ = aligned
    colours = tones.Tones.of(one, other, inside)
    if not len(colours.one):
        return None
    found = changes.differences(*lumas, inside, is_page(lumas[0]))
    recoloured, paler = colours.shift() > LIMITS.colour_shift + found.usual / 2, (False, False)
    if recoloured:
        ours, theirs = colours.hues()
        paler = ours + 0.1 < LIMITS.paler * theirs, theirs + 0.1 < LIMITS.paler * ours
        if found.cells.any():  # or only the hues have changed
            lumas = tones.matched(one, other, inside)
            found = changes.differences(*lumas, inside, leniency=changes.AFTER_RECOLOURING)
    else:
        recoloured = changes.colour_differs(one, other, inside, found.usual) or (
            not found.cells.any() and changes.fill_differs(one, other, inside, found.usual)
        )
    if found.cells.mean() > LIMITS.changed:
        return None
    added, rewritten, written_on = additions(*lumas, found)
    return None if rewritten else _Edits(added, recoloured, paler, written_on)
