"""Generated pictures, for tests and benchmarks."""

import io

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps


def leaves(seed, width=400, height=300, grain=1):
    """A dead-leaves texture: as rich in features as a photo, and like no other seed's."""
    rng = np.random.default_rng(seed)
    canvas = np.full((height, width, 3), 128, np.uint8)
    count = width * height // round(110 * grain**2)
    radii = np.sort(4 * grain / rng.uniform(0.004, 1, count) ** 0.5)[::-1]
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


def invoice(total):
    """Always the same, but for the text of its total."""
    image, words = Image.new("RGB", (480, 360), "white"), lexicon(0, 40).reshape(10, 4)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(14)
    pen.text((30, 15), "INVOICE", "black", ImageFont.load_default(28))
    for row, line in enumerate(words):
        pen.text((30, 60 + 24 * row), " ".join(line), "black", font)
        pen.text((380, 60 + 24 * row), f"{row * 37.3 + 9:.2f}", "black", font)
    pen.text((320, 320), f"Total {total}", "black", font)
    return image


def sky(seed, size=(320, 240)):
    """Clouds too smooth to have a feature, with a sensor's grain."""
    rng = np.random.default_rng(seed)
    clouds = cv2.resize(rng.uniform(0, 0.6, (4, 5)), size, interpolation=cv2.INTER_CUBIC)[..., None]
    pixels = clouds * 255 + (1 - clouds) * (80, 130, 200) + rng.normal(0, 1.5, clouds.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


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


def watermarked(image):
    """With half-transparent lettering at the bottom right, in proportion to the image."""
    size = max(image.size) // 16
    layer = Image.new("RGBA", image.size)
    ImageDraw.Draw(layer).text(
        (image.width - size // 2, image.height - size // 2),
        "(c) Quay & Jetty 2019",
        (255, 255, 255, 220),
        ImageFont.load_default(size),
        "rs",
        stroke_width=max(1, size // 16),
        stroke_fill=(0, 0, 0, 220),
    )
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def collage(*images):
    height = min(image.height for image in images)
    parts = [i.convert("RGB").resize((i.width * height // i.height, height)) for i in images]
    return Image.fromarray(np.hstack(parts))


def near_copy(image, seed):
    """As the next frame of a video would be: slightly moved, and with noise of its own."""
    rng = np.random.default_rng(seed)
    box = np.array([0, 0, *image.size]) + rng.uniform(0, 0.02, 4) * np.tile(image.size, 2) * (
        1,
        1,
        -1,
        -1,
    )
    pixels = np.asarray(image.convert("RGB").resize(image.size, box=tuple(box.tolist())))
    return Image.fromarray((pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8))


def walk(frames, step=40, width=320):
    """Frames along a strip whose end is its start, seen smaller and smaller on the way round."""
    strip = np.hstack([leaves(9000 + n, step * 10, 320) for n in range(frames // 10)])
    strip = np.hstack([strip, strip[:, : 2 * width]])
    for number in range(frames):
        height = 240 + 80 * number // frames
        window = strip[:height, number * step : number * step + height * 4 // 3]
        yield cv2.resize(window, (width, 240), interpolation=cv2.INTER_AREA)


def _captioned(image):
    result, size = image.copy(), image.height // 12
    pen = ImageDraw.Draw(result)
    pen.rectangle((0, image.height - 1.5 * size, image.width, image.height), "white")
    pen.text(
        (size, image.height - 1.3 * size), "Seen on Tuesday", "black", ImageFont.load_default(size)
    )
    return result


def _recompressed(image):
    image.save(file := io.BytesIO(), "JPEG", quality=25)
    return Image.open(file)


# Each takes an RGB image, and is named for the kind of copy that it makes.
EDITS = {
    "resized": lambda image: image.resize((image.width // 2, image.height // 2)),
    "recompressed": _recompressed,
    "cropped": lambda i: i.crop(
        (i.width // 5, i.height // 8, i.width * 9 // 10, i.height * 7 // 8)
    ),
    "turned": lambda image: image.rotate(90, expand=True),
    "mirrored": ImageOps.mirror,
    "captioned": _captioned,
    "recoloured": lambda image: ImageOps.colorize(image.convert("L"), "#201000", "#fff0c8"),
}
