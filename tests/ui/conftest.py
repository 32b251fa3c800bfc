import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from benchmarks.serving import served
from benchmarks.synthetic import leaves
from tests.helpers import MARKUP, save, write_scenes


@pytest.fixture(scope="session")
def archive(tmp_path_factory, build):
    """Holds `images`, which a list with a column of titles names, and their `workspace`."""
    folder = tmp_path_factory.mktemp("archive")
    images = write_scenes(folder / "images", range(4))
    for number in range(125):
        save(images / f"plain/{number}.png", np.full((8, 8), number, np.uint8))
    shutil.copyfile(images / "scene-1/view-0.jpg", images / MARKUP)
    (exif := Image.Exif())[274] = 6
    save(images / "turned.tif", np.rot90(leaves(9)), exif=exif, compression="jpeg")
    (images / "broken.jpg").write_bytes(b"no picture")
    paths = [p.relative_to(images).as_posix() for p in images.rglob("*") if p.is_file()]
    with (images / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "title"), *((p, f"=<b>{p}</b>") for p in paths)])
    build(images / "list.csv", folder / "workspace")
    return folder


@pytest.fixture(scope="session")
def site(archive):
    with served(archive / "workspace") as (link, _):
        yield link
