"""Whether a picture has fine detail that another lacks, as when that one was blurred or denoised.

`quantisation` asks whether a picture's compression is about the size of the difference. A filter's
effect may be that size too, so here every frequency of every block is asked whether rounding could
have made it.
"""

from functools import cached_property

import numpy as np

from cbir.arrays import Int64Array, UInt8Array
from cbir.spatial.copies.quantisation import BLOCK, basis, blocks_of, is_clipped

WINDOW = 1024  # pixels: a picture's detail may all lie in one part of it
_FREQUENCIES = np.array(list(np.ndindex(BLOCK, BLOCK)))[1:]  # all but the mean
_BASIS = basis(_FREQUENCIES)
_FINEST = _FREQUENCIES.max(axis=1) >= 6
_PRESENT = 3  # a smaller coefficient may come of rounding the pixels
_DOUBT = 500  # energy that is taken to be shared, so that a few faint coefficients decide nothing
_FEW = 200  # likewise, a number of coefficients
_SLACK = 1.5  # by which rounding the pixels of both moves a coefficient
_LEAST_STEP = 5  # a finer one is blurred by that


class FineDetail:
    """Of a grey window that starts at a block, and another picture in the same pixels."""

    def __init__(
        self,
        ours: UInt8Array,
        theirs: UInt8Array,
        steps: Int64Array | None,
        their_steps: Int64Array | None,
    ) -> None:
        """The steps are as `Raster.steps`."""
        blocks = blocks_of(ours)
        own, their_own = _BASIS @ blocks, _BASIS @ blocks_of(theirs)
        present = np.abs(own) > _PRESENT
        self._frequency, block = np.nonzero(present)
        self._ours, self._theirs = own[present], their_own[present]
        self._is_exact = ~is_clipped(blocks)[block]
        self._step, self._their_step = (
            np.zeros(len(block)) if table is None else table.ravel()[1:][self._frequency]
            for table in (steps, their_steps)
        )

    @cached_property
    def shared(self) -> float:
        """The share of its finest detail that the other has.

        Rounding to the nearest step at most doubles a value, so a source has at least half.
        """
        finest = _FINEST[self._frequency]
        ours, theirs = self._ours[finest], self._theirs[finest]
        return float((ours @ theirs + _DOUBT) / (ours @ ours + _DOUBT))

    @cached_property
    def out_of_reach(self) -> float:
        """The share of its coefficients that differ from the other's by more than rounding."""
        reach = (self._step + self._their_step) / 2 + _SLACK
        beyond = (np.abs(self._ours - self._theirs) > reach)[self._is_exact]
        return float(beyond.sum() / (beyond.size + _FEW))

    @cached_property
    def imprint(self) -> float:
        """How near the other's values lie to its steps: 0 in its source, and 1 once decoded."""
        telling = self._is_exact & (self._step >= np.maximum(_LEAST_STEP, 2 * self._their_step))
        telling &= np.abs(self._ours) > self._step / 2  # less is a zero, moved by clipped colours
        phases = np.cos(2 * np.pi * self._theirs[telling] / self._step[telling])
        return float(phases.sum() / (phases.size + _FEW))
