import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from benchmarks.synthetic import EDITS, invoice, leaves, sky, watermarked
from cbir.spatial.copies import fingerprints
from cbir.spatial.copies.alignment import Raster, align
from cbir.spatial.copies.comparison import compare
from cbir.spatial.copies.outlines import SYMMETRIES, nested, whole_frame
from cbir.spatial.copies.sets import Link, gather
from cbir.storage.sources.codec_info import encoding


def exposure(seed=0):
    """One scene from a tripod. Each seed has grain of its own."""
    scene = leaves(7, grain=3) * 0.8 + 25
    grain = np.random.default_rng(seed).normal(0, 3, (*scene.shape[:2], 1))
    return Image.fromarray((scene + grain).clip(0, 255).astype(np.uint8))


def saved(image, kind="JPEG", quality=90):
    image.save(file := io.BytesIO(), kind, quality=quality)
    codec, _, steps = encoding(file)
    return Raster(np.asarray(Image.open(file).convert("RGB")), image.size, codec=codec, steps=steps)


def opened(raster):
    return Image.fromarray(raster.pixels)


def compared(one, other):
    return compare(one, other, whole_frame(one.size, other.size, SYMMETRIES[0]))


def shrunk(image):
    return ImageOps.scale(image, 0.75, Image.Resampling.LANCZOS)


def signed(image):
    ImageDraw.Draw(result := image.copy()).text((40, image.height - 20), "J. Doe", "black")
    return result


def chart(heights):
    image = invoice("")
    for number, height in enumerate(heights):
        box = 250 + 30 * number, 300 - height, 270 + 30 * number, 300
        ImageDraw.Draw(image).rectangle(box, "orange")
    return image


@pytest.mark.parametrize("total", ["1284.50", "1234,50", "1234.500"])
@pytest.mark.parametrize("edit", [Image.Image.copy, shrunk])
def test_one_character_makes_another_invoice(total, edit):
    original = saved(invoice("1234.50"), "PNG")
    assert compared(original, saved(edit(invoice("1234.50")), quality=75)).redundant
    assert compared(original, saved(edit(invoice(total)), quality=75)) is None


def pie(angle):
    pen = ImageDraw.Draw(image := invoice(""))
    pen.ellipse((140, 60, 380, 300), "navy")
    pen.pieslice((140, 60, 380, 300), 0, angle, "orange")
    return image


def test_one_bar_or_slice_makes_another_chart():
    assert compared(saved(chart([50, 90, 70])), saved(chart([50, 130, 70]))) is None
    assert compared(saved(pie(100)), saved(pie(125))) is None


def test_a_chart_is_not_taken_for_an_enlargement_of_its_reduction():
    image = Image.new("RGB", (640, 360), "white")
    for left in range(65, 600, 67):
        ImageDraw.Draw(image).rectangle((left, left // 3, left + 40, 310), "navy")
    assert compared(saved(image, "PNG"), saved(shrunk(image), quality=75)).redundant


def test_two_exposures_from_a_tripod_are_no_copies():
    assert compared(saved(exposure(0), quality=95), saved(exposure(1), quality=95)) is None


@pytest.mark.parametrize(
    ("kind", "redundant", "edit"),
    [
        ("recompressed", True, lambda image: saved(image, quality=12)),
        ("recompressed", True, lambda image: saved(image, quality=75)),
        ("recompressed", True, lambda image: saved(image, "WEBP", 70)),
        ("recompressed", True, lambda image: saved(image, "PNG")),
        ("resized", True, lambda image: saved(shrunk(image), quality=75)),
        ("resized", False, lambda image: saved(ImageOps.scale(image, 1.5), quality=70)),
        ("resized", False, lambda image: saved(ImageOps.scale(image, 1.3), "PNG")),
        ("captioned", False, lambda image: saved(watermarked(image), "PNG")),
        ("captioned", False, lambda image: saved(signed(image), quality=70)),
        ("captioned", False, lambda image: saved(EDITS["captioned"](image))),
        ("recoloured", False, lambda image: saved(ImageOps.grayscale(image))),
    ],
)
def test_an_edit_has_its_kind_and_never_replaces_its_original(kind, redundant, edit):
    original = saved(exposure())
    found = compared(original, edit(opened(original)))
    assert (found.kind, found.redundant) == (kind, redundant)
    assert found.first.faults() < found.second.faults()
    assert not found.reversed().redundant


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: ImageEnhance.Brightness(image).enhance(1.1),
        lambda image: image.filter(ImageFilter.UnsharpMask(2, 80)),
        lambda image: image.filter(ImageFilter.GaussianBlur(0.5)),
    ],
)
def test_an_original_is_not_redundant_beside_a_lossless_edit(edit):
    original = saved(exposure(), quality=75)
    assert not compared(saved(edit(opened(original)), "PNG"), original).redundant


