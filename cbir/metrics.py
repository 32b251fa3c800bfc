"""How rankings are scored against ground truth."""

from collections.abc import Iterable, Set


def average_precision(ranked: Iterable[str], positives: Set[str], junk: Set[str]) -> float:
    """Oxford's AP: delete the junk, then take the trapezoid area under precision against recall."""
    area, found, rank = 0.0, 0, 0
    for name in ranked:
        if name in junk:
            continue
        if name in positives:
            area += ((found / rank if rank else 1.0) + (found + 1) / (rank + 1)) / 2
            found += 1
        rank += 1
    return area / len(positives)


def precision_and_recall(called: Set[str], positives: Set[str]) -> tuple[float, float]:
    """Of the images called a match. Calling none is never wrong, so its precision is 1."""
    right = len(called & positives)
    return right / len(called) if called else 1.0, right / len(positives)
