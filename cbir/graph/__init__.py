"""The whole collection as a graph of verified `edges`, and what follows from it.

`edge_finding` makes the edges. `overlay_finding` finds the watermarks and frames that some rest
on. `diffusion` follows a query along the others, `grouping` sorts images into scenes, and
`pairing` chooses pairs for reconstruction.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