@pytest.mark.parametrize(
    "enlarge",
    [
        lambda image: ImageOps.scale(image, 1.1),
        lambda image: ImageOps.scale(image, 1.2, Image.Resampling.NEAREST),
        lambda image: ImageOps.scale(image, 1.5, Image.Resampling.NEAREST),
        lambda image: ImageOps.scale(image, 2, Image.Resampling.NEAREST),
        lambda image: ImageOps.scale(image, 1.5).filter(ImageFilter.UnsharpMask(1, 100)),
        lambda image: image.resize((image.width * 3 // 2, image.height * 4 // 5)),
    ],
)
def test_an_original_is_not_redundant_beside_more_pixels(enlarge):
    original = saved(exposure())
    assert not compared(saved(enlarge(opened(original)), quality=85), original).redundant


@pytest.mark.parametrize("factor", [1.2, 1.5])
def test_repeated_pixels_make_an_enlargement(factor):
    original = saved(exposure())
    larger = ImageOps.scale(opened(original), factor, Image.Resampling.NEAREST)
    found = compared(original, saved(larger))
    assert found.first.faults() < found.second.faults()


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize(
    "soften",
    [
        lambda image: shrunk(image).resize(image.size, Image.Resampling.LANCZOS),
        lambda image: Image.fromarray(cv2.bilateralFilter(np.asarray(image), 5, 10, 3)),
    ],
)
def test_an_original_leads_a_softened_copy(soften, kind):
    original = saved(exposure(), quality=75)
    found = compared(original, saved(soften(opened(original)), kind, 95))
    assert found.first.faults() < found.second.faults()
    assert not found.reversed().redundant


def heat_map(change):
    values = np.random.default_rng(0).integers(60, 200, (12, 16, 1)) * (0.4, 1, 0.7)
    values[7, 7] += change
    return Image.fromarray(values.astype(np.uint8).repeat(19, 0).repeat(19, 1))


def test_a_faint_change_to_a_flat_area_is_not_compression():
    original = saved(heat_map(0), "PNG")
    assert compared(original, saved(heat_map(0), quality=75)).redundant
    assert not compared(original, saved(heat_map((-2, 7, -2)), quality=75)).redundant


def test_a_blank_form_does_not_gather_those_that_were_filled_in():
    totals = ["", "1234.50", "1284.50", "9876.00"]
    forms = [*(saved(invoice(total), "PNG") for total in totals), saved(invoice("1234.50"))]
    links = [Link(a, b, np.eye(3)) for a in range(5) for b in range(a + 1, 5)]
    sets = gather(
        links, lambda link: compared(forms[link.one], forms[link.other]), lambda n, faults: faults
    )
    assert [(found.first, *found.copies) for found in sets] == [(1, 4)]


def test_a_fine_small_copy_is_not_redundant_beside_a_coarse_large_one():
    assert not compared(saved(exposure(), quality=10), saved(shrunk(exposure()))).redundant


@pytest.mark.parametrize("kind", ["PNG", "WEBP"])
def test_a_fine_jpeg_does_not_replace_its_source(kind):
    source = saved(exposure(), kind)
    assert not compared(saved(opened(source), quality=92), source).redundant


def test_a_rough_transform_is_made_exact():
    whole, box = exposure(), (40.3, 30.6, 340.3, 255.6)
    part = whole.resize((200, 150), Image.Resampling.LANCZOS, box)
    exact = np.array([[400, 0, -box[0]], [0, 400, -box[1]], [0, 0, 300]]) / 300
    rough = exact + np.array([[0.01, 0.005, -0.008], [0, -0.01, 0.006], [0, 0, 0]])
    found = align(saved(whole), saved(part), rough)
    np.testing.assert_allclose(found.transform, exact, atol=0.2 / 200)


def test_frames_that_all_but_coincide_are_nested_and_those_of_a_pan_are_not():
    rng = np.random.default_rng(0)
    for _ in range(200):
        transform = np.eye(3) + np.vstack([rng.normal(0, 1e-4, (2, 3)), np.zeros(3)])
        assert nested((500, 375), (500, 375), transform)
    assert not nested((500, 375), (500, 375), np.array([[1, 0, 0.2], [0, 1, 0], [0, 0, 1]]))


@pytest.mark.parametrize("turn", list(Image.Transpose))
def test_fingerprints_find_a_turned_sky_and_the_turn(turn):
    skies = [*map(sky, range(6)), sky(2).transpose(turn)]
    prints = np.array([fingerprints.fingerprint(np.asarray(s.convert("L"))) for s in skies])
    pair = next(fingerprints.look_alikes(prints, np.array([2]), np.arange(7)))
    assert pair.other == 6
    one, other = saved(skies[2], "PNG"), saved(skies[6], "PNG")
    assert compare(one, other, whole_frame(one.size, other.size, pair.symmetry))


def test_many_copies_take_few_comparisons():
    picture, asked = saved(sky(0, (64, 48)), "PNG"), []
    same = compared(picture, picture)
    links = [Link(a, b, np.eye(3)) for a in range(40) for b in range(a)]
    (found,) = gather(links, lambda link: asked.append(link) or same, lambda n, faults: n)
    assert (found.first, len(found.copies)) == (0, 39)
    assert len(asked) < 2 * 40
