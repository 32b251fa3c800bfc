from .errors import CbirError as CbirError, UsageError as UsageError
from .jobs.build.pipeline import build as build
from .jobs.collection import Collection as Collection, open as open
from .jobs.search.results import Hit as Hit, Results as Results

__version__: str
