"""Find every picture of an object in a large collection of images.

    collection = cbir.build("photos/", "photos.cbir")
    collection = cbir.open("photos.cbir")
    for hit in collection.search("query.jpg", box=(10, 20, 400, 300), top=5):
        print(hit.path, hit.match, hit.region)

Its public names are listed in `__init__.pyi`, and loaded when first used. The subpackages
`extractor`, `vocabulary`, `words`, `vectors`, `spatial` and `graph` are the algorithms: arrays in,
arrays out.
"""

import os

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# Python started inside a clone imports this folder rather than the installed package, and
# there the subpackages lie beside it.
_parent = os.path.dirname(__path__[0])
if os.path.exists(os.path.join(_parent, "jobs", "collection.py")):
    __path__.append(_parent)
