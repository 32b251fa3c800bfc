import csv
import io
import pickle
import re
import shutil
import socket
import time
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from PIL import Image

import cbir
from benchmarks.serving import served
from benchmarks.synthetic import leaves
from tests.helpers import MARKUP, json_lines, save, views


def client(link):
    return httpx.Client(base_url=f"{link.partition('?')[0]}api/", trust_env=False, timeout=60)


@pytest.fixture(scope="module")
def api(site):
    with client(site) as connected:
        yield connected


def id_of(api, path):
    return api.get("images", params={"filter": path}).json()["images"][0]["id"]


def pixels(response):
    return np.asarray(Image.open(io.BytesIO(response.content)), int)


def test_a_search_gives_what_the_command_gives_to_every_client(api, archive, command):
    path, asked = "scene-2/view-1.jpg", {"box": "50,40,350,260", "top": 7, "verify": 1}
    flags = [f"--{name}={value}" for name, value in asked.items()]
    (expected,) = json_lines(command("search", archive / "workspace", path, *flags, "--json").out)
    given = asked | {"image": id_of(api, path)}
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: api.get("search", params=given).json(), range(16)):
            assert found.items() >= expected.items()
    assert expected["results"][1]["via"] == [path]
    posted = api.post("search", params=asked, content=(archive / "images" / path).read_bytes())
    assert posted.json()["results"] == expected["results"]


@pytest.mark.parametrize("mirror", [False, True])
def test_compared_points_are_in_each_images_pixels(api, mirror):
    Image.fromarray(leaves(0)[:, :: -1 if mirror else 1]).resize((800, 600)).save(
        file := io.BytesIO(), "PNG"
    )
    asked = {"other": id_of(api, "scene-0/view-0"), "box": "100,80,600,500", "mirror": mirror}
    x, y, u, v = np.transpose(
        api.post("compare", params=asked, content=file.getvalue()).json()["points"]
    )
    assert np.median(np.hypot((800 - x if mirror else x) / 2 - u, y / 2 - v)) < 1


def test_names_and_columns_stay_text_in_the_csv(api):
    text = api.get(
        "search", params={"image": id_of(api, "scene-1/view-0"), "format": "csv"}
    ).content
    rows = {row["path"]: row for row in csv.DictReader(io.StringIO(text.decode("utf-8-sig")))}
    assert rows[f"./{MARKUP}"]["title"] == f"'=<b>{MARKUP}</b>"
    assert float(rows[f"./{MARKUP}"]["x3"]) == pytest.approx(400, abs=1)


def test_a_large_view_is_upright(api):
    shown = pixels(api.get(f"images/{id_of(api, 'turned.tif')}/view"))
    assert np.abs(shown - leaves(9)).mean() < 12


@pytest.mark.parametrize(
    ("route", "status", "words"),
    [
        ("images/99999/view", 404, "no image 99999"),
        ("images/-1/thumbnail", 404, "no image -1"),
        ("search?image=scene-0/view-0.jpg", 404, "by its id"),
        ("search?image=u123", 404, "Choose it again"),
        ("search?image=0&box=1,2,3", 400, "four numbers"),
        ("search?image=0&metod=bow", 400, "'method'"),
        ("search?image=0&top=0", 400, "top"),
    ],
)
def test_a_wrong_request_is_explained(api, route, status, words):
    response = api.get(route)
    assert (response.status_code, words in response.json()["error"]) == (status, True)


def test_bad_uploads_are_refused(api):
    assert "not an image" in api.post("uploads", content=b"%PDF-1.4").json()["error"]
    assert "megapixels" in api.post("uploads", content=b"P5 30000 30000 255 ").json()["error"]
    with socket.create_connection((api.base_url.host, api.base_url.port), 10) as raw:
        raw.sendall(b"POST /api/uploads HTTP/1.1\r\nHost: localhost\r\n")
        raw.sendall(b"Content-Length: 100000001\r\n\r\n")
        assert raw.recv(99).startswith(b"HTTP/1.1 413")
    assert api.post("uploads", content=(bytes(10**6) for _ in range(101))).status_code == 413


def test_other_hosts_and_sites_are_refused(api):
    for host, status in {"localhost:1": 200, "[::1]:1": 200, "127.0.0.1.example": 400}.items():
        assert api.get("info", headers={"Host": host}).status_code == status
    assert api.post("duplicates", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_listening_elsewhere_needs_the_token(archive):
    """127.1 is loopback to the system, but not a name that the server trusts."""
    with served(archive / "workspace", "--host", "127.1") as (link, _):
        link, token = link.replace("127.1:", "127.0.0.1:"), link.partition("?token=")[2]
        with client(link) as api:
            for route in ("info", "images/0/thumbnail", "../app.js", f"../?token=x{token}"):
                assert api.get(route).status_code == 401
            assert api.get("info", headers={"Authorization": f"Bearer {token}"}).is_success
            assert api.get(link, follow_redirects=True).url.query == b""
            assert api.get("info").is_success


def test_moved_and_missing_originals_and_a_rebuild(images, workspace, build):
    with served(workspace, "--images", images) as (link, _), client(link) as api:
        first, second = (id_of(api, f"scene-0/view-{view}") for view in (0, 1))
        (images / "scene-0/view-1.jpg").unlink()
        assert [pixels(api.get(f"images/{n}/view")).shape[1] for n in (first, second)] == [400, 256]
        hits = api.get("search", params={"image": second, "box": "100,50,300,250"}).json()[
            "results"
        ]
        assert {hit["path"] for hit in hits if hit["match"]} == views(0)
        np.testing.assert_allclose(hits[0]["region"][::2], [(100, 50), (300, 250)], atol=1)
        shutil.rmtree(images / "scene-1")
        save(images / "new.jpg", leaves(70))
        build(images, workspace)
        deadline = time.monotonic() + 30
        while api.get("images").json()["total"] != 21 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert api.get("search", params={"image": id_of(api, "new")}).json()["query"] == "new.jpg"
        assert api.get("groups").json()["total"] == 7
        assert api.get(f"images/{second}/thumbnail").status_code == 404


def test_results_show_as_pictures_in_a_notebook(archive):
    results = cbir.open(archive / "workspace").search(leaves(1), top=4)
    (data,) = re.findall(r'^<img alt="[^<>"]*" [^<>]*base64,(.*)">$', results._repr_html_())
    assert Image.open(io.BytesIO(b64decode(data))).width > 5 * 256
    assert pickle.loads(pickle.dumps(results)) == results
