import csv
import os
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

import cbir
from benchmarks.synthetic import EDITS, invoice, leaves, sky
from tests.helpers import contents, json_lines, matched, save, views, write_scenes


@pytest.fixture(scope="module")
def edited(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("edited")
    images, picture = write_scenes(folder / "i", range(3), views=1), leaves(40, 480, 360, grain=2)
    shutil.copyfile(save(images / "original.jpg", picture, quality=98), images / "same bytes.jpg")
    for kind, edit in EDITS.items():
        edit(Image.fromarray(picture)).save(images / f"{kind}.jpg", quality=85)
    save(images / "mirrored part.jpg", picture[30:300, 400:60:-1])
    for number in range(6):
        save(images / f"pan-{number}.jpg", leaves(41, 900, 300)[:, 90 * number :][:, :400])
    for name in ("blank.png", "blank-too.png"):
        save(images / name, np.zeros((90, 90), np.uint8))
    return build(images, folder / "w")


def test_each_copy_has_its_kind_and_a_pan_is_no_set(edited, client):
    found = edited.duplicates(client=client, progress=False)
    copies, blanks = found.sets
    assert copies.first == "original.jpg"
    assert {c.path: c.kind for c in copies.copies} == {
        f"{kind}.jpg": kind for kind in (*EDITS, "same bytes")
    } | {"mirrored part.jpg": "mirrored"}
    for copy in copies.copies:
        is_part = copy.path in ("cropped.jpg", "mirrored part.jpg")
        assert copy.overlap == pytest.approx(0.525 if is_part else 1, abs=0.02)
    assert {c.kind for c in copies.copies if c.redundant} == {
        "same bytes",
        "resized",
        "recompressed",
        "cropped",
    }
    assert sorted(blanks.images) == found.unjudged == ["blank-too.png", "blank.png"]


def test_other_images_are_checked_against_a_collection(edited, tmp_path, client, command):
    other = write_scenes(tmp_path / "other", [50], views=1)
    save(other / "leak.png", leaves(2)[40:260, 60:340])
    (other / "broken.jpg").write_bytes(b"no picture")
    workspace = edited.snapshot.store.url
    before = contents(tmp_path), contents(workspace)
    flags = "--against", other, "--cluster", client.scheduler.address, "--json"
    done = command("duplicates", workspace, *flags)
    (line,) = json_lines(done.out)
    assert line["images"] == ["leak.png", "scene-2/view-0.jpg"]
    assert line["copies"][0]["kind"] == "uncropped"
    assert "1 file could not be read" in done.err
    assert (contents(tmp_path), contents(workspace)) == before


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, build):
    """Holds `images` and their `workspace`. Each folder of images is one set, led by its z."""
    folder = tmp_path_factory.mktemp("mixed")
    images, photo = folder / "images", Image.fromarray(leaves(50, grain=2))
    pictures = {
        "invoice-1": invoice("1234.50"),
        "invoice-2": invoice("1284.50"),
        "sky-1": sky(1),
        "sky-2": sky(2),
        "tiny": Image.fromarray(leaves(51, 128, 128, grain=2)).resize((32, 32)),
    }
    for name, picture in pictures.items():
        smaller = picture.resize((picture.width * 3 // 4, picture.height * 3 // 4), Image.LANCZOS)
        save(images / name / "a.jpg", np.asarray(smaller), quality=75)
        save(images / name / "z.png", np.asarray(picture))
    save(images / "photo/z.jpg", np.asarray(photo), quality=90)
    save(images / "photo/decoded.png", np.asarray(Image.open(images / "photo/z.jpg")))
    (images / "photo/a-link.jpg").symlink_to("z.jpg")
    os.link(images / "photo/z.jpg", images / "photo/hard-link.jpg")
    shutil.copyfile(save(images / "twins/z.png", leaves(52)), images / "twins/second.png")
    build(images, folder / "workspace")
    return folder


@pytest.fixture
def moved(mixed, tmp_path):
    return shutil.copytree(mixed / "images", tmp_path / "moved", symlinks=True)


def test_look_alikes_stay_apart_and_pictures_need_no_features(mixed, client):
    images = mixed / "images"
    found = cbir.open(mixed / "workspace").duplicates(client=client, progress=False)
    assert {each.first: sorted(each.images) for each in found.sets} == {
        str(first.relative_to(images)): sorted(
            str(path.relative_to(images)) for path in first.parent.iterdir()
        )
        for first in images.glob("*/z.*")
    }
    assert all(copy.redundant for each in found.sets for copy in each.copies)
    holding_bytes = (
        *images.glob("*/a.jpg"),
        images / "photo/decoded.png",
        images / "twins/second.png",
    )
    assert found.freed_bytes == sum(path.stat().st_size for path in holding_bytes)


def test_the_exports_and_the_sheet(mixed, tmp_path, client, command):
    workspace, cluster = mixed / "workspace", ("--cluster", client.scheduler.address)
    for name in ("copies.csv", "copies.parquet"):
        done = command("export", "duplicates", workspace, tmp_path / name, *cluster)
        assert "Removing 9 redundant files would free" in done.err
    rows = pq.read_table(tmp_path / "copies.parquet").to_pylist()
    assert list(rows[0]) == ["set", "path", "page", "keep", "kind", "overlap"]
    assert [row["keep"] for row in rows] == ["/z." in row["path"] for row in rows]
    assert len(rows) == 16
    assert {row["set"] for row in rows} == set(range(1, 8))
    with open(tmp_path / "copies.csv", encoding="utf-8-sig") as file:
        written = [(row["path"], row["keep"]) for row in csv.DictReader(file)]
    assert written == [(row["path"], str(row["keep"])) for row in rows]
    assert command("duplicates", workspace, "--save", tmp_path / "sets.png", *cluster).status == 0
    assert Image.open(tmp_path / "sets.png").height > 6 * 32


def test_without_the_originals_only_equal_bytes_are_redundant(mixed, tmp_path, client, command):
    flags = "--images", tmp_path, "--cluster", client.scheduler.address, "--json"
    done = command("duplicates", mixed / "workspace", *flags)
    copies = [copy for line in json_lines(done.out) for copy in line["copies"]]
    assert {copy["kind"] for copy in copies if copy["redundant"]} == {"same bytes"}
    assert all(copy["keep"] for copy in copies)
    assert not all(copy["confirmed"] for copy in copies)
    assert "absent" in done.err
    assert "No file is safe to remove" in done.err


def test_a_copy_is_kept_when_its_better_has_changed_or_gone(mixed, moved, client):
    invoice("9.99").save(moved / "invoice-1/z.png")
    (moved / "sky-1/z.png").unlink()
    found = cbir.open(mixed / "workspace", moved).duplicates(client=client, progress=False)
    assert (found.changed, found.absent) == (["invoice-1/z.png"], ["sky-1/z.png"])
    assert {"invoice-1/a.jpg", "sky-1/a.jpg"}.isdisjoint(found.removable)
    assert "sky-2/a.jpg" in found.removable


def test_a_new_invoice_is_no_leak(mixed, tmp_path, client):
    invoice("1234.80").save(tmp_path / "new.jpg", quality=90)
    sky(1).save(tmp_path / "leak.jpg", quality=90)
    found = cbir.open(mixed / "workspace").duplicates(tmp_path, client=client, progress=False)
    assert [each.images for each in found.sets] == [["leak.jpg", "sky-1/a.jpg", "sky-1/z.png"]]


def test_a_copy_is_found_among_many_invoices_that_differ_in_one_field(tmp_path, build, client):
    (images := tmp_path / "images").mkdir()
    (others := tmp_path / "others").mkdir()
    for number in range(24):
        page = ImageOps.expand(invoice(f"{1000 + 37 * number}"), 140, "white")
        page.save(images / f"{number}.png")
        if number % 4 == 0:
            page.save((images if number % 8 else others) / f"{number}.jpg", quality=70)
    collection, where = build(images, tmp_path / "w"), {"client": client, "progress": False}
    within = {tuple(each.images) for each in collection.duplicates(**where).sets}
    assert within == {(f"{number}.png", f"{number}.jpg") for number in (4, 12, 20)}
    across = {tuple(each.images) for each in collection.duplicates(others, **where).sets}
    assert across == {(f"{number}.jpg", f"{number}.png") for number in (0, 8, 16)}


def test_against_its_own_folder_every_picture_keeps_a_file(mixed, client):
    collection = cbir.open(mixed / "workspace")
    found = collection.duplicates(mixed / "images", client=client, progress=False)
    assert len(found.sets) == len(collection)
    assert found.removable == []


@pytest.mark.parametrize("preset", ["default", "upright"])
def test_a_mirror_image_is_found_on_request_with_its_region(preset, images, workspace, build):
    collection, flipped = build(images, workspace, preset=preset), leaves(2)[:, ::-1]
    assert not matched(collection, flipped)
    assert matched(collection, flipped, mirror=True) == views(2)
    hits = {hit.path: hit for hit in collection.search(flipped, (40, 60, 240, 200), mirror=True)}
    assert hits["scene-2/view-0.jpg"].mirrored
    expected = [(360, 60), (160, 60), (160, 200), (360, 200)]
    np.testing.assert_allclose(hits["scene-2/view-0.jpg"].region, expected, atol=2)
