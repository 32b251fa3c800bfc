from . import grouping as grouping
from .diffusion import DiffusionOptions as DiffusionOptions, diffuse as diffuse
from .edges import Adjacency as Adjacency, Edges as Edges, adjacency as adjacency
from .overlay_finding import find_overlays as find_overlays
from .overlays import OverlayOptions as OverlayOptions, Overlays as Overlays
from .pairing import choose_pairs as choose_pairs
