"""`make bench-duplicates`: planted copies among real photos, beside a perceptual hash."""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import shutil
import time
from itertools import combinations
from math import comb

import numpy as np
from PIL import Image

from benchmarks import synthetic
from benchmarks.trials import built


def duplicates(data, scratch):
    import imagehash

    originals = sorted(data.glob("distractors/*.jpg"))[::5]
    others = [*data.glob("ukbench/*.jpg"), *data.glob("scenes/*/*.jpg")]
    images = trials.lay(data, originals + others, scratch / "copies")
    for path in originals:
        shutil.copyfile(path, images / f"distractors/{path.stem}-same bytes.jpg")
        for kind, edit in synthetic.EDITS.items():
            edit(Image.open(path).convert("RGB")).save(
                images / f"distractors/{path.stem}-{kind}.jpg", quality=90
            )
    collection, _ = built(images)

    def source(path):
        return path.removesuffix(".jpg").partition("-")[0]

    def scores(pairs):
        right = sum(source(a) == source(b) for a, b in pairs)
        planted = len(originals) * comb(len(synthetic.EDITS) + 2, 2)
        return f"{right / len(pairs):.3f}, {right / planted:.3f}"

    start, sets = time.perf_counter(), collection.duplicates(progress=False).sets
    seconds = time.perf_counter() - start
    ours = scores([pair for each in sets for pair in combinations(each.images, 2)])
    yield "duplicates: precision, recall of pairs", "0.99, 0.95", f"{ours} in {seconds:.0f} s"
    paths = collection.paths
    hashes = np.array([imagehash.phash(Image.open(images / path)).hash.ravel() for path in paths])
    distances = np.array([(hashes != one).sum(axis=1) for one in hashes])
    for bits in (10, 14):
        near = np.argwhere(np.triu(distances <= bits, 1))
        yield (
            f"the same by `imagehash.phash`, within {bits} bits",
            "",
            scores([(paths[a], paths[b]) for a, b in near]),
        )


if __name__ == "__main__":
    trials.run_parts(__doc__, {"duplicates": duplicates})
