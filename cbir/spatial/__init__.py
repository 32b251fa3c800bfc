"""Geometry between two images: do they show the same thing, and where?

`verification` takes the `matching` features, makes an `affine_fit`, and refines it to a
`homography`. `area_ratio` is the grouping paper's test. `copies` compares pixels instead.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
