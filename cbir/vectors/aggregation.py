"""From an image's descriptors to its one short vector, by VLAD or as a Fisher vector."""

from collections.abc import Iterable

import numpy as np

from cbir.arrays import Float32Array, UInt8Array
from cbir.options import VladOptions
from cbir.vectors.fisher import Mixture, learn_mixture
from cbir.vectors.vlad import Codebook, KMeans, learn_codebook, normalised

Aggregator = Codebook | Mixture
KINDS: dict[str, type[Aggregator]] = {"vlad": Codebook, "fisher": Mixture}


def learn_aggregator(descriptors: UInt8Array, options: VladOptions, kmeans: KMeans) -> Aggregator:
    learn = learn_mixture if options.kind == "fisher" else learn_codebook
    return learn(descriptors, options, kmeans)


def full_vectors(
    images: Iterable[UInt8Array], model: Aggregator, options: VladOptions
) -> Float32Array:
    """A unit vector, before PCA, for each image's packed descriptors. With none it is zero."""
    blank = model.aggregate(np.empty((0, 64), np.uint8), options)
    vectors = [normalised(model.aggregate(image, options), options) for image in images]
    return np.array(vectors, np.float32).reshape(-1, blank.size)
