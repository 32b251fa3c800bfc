"""Marks as publishers and cameras put them on photos. Each takes an image and returns it marked."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.synthetic import leaves


def _lettering(size, at, anchor, text, height, opacity, outline=0):
    layer = Image.new("RGBA", size, (255, 255, 255, 0))
    ImageDraw.Draw(layer).text(
        at,
        text,
        (255, 255, 255, opacity),
        ImageFont.load_default(height),
        anchor,
        stroke_width=outline,
        stroke_fill=(0, 0, 0, opacity),
    )
    return layer


def _under(layer, image):
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def _centre(image):
    return image.width / 2, image.height / 2


def middle(image):
    """Two lines of bold lettering across the middle, in proportion to the width."""
    text, height = "Harbour Light\nArchive 1862", image.width // 8
    return _under(_lettering(image.size, _centre(image), "mm", text, height, 230, 2), image)


def translucent(image):
    """One faint word, which shows only where the photo is dark and plain."""
    height = image.width // 7
    return _under(_lettering(image.size, _centre(image), "mm", "SAMPLE 38", height, 110), image)


def diagonal(image):
    height = min(image.size) // 7
    layer = _lettering(image.size, _centre(image), "mm", "Do not copy 562", height, 190, 1)
    return _under(layer.rotate(30, Image.Resampling.BICUBIC), image)


def tiled(image):
    """A slanted name, repeated over the whole photo."""
    tile = _lettering((190, 130), (95, 65), "mm", "Quayfoto", 36, 170, 1)
    tile, layer = tile.rotate(25, Image.Resampling.BICUBIC), Image.new("RGBA", image.size)
    for x in range(0, image.width, tile.width):
        for y in range(0, image.height, tile.height):
            layer.paste(tile, (x, y))
    return _under(layer, image)


def logo(image):
    """An opaque emblem at the top right, in proportion to the shorter side."""
    side, marked = min(image.size) // 4, image.convert("RGB")
    emblem = Image.fromarray(leaves(700, 120, 120)).resize((side, side))
    marked.paste(emblem, (image.width - side - 12, 12))
    return marked


def date_stamp(image):
    """At the bottom right, in a fixed size. The time differs from photo to photo."""
    minutes = int(np.asarray(image).sum()) % 1440
    text, at = f"2011/08/24 {minutes // 60:02}:{minutes % 60:02}", np.subtract(image.size, 16)
    return _under(_lettering(image.size, tuple(at), "rs", text, 34, 255, 2), image)


def frame(image):
    """An ornate border that is stretched to fit, and takes about half of the features."""
    framed = Image.fromarray(leaves(701, 640, 480)).resize(image.size)
    x, y = image.width // 8, image.height // 8
    framed.paste(image.resize((image.width - 2 * x, image.height - 2 * y)), (x, y))
    return framed


MARKS = {
    mark.__name__: mark for mark in (middle, translucent, diagonal, tiled, logo, date_stamp, frame)
}
