"""COLMAP's SIFT and vocabulary tree, at its defaults but for a brief training of 32,768 words.

From Python, queries can only be run as a batch that loads the tree from its file. The time of
such a batch with nothing to search for is taken off, and the rest is shared among the queries.
That is kind to COLMAP, which then keeps every core busy.
"""

import time

import numpy as np
import pycolmap
from common import FOLDER, JOB, PATHS, SECONDS, finish, record, timing
from PIL import Image

pycolmap.logging.minloglevel = 3
DATABASE, TREE, QUERIES = FOLDER / "images.db", FOLDER / "tree.bin", FOLDER / "queries"
OFFSET = 100_000  # of the collection's ids, so that a query's own id is not among them


def ranked(names, verified):
    """Extract some pictures in QUERIES and search for them: their rankings, and the seconds."""
    start = time.perf_counter()
    (file := FOLDER / "queries.db").unlink(missing_ok=True)
    pycolmap.extract_features(file, QUERIES, names)
    options = pycolmap.VocabTreePairingOptions(
        vocab_tree_path=TREE,
        num_images=len(PATHS) + len(names),
        num_images_after_verification=verified,
    )
    with pycolmap.Database.open(file) as database:
        ours = [database.read_image_with_name(name).image_id for name in names]
        pairs = np.array(pycolmap.VocabTreePairGenerator(options, database, ours).all_pairs())
    seconds, (queries, found) = time.perf_counter() - start, pairs.reshape(-1, 2).T
    return [found[(queries == query) & (found >= OFFSET)] - OFFSET for query in ours], seconds


if "extract" not in SECONDS:
    DATABASE.unlink(missing_ok=True)
    with timing("extract"):
        pycolmap.extract_features(DATABASE, JOB["root"], JOB["images"])
with pycolmap.Database.open(DATABASE) as database:
    ids = [database.read_image_with_name(name).image_id for name in JOB["images"]]
    with timing("train"):
        sample = np.concatenate([database.read_descriptors(i).data[::20] for i in ids])
        index = pycolmap.VisualIndex.create(128, 64)
        brief = {"num_iterations": 4, "num_rounds": 1}
        index.build(
            pycolmap.VisualIndex.BuildOptions(
                num_visual_words=min(32_768, len(sample) // 8), **brief
            ),
            pycolmap.FeatureDescriptorsFloat(
                pycolmap.FeatureExtractorType.SIFT, np.float32(sample)
            ),
        )
    with timing("index"):
        for number, image in enumerate(ids):
            x, y, a, _, c, _ = database.read_keypoints(image).T
            frames = np.column_stack([x, y, np.hypot(a, c), np.arctan2(c, a)])
            index.add(
                pycolmap.VisualIndex.IndexOptions(),
                OFFSET + number,
                pycolmap.keypoints_from_matrix(frames),
                database.read_descriptors(image).to_float(),
            )
        index.prepare()
        index.write(TREE)
del index

QUERIES.mkdir(exist_ok=True)
Image.new("L", (32, 32)).save(QUERIES / "blank.bmp")
loading, crops = max(ranked(["blank.bmp"], 0)[1] for _ in range(2)), []
for path, box in JOB["queries"]:
    crops.append(f"{len(crops)}.bmp")
    Image.open(path).crop(box).save(QUERIES / crops[-1])
for name, verified in (("COLMAP", 0), ("COLMAP, verified", len(PATHS) + len(crops))):
    rankings, seconds = ranked(crops, verified)
    record(name, rankings, [(seconds - loading) / len(crops)])
finish(DATABASE, TREE)
