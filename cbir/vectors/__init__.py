"""Ranking images by one short vector each.

`vlad` or `fisher` makes it, `pca` shortens it and `pq` codes it. `object_bank` and `reciprocal`
re-rank the best.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
