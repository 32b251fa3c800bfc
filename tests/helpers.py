import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.synthetic import leaves
from cbir.graph.edges import edge_number
from cbir.jobs.demo import another_view
from cbir.storage.workspace.store import Store

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"
COMMAND = str(Path(sys.executable).with_name("cbir"))

MARKUP = "=1+1<img src=x onerror=alert(1)>.jpg"  # a file name

needs_shared = pytest.mark.skipif(not DATA.is_dir(), reason="the shared photographs are absent")


def save(path, pixels, **how):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **({"quality": 90} | how))
    return path


def write_scenes(folder, scenes, views=3):
    """`scene-N/view-M.jpg`, where view 0 is the scene itself."""
    for scene in scenes:
        picture, rng = leaves(scene), np.random.default_rng(scene)
        for view in range(views):
            pixels = another_view(picture, rng)[0] if view else picture
            save(folder / f"scene-{scene}" / f"view-{view}.jpg", pixels)
    return folder


def views(scene, count=3):
    return {f"scene-{scene}/view-{view}.jpg" for view in range(count)}


def matched(collection, *query, **how):
    return {hit.path for hit in collection.search(*query, **{"top": 100} | how).matches}


def answers(collection):
    """Enough of a collection's behaviour to tell whether two are the same."""
    return [
        collection.search(leaves(scene), method=method).to_json()
        for scene in (0, 1, 3)
        for method in ("asmk", "vlad")
    ]


def edges(collection):
    """Each linked pair of paths, with its number of edges. Faint ones are left out."""
    graph, path = collection.snapshot.adjacency, collection.snapshot.directory.path
    sources = np.repeat(np.arange(len(graph.first) - 1), np.diff(graph.first))
    firm = ~graph.faint[edge_number(graph.edge)]
    pairs = [(path(a), path(b)) for a, b in zip(sources[firm], graph.neighbour[firm], strict=True)]
    return {pair: pairs.count(pair) for pair in pairs}


def folders(workspace):
    """The folder of each finished output, by key. It changes when an output is made again."""
    return {key: output.folder for key, output in Store(workspace).finished().items()}


def redone(workspace, before):
    """The steps that have made something since `before` was taken."""
    now = folders(workspace)
    return {key.rpartition("-")[0] for key in now if before.get(key) != now[key]}


def stages(steps):
    return {step.partition("/")[0] for step in steps} - {"manifest"}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]
