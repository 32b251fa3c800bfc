import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.synthetic import EDITS, leaves
from tests.helpers import contents, json_lines, matched, save, views, write_scenes


@pytest.fixture(scope="module")
def edited(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("edited")
    images, picture = write_scenes(folder / "i", range(3), views=1), leaves(40, 480, 360, grain=2)
    shutil.copyfile(save(images / "original.jpg", picture, quality=98), images / "same bytes.jpg")
    for kind, edit in EDITS.items():
        edit(Image.fromarray(picture)).save(images / f"{kind}.jpg", quality=85)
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
    }
    for copy in copies.copies:
        assert copy.overlap == pytest.approx(0.525 if copy.kind == "cropped" else 1, abs=0.02)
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


@pytest.mark.parametrize("preset", ["default", "upright"])
def test_a_mirror_image_is_found_on_request_with_its_region(preset, images, workspace, build):
    collection, flipped = build(images, workspace, preset=preset), leaves(2)[:, ::-1]
    assert not matched(collection, flipped)
    assert matched(collection, flipped, mirror=True) == views(2)
    hits = {hit.path: hit for hit in collection.search(flipped, (40, 60, 240, 200), mirror=True)}
    assert hits["scene-2/view-0.jpg"].mirrored
    expected = [(360, 60), (160, 60), (160, 200), (360, 200)]
    np.testing.assert_allclose(hits["scene-2/view-0.jpg"].region, expected, atol=2)
