"""Telling a copy of a picture from another photo of the same thing.

Features say how two pictures align. A copy then agrees with its original pixel for pixel, nearly
everywhere; another photo differs wherever depth, perspective or time has moved something.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cbir.jit import Array

_CONTAINED = 0.9  # of one picture must lie in the other: frames of a pan do not
_LEAST_OVERLAP = 0.1
_MOST_SKEW = 0.02
_GRID = (np.mgrid[:50, :50].reshape(2, -1) + 0.5) / 50
_BLOCK = 16  # thumbnail pixels
_BLOCK_AGREES = 0.8  # correlation of its fine detail
_COPY_AGREES = 0.7  # share of the blocks; a caption or sticker may cover the rest

Size = tuple[int, int]  # an image's full width and height


class Small(NamedTuple):
    pixels: Array  # a thumbnail, (height, width, 3) uint8
    size: Size


class Likeness(NamedTuple):
    kind: str
    overlap: float  # the share of the original that the copy shows


SAME_BYTES = Likeness("same bytes", 1.0)
UNEDITED = ("resized", "recompressed")


def frames_agree(one: Size, other: Size, transform: Array) -> bool:
    """Whether `transform`, as in `likeness`, has no skew and puts one frame within the other."""
    linear = transform[:2, :2]
    if abs(linear[:, 0] @ linear[:, 1]) >= 2 * _MOST_SKEW * abs(np.linalg.det(linear)):
        return False
    shares = _shown(one, other, transform), _shown(other, one, np.linalg.inv(transform))
    return max(shares) >= _CONTAINED and min(shares) >= _LEAST_OVERLAP


def likeness(original: Small, copy: Small, transform: Array) -> Likeness | None:
    """How `copy` differs from `original`, or None if it is no copy.

    `transform`, 3×3, takes the original to the copy, in units of each one's longer side.
    """
    if not frames_agree(original.size, copy.size, transform):
        return None
    linear, back = transform[:2, :2], np.linalg.inv(transform)
    scale = abs(np.linalg.det(linear)) ** 0.5
    overlap = _shown(original.size, copy.size, transform)
    # Compare in the frame of whichever thumbnail shows the shared part smaller.
    if scale * max(copy.pixels.shape) >= max(original.pixels.shape):
        agreeing, recoloured = _compare(original, copy, transform)
    else:
        agreeing, recoloured = _compare(copy, original, back)
    if not agreeing:
        return None
    filled = _shown(copy.size, original.size, back)
    kinds = {
        "mirrored": np.linalg.det(linear) < 0,
        "turned": abs(np.arctan2(linear[1, 0], linear[0, 0])) > 0.015,
        "cropped": overlap < 0.96,
        "uncropped": filled < 0.75,
        "captioned": filled < 0.96 or agreeing < 0.97,
        "recoloured": recoloured,
        "resized": copy.size != original.size,
        "recompressed": True,
    }
    return Likeness(next(kind for kind in kinds if kinds[kind]), round(overlap, 2))


def _shown(one: Size, other: Size, transform: Array) -> float:
    """The share of one picture that `transform` puts inside the other."""
    ours, theirs = (np.divide(size, max(size))[:, None] for size in (one, other))
    points = transform[:2, :2] @ (_GRID * ours) + transform[:2, 2:]
    return float(((points >= 0) & (points <= theirs)).all(axis=0).mean())


def _to_pixels(picture: Small) -> Array:
    across, down = np.divide(picture.pixels.shape[1::-1], picture.size) * max(picture.size)
    return np.array([[across, 0, -0.5], [0, down, -0.5], [0, 0, 1]])


def _compare(fixed: Small, moving: Small, transform: Array) -> tuple[float, bool]:
    """The share of textured blocks that agree, or 0 if too few; and whether the colours differ."""
    warp = (_to_pixels(moving) @ transform @ np.linalg.inv(_to_pixels(fixed)))[:2]
    size, back = fixed.pixels.shape[1::-1], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    zoom = abs(np.linalg.det(warp[:, :2])) ** 0.5
    source = cv2.GaussianBlur(moving.pixels, (0, 0), 0.5 * zoom) if zoom > 1.3 else moving.pixels
    warped = cv2.warpAffine(source, warp, size, flags=back, borderMode=cv2.BORDER_REPLICATE)
    covered = cv2.warpAffine(np.ones(source.shape[:2], np.float32), warp, size, flags=back)

    def blocks(values: Array) -> Array:
        grid = max(1, size[0] // _BLOCK), max(1, size[1] // _BLOCK)
        return cv2.resize(values, grid, interpolation=cv2.INTER_AREA)

    def detail(pixels: Array) -> Array:
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
        band: Array = cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 2.5)
        return band

    a, b = detail(fixed.pixels), detail(warped)
    aa, ab, bb = blocks(a * a), blocks(a * b), blocks(b * b)
    inside = blocks(covered) > 0.99
    textured = inside & (np.maximum(aa, bb) > 3)
    agree = textured & (ab > _BLOCK_AGREES * np.sqrt(aa * bb))
    if not _enough(agree, textured):
        return 0.0, False
    shift = abs(blocks(fixed.pixels).astype(int) - blocks(warped))[inside].max(axis=1)
    return float(agree.sum() / textured.sum()), bool(np.median(shift) > 4)


def _enough(agree: Array, textured: Array) -> bool:
    """On a plain picture a caption is much of the texture, so a strip along one side may differ."""
    down, across = (-(-side // 5) for side in agree.shape)
    parts = np.s_[down:], np.s_[:-down], np.s_[:, across:], np.s_[:, :-across]
    return bool(agree.sum() >= max(4, _COPY_AGREES * textured.sum())) or any(
        agree[part].sum() >= max(8, 0.95 * textured[part].sum()) for part in parts
    )
