"""`make bench-duplicates`: copies planted among real look-alikes, beside a perceptual hash."""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import io
import json
import random
import resource
import subprocess
import time
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from benchmarks import synthetic

ORIGINALS, EDITS_EACH = 200, 3
FOLDERS = "oxford/images", "ukbench", "hard"


def _through_webp(image):
    image.save(file := io.BytesIO(), "WEBP", quality=60)
    return Image.open(file)


EDITS = synthetic.EDITS | {
    "watermarked": synthetic.watermarked,
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "grey": ImageOps.grayscale,
    "sharpened": lambda image: image.filter(ImageFilter.UnsharpMask(2, 80)),
    "enlarged": lambda image: ImageOps.scale(image, 1.4),
    "tilted": lambda image: image.rotate(4, Image.Resampling.BICUBIC),
    "framed": lambda image: ImageOps.expand(image, image.width // 16, "white"),
    "webp": _through_webp,
}
MAY_BE_REDUNDANT = "resized", "recompressed", "cropped", "enlarged", "webp"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # with those of its workers


def run(*words):
    """What a command prints, and its cost."""

    def clock():
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), used.ru_utime + used.ru_stime])

    start = clock()
    done = subprocess.run([trials.COMMAND, *words], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout, Cost(*(clock() - start))


def plant(data, folder, seed=2):
    """The copy of a/b.jpg by the edit e is a/b.jpg~e.jpg."""
    rng = random.Random(seed)
    photos = sorted(
        path for name in FOLDERS for path in (data / name).rglob("*.*") if path.is_file()
    )
    trials.lay(data, photos, folder)
    for path in rng.sample(photos, ORIGINALS):
        for name in rng.sample(sorted(EDITS), EDITS_EACH):
            edited = EDITS[name](Image.open(path).convert("RGB"))
            edited.save(folder / f"{path.relative_to(data)}~{name}.jpg", quality=90)
    return folder


def source(path):
    return path.partition("~")[0]


def edit(path):
    return Path(path.partition("~")[2]).stem


def pairs_within(sets):
    return {pair for each in sets for pair in combinations(sorted(each), 2)}


def scores(pairs, paths):
    """Precision and recall. A pair with no planted copy in it has no known answer."""
    planted = sum(count * (count - 1) // 2 for count in Counter(map(source, paths)).values())
    judged = [source(a) == source(b) for a, b in pairs if edit(a) or edit(b)]
    return f"precision {np.mean(judged):.3f}, recall {sum(judged) / planted:.3f}"


def findings(sets, paths):
    pairs = pairs_within(each["images"] for each in sets)
    yield "pairs with a planted copy", "precision 0.995, recall 0.97", scores(pairs, paths)
    yield "pairs of photos that were not planted", "", sum(not edit(a + b) for a, b in pairs)
    planted = [each for each in sets if any(map(edit, each["images"]))]
    led = sum(not edit(each["images"][0]) for each in planted)
    yield "sets led by their original", "", f"{led} of {len(planted)}"
    spare = [edit(copy["path"]) for each in planted for copy in each["copies"] if copy["redundant"]]
    wrong = sum(name not in MAY_BE_REDUNDANT for name in spare)
    yield "redundant", "", len(spare)
    yield "of those, originals or with added content", 0, wrong


def by_hash(images, paths):
    import imagehash

    hashes = np.array([imagehash.phash(Image.open(images / path)).hash.ravel() for path in paths])
    distances = np.array([(hashes != one).sum(axis=1) for one in hashes])
    for bits in (10, 14):
        near = [(paths[a], paths[b]) for a, b in np.argwhere(np.triu(distances <= bits, 1))]
        yield f"pairs by `imagehash.phash`, within {bits} bits", "", scores(near, paths)


def duplicates(data, scratch):
    images, workspace = plant(data, scratch / "images"), scratch / "workspace"
    paths = sorted(str(p.relative_to(images)) for p in images.rglob("*") if p.is_file())
    _, build = run("build", images, workspace)
    lines, search = run("duplicates", workspace, "--json")
    yield from findings([json.loads(line) for line in lines.splitlines()], paths)
    for name, ours, theirs in zip(("wall time", "CPU time"), search, build, strict=True):
        share = f"{ours / theirs:.2f} ({ours:.0f} s, {theirs:.0f} s)"
        yield f"{name}, against the build of {len(paths):,} images", "0.5", share
    yield from by_hash(images, paths)


if __name__ == "__main__":
    trials.run_parts(__doc__, {"duplicates": duplicates})
