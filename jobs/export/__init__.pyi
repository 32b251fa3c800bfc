from . import sheets as sheets
from .registry import EXPORTS as EXPORTS, export as export
