import io
import re
import struct
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps

from benchmarks.synthetic import leaves
from cbir.storage.sources import extensions
from cbir.storage.sources.pictures import BadImageError, NotAnImageError, decode, from_pillow

pytestmark = pytest.mark.filterwarnings("error")

COLOUR = Image.fromarray(leaves(0, 401, 301))
RGB, GREY = np.asarray(COLOUR), np.asarray(COLOUR.convert("L"))
RGB_12, GREY_16 = RGB.astype("u2") * 16, GREY.astype("u2") * 257
OPAQUE = np.full_like(GREY_16, 65535)
BILEVEL = Image.fromarray(GREY > 128)
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}


def encoded(image, kind, **how):
    if kind == "HEIF":
        exif = how.get("exif", Image.Exif()).tobytes()
        heif = pillow_heif.from_bytes(image.mode, image.size, image.tobytes())
        heif.save(file := io.BytesIO(), exif=exif, enc_params={"preset": "ultrafast"})
    else:
        image.save(file := io.BytesIO(), kind, **({"speed": 10} if kind == "AVIF" else {}) | how)
    return file.getvalue()


def tiff(values, **how):
    tifffile.imwrite(file := io.BytesIO(), values, metadata=None, **how)
    return file.getvalue()


def tiff_of(*directories):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for values, how in directories:
            writer.write(values, metadata=None, **how)
    return file.getvalue()


def pnm(kind, maximum, body):
    return b"%b\n# a comment\n\n401 301 # another\n%b" % (kind, maximum) + body


def written(values):
    return " ".join(map(str, values.ravel())).encode()


def png_with(kind, body, wrong_checksum=False):
    data, checksum = encoded(COLOUR, "PNG"), zlib.crc32(kind + body) ^ wrong_checksum
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)
    return data[:33] + chunk + data[33:]


def jpeg_with(marker, body):
    segment = bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body
    return b"\xff\xd8" + segment + encoded(COLOUR, "JPEG")[2:]


def psd():
    header = b"8BPS" + struct.pack(">H6xHIIHH", 1, 3, 301, 401, 8, 3)
    return header + bytes(14) + np.moveaxis(RGB, 2, 0).tobytes()


def decoded(data, scale=1):
    return decode(io.BytesIO(data), lambda width, height: scale)


def likeness(picture):
    grey = np.asarray(picture.pixels.convert("L"))
    expected = Image.fromarray(GREY).resize(picture.pixels.size, Image.Resampling.BOX)
    return np.corrcoef(grey.ravel(), np.ravel(expected))[0, 1] * min(1, grey.std() / 30)


def ink(colour):
    alpha = GREY if colour else 255 - GREY
    return np.dstack([np.full((*GREY.shape, 3), colour, np.uint8), alpha])


def with_gaps(values, fill):
    """The darkest pixels give way to a value that marks a gap."""
    return np.where(np.quantile(GREY, 0.02) >= GREY, fill, values.astype("f4"))


def premultiplied():
    alpha = np.broadcast_to(np.linspace(0.3, 1, 401)[:, None], (301, 401, 1))
    colour = (RGB / 255 * 0.3 + 0.7) - (1 - alpha)  # on white, this is a pale form of the picture
    return (np.dstack([colour, alpha]) * 255).round().astype("u1")


NO_DATA_TAG = [(42113, "s", 0, "-9999")]
THUMBNAIL = encoded(COLOUR.rotate(180).reduce(4), "JPEG")
KINDS = "JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "PPM", "JPEG2000", "PCX", "QOI"

