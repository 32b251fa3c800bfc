"""`make bench-waits`: what users wait for, in the command, in Python and over HTTP.

The largest collection is the one that `make bench-scale` leaves in SCALE, if it is there.
"""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from unittest.mock import patch
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
from PIL import Image

import cbir
from benchmarks.serving import bucket, served
from benchmarks.synthetic import near_copy
from benchmarks.trials import cbir_command, seconds

SCALE = Path(os.environ.get("SCALE", "scratch/scale"))
fetch = build_opener(ProxyHandler({})).open


def oxford(data, scratch):
    if (SCALE / "0/workspace.json").exists():
        return SCALE / "0/workspace"
    images = trials.lay(data, trials.members(data, "oxford"), scratch / "oxford")
    cbir_command("build", images, workspace := scratch / "oxford.cbir")
    return workspace


def fifty(data, scratch):
    return trials.lay(data, trials.members(data, "oxford")[:50], scratch / "fifty")


def searched(link, path, box, more=""):
    with fetch(f"{link}api/search?box={','.join(map(str, box))}{more}", path.read_bytes()) as reply:
        return json.load(reply)["results"]


def ratio(pairs):
    ours, theirs = map(median, zip(*pairs, strict=True))
    return f"{ours / theirs:.2f} ({1e3 * ours:.0f} ms against {1e3 * theirs:.0f})"


def starting(data, scratch):
    def against(code, *words):
        return ratio(
            (cbir_command(*words), trials.timed(sys.executable, "-c", code)) for _ in range(15)
        )

    workspace, (path, box) = oxford(data, scratch), trials.oxford_queries(data)[0]
    yield "`cbir --help`, against a bare Python", "5", against("pass", "--help")
    single = against("import numpy, cv2, numba", "search", workspace, path, "--box", str(box)[1:-1])
    yield "one `cbir search`, against importing NumPy, OpenCV and Numba", "2.5", single
    images = fifty(data, scratch)
    yield "a build of 50 photos", "", f"{cbir_command('build', images, scratch / 'a'):.1f} s"
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(scratch / "kernels")):
        first = cbir_command("build", images, scratch / "b")
        search = cbir_command("search", scratch / "b", path)
    yield "the first build ever, and the first search", "", f"{first:.1f} s, {search:.1f} s"


def load(data, scratch):
    workspace, queries = oxford(data, scratch), trials.oxford_queries(data)
    collection = cbir.open(workspace)
    one_by_one = min(seconds(lambda: [collection.search(*q) for q in queries]) for _ in range(2))
    batch = seconds(lambda: list(collection.search_many(queries * 2))) / 2
    yield "a batch of queries, against one at a time", "every core", f"{one_by_one / batch:.2f}"
    with served(workspace) as (link, process):
        expected = [searched(link, *query) for query in queries]
        times = [(seconds(searched, link, *q), seconds(collection.search, *q)) for q in queries]
        yield "a search over HTTP, against the Python call", "1.3", ratio(times)

        def client(until):
            count = 0
            while time.monotonic() < until:
                number, count = count % len(queries), count + 1
                if searched(link, *queries[number]) != expected[number]:
                    sys.exit("A client got another answer.")
            return count

        alone, memory = client(time.monotonic() + 20) / 20, []
        with ThreadPoolExecutor(8) as pool:
            counts = pool.map(client, [time.monotonic() + 60] * 8)
            for _ in range(3):
                time.sleep(19)
                used = psutil.Process(process.pid).memory_info()
                memory.append(f"{(used.rss - used.shared) / 1e6:.0f}")
        gain = f"{sum(counts) / 60 / alone:.2f}, with no error and the same answers"
    yield "eight clients for a minute, against one", "1.6", gain
    yield "the server's memory every 19 s, MB", "level", ", ".join(memory)


