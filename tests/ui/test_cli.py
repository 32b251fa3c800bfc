import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.synthetic import leaves
from cbir.options import Options
from tests.helpers import COMMAND, contents, json_lines, save, views


def test_search_prints_json_lines(original, command):
    queries = [original / f"images/scene-{scene}/view-0.jpg" for scene in (1, 2)]
    status, out, _ = command("search", original / "workspace", "--json", *queries, "--top", 5)
    first, second = json_lines(out)
    assert (status, first["query"], second["query"]) == (0, *map(str, queries))
    assert {hit["path"] for hit in first["results"] if hit["match"]} == views(1)
    assert first["results"][0].keys() == {"path", "score", "match", "inliers", "region"}
    np.testing.assert_allclose(
        first["results"][0]["region"], [[0, 0], [400, 0], [400, 300], [0, 300]], atol=0.5
    )


def test_people_are_told_matches_no_match_and_no_features(original, tmp_path, command):
    def shown(pixels):
        return command("search", original / "workspace", save(tmp_path / "q.png", pixels)).out

    lines = shown(leaves(1)).splitlines()
    assert (lines[0].endswith("3 matches"), "Not matches" in lines[4]) == (True, True)
    assert "q.png: no match" in shown(leaves(500))
    assert "no features" in shown(np.zeros((9, 9), np.uint8))


@pytest.mark.parametrize(
    "text",
    [
        "path,x1,y1,x2,y2\nq.jpg,10.5,20,300,200\nq.jpg,,,,\n",
        "\ufeffPath;X1;Y1;X2;Y2\r\n\r\nq.jpg;10,5;20;300;200\r\nq.jpg\r\n",
    ],
)
def test_a_file_of_queries_is_relative_to_itself(text, original, tmp_path, command):
    save(tmp_path / "q.jpg", leaves(4))
    (tmp_path / "queries.csv").write_bytes(text.encode())
    out = command(
        "search", original / "workspace", "--queries", tmp_path / "queries.csv", "--json"
    ).out
    assert [line["box"] for line in json_lines(out)] == [[10.5, 20, 300, 200], [0, 0, 400, 300]]


def test_one_bad_query_does_not_lose_the_others(original, command):
    done = command("search", original / "workspace", "gone.jpg", "scene-1/view-0.jpg", "--json")
    assert (done.status, len(json_lines(done.out))) == (1, 1)
    assert done.err == "cbir: Cannot read gone.jpg: no such file or folder.\n"


def test_save_draws_the_outlines(original, tmp_path, command):
    query = save(tmp_path / "q.jpg", leaves(1))
    command(
        "search",
        original / "workspace",
        query,
        "--box",
        "99,80,300,220",
        "--save",
        tmp_path / "hits.png",
    )
    sheet = np.asarray(Image.open(tmp_path / "hits.png"))
    assert (sheet == (0x3D, 0xDC, 0x6B)).all(axis=2).sum() > 3000


@pytest.mark.parametrize("name", ["hits.jpg", "hits.png"])
def test_save_replaces_a_sheet_but_never_a_photo(name, images, workspace, command, build):
    search = "search", workspace, "scene-1/view-0.jpg", "--box", "-5,0,300,200", "--save"
    assert [command(*search, images / name).status for _ in range(2)] == [0, 0]
    before = contents(images)
    assert command(*search, images / "scene-2/view-1.jpg").status == 2
    assert contents(images) == before
    assert name not in build(images, workspace).paths


MISTAKES = [
    ("build {tmp}/nowhere {tmp}/w", 1, "no such file or folder"),
    ("build {tmp} {tmp}/w", 1, "no images"),
    ("build {image} {tmp}/w", 1, "is one image"),
    ("build {images} {image}", 1, "is a file"),
    ("build {images} {tmp}/w --until extarct", 2, "Did you mean 'extract'"),
    ("build {images} {tmp}/w --set extract.size", 2, "KEY=VALUE"),
    ("build {images} {tmp}/w --set vlad.code_bytes=24", 2, "must divide"),
    ("build {images} {tmp}/w --workers 0", 2, "from 1"),
    ("build {images} {tmp}/w --config {image}", 1, "not UTF-8"),
    ("build {images} {tmp}/w --cluster {tmp}/gone.toml", 1, "no such file"),
    ("build {images} nosuch://bucket/w", 1, "nosuch"),
    ("search {tmp} {image}", 1, "not a cbir workspace"),
    ("info {tmp}/nowhere", 1, "not a cbir workspace"),
    ("check {tmp}", 1, "not a cbir workspace"),
    ("search {workspace}", 2, "Name an IMAGE"),
    ("search {workspace} {image} --box 500,500,600,600", 2, "outside"),
    ("search {workspace} {image} --box 1,2,3", 2, "four numbers"),
    ("search {workspace} {image} --box 200,200,50,50", 2, "is empty"),
    ("search {workspace} {image} --box 0.1,0.1,0.9,0.9", 2, "not fractions"),
    ("search {workspace} {image} --method vald", 2, "Did you mean 'vlad'"),
    ("search {workspace} {image} --top x", 2, "invalid int"),
    ("search {workspace} {workspace}/plan.json", 1, "not an image"),
    ("search {workspace} {images}", 1, "directory"),
    ("evaluate {workspace} oxford", 2, "needs the ground-truth folder"),
    ("serach", 2, "invalid choice"),
]


