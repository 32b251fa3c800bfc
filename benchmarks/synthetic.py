"""Generated pictures, for tests and benchmarks."""

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont


def leaves(seed, width=400, height=300):
    """A dead-leaves texture: as rich in features as a photo, and like no other seed's."""
    rng = np.random.default_rng(seed)
    canvas = np.full((height, width, 3), 128, np.uint8)
    count = width * height // 110
    radii = np.sort(4 / rng.uniform(0.004, 1, count) ** 0.5)[::-1]
    centres = rng.uniform(0, (width, height), (count, 1, 2))
    polygons = (centres + rng.normal(size=(count, 4, 2)) * radii[:, None, None]).astype(np.int32)
    for polygon, colour in zip(polygons, rng.integers(0, 256, (count, 3)).tolist(), strict=True):
        cv2.fillPoly(canvas, [polygon], colour, cv2.LINE_AA)
    return canvas


def pasted(background, picture, x, y):
    result = background.copy()
    result[y : y + picture.shape[0], x : x + picture.shape[1]] = picture
    return result


def page(seed, lexicon, size=22):
    """A page of words drawn at random from `lexicon`."""
    rng, font = np.random.default_rng(seed), ImageFont.load_default(size)
    image = Image.new("RGB", (600, 800), (245, 245, 240))
    for top in range(40, 750, round(size * 1.4)):
        line = " ".join(rng.choice(lexicon, 7))
        ImageDraw.Draw(image).text((30, top), line, "black", font)
    return np.asarray(image)


def lexicon(seed, count):
    rng, letters = np.random.default_rng(seed), list("eeettaaooiinnsshrdlcumwfgypbvk")
    return np.array(["".join(rng.choice(letters, rng.integers(2, 10))) for _ in range(count)])


def colour_chart(patch=26):
    """24 squares on black, with a ruler and lettering as real charts have."""
    rng = np.random.default_rng(24)
    chart = np.full((5 * patch + 14, 6 * patch + 12, 3), 20, np.uint8)
    for row, column in np.ndindex(4, 6):
        top, left = 8 + row * patch, 8 + column * patch
        chart[top : top + patch - 5, left : left + patch - 5] = rng.integers(40, 256, 3)
    chart[-8:-3, 8:-8:6] = 255
    cv2.putText(chart, "Colour 24 / No. 1957", (8, 4 * patch + 20), 0, 0.42, (255, 255, 255), 1)
    return chart
