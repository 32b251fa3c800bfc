"""OpenCV's RootSIFT with the `asmk` package: 65,536 words, binary codes, five words a feature.

The package finds nearest words exactly, which for training and indexing would take an hour. There
FAISS's HNSW stands in, which flatters its times. Queries are the package's own.
"""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import faiss
import numpy as np
from asmk import ASMKMethod
from common import FOLDER, PATHS, finish, run_queries, timing

WORDS = min(65_536, 40 * len(PATHS))
SETTINGS = {
    "index": {"gpu_id": None},
    "train_codebook": {"codebook": {"size": WORDS}},
    "build_ivf": {
        "kernel": {"binary": True},
        "ivf": {"use_idf": True},
        "quantize": {"multiple_assignment": 1},
        "aggregate": {},
    },
    "query_ivf": {
        "quantize": {"multiple_assignment": 5},
        "aggregate": {},
        "search": {"topk": None},
        "similarity": {"similarity_threshold": 0.0, "alpha": 3.0},
    },
}


def rootsift(path, box=None):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    grey = grey[box[1] : box[3], box[0] : box[2]] if box else grey
    raw = cv2.SIFT.create().detectAndCompute(grey, None)[1]
    return np.zeros((1, 128), "f4") if raw is None else np.sqrt(raw / raw.sum(1, keepdims=True))


def search(path, box):
    descriptors = rootsift(path, box)
    return method.query_ivf(descriptors, np.zeros(len(descriptors), int))[2][0]


with timing("extract"), ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:
    images = list(pool.map(rootsift, PATHS))
descriptors, ids = np.concatenate(images), np.arange(len(images)).repeat([*map(len, images)])
del images
with timing("train"):
    clustering = faiss.Clustering(128, WORDS)
    clustering.niter, clustering.max_points_per_centroid = 5, 16
    clustering.train(descriptors, faiss.IndexHNSWFlat(128, 16))
    centres = faiss.vector_to_array(clustering.centroids).reshape(WORDS, 128)
    state = {"type": "Codebook", "params": {"size": WORDS}, "state": {"centroids": centres}}
    (codebook := FOLDER / "codebook.pickle").write_bytes(pickle.dumps(state))
with timing("index"):
    method = ASMKMethod.initialize_untrained(SETTINGS).train_codebook(None, cache_path=codebook)
    (inverted := FOLDER / "inverted.pickle").unlink(missing_ok=True)
    exact, method.codebook.search_index = method.codebook.search_index, faiss.IndexHNSWFlat(128, 16)
    method.codebook.search_index.hnsw.efSearch = 32
    method.codebook.search_index.add(centres)
    method = method.build_ivf(descriptors, ids, cache_path=inverted)
    method.codebook.search_index = exact
run_queries("OpenCV SIFT and `asmk`", search)
finish(codebook, inverted)
