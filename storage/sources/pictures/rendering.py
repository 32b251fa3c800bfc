"""From pixels as they are stored to the picture that a viewer shows."""

from math import ceil

import numpy as np
from PIL import Image, ImageStat

from cbir.storage.sources.pictures.orientation import upright
from cbir.storage.sources.pictures.picture import Picture
from cbir.storage.sources.pictures.raster import Raster
from cbir.storage.sources.pictures.samples import Samples

_BAND_PIXELS = 250_000  # converted at a time, so that no second full-size copy is made
# What is visible counts as white ink if its grey is this bright on average, and varies this little.
_WHITE_MEAN, _WHITE_DEVIATION = 240, 16


def render(raster: Raster, wanted: float) -> Picture:
    """Reduced by a whole number, to no less than `wanted` times the stored size."""
    layout, stored = raster.layout, raster.pixels
    remaining = wanted * max(layout.stored_size) / max(stored.size)
    pixels = _reduced(stored, max(1, int(1 / remaining)))
    if pixels.mode in ("LA", "RGBA"):
        pixels = _flattened(pixels)
    if layout.stretch != (1, 1):
        pixels = pixels.resize(layout.stretched(pixels.size), Image.Resampling.BICUBIC)
    if not raster.is_upright:
        pixels = upright(pixels, layout.orientation)
    return Picture(pixels, layout.size, layout.orientation, raster.has_more_frames, raster.is_sheet)


def _reduced(stored: Image.Image | Samples, divisor: int) -> Image.Image:
    """In mode L, LA, RGB or RGBA, with each side divided by `divisor`."""
    if isinstance(stored, Image.Image):
        stored.load()
        if stored.mode in ("I", "F") or stored.mode.startswith("I;16"):
            stored = Samples.of(np.asarray(stored))
        elif stored.mode == _shown_mode(stored) and not stored.has_transparency_data:
            return stored.reduce(divisor) if divisor > 1 else stored
    width, height = stored.size
    rows = divisor * ceil(_BAND_PIXELS / width / divisor)
    mode = _shown_mode(stored.crop((0, 0, 1, 1)))
    result = Image.new(mode, (ceil(width / divisor), ceil(height / divisor)))
    for top in range(0, height, rows):
        band = stored.crop((0, top, width, min(top + rows, height)))
        result.paste(band.convert(mode).reduce(divisor), (0, top // divisor))
    return result


def _shown_mode(image: Image.Image) -> str:
    colours = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    return colours + "A" if image.has_transparency_data else colours


def _flattened(image: Image.Image) -> Image.Image:
    """Lay an image on white, or on black if it is itself white."""
    alpha = image.getchannel("A")
    seen = ImageStat.Stat(image.convert("L"), alpha)
    white_ink = seen.count[0] and seen.mean[0] > _WHITE_MEAN and seen.stddev[0] < _WHITE_DEVIATION
    ground = Image.new(image.mode.removesuffix("A"), image.size, "black" if white_ink else "white")
    ground.paste(image, mask=alpha)
    return ground
