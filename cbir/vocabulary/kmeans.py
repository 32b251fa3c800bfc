"""Lloyd's k-means, for the many small cells of the vocabulary tree, and for small collections."""

import numpy as np

from cbir.arrays import Float32Array, Int32Array, Int64Array
from cbir.jit import kernel
from cbir.vocabulary.nearest import nearest

_ROUNDS = 5


def kmeans(
    points: Float32Array, count: int, rng: np.random.Generator
) -> tuple[Float32Array, Int64Array]:
    """At most `count` centres, none of them empty, and each point's centre."""
    centres = points[rng.choice(len(points), min(count, len(points)), replace=False)]
    for _ in range(_ROUNDS):
        labels = nearest(points, centres)
        sizes = np.bincount(labels, minlength=len(centres))
        used = sizes > 0
        centres = (sums(points, labels, len(centres))[used] / sizes[used, None]).astype(np.float32)
    return centres, (np.cumsum(used) - 1)[labels]


@kernel
def sums(points: Float32Array, labels: Int32Array, count: int) -> Float32Array:
    """The sum of the points of each label: (count, dimensions)."""
    out = np.zeros((count, points.shape[1]), np.float32)
    for i in range(len(points)):
        source, target = points[i], out[labels[i]]
        for d in range(len(source)):
            target[d] += source[d]
    return out
