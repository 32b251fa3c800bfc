from . import (
    fisher as fisher,
    object_bank as object_bank,
    pca as pca,
    pq as pq,
    reciprocal as reciprocal,
    vlad as vlad,
)
from .aggregation import full_vectors as full_vectors, learn_aggregator as learn_aggregator