# Each of these shows the picture in its true colours.
COLOUR_FORMS = {
    **{kind: lambda kind=kind: encoded(COLOUR, kind) for kind in KINDS},
    "PSD": psd,
    "JPEG, CMYK": lambda: encoded(COLOUR.convert("CMYK"), "JPEG"),
    "JPEG, trailing garbage": lambda: encoded(COLOUR, "JPEG") + bytes(range(256)),
    "JPEG, with a thumbnail": lambda: jpeg_with(0xE1, b"Exif\0\0II*\0\x08\0\0\0\0\0" + THUMBNAIL),
    "JPEG, broken EXIF": lambda: jpeg_with(0xE1, b"Exif\0\0II*\0\x08\0\0\0\x09\0abc"),
    "JPEG, broken index of images": lambda: jpeg_with(0xE2, b"MPF\0II*\0\xff\0\0\0"),
    "JPEG, 12 bits": lambda: imagecodecs.jpeg8_encode(RGB_12, bitspersample=12),
    "JPEG 2000, off the origin": lambda: encoded(
        COLOUR, "JPEG2000", offset=(13, 7), tile_size=(512, 512)
    ),
    "JPEG 2000, odd tiles": lambda: encoded(COLOUR, "JPEG2000", tile_size=(96, 150)),
    "JPEG 2000, bare": lambda: encoded(COLOUR, "JPEG2000", no_jp2=True),
    "JPEG 2000, 12 bits": lambda: imagecodecs.jpeg2k_encode(RGB_12, bitspersample=12),
    "JPEG 2000, 16 bits": lambda: imagecodecs.jpeg2k_encode(RGB.astype("u2") * 257),
    "PNG, palette": lambda: encoded(COLOUR.quantize(), "PNG"),
    "PNG, 16 bits": lambda: imagecodecs.png_encode(RGB.astype("u2") * 257),
    "PNG, wrong checksum of a text": lambda: png_with(b"tEXt", b"a\0b", wrong_checksum=True),
    "PNG, large text": lambda: png_with(b"zTXt", b"a\0\0" + zlib.compress(bytes(10**7))),
    "PNG, broken profile": lambda: png_with(b"iCCP", b"a\0\0nonsense"),
    "PNG, broken EXIF": lambda: png_with(b"eXIf", b"MM\0*\0\0\0\x08\0\x09a"),
    "PNG, no closing chunk": lambda: encoded(COLOUR, "PNG")[:-12],
    "PNG, trailing garbage": lambda: encoded(COLOUR, "PNG") + bytes(range(256)),
    "WebP, broken EXIF": lambda: encoded(COLOUR, "WEBP", exif=b"II*\0\x08\0\0\0\x09\0abc"),
    "PPM, 12 bits": lambda: pnm(b"P6", b"4095\n", RGB_12.astype(">u2").tobytes()),
    "PPM, as text": lambda: pnm(b"P3", b"255\n", written(RGB)),
    **{
        f"TIFF, {name}": lambda name=name: tiff(RGB, compression=name, rowsperstrip=32)
        for name in ("lzw", "zstd", "zlib", "lzma", "packbits", "jpeg", "webp", "jpeg2000")
    },
    "TIFF, planar": lambda: tiff(np.moveaxis(RGB, 2, 0), photometric="rgb", planarconfig=2),
    "TIFF, tiled": lambda: tiff(RGB, tile=(64, 48), compression="lzw", predictor=True),
    "TIFF, big and big-endian": lambda: tiff(RGB.astype("u2") * 257, bigtiff=True, byteorder=">"),
    "TIFF, palette": lambda: encoded(COLOUR.quantize(), "TIFF"),
    "TIFF, CMYK": lambda: encoded(COLOUR.convert("CMYK"), "TIFF"),
    "TIFF, CMYK in JPEG": lambda: encoded(COLOUR.convert("CMYK"), "TIFF", compression="jpeg"),
    "TIFF, 16-bit CMYK": lambda: tiff(
        np.asarray(COLOUR.convert("CMYK")).astype("u2") * 257, photometric="separated"
    ),
    "TIFF, YCbCr": lambda: encoded(COLOUR.convert("YCbCr"), "TIFF", compression="tiff_lzw"),
    "TIFF, 16-bit YCbCr": lambda: tiff(
        np.asarray(COLOUR.convert("YCbCr")).astype("u2") * 257,
        photometric="ycbcr",
        subsampling=(1, 1),
    ),
    "TIFF, Lab": lambda: encoded(COLOUR.convert("LAB"), "TIFF"),
    "TIFF, 16-bit Lab": lambda: tiff(
        np.asarray(COLOUR.convert("LAB")).astype("u2") << 8, photometric="cielab"
    ),
    "TIFF, three bands": lambda: tiff(RGB, **BANDS),
    "TIFF, a band that is no alpha": lambda: tiff(np.dstack([RGB, GREY // 9]), extrasamples=[0]),
    "TIFF, preview first": lambda: tiff_of((RGB[::4, ::4], {"subfiletype": 1}), (RGB, {})),
    "TIFF, picture under its preview": lambda: tiff_of(
        (RGB[::4, ::4], {"subfiletype": 1, "subifds": 1}), (RGB, {})
    ),
    "TIFF, with a mask": lambda: tiff_of(
        (RGB, {}), (GREY > 9, {"subfiletype": 4, "photometric": 4})
    ),
}

# These are grey, or are stretched.
OTHER_FORMS = {
    "JPEG 2000, 12 bits in 16": lambda: imagecodecs.jpeg2k_encode(RGB_12),
    "JPEG 2000, grey, 12 bits in 16": lambda: imagecodecs.jpeg2k_encode(GREY_16 >> 4),
    "JPEG 2000, 12 bits in 16 with alpha": lambda: imagecodecs.jpeg2k_encode(
        np.dstack([RGB_12, OPAQUE])
    ),
    "PNG, 16-bit grey": lambda: imagecodecs.png_encode(GREY_16),
    "PNG, 12 bits in 16 with alpha": lambda: imagecodecs.png_encode(np.dstack([RGB_12, OPAQUE])),
    "PNG, alpha of 12 bits too": lambda: imagecodecs.png_encode(np.dstack([RGB_12, OPAQUE >> 4])),
    "PNG, black ink in alpha": lambda: imagecodecs.png_encode(ink(0)),
    "PNG, white ink in alpha": lambda: imagecodecs.png_encode(ink(255)),
    "PNG, 16-bit white ink": lambda: imagecodecs.png_encode(ink(255).astype("u2") * 257),
    "WebP, ink in alpha": lambda: encoded(Image.fromarray(ink(0)), "WEBP"),
    "PPM, 12 bits in 16": lambda: pnm(b"P6", b"65535\n", RGB_12.astype(">u2").tobytes()),
    "PGM, six bits": lambda: pnm(b"P5", b"63\n", (GREY // 4).tobytes()),
    "PFM": lambda: encoded(Image.fromarray(GREY.astype("f4")), "PPM"),
    "TIFF, 12 bits in 16": lambda: tiff(RGB_12),
    "TIFF, 12 bits in 16 with alpha": lambda: tiff(np.dstack([RGB_12, OPAQUE]), extrasamples=[2]),
    "TIFF, five bands": lambda: tiff(np.dstack([RGB_12, RGB_12[..., :2]]), **BANDS),
    "TIFF, grey with alpha": lambda: tiff(np.dstack([GREY_16, OPAQUE]), extrasamples=[2], **BANDS),
    "TIFF, white is zero": lambda: tiff(~GREY_16, photometric="miniswhite"),
    "TIFF, 32 bits": lambda: tiff(GREY.astype("u4") * 16843009),
    "TIFF, a narrow range of 32 bits": lambda: tiff(GREY.astype("u4") + 4 * 10**9),
    "TIFF, signed": lambda: tiff(GREY.astype("i4") * 999 - 70_000),
    "TIFF, signed bytes": lambda: tiff((GREY ^ 128).view("i1")),
    "TIFF, half floats": lambda: tiff((RGB / 255).astype("f2"), photometric="rgb"),
    "TIFF, doubles": lambda: tiff(GREY * 1e-20, compression="zlib", predictor=True),
    "TIFF, NaN": lambda: tiff(with_gaps(GREY, np.nan)),
    "TIFF, minus infinity": lambda: tiff(with_gaps(GREY, -np.inf)),
    "TIFF, no data": lambda: tiff(with_gaps(GREY // 32, -9999), extratags=NO_DATA_TAG),
    "TIFF, no data and no tag": lambda: tiff(with_gaps(GREY, -3.4e38)),
}
FORMS = COLOUR_FORMS | OTHER_FORMS


@cache
def file_of(form):
    return FORMS[form]()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_shows_the_same_picture(form, capfd):
    data = file_of(form)
    capfd.readouterr()
    for scale in (0.3, 1):
        picture = decoded(data, scale)
        assert (picture.size, picture.has_more_frames) == ((401, 301), False)
        assert likeness(picture) > (0.96 if scale == 1 else 0.7)
    if form in COLOUR_FORMS:
        assert np.abs(np.asarray(picture.pixels, int) - RGB).mean() < 15
    assert max(Image.open(io.BytesIO(picture.thumbnail())).size) == 256
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_short_is_bad_and_raises_nothing_else(form):
    data = file_of(form)
    for share in (0.001, 0.2, 0.5, 0.9):
        with pytest.raises(BadImageError):
            decoded(data[: int(len(data) * share)])


@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_header_gives_a_picture_or_a_bad_image(form):
    data, rng, modes = file_of(form), np.random.default_rng(0), set()
    for _ in range(5):
        damaged = bytearray(data)
        damaged[rng.integers(min(200, len(data)))] ^= 1 << rng.integers(8)
        with suppress(BadImageError):
            modes.add(decoded(bytes(damaged), 0.2).pixels.mode)
    assert modes <= {"L", "RGB"}


BILEVEL_FORMS = {
    **{
        name: lambda name=name: encoded(BILEVEL, "TIFF", compression=name)
        for name in ("raw", "group3", "group4", "tiff_ccitt", "tiff_lzw")
    },
    "white is zero": lambda: encoded(BILEVEL, "TIFF", compression="group4", tiffinfo={262: 0}),
    "bits reversed": lambda: encoded(BILEVEL, "TIFF", compression="group4", tiffinfo={266: 2}),
    **{kind: lambda kind=kind: encoded(BILEVEL, kind) for kind in ("PNG", "PPM", "BMP")},
    "PBM, as text": lambda: pnm(b"P1", b"", written((GREY <= 128).astype(int)).replace(b" ", b"")),
}


@pytest.mark.parametrize("form", BILEVEL_FORMS)
def test_black_and_white_stay_as_they_are(form):
    np.testing.assert_array_equal(decoded(BILEVEL_FORMS[form]()).pixels, BILEVEL.convert("L"))


@pytest.mark.parametrize("seed", range(5))
def test_a_fax_is_read_past_a_bad_line(seed, capfd):
    data = bytearray(encoded(BILEVEL, "TIFF", compression="group3", tiffinfo={292: 1}))
    data[len(data) // 2 : len(data) // 2 + 3] = np.random.default_rng(seed).bytes(3)
    picture = decoded(bytes(data))
    np.testing.assert_array_equal(np.asarray(picture.pixels)[:100] > 0, np.asarray(BILEVEL)[:100])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("bits", [2, 4])
def test_a_few_bits_span_black_to_white(bits):
    levels = GREY[:, :400] >> (8 - bits)
    in_a_byte = levels.reshape(301, -1, 8 // bits) << np.arange(8 - bits, -1, -bits, dtype="i")
    with tifffile.TiffFile(file := io.BytesIO(tiff(in_a_byte.sum(axis=2).astype("u1")))) as stored:
        stored.pages[0].tags["ImageWidth"].overwrite(400)
        stored.pages[0].tags["BitsPerSample"].overwrite(bits)
    np.testing.assert_array_equal(decoded(file.getvalue()).pixels, levels * (255 // (2**bits - 1)))


def test_premultiplied_colour_is_not_darkened_twice():
    picture = decoded(tiff(premultiplied(), extrasamples=[1]))
    np.testing.assert_allclose(picture.pixels, RGB * 0.3 + 0.7 * 255, atol=2.5)


def test_an_icon_gives_its_largest_picture():
    assert decoded(encoded(COLOUR.resize((64, 64)), "ICO")).size == (64, 64)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I", "I;16", "F"])
def test_an_image_in_memory_may_have_any_mode(mode):
    image = Image.fromarray(GREY_16) if mode == "I;16" else COLOUR.convert(mode)
    assert likeness(from_pillow(image, 0.25)) > 0.7


def stored_as(orientation):
    """The pixels that this orientation makes upright."""
    stored = COLOUR.copy()
    stored.getexif()[0x112] = {6: 8, 8: 6}.get(orientation, orientation)
    return ImageOps.exif_transpose(stored)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "YCbCr", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_upright_whatever_its_orientation(kind, orientation):
    stored, exif, sizes = stored_as(orientation), Image.Exif(), set()
    exif[0x112] = orientation
    if kind == "YCbCr":
        stored, kind = stored.convert(kind), "TIFF"
    file = io.BytesIO(encoded(stored, kind, exif=exif))
    picture = decode(file, lambda *size: sizes.add(size) or 0.5)
    assert ({picture.size}, sizes, picture.orientation) == ({(401, 301)}, {(401, 301)}, orientation)
    assert likeness(picture) > 0.85


def test_xmp_gives_the_orientation_where_exif_does_not():
    picture = decoded(encoded(stored_as(6), "JPEG", xmp=b'<x tiff:Orientation="6"/>'))
    assert (picture.size, picture.orientation) == ((401, 301), 6)


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "JPEG"])
def test_oblong_pixels_are_made_square(kind):
    exif = Image.Exif()
    exif[0x112] = 6
    squat = stored_as(6).resize((301, 200))
    picture = decoded(encoded(squat, kind, dpi=(200, 100), exif=exif))
    assert picture.size == picture.pixels.size == (400, 301)
    assert likeness(picture) > 0.85
    for unheeded in (204, 196), (72, 1), (0, 0):
        assert decoded(encoded(squat, kind, dpi=unheeded)).size == squat.size


@pytest.mark.parametrize(
    ("kind", "how"), [("JPEG", {}), ("JPEG2000", {}), ("JPEG2000", {"num_resolutions": 2})]
)
def test_a_large_picture_is_reduced_while_it_is_decoded(kind, how, monkeypatch):
    if not how:
        monkeypatch.delattr(Image.Image, "reduce")
    picture = decoded(encoded(COLOUR, kind, **how), 0.25)
    assert (picture.size, picture.pixels.size) == ((401, 301), (101, 76))
    assert likeness(picture) > 0.8


@pytest.mark.parametrize("colour", [True, False])
def test_a_jpeg_has_the_very_pixels_that_pillow_gives(colour):
    data = encoded(COLOUR, "JPEG")
    (expected := Image.open(io.BytesIO(data))).draft(None if colour else "L", (200, 150))
    assert (
        decode(io.BytesIO(data), lambda *size: 0.5, colour).pixels.tobytes() == expected.tobytes()
    )


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("how", [{}, {"optimize": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(progressive, how):
    exif = b"Exif\0\0II*\0\x08\0\0\0\0\0" + THUMBNAIL  # which has an end marker
    data = encoded(COLOUR, "JPEG", progressive=progressive, exif=exif, **how)
    for ending in (b"", b"\xff", bytes(99)):
        assert decoded(data[:-2] + ending).pixels.tobytes() == decoded(data).pixels.tobytes()
    markers = [found.start() for found in re.finditer(rb"\xff[\xc4\xd0-\xd7\xda]", data)]
    anywhere = np.random.default_rng(0).integers(3, len(data) - 40, 15)
    for length in (*markers[-12:], *anywhere, len(data) - 40):
        for ending in (b"", bytes(len(data))):
            with pytest.raises(BadImageError):
                decoded(data[:length] + ending)


@pytest.mark.parametrize("form", ["TIFF, preview first", "TIFF, picture under its preview"])
def test_a_preview_does_not_stand_in_for_a_picture_that_was_cut_off(form):
    preview = tiff(RGB[::4, ::4], subfiletype=1)
    assert decoded(preview).size == (101, 76)
    with pytest.raises(BadImageError, match="truncated"):
        decoded(file_of(form)[: len(preview) + 40])


@pytest.mark.parametrize("as_children", [False, True])
def test_a_pyramid_gives_its_smallest_level_that_serves(as_children):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for level in range(4):
            pixels = np.full((512 >> level, 1024 >> level), level, np.uint8)
            children = 3 if as_children and not level else None
            writer.write(pixels, tile=(64, 64), subfiletype=min(level, 1), subifds=children)
    picture = decoded(file.getvalue(), 0.25)
    assert (picture.size, picture.pixels.getpixel((0, 0))) == ((1024, 512), 2)
    assert not picture.has_more_frames


@pytest.mark.parametrize("kind", ["TIFF", "GIF", "MPO", "PNG", "WEBP"])
def test_a_file_of_several_frames_counts_by_its_first(kind):
    picture = decoded(encoded(COLOUR, kind, save_all=True, append_images=[COLOUR.rotate(180)]))
    assert picture.has_more_frames
    assert likeness(picture) > 0.97


@pytest.mark.parametrize("side", [23_000, 100_000])
def test_too_many_pixels_are_refused_by_the_header_alone(side):
    png, bmp = bytearray(encoded(COLOUR, "PNG")), bytearray(encoded(COLOUR, "BMP"))
    png[16:24], bmp[18:26] = struct.pack(">II", side, side), struct.pack("<II", side, side)
    for data in (png, bmp, b"P5 %d %d 255 " % (side, side)):
        with pytest.raises(BadImageError, match="limit of 500 megapixels"):
            decoded(data)


@pytest.mark.parametrize(
    "data",
    [
        encoded(COLOUR, "EPS"),  # which must never reach Ghostscript
        b"BMW parts list, continued from the last page",
        b"P1 is the first of our priorities",
        b"IIU\0\x08\0\0\0" + THUMBNAIL,
        tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))]),
        tiff_of((RGB, {"subfiletype": 1, "subifds": 1}), (GREY_16, {"photometric": "cfa"})),
    ],
    ids=["PostScript", "like BMP", "like PBM", "Panasonic RAW", "DNG", "RAW under its preview"],
)
def test_other_files_are_not_images(data):
    with pytest.raises(NotAnImageError):
        decoded(data)


def test_content_decides_for_a_name_that_may_mean_anything():
    assert not extensions.is_never_an_image("scan.raw")
    assert not extensions.is_named_as_image("scan.raw")


def test_decoding_in_threads_leaves_the_warning_filters_alone():
    files = [file_of(form) for form in ("JPEG, broken EXIF", "PNG", "TIFF")]
    for data in files:
        decoded(data)  # importing a library may add filters of its own
    filters, seen = list(warnings.filters), []

    def scale(width, height):
        seen.append(warnings.filters == filters)
        return 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda data: decode(io.BytesIO(data), scale), files * 8))
    assert set(seen) == {True}
    assert warnings.filters == filters


def test_a_jpeg_loads_no_other_reader():
    script = (
        "import io, sys; from cbir.storage.sources import pictures;"
        "pictures.decode(io.BytesIO(sys.stdin.buffer.read()), lambda *size: 1);"
        "print({'imagecodecs', 'pillow_heif', 'tifffile'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=THUMBNAIL) == b"set()\n"