@pytest.mark.parametrize(("words", "status", "message"), MISTAKES)
def test_a_mistake_gets_one_clear_line(words, status, message, original, tmp_path, command):
    places = {name: original / name for name in ("images", "workspace")}
    places |= {"tmp": tmp_path, "image": original / "images/scene-0/view-0.jpg"}
    done = command(*(word.format(**places) for word in words.split()))
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert message in done.err
    assert not list(tmp_path.iterdir())


def test_info_reports_counts_bytes_and_seconds(original, command):
    (facts,) = json_lines(command("info", original / "workspace", "--json").out)
    assert (facts["images"], facts["skipped"]) == (24, [])
    assert facts["stages"]["extract"]["bytes"] > 64 * facts["features"] > 0
    assert all(stage["seconds"] > 0 for name, stage in facts["stages"].items() if name != "scan")


def test_the_options_listing_is_a_config_file_and_the_docs_have_them_all(command):
    assert Options().updated(tomllib.loads(command("options").out)) == Options()
    assert (
        command("options").out.strip()
        in (Path(__file__).parents[2] / "docs/options.md").read_text()
    )


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_default_search_imports_no_heavy_library(original):
    words = ["search", str(original / "workspace"), "scene-0/view-0.jpg"]
    code = f"import sys; from cbir.ui.cli import main; main({words}); print(*sys.modules)"
    loaded = set(python(code).stdout.splitlines()[-1].split())
    assert "numba" in loaded
    assert not loaded & {"dask", "distributed", "sklearn", "faiss", "zarr", "pandas"}


def test_compilation_is_announced_once_and_then_cached(tmp_path):
    code = "import numpy, cbir.extractor; cbir.extractor.unpack(numpy.zeros((1, 64), 'u1'))"
    assert "Compiling kernels" in python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""


def test_the_warm_ups_compile_all_that_a_first_search_needs_of_their_kernels(original):
    code = f"""
import cbir
from cbir import precompilation
from cbir.graph import diffusion
from cbir.spatial import affine_fit, homography, matching
from cbir.vocabulary import nearest, signatures
from cbir.words import asmk
def compiled():
    modules = asmk, diffusion, affine_fit, homography, matching, nearest, signatures
    return [getattr(k, "signatures", None) for module in modules for k in vars(module).values()]
for warm_up in precompilation.WARM_UPS:
    warm_up()
assert precompilation.outstanding() == []
before = compiled()
assert cbir.open({str(original / "workspace")!r}).search("scene-0/view-0.jpg").matches
print(compiled() == before)
"""
    assert python(code).stdout == "True\n"


def test_a_terminal_gets_bars(images, tmp_path, client):
    leader, follower = pty.openpty()
    words = [
        COMMAND,
        "build",
        images,
        tmp_path / "w",
        "--until",
        "extract",
        "--cluster",
        client.scheduler.address,
    ]
    with subprocess.Popen(
        words, stderr=follower, env=os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    ):
        os.close(follower)
        shown = b""
        while b"Stopped after" not in shown:
            shown += os.read(leader, 4096)
    os.close(leader)
    assert "━" in shown.decode()
    assert "/s, 0:00:00 left" in shown.decode()


def test_a_name_that_the_terminal_cannot_show_is_escaped(images, workspace, build):
    (images / "scene-0/view-0.jpg").rename(images / "café.jpg")
    build(images, workspace)
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert rb"caf\xe9.jpg" in subprocess.check_output([COMMAND, "groups", workspace], env=plain)
