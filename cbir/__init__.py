"""Find every picture of an object in a large collection of images.

    collection = cbir.build("photos/", "photos.cbir")
    collection = cbir.open("photos.cbir")
    for hit in collection.search("query.jpg", box=(10, 20, 400, 300), top=5):
        print(hit.path, hit.match, hit.region)

The modules directly in this package are the algorithms: arrays in, arrays out.
"""

import os
from importlib import import_module

TYPE_CHECKING = False  # importing `typing` would slow `cbir --help`
if TYPE_CHECKING:
    from cbir.errors import CbirError, UsageError
    from cbir.jobs.building import build
    from cbir.jobs.collection import Collection, open
    from cbir.jobs.results import Hit, Results

__version__ = "0.1.0"
__all__ = ["CbirError", "Collection", "Hit", "Results", "UsageError", "build", "open"]

_HOMES = {
    "CbirError": "errors",
    "UsageError": "errors",
    "build": "jobs.building",
    "Collection": "jobs.collection",
    "open": "jobs.collection",
    "Hit": "jobs.results",
    "Results": "jobs.results",
}

# Python started inside a clone imports this folder rather than the installed package, and
# there the subpackages lie beside it.
_parent = os.path.dirname(__path__[0])
if os.path.exists(os.path.join(_parent, "jobs", "building.py")):
    __path__.append(_parent)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'cbir' has no attribute {name!r}")
    return getattr(import_module(f"cbir.{_HOMES[name]}"), name)
