"""Whether one of two aligned pictures was recoloured as a whole, and undoing that."""

from math import ceil
from typing import NamedTuple

import cv2
import numpy as np

from cbir.arrays import Float32Array, FloatArray, UInt8Array
from cbir.spatial.copies.alignment import grey, robust_fit

TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_KNOTS = np.array([0, 32, 64, 96, 128, 160, 184, 208, 232])  # levels at which a tone curve may bend
_RAMPS = (np.arange(256) - _KNOTS[:, None]).clip(0) / 255
_STIFFNESS = 1e-3  # keeps a curve straight where no sample bends it
_TAIL = 0.15  # the share of the cells at each end of a channel's range
_SIDE = 32  # colours are compared as the means of so many cells each way
_LEAST_CELL = 16  # pixels: JPEG keeps little more than the mean colour of such a square


class Tones(NamedTuple):
    """The colours of two pictures, cell by cell: (cells, 3) float, as luma and two chromas."""

    one: FloatArray
    other: FloatArray

    @classmethod
    def of(cls, one: UInt8Array, other: UInt8Array, inside: UInt8Array) -> "Tones":
        """From RGB pictures."""
        side = min(inside.shape)
        step = max(side // _SIDE, min(_LEAST_CELL, side // 2))
        rows, columns = (side // step for side in inside.shape)

        def cells(pixels: UInt8Array) -> UInt8Array:
            whole_cells = pixels[: rows * step, : columns * step]
            return np.asarray(
                cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8
            )

        covered = cells(inside * np.uint8(255)) > 250
        return cls(*(cells(pixels)[covered] @ TO_YCC.T for pixels in (one, other)))

    def shift(self) -> float:
        """How far most colours have moved, in levels. A caption moves too few to count.

        Each part of the range is judged apart, or the ground of a page would outvote its ink.
        A white bar fills an end of the range too, but only in the picture that has it.
        """
        tail = ceil(_TAIL * len(self.one))

        def medians(ranked_by: FloatArray) -> FloatArray:
            moves = np.take_along_axis(self.other - self.one, ranked_by.argsort(axis=0), axis=0)
            return np.abs(
                [np.median(part, axis=0) for part in (moves, moves[:tail], moves[-tail:])]
            )

        return float(np.minimum(medians(self.one), medians(self.other)).max())

    def hues(self) -> tuple[float, float]:
        """For each picture, the spread of the colour that its brightness does not explain.

        Grey and sepia have none.
        """

        def spread(colours: FloatArray) -> float:
            terms = np.vander(colours[:, 0] / 255, 4)
            chroma = colours[:, 1:]
            return float(np.abs(chroma - terms @ np.linalg.lstsq(terms, chroma)[0]).mean())

        return spread(self.one), spread(self.other)


def matched(
    one: UInt8Array, other: UInt8Array, inside: UInt8Array
) -> tuple[UInt8Array, UInt8Array]:
    """The lumas of two RGB pictures, after giving one of them the other's tones.

    Grey can be had from colour, and a clipped highlight from a whole one, but not the reverse. So
    both ways are tried.
    """
    step = max(1, int((inside.size / 1000) ** 0.5))
    covered = inside[::step, ::step] > 0
    blurred = (np.asarray(cv2.blur(pixels, (3, 3)), np.uint8) for pixels in (one, other))
    ours, theirs = (pixels[::step, ::step][covered][None] for pixels in blurred)
    forth, back = _Curves.fitted(ours, theirs), _Curves.fitted(theirs, ours)
    if forth.error <= back.error:
        return forth.apply(one), grey(other)
    return grey(one), back.apply(other)


class _Curves(NamedTuple):
    """One picture's luma, as the sum of a curve on each of another's red, green, blue and luma."""

    tables: Float32Array  # (4, 256)
    error: float  # as a share of that luma's spread

    @classmethod
    def fitted(cls, source: UInt8Array, target: UInt8Array) -> "_Curves":
        wanted = grey(target)[0].astype(float)
        ramps = [_RAMPS[:, plane[0]] for plane in _planes(source)]
        terms = np.vstack([*ramps, np.ones(len(wanted))])
        errors: FloatArray = np.zeros(len(wanted))
        for _ in range(2):
            coefficients, errors = robust_fit(
                terms, wanted, np.ones(len(wanted)), errors, _STIFFNESS
            )
        tables = coefficients[:-1].reshape(4, -1) @ _RAMPS + coefficients[-1] / 4
        return cls(tables.astype(np.float32), float(np.abs(errors).mean() / (wanted.std() + 1)))

    def apply(self, source: UInt8Array) -> UInt8Array:
        total = np.zeros(source.shape[:2], np.float32)
        for plane, table in zip(_planes(source), self.tables, strict=True):
            total += cv2.LUT(plane, table)
        return np.asarray(cv2.convertScaleAbs(total.clip(0, 255)), np.uint8)


def _planes(pixels: UInt8Array) -> list[UInt8Array]:
    return [*np.moveaxis(pixels, -1, 0).copy(), grey(pixels)]