def features(data, scratch):
    cbir_command("build", fifty(data, scratch), small := scratch / "fifty.cbir")
    workspaces = [small, oxford(data, scratch)]
    if (SCALE / "100000/workspace.json").exists():
        workspaces.append(SCALE / "100000/workspace")
    others = trials.lay(data, trials.members(data, "ukbench")[:64], scratch / "others")
    for workspace in workspaces:
        size = f"{len(cbir.open(workspace)):,} images"
        queries = trials.oxford_queries(data)[::5]
        for name, times in _features(workspace, queries, others, scratch / "out"):
            for interface, taken in zip(("the command", "Python", "HTTP"), times, strict=True):
                if taken:
                    yield f"{name} on {size}, through {interface}", "", f"{1e3 * taken:,.0f} ms"


def _features(workspace, queries, others, out):
    """For each, seconds in the command, in Python and over HTTP."""

    def row(name, words, call=None, request=None):
        times = [cbir_command(*words) if words else None]
        times += [each and median(seconds(each, *q) for q in queries) for each in (call, request)]
        return name, times

    def get(route):
        return lambda *_: fetch(f"{link}api/{route}").read()

    collection = cbir.open(workspace)
    with served(workspace) as (link, _):
        searched(link, *queries[0])
        for how in (
            {},
            {"method": "gvp"},
            {"augment": "spatial", "expand": "discriminative"},
            {"method": "vlad", "expand": "reciprocal"},
        ):
            flags = [f"--{name}={value}" for name, value in how.items()]
            yield row(
                f"`{' '.join(['search', *flags])}`",
                ["search", workspace, queries[0][0], *flags],
                lambda *query, how=how: collection.search(*query, **how),
                lambda *query, how=how: searched(link, *query, "&" + urlencode(how)),
            )
        yield row("`groups`", ["groups", workspace], lambda *_: collection.groups(), get("groups"))
        yield row("`info`", ["info", workspace], lambda *_: collection.info(), get("info"))
        yield row("filtering by path", None, None, get("images?filter=12"))
    yield row("`export pairs`", ["export", "pairs", workspace, out, "--overwrite"])
    yield row("`duplicates --against` 64 photos", ["duplicates", workspace, "--against", others])


def inputs(data, scratch):
    photos = [Image.open(path).convert("RGB") for path in sorted(data.glob("scenes/*/*.jpg"))[::8]]

    def measure(name, images, workspace):
        taken, collection = cbir_command("build", images, workspace), cbir.open(workspace)
        query = median(seconds(collection.search, path) for path in collection.paths[:9])
        return f"{name}: the build, and a query", "", f"{taken:.1f} s, {1e3 * query:.0f} ms"

    def written(name, suffix, pictures):
        (folder := scratch / name).mkdir()
        for number, picture in enumerate(pictures):
            picture.save(folder / f"{number}{suffix}")
        return name, folder, folder.with_suffix(".cbir")

    def heic():
        (folder := scratch / "heic").mkdir()
        for number in range(8):
            shutil.copyfile(path := next(data.glob("forms/same/*.heic")), folder / f"{number}.heic")
        return "8 HEIC files of {}×{}".format(*Image.open(path).size), folder, scratch / "heic.cbir"

    yield measure(*written("8 JPEGs of 1,024 px", ".jpg", photos))
    yield measure(*written("8 JPEGs of 24 MP", ".jpg", (p.resize((6000, 4000)) for p in photos)))
    yield measure(*written("8 TIFFs of 48 MP", ".tif", (p.resize((8000, 6000)) for p in photos)))
    yield measure(*heic())
    small = (Image.open(p).convert("RGB").reduce(4) for p in data.glob("distractors/*.jpg"))
    yield measure(*written("1,000 thumbnails", ".jpg", small))
    frames = (near_copy(half, seed) for half in [photos[0].reduce(2)] for seed in range(2000))
    yield measure(*written("2,000 near-copies", ".jpg", frames))
    with bucket(scratch / "cache"):
        yield measure("50 photos, the workspace on S3", fifty(data, scratch), "s3://bucket/w")


PARTS = {part.__name__: part for part in (starting, load, features, inputs)}

if __name__ == "__main__":
    trials.run_parts(__doc__, PARTS)
