"""From a grey image to its features: Hessian-affine RootSIFT, or OpenCV's SIFT as a reference."""

from functools import lru_cache
from threading import get_ident

import cv2
import numpy as np

from cbir.arrays import Float32Array, UInt8Array
from cbir.extractor import affine_shape, hessian, patches, sift
from cbir.extractor.features import Features
from cbir.extractor.scale_space import ScaleSpace, scale_space
from cbir.options import ExtractOptions

VERSION = 1  # raise it with any change to the features: old ones cannot answer new queries

_BLOCK = 128  # keypoints described together: their patches fit the processor's cache
_SMALL, _MOST_ZOOM = 0.35, 4.0  # images under this share of the working size are enlarged to it
_FULL_CONTRAST = 0.15  # the threshold falls in images whose grey levels deviate less than this
_LEAST_CONTRAST = 0.02  # but not for ever, or noise on a blank page would become features

# Each patch's side in samples of gradient, and their spacing in sigmas.
_SHAPE_SIDE, _SHAPE_SPACING = 9, 1.5
_ANGLE_SIDE, _ANGLE_SPACING = 11, 0.9
_SIFT_SIDE, _SIFT_SPACING = 18, 0.75
_CELL_WIDTH = 3.0  # sigmas
_PATCH_BLUR = 0.6  # sigmas: patches sharper than the detection tell more apart
_SHAPE_WINDOW = patches.gaussian_window(_SHAPE_SIDE, 4.0)
_ANGLE_WINDOW = patches.gaussian_window(_ANGLE_SIDE, 2.2)
_CELL_WEIGHTS = sift.cell_weights(_SIFT_SIDE, _SIFT_SIDE * _SIFT_SPACING / _CELL_WIDTH)


def working_scale(width: float, height: float, options: ExtractOptions) -> float:
    """The factor by which an image is resized before extraction.

    The area is capped rather than the side, or a panorama would become a sliver. Small images
    are enlarged, since the detector sees nothing under about five pixels across.
    """
    side = float(width * height) ** 0.5
    return float(min(options.size / side, np.clip(_SMALL * options.size / side, 1, _MOST_ZOOM)))


def box_scale(width: float, height: float, image_scale: float, options: ExtractOptions) -> float:
    """The factor for a box in an image: the image's own, or more if that leaves the box small."""
    return image_scale * max(1, working_scale(width * image_scale, height * image_scale, options))


def extract(grey: UInt8Array, options: ExtractOptions) -> Features:
    """The features of `grey`, (height, width) uint8, which is already at its working size."""
    if options.detector == "opencv-sift":
        return _opencv_sift(grey, options)
    space = scale_space(grey)
    contrast = np.clip(cv2.meanStdDev(grey)[1].item() / 255, _LEAST_CONTRAST, _FULL_CONTRAST)
    keypoints = hessian.detect(space, options.threshold * (contrast / _FULL_CONTRAST) ** 2)
    return describe(space, hessian.strongest(keypoints, options.features), options.upright)


def describe(space: ScaleSpace, keypoints: hessian.Keypoints, upright: bool) -> Features:
    """Give each keypoint its affine shape, its orientation and its descriptor."""
    count = len(keypoints.x)
    descriptors = np.empty((count, sift.PACKED_BYTES), np.uint8)
    angles = np.empty(count, np.float32)
    all_sites = patches.locate(space, keypoints, _PATCH_BLUR)
    for start in range(0, count, _BLOCK):
        span = slice(start, start + _BLOCK)
        sites = all_sites.block(span)
        shapes = _adapted_shapes(space, sites)
        if upright:
            affine_shape.turn(shapes, affine_shape.upright_angles(shapes))
        else:
            gradients = _gradients(space, sites, shapes, _ANGLE_SIDE, _ANGLE_SPACING)
            affine_shape.turn(shapes, affine_shape.dominant_angles(*gradients, _ANGLE_WINDOW))
        gradients = _gradients(space, sites, shapes, _SIFT_SIDE, _SIFT_SPACING)
        sift.pack_rootsift(sift.histograms(*gradients, _CELL_WEIGHTS), descriptors[span])
        angles[span] = np.arctan2(shapes[2], shapes[0])
    frames = np.column_stack([keypoints.x + 0.5, keypoints.y + 0.5, keypoints.sigma, angles])
    return Features(frames, descriptors)


def _adapted_shapes(space: ScaleSpace, sites: patches.Sites) -> Float32Array:
    """One round of adaptation. A second makes shapes less repeatable in ordinary photos."""
    shapes = np.zeros((4, sites.place.shape[1]), np.float32)
    shapes[0] = shapes[3] = 1
    patch = _scratch(0, _SHAPE_SIDE + 2, shapes.shape[1])
    patches.sample(space, sites, shapes, _SHAPE_SPACING, patch)
    affine_shape.adapt(patch, _SHAPE_WINDOW, shapes)
    return shapes


def _gradients(
    space: ScaleSpace, sites: patches.Sites, shapes: Float32Array, side: int, spacing: float
) -> tuple[Float32Array, Float32Array]:
    n = shapes.shape[1]
    patch, magnitude, turns = _scratch(0, side + 2, n), _scratch(1, side, n), _scratch(2, side, n)
    patches.sample(space, sites, shapes, spacing, patch)
    patches.polar_gradients(patch, magnitude, turns)
    return magnitude, turns


def _scratch(slot: int, side: int, n: int) -> Float32Array:
    return _buffers(get_ident())[slot, : side * side * n].reshape(side, side, n)


@lru_cache(maxsize=64)
def _buffers(thread: int) -> Float32Array:
    return np.empty((3, (_SIFT_SIDE + 2) ** 2 * _BLOCK), np.float32)


def _opencv_sift(grey: UInt8Array, options: ExtractOptions) -> Features:
    detector = cv2.SIFT.create(nfeatures=options.features)
    if options.upright:
        places = sorted({(*k.pt, k.size, k.octave) for k in detector.detect(grey)})
        chosen = [cv2.KeyPoint(x, y, size, 0, 0, int(octave)) for x, y, size, octave in places]
        keypoints, raw = detector.compute(grey, chosen) if chosen else ((), None)
    else:
        keypoints, raw = detector.detectAndCompute(grey, None)
    # OpenCV doubles the image first, which leaves its positions a quarter of a pixel too far on.
    rows = [(k.pt[0] + 0.25, k.pt[1] + 0.25, k.size / 2, np.radians(k.angle)) for k in keypoints]
    descriptors = np.empty((len(rows), sift.PACKED_BYTES), np.uint8)
    if raw is not None:
        sift.pack_rootsift(np.ascontiguousarray(raw.T), descriptors)
    return Features(np.array(rows, np.float32).reshape(-1, 4), descriptors)
