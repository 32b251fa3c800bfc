from .box import Box as Box
from .pipeline import search as search
from .query import Query as Query
from .results import Hit as Hit, Results as Results
