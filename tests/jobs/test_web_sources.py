"""Images behind a web server on loopback, which gives times but no ETags."""

import functools
import http.server
import os
import threading

import pytest

import cbir
from benchmarks.synthetic import leaves
from tests.helpers import folders, matched, redone, save, stages, views


@pytest.fixture
def server(images):
    """Serves the images. Its `errors` give a status for some methods and paths."""
    errors = {}

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            status = errors.get((self.command, self.path))
            return self.send_error(status) if status else super().send_head()

        def send_header(self, name, value):
            if not (name == "Content-Length" and "unsized" in self.path):
                super().send_header(name, value)

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=images)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{serving.server_port}", errors
        serving.shutdown()


def test_a_file_that_could_not_be_read_is_tried_again(server, tmp_path, build):
    url, errors = server
    paths = [f"/{path}" for scene in (0, 1) for path in sorted(views(scene))]
    (tmp_path / "list.txt").write_text("".join(f"{url}{path}\n" for path in paths))
    given = tmp_path / "list.txt", tmp_path / "w"
    errors |= {("GET", path): 503 for path in paths[:4]}
    with pytest.raises(cbir.CbirError, match=r"Most files.*503"):
        build(*given)
    errors.clear()
    errors["GET", paths[0]] = 403
    (skipped,) = build(*given).info()["skipped"]
    assert "tried again: 403" in skipped["reason"]
    errors.clear()
    assert len(build(*given)) == 6
    errors |= {(method, paths[1]): 503 for method in ("HEAD", "GET")}
    assert len(build(*given)) == 6, "a file that gives an error is not known to be gone"


@pytest.mark.parametrize("query", ["?objectkey=12", "?unsized=1"])
def test_a_file_with_no_etag_is_compared_by_content(query, server, images, tmp_path, build):
    url, given = f"{server[0]}/page.bmp{query}", (tmp_path / "list.txt", tmp_path / "w")
    given[0].write_text(url)
    for seed in (30, 31):
        os.utime(save(images / "page.bmp", leaves(seed)), (0, 0))
        collection = build(*given)
        assert matched(collection, leaves(seed)) == {url}
    assert len(collection.picture(url, large=True)) > len(collection.picture(url))
    before = folders(given[1])
    build(*given)
    assert not stages(redone(given[1], before))


def test_a_list_is_known_by_its_name_whatever_its_query(server, images, tmp_path, build):
    (images / "scene-0/view-2.jpg").rename(images / "scene-0/#2.jpg")
    paths = ["scene-0/#2.jpg", "scene-0/view-0.jpg"]
    source = "https://KEY@127.0.0.1/a?auth=KEY"
    (images / "list.csv").write_text("path,from\n" + "".join(f"{p},{source}\n" for p in paths))
    collection = build(f"{server[0]}/list.csv?dl=1&to=/a/b&token=KEY", tmp_path / "w")
    assert collection.paths == paths
    assert collection.image(paths[0]).columns == {"from": "https://127.0.0.1/a"}
    assert collection.info()["images_root"] == server[0]
