from . import pictures as pictures
from .fetching import fetch as fetch
from .listing import Listing as Listing, list_images as list_images, locate as locate
from .tables import read_toml as read_toml
