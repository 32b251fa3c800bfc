"""From descriptors to visual words and binary signatures.

Descriptors go through a `projection`, descend the `tree` that `kmeans` grew to their `nearest`
leaves, and keep `signatures` of what is left over.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
