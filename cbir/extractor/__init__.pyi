from .extraction import (
    VERSION as VERSION,
    box_scale as box_scale,
    extract as extract,
    working_scale as working_scale,
)
from .features import Features as Features
from .sift import unpack as unpack
