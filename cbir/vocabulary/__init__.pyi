from . import kmeans as kmeans
from .projection import Projection as Projection, learn_projection as learn_projection
from .signatures import Residuals as Residuals, Signed as Signed
from .tree import Vocabulary as Vocabulary, grow as grow, tree_shape as tree_shape
