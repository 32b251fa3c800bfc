"""A small collection to try things on: views of the sample photos that installed packages ship."""

from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cbir.arrays import FloatArray, UInt8Array

_SAMPLES = (
    *(("skimage", f"data/{name}") for name in ("astronaut.png", "coffee.png", "chelsea.png")),
    *(("skimage", f"data/{name}") for name in ("rocket.jpg", "camera.png", "motorcycle_left.png")),
    *(("sklearn", f"datasets/images/{name}") for name in ("china.jpg", "flower.jpg")),
)
_VIEWS = 6


def make_demo(folder: Path) -> None:
    """Write each photo and some views of it, unless they are there already."""
    for number, (package, name) in enumerate(_SAMPLES):
        with (files(package) / name).open("rb") as file:
            photo = np.asarray(Image.open(file).convert("RGB"))
        rng, subject = np.random.default_rng(number), Path(name).stem.removesuffix("_left")
        (folder / subject).mkdir(parents=True, exist_ok=True)
        for view in range(_VIEWS + 1):
            pixels = another_view(photo, rng)[0] if view else photo
            path = folder / subject / (f"view-{view}.jpg" if view else "original.jpg")
            if not path.exists():
                Image.fromarray(pixels).save(path, quality=90)


def another_view(photo: UInt8Array, rng: np.random.Generator) -> tuple[UInt8Array, FloatArray]:
    """Part of a photo, turned, seen at a slant and lit differently; and the homography to it."""
    height, width = photo.shape[:2]
    size = np.array([width, height])
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    angle, zoom = rng.uniform(-0.35, 0.35), rng.uniform(0.6, 0.8)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    quad = ((square + rng.uniform(-0.07, 0.07, (4, 2))) * size * zoom) @ turn
    quad += size * rng.uniform(0.42, 0.58, 2)
    frame = (square + 0.5) * size
    transform = cv2.getPerspectiveTransform(quad.astype(np.float32), frame.astype(np.float32))
    view = cv2.warpPerspective(photo, transform, (width, height), flags=cv2.INTER_CUBIC)
    return (255 * (view / 255) ** rng.uniform(0.75, 1.3)).astype(np.uint8), np.asarray(
        transform, float
    )
