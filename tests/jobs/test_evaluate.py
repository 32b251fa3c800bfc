import shutil

import pytest

import cbir
from benchmarks.synthetic import leaves
from cbir.jobs.evaluate.scoring import evaluate
from tests.helpers import json_lines, save, write_scenes


def test_labels_score_each_image_against_the_rest_of_its_label(collection, tmp_path):
    rows = [f"scene-{scene}/view-{view}.jpg,{scene}" for scene in range(3) for view in range(3)]
    save(tmp_path / "outside.jpg", leaves(0))
    rows += ["outside.jpg,0", "scene-5/view-0.jpg,alone"]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    report = evaluate(collection, "labels", tmp_path / "labels.csv")
    assert report["scores"]["mAP"] == 100
    assert (len(report["queries"]), report["queries_indexed"]) == (10, 9)
    assert report["queries_without_answers"] == 1


def test_numbered_protocols(tmp_path, build, command):
    scenes = write_scenes(tmp_path / "scenes", range(4), views=4)
    (tmp_path / "i").mkdir()
    for number, path in enumerate(sorted(scenes.rglob("*.jpg"))):
        name = (
            f"ukbench{number:05}" if number < 8 else str(100_000 + number // 4 * 100 + number % 4)
        )
        shutil.copy(path, tmp_path / f"i/{name}.jpg")
    save(tmp_path / "i/ukbench00007.jpg", leaves(90))
    build(tmp_path / "i", tmp_path / "w")
    (ukbench,) = json_lines(command("evaluate", tmp_path / "w", "ukbench", "--json").out)
    assert [row["top4"] for row in ukbench["queries"]][:4] == [4] * 4
    assert ukbench["scores"]["top4"] < 3.9
    holidays = command("evaluate", tmp_path / "w", "holidays").out
    assert "mAP              100.00" in holidays
    assert "2, of which 2 are indexed" in holidays
    assert "learned on this collection" in holidays


def test_truth_about_another_collection_is_an_error(collection):
    with pytest.raises(cbir.CbirError, match="no query with an answer"):
        evaluate(collection, "ukbench")


def test_images_that_have_moved_are_found_where_open_was_told(images, workspace, tmp_path):
    rows = [f"{images}/scene-0/view-{view}.jpg,0" for view in range(3)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    report = evaluate(cbir.open(workspace, images=images), "labels", tmp_path / "labels.csv")
    assert (report["scores"]["mAP"], report["queries_indexed"]) == (100, 3)
