"""Y: the time that OpenCV's default SIFT needs just to decode and extract some images."""

import multiprocessing
import time

import cv2


def sift_seconds(path):
    cv2.setNumThreads(1)
    start = time.perf_counter()
    cv2.SIFT.create().detectAndCompute(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), None)
    return time.perf_counter() - start


def yardstick(paths, processes=None):
    """Wall time in one single-threaded process a core, their start-up aside."""
    with multiprocessing.get_context("spawn").Pool(processes or cv2.getNumberOfCPUs()) as pool:
        pool.map(sift_seconds, paths[:8], chunksize=1)
        start = time.perf_counter()
        pool.map(sift_seconds, paths, chunksize=4)
        return time.perf_counter() - start
