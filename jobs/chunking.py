"""Dividing work into runs, and choosing an even sample of it."""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")


def runs(items: Sequence[Item], length: int) -> list[Sequence[Item]]:
    """Consecutive runs of at most `length` items."""
    return [items[start : start + length] for start in range(0, len(items), length)]


def evenly(items: Sequence[Item], share: float) -> list[Item]:
    """About that share of the items and at least one, spread over them all."""
    count = min(max(math.ceil(share * len(items)), 1), len(items))
    return [items[i] for i in np.linspace(0, len(items) - 1, count).round().astype(int)]
