"""Synthetic images that swell a trial: four fifths distinct, one fifth warped views of those."""

import multiprocessing
import os

import cv2
import numpy as np

from benchmarks.synthetic import leaves
from cbir.jobs.demo import another_view


def name(number):
    return f"filler/{number // 1000:03}/{number}.jpg"


def source(number):
    """The earlier image that this one is a view of, or None."""
    rng = np.random.default_rng([1, number])
    return int(5 * rng.integers(number // 5 + 1) + rng.integers(4)) if number % 5 == 4 else None


def _write(folder, number):
    cv2.setNumThreads(1)
    original = source(number)
    pixels = leaves([2, number if original is None else original], 500, 375, grain=2.8)
    if original is not None:
        pixels = another_view(pixels, np.random.default_rng([3, number]))[0]
    draft = folder / f".{os.getpid()}.jpg"
    cv2.imwrite(str(draft), pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])
    (folder / name(number)).parent.mkdir(parents=True, exist_ok=True)
    draft.replace(folder / name(number))


def fill(folder, numbers):
    """Write those that are not there yet."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [(folder, number) for number in numbers if not (folder / name(number)).exists()]
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.starmap(_write, missing, chunksize=100)
