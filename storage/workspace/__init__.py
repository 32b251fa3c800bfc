"""Our side of storage: a workspace, in a folder or a bucket.

The `store` holds `outputs` under their `keys`, and checks their `integrity` when `reading` them.
`publishing` replaces the manifest, one of the `root_files`, under a `lock`. `contents` says
what each output holds.

Its public names are listed in `__init__.pyi`, and loaded when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
