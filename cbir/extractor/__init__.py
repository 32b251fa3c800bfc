"""From grey pixels to local features: Hessian-affine RootSIFT.

`extraction` runs the steps: `scale_space`, `hessian` to detect, `affine_shape` to adapt, and
`sift` to describe the `patches`.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
