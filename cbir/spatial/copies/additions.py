"""Whether the changes between two pictures were added to one, or make them different pictures.

A caption, a signature or a watermark is added. Another number on a form, or another bar in a
chart, is a rewriting.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import AnyArray, BoolArray, Float32Array, UInt8Array
from cbir.spatial.copies.changes import CELL, Differences

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_BESIDE = np.ones((3, 2 * CELL + 1), np.uint8)  # takes in the next letter on the line


@dataclass(frozen=True)
class Reading:
    """What tells an addition from a rewriting."""

    same_tone: int = 10  # levels within which pixels are one ground, or one fill
    plain: float = 0.6  # the share of one tone in a page, and of plain ground round a change
    flat: float = 0.5  # the share of a drawing that has no grain at all
    faint: float = 0.3  # of a change's strength: lesser edges round it are only a tint or a pattern
    inked: float = 0.45  # where each has this share of the other's edges, both wrote there
    moved: float = 0.2  # ink has moved if the lighter and darker parts have this ratio of energy
    line: float = 0.05  # of the longer side: a change that is no taller lies in a line of text
    solid: float = 0.8  # the share of one tone within a change, where it is a filled shape
    stroke: int = 16  # cells, with a margin: so little on a page alters a letter, and signs nothing
    fields: int = 3  # more additions than this to a page are its fields, filled in


READING = Reading()


class Additions(NamedTuple):
    cells: tuple[int, int]  # of content that each picture has gained
    rewritten: bool
    written_on: bool = False  # some of that content is on the plain ground of a page


def additions(one: UInt8Array, other: UInt8Array, found: Differences) -> Additions:
    """What the differences between two luma planes amount to."""
    joined = cv2.dilate(found.cells.astype(np.uint8), _NEIGHBOURS)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(joined)
    drawn = count > 1 and _is_drawn(one) and _is_drawn(other)
    gained, written = [0, 0], []
    for label in range(1, count):
        left, top, width, height, cells = boxes[label].tolist()
        mask = labels[top : top + height, left : left + width] == label
        window = np.s_[top * CELL : (top + height) * CELL, left * CELL : (left + width) * CELL]
        luma = found.luma[window]
        region = mask.repeat(CELL, 0).repeat(CELL, 1)[: luma.shape[0], : luma.shape[1]]
        change = _Change((one[window], other[window]), luma * region, region)
        gained[change.bearer] += cells
        is_band = width == labels.shape[1] or height == labels.shape[0]  # as a caption's bar is
        if is_band or not change.is_on_plain_ground(drawn):
            continue
        in_a_line = (height - 2) * CELL <= max(READING.line * max(one.shape), 3 * CELL)
        if change.is_filled() or (change.is_inked_in_both() and (in_a_line or change.moves_ink())):
            return Additions((0, 0), True)
        written.append(change.bearer)
    filled_in = len(set(written)) == 2 or len(written) > READING.fields
    is_a_stroke = sum(gained) <= READING.stroke
    written_on = bool(written) and is_page(one)
    return Additions((gained[0], gained[1]), written_on and (filled_in or is_a_stroke), written_on)


def is_page(luma: UInt8Array) -> bool:
    """Whether most of it is one ground, as with a form, a chart or a logo."""
    return _share_of_one_tone(luma[::4, ::4], READING.same_tone) >= READING.plain


def _is_drawn(luma: UInt8Array) -> bool:
    return bool(np.mean(_edges(luma) <= 1) >= READING.flat)


def _share_of_one_tone(values: UInt8Array, within: float) -> float:
    return float(np.mean(np.abs(values - np.median(values)) <= within))


def _edges(plane: AnyArray) -> AnyArray:
    return cv2.morphologyEx(plane, cv2.MORPH_GRADIENT, _NEIGHBOURS)


class _Change:
    """One change, which lies in `region` of a window on each picture."""

    def __init__(
        self, pair: tuple[UInt8Array, UInt8Array], difference: Float32Array, region: BoolArray
    ) -> None:
        self._pair, self._difference, self._region = pair, difference, region
        self._edges = [_edges(plane) for plane in pair]
        self._strength = float(np.abs(difference).max())
        self._changed = (np.abs(difference) > self._strength / 3).astype(np.uint8)
        self._near = cv2.dilate(self._changed, _NEIGHBOURS)
        self.bearer = self._outlined()  # the picture that it was added to: 0 or 1

    def _outlined(self) -> int:
        """What is laid over a picture has edges all along its outline, and the picture has not."""
        outline = np.zeros_like(self._changed)
        faint = (np.abs(self._difference) > self._strength / 6).astype(np.uint8)
        contours = cv2.findContours(faint, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(outline, contours, -1, 1, 3)
        outline[:3] = outline[-3:] = outline[:, :3] = outline[:, -3:] = 0  # where the frame cuts it
        steps = _edges(self._difference)[outline > 0]
        along = [np.minimum(edges[outline > 0], 2 * steps).sum() for edges in self._edges]
        return int(np.argmax(along))

    def is_on_plain_ground(self, drawn: bool) -> bool:
        """Of one tone; or of any calm tones, in a drawing or where ink has moved."""
        around, bare = self._region & (self._near == 0), 1 - self.bearer
        if not around.any():
            return False
        within = min(READING.same_tone, self._strength / 6)
        one_tone = _share_of_one_tone(self._pair[bare][around], within)
        flat = np.mean(self._edges[bare][around] <= READING.faint * self._strength)
        return bool(
            one_tone >= READING.plain or (flat >= READING.plain and (drawn or self.moves_ink()))
        )

    def is_filled(self) -> bool:
        core = cv2.erode(self._changed, np.ones((5, 5), np.uint8)) > 0
        return bool(core.sum() > self._changed.sum() / 3) and all(
            np.mean(edges[core] <= READING.same_tone) >= READING.solid for edges in self._edges
        )

    def is_inked_in_both(self) -> bool:
        beside = cv2.dilate(self._near, _BESIDE)
        weaker, stronger = sorted(cv2.norm(edges, cv2.NORM_L2SQR, beside) for edges in self._edges)
        return weaker >= READING.inked * stronger

    def moves_ink(self) -> bool:
        parts = self._difference.clip(min=0), self._difference.clip(max=0)
        weaker, stronger = sorted(float(np.square(part).sum()) for part in parts)
        return weaker >= READING.moved * stronger
