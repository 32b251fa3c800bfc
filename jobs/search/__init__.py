"""Searching a collection.

A `query_image` and a `box` become a `query`. The `pipeline` ranks by one of the `methods`,
verifies the best and follows the graph, and gives `results`.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
