"""Real photographs, where they are to be had."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from cbir.spatial.homography import project
from tests.helpers import DATA, SHARED, json_lines, matched, needs_shared, save

pytestmark = needs_shared


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographs")
    paths = [*DATA.glob("affine/*/*.*g"), *sorted(DATA.glob("distractors/*"))[:60]]
    paths += [*sorted(DATA.glob("scenes/*/*"))[::2], *sorted(DATA.glob("oxford/images/*"))[::8]]
    for path in [*paths, *(path for path in DATA.glob("forms/**/*") if path.is_file())]:
        (folder / "images" / path.relative_to(DATA)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / "images" / path.relative_to(DATA))
    return folder


@pytest.fixture(scope="module")
def photographs(folder, build):
    return build(folder / "images", folder / "workspace")


@pytest.mark.parametrize("name", ["graf", "boat", "bark"])
def test_regions_agree_with_the_true_homographies(photographs, name):
    first, *others = sorted(DATA.glob(f"affine/{name}/*.*g"))
    width, height = Image.open(first).size
    corners = np.array([[1, 1], [3, 1], [3, 3], [1, 3]]) / 4 * (width, height)
    hits = {hit.path: hit for hit in photographs.search(first, corners[::2].ravel())}
    for number, other in enumerate(others[:3], 2):
        hit = hits[f"affine/{name}/{other.name}"]
        truth = np.loadtxt(next(DATA.glob(f"affine/{name}/H1to{number}*")))
        assert hit.match == "verified"
        errors = np.linalg.norm(hit.region - project(truth, corners), axis=1)
        assert errors.max() < 0.02 * np.hypot(width, height)


EDITS = {
    "quarter turn": lambda image: image.rotate(90, expand=True),
    "half turn": lambda image: image.rotate(180),
    "cut": lambda image: image.crop((np.tile(image.size, 2) * (1, 1, 3, 3) // 4).tolist()),
    "shrunk": lambda image: image.resize([200 * side // max(image.size) for side in image.size]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_copy_finds_its_original_first(photographs, edit):
    paths = [p for p in photographs.paths if p.startswith(("oxford", "distractors", "affine"))][::6]
    firsts = [photographs.search(EDITS[edit](Image.open(DATA / path)))[0].path for path in paths]
    assert firsts == paths


def test_every_form_gives_its_stated_result(photographs):
    def under(name):
        return {p.relative_to(DATA).as_posix() for p in DATA.glob(f"forms/{name}") if p.is_file()}

    width, height = Image.open(DATA / "forms/clean.jpg").size
    hits = {hit.path: hit for hit in photographs.search(DATA / "forms/clean.jpg", top=100)}
    for path in under("same/*"):
        assert hits[path].match == "verified", path
        frame = [(0, 0), (width, 0), (width, height), (0, height)]
        np.testing.assert_allclose(hits[path].region, frame, atol=3, err_msg=path)
    for path in under("featureless/*"):
        assert (path in photographs.paths, photographs.search(DATA / path).features) == (True, 0)
    facts = photographs.info()
    assert {file["path"] for file in facts["skipped"]} == under("unreadable/*")
    assert facts["many_frames"] >= 2
    assert {p for p in under("public/*/*") if "LICENSE" not in p} <= set(photographs.paths)
    portraits = under("public/orientation/*.jpg")
    for hit in photographs.search(DATA / min(portraits)).matches:
        assert np.abs(hit.region[0]).max() < 10
        portraits.discard(hit.path)
    assert not portraits


def test_a_pasted_picture_is_found_without_its_scene(folder, photographs, tmp_path, build):
    images = shutil.copytree(folder / "images/scenes", tmp_path / "images")
    picture = Image.open(DATA / "distractors/d0500.jpg").resize((200, 150))
    hosts = [sorted(images.glob("*/*"))[1], *sorted(DATA.glob("oxford/images/*"))[::300]]
    for number, path in enumerate(hosts):
        host = Image.open(path).convert("RGB")
        host.paste(picture, (380, 300))
        save(images / f"pasted-{number}.jpg", np.asarray(host))
    collection = build(images, tmp_path / "workspace")
    expected = {f"pasted-{number}.jpg" for number in range(4)}
    assert matched(collection, picture) == expected
    assert matched(collection, images / "pasted-0.jpg", (380, 300, 580, 450)) == expected


def test_evaluate_agrees_with_the_independent_scorer(folder, photographs, tmp_path, command):
    """The scorer counts every labelled image, so it is given a truth cut to this collection.

    It also knows an image by its stem alone, so those of the other folders are made distinct.
    """
    shared, present = tmp_path / "shared", [p for p in photographs.paths if p.startswith("oxford")]
    shutil.copytree(SHARED / "tools", shared / "tools")
    (shared / "data/oxford/images").mkdir(parents=True)
    (shared / "data/oxford/gt").mkdir()
    for path in present:
        (shared / "data" / path).touch()
    rows = ["path,x1,y1,x2,y2"]
    (ours,) = json_lines(
        command("evaluate", folder / "workspace", "oxford", DATA / "oxford/gt", "--json").out
    )
    for query in ours["queries"]:
        for path in DATA.glob(f"oxford/gt/{query['query']}_*"):
            shutil.copyfile(path, shared / "data/oxford/gt" / path.name)
        stem, *box = (DATA / f"oxford/gt/{query['query']}_query.txt").read_text().split()
        rows.append(",".join([f"{DATA}/oxford/images/{stem.removeprefix('oxc1_')}.jpg", *box]))
    (tmp_path / "queries.csv").write_text("\n".join(rows))
    found = command(
        "search",
        folder / "workspace",
        "--queries",
        tmp_path / "queries.csv",
        "--top",
        2000,
        "--json",
    )
    distinct = re.sub(
        r"(affine|scenes|forms)/[^\"]*", lambda m: re.sub(r"\W", "_", m[0]), found.out
    )
    scorer = [sys.executable, shared / "tools/trial.py", "score", "oxford"]
    theirs = json.loads(subprocess.check_output(scorer, input=distinct, text=True))
    assert {name: round(ours["scores"][name], 3) for name in theirs} == theirs
    assert len(ours["queries"]) > 30
