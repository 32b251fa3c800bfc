import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from benchmarks.synthetic import leaves
from cbir.storage.pictures import BadImageError, NotAnImageError, decode

COLOUR = Image.fromarray(leaves(0, 401, 301))
GREY = np.asarray(COLOUR.convert("L"))


def encoded(image, kind, **how):
    image.save(file := io.BytesIO(), kind, **how)
    file.seek(0)
    return file


def decoded(file, scale=1):
    return decode(file, lambda width, height: scale)


def likeness(picture):
    grey = np.asarray(picture.pixels.convert("L"))
    expected = Image.fromarray(GREY).resize(picture.pixels.size, Image.Resampling.BOX)
    return np.corrcoef(grey.ravel(), np.ravel(expected))[0, 1] * min(1, grey.std() / 30)


def ink(colour):
    alpha = GREY if colour else 255 - GREY
    return Image.fromarray(np.dstack([np.full((*GREY.shape, 3), colour, np.uint8), alpha]))


FORMS = {
    **{kind: (COLOUR, kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "PPM")},
    "JPEG 2000": (COLOUR, "JPEG2000"),
    "CMYK": (COLOUR.convert("CMYK"), "JPEG"),
    "Lab": (COLOUR.convert("LAB"), "TIFF"),
    "palette": (COLOUR.convert("P", palette=Image.Palette.ADAPTIVE), "PNG"),
    "16 bits": (Image.fromarray(GREY.astype(np.uint16) * 257), "PNG"),
    "12 bits in 16": (Image.fromarray(GREY.astype(np.uint16) * 16), "TIFF"),
    "signed": (Image.fromarray(GREY.astype(np.int32) * 999 - 70_000), "TIFF"),
    "float": (Image.fromarray(np.where(GREY == 0, np.nan, GREY / 255).astype(np.float32)), "TIFF"),
    "black ink in alpha": (ink(0), "PNG"),
    "white ink in alpha": (ink(255), "PNG"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_shows_the_same_picture(form):
    picture = decoded(encoded(*FORMS[form]))
    assert picture.size == (401, 301)
    assert likeness(picture) > 0.97
    assert max(Image.open(io.BytesIO(picture.thumbnail())).size) == 256


def test_twelve_bit_colour_keeps_its_contrast():
    tifffile.imwrite(file := io.BytesIO(), np.asarray(COLOUR).astype(np.uint16) * 16)
    file.seek(0)
    assert likeness(decoded(file)) > 0.97


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_upright_whatever_its_orientation(kind, orientation):
    stored, exif = COLOUR.copy(), Image.Exif()
    stored.getexif()[0x112] = {6: 8, 8: 6}.get(orientation, orientation)
    exif[0x112] = orientation
    file = encoded(ImageOps.exif_transpose(stored), kind, exif=exif, speed=10)
    picture = decoded(file, 0.5)
    assert (picture.size, picture.orientation) == ((401, 301), orientation)
    assert likeness(picture) > 0.85


@pytest.mark.parametrize(
    ("kind", "how"), [("JPEG", {}), ("JPEG2000", {}), ("JPEG2000", {"num_resolutions": 2})]
)
def test_a_large_picture_is_reduced_while_it_is_decoded(kind, how, monkeypatch):
    if not how:
        monkeypatch.delattr(Image.Image, "reduce")
    picture = decoded(encoded(COLOUR, kind, **how), 0.25)
    assert (picture.size, picture.pixels.size) == ((401, 301), (101, 76))
    assert likeness(picture) > 0.8


@pytest.mark.parametrize("as_children", [False, True])
def test_a_pyramid_gives_its_smallest_level_that_serves(as_children):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for level in range(4):
            pixels = np.full((512 >> level, 1024 >> level), level, np.uint8)
            children = 3 if as_children and not level else None
            writer.write(pixels, tile=(64, 64), subfiletype=min(level, 1), subifds=children)
    file.seek(0)
    picture = decoded(file, 0.25)
    assert (picture.size, picture.pixels.getpixel((0, 0))) == ((1024, 512), 2)
    assert not picture.has_more_frames


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "MPO", "PNG"])
def test_a_file_of_several_frames_counts_by_its_first(kind):
    picture = decoded(encoded(COLOUR, kind, save_all=True, append_images=[COLOUR.rotate(180)]))
    assert picture.has_more_frames
    assert likeness(picture) > 0.97


@pytest.mark.parametrize("side", [23_000, 100_000])
def test_too_many_pixels_are_refused_by_the_header_alone(side):
    data = bytearray(encoded(COLOUR, "PNG").read())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(BadImageError, match="limit of 500 megapixels"):
        decoded(io.BytesIO(data))


def test_postscript_is_never_handed_to_ghostscript():
    with pytest.raises(NotAnImageError):
        decoded(encoded(COLOUR, "EPS"))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "JPEG2000"])
def test_a_file_cut_short_is_bad_and_raises_nothing_else(kind):
    data = encoded(COLOUR, kind).read()
    for length in np.random.default_rng(0).integers(0, len(data) * 0.9, 6):
        with pytest.raises(BadImageError):
            decoded(io.BytesIO(data[:length]))
