"""Building a workspace.

The `pipeline` runs the `stages` in order, on one `state`. Each stage describes its work as
`tasks`. The other modules, `model` and `edges` are the parts of the larger stages.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
