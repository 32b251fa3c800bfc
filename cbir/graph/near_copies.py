"""Near-copies, such as video frames or placeholders, would fill all of an image's candidates.

So they are gathered into families, and no family may take more than a few places.
"""

import math

import numpy as np

from cbir.arrays import BoolArray, Float32Array, Int32Array
from cbir.jit import kernel
from cbir.ranking import Ranking, best
from cbir.vocabulary.signatures import Signed
from cbir.words import asmk

_ALIKE = 0.08  # ASMK* similarity; two different views of a place seldom reach it
_PROBE_WORDS = 128
_PLACES = 6


def families(index: asmk.InvertedFile, images: list[Signed], idf: Float32Array) -> Int32Array:
    """For each image of `index`, the first image that it is a near-copy of, or itself."""
    leaders = np.full(len(images), -1, np.int32)
    for number, image in enumerate(images):
        if leaders[number] < 0:
            step = max(1, len(image.words) // _PROBE_WORDS)
            probe = Signed(image.words[::step].copy(), image.signatures[::step].copy())
            similarity = asmk.score(index, probe, idf)
            leaders[(similarity > _ALIKE * similarity[number]) & (leaders < 0)] = number
            leaders[number] = number
    return leaders


def varied(scores: Float32Array, leaders: Int32Array, count: int) -> Ranking:
    """The best `count` of one inverted file's images, with few from any one family.

    A family's leader is always allowed, which keeps its members linked to one another.
    """
    chosen = _varied(scores, leaders, count)
    return Ranking(chosen, scores[chosen])


def merged(images: Int32Array, scores: Float32Array, leading: BoolArray, count: int) -> Ranking:
    """The best `count` of several files' candidates, of which those `leading` lead a family.

    One family may be in every file, so the others take half of the places at most.
    """
    allowed = leading.copy()
    allowed[best(np.arange(len(images)), scores * ~leading, math.ceil(count / 2)).images] = True
    return best(images[allowed], scores[allowed], count)


@kernel
def _varied(scores: Float32Array, leaders: Int32Array, count: int) -> Int32Array:
    chosen, held, least = np.empty(count + 1, np.int32), 0, np.float32(0)
    for image in range(len(scores)):
        if scores[image] <= least:
            continue
        free, kin = held, 0  # the place to give up: the last, or that of the weakest of its kin
        for place in range(held if leaders[image] != image else 0):
            other = chosen[place]
            kin += leaders[other] == leaders[image] and leaders[other] != other
            if kin == _PLACES:
                free = place
                break
        if free < held and scores[chosen[free]] >= scores[image]:
            continue
        held = min(held + (free == held), count)
        while free and scores[chosen[free - 1]] < scores[image]:
            chosen[free], free = chosen[free - 1], free - 1
        chosen[free] = image
        least = scores[chosen[count - 1]] if held == count else least
    return chosen[:held]
