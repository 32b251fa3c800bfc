"""The user's side of storage, which is only ever read: folders, buckets, lists and image files.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
