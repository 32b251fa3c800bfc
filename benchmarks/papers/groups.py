"""`make reproduce-groups`: grouping and pairs, against their claims and targets."""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import shutil
import time
from collections import Counter
from itertools import islice
from math import comb
from pathlib import PurePosixPath

import numpy as np
from PIL import Image
from scipy import sparse

from benchmarks import synthetic
from benchmarks.marks import MARKS
from benchmarks.trials import built
from cbir.graph import grouping
from cbir.jobs.build.stages.group import read_pairs
from cbir.jobs.evaluate.scoring import evaluate
from cbir.spatial import area_ratio
from cbir.spatial.homography import project
from cbir.spatial.verification import Verifier
from cbir.storage.workspace.publishing import inventory
from cbir.words import bow


def pair_scores(groups, paths):
    """Precision and recall over the pairs put in one group. A distractor belongs with nothing."""

    def together(some):
        scenes = Counter(PurePosixPath(p).parent for p in some if p.startswith("scenes/"))
        return sum(comb(count, 2) for count in scenes.values())

    right, made = sum(map(together, groups)), sum(comb(len(group), 2) for group in groups)
    return right / made if made else 1.0, right / together(paths)


def scored(collection, counted=lambda path: True):
    groups = [[*filter(counted, group.images)] for group in collection.groups()]
    return "{:.3f}, {:.3f}".format(*pair_scores(groups, [*filter(counted, collection.paths)]))


def scenes(data, scratch):
    paths, target = trials.members(data, "scenes"), "0.995, 0.98"
    images = trials.lay(data, paths, scratch / "scenes")
    collection, _ = built(images)
    yield "`scenes` precision, recall", target, scored(collection)
    yield from curves(collection)
    first, *_, last = sorted(images.glob("scenes/*/*"))
    synthetic.collage(Image.open(first), Image.open(last)).save(images / "added-collage.jpg")
    yield "with a collage", target, scored(built(images)[0], lambda path: "added" not in path)
    (images / "added-collage.jpg").unlink()
    for seed in range(300):
        synthetic.near_copy(Image.open(first), seed).save(images / f"added-{seed}.jpg")
    shutil.rmtree(images.with_suffix(".cbir"))
    yield "with 300 near-copies", target, scored(built(images)[0], lambda path: "added" not in path)
    marked = trials.lay(data, paths, scratch / "marked")
    for path in marked.rglob("*.jpg"):
        synthetic.watermarked(Image.open(path)).save(path, quality=92)
    yield "with a watermark on every image", target, scored(built(marked)[0])


def marks(data, scratch):
    strangers = iter(sorted(data.glob("distractors/*.jpg")))
    for name, mark in MARKS.items():
        (folder := scratch / "strangers" / name).mkdir(parents=True)
        for path in islice(strangers, 8):
            mark(Image.open(path).convert("RGB")).save(folder / path.name, quality=92)
    collection, _ = built(scratch / "strangers")
    wrong = sum(len(collection.search(path).matches) > 1 for path in collection.paths)
    yield f"{len(MARKS)} marks, each on 8 unrelated photos: groups", 0, len(collection.groups())
    yield "of those photos, the ones that match another", 0, wrong
    paths = [*sorted(data.glob("scenes/*/*.jpg")), *islice(strangers, 30)]
    for name in ("middle", "frame", "tiled"):
        marked = trials.lay(data, paths, scratch / name)
        for path in marked.rglob("*.jpg"):
            MARKS[name](Image.open(path).convert("RGB")).save(path, quality=92)
        yield f"the places and 30 other photos, all marked: {name}", "", scored(built(marked)[0])


def curves(collection, path="docs/groups.png"):
    from matplotlib.figure import Figure

    snapshot, count = collection.snapshot, len(collection.snapshot.directory.alive)
    edges = [o for o in inventory(snapshot.store, snapshot.manifest) if "graph/edges" in o.key]
    pairs, coarse = (
        read_pairs(snapshot.store, edges, lambda pairs: pairs.similarity > 0),
        snapshot.forest("coarse"),
    )
    names = np.array([snapshot.directory.path(image) for image in range(count)])
    counts = np.unique(np.geomspace(4, 800, 60).astype(int))
    levels = {
        "coarse": [grouping.coarse_links(pairs, s) for s in np.geomspace(3e-4, 0.05, 60)],
        "fine, without the constraint": [
            grouping.fine_links(pairs, coarse, pairs.matches, n) for n in counts
        ],
        "fine": [grouping.fine_links(pairs, coarse, pairs.survivors, n) for n in counts],
    }
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for name, cuts in levels.items():
        centres = (grouping.forest(links, count).centre for links in cuts)
        points = [
            pair_scores([names[c == k] for k in np.flatnonzero(np.bincount(c) > 1)], names)
            for c in centres
        ]
        axes.plot(*np.transpose(points)[::-1], ".-", label=name)
        best = max((recall for precision, recall in points if precision >= 0.99), default=0)
        yield f"{name}: best recall at precision 0.99", "", f"{best:.3f}"
    precision, recall = pair_scores([group.images for group in collection.groups()], names)
    axes.plot(recall, precision, "k*", markersize=12, label="verified, the default")
    axes.set(xlabel="recall of pairs", ylabel="precision of pairs")
    axes.legend()
    figure.savefig(path, dpi=100)


def constraint(data, scratch):
    paths = sorted(data.glob("affine/*/*.jpg"))
    snapshot = built(
        trials.lay(data, paths + trials.members(data, "scenes")[:200], scratch / "affine")
    )[0].snapshot
    directory, right, kept = snapshot.directory, [], []
    for path in (path for path in paths if path.stem != "img1"):
        first, other = (
            directory.ids[p.relative_to(data).as_posix()] for p in (path.with_stem("img1"), path)
        )
        reader, row = directory.home(first)
        verifier = Verifier(reader.query_view(row, snapshot.vocabulary))
        matches = verifier.tentative(directory.view(other)).matches
        truth = np.loadtxt(path.with_name(f"H1to{path.stem[-1]}p"))
        right += [
            np.linalg.norm(project(truth, matches.query.T - 0.5) + 0.5 - matches.image.T, axis=1)
            < 3
        ]
        kept += [area_ratio.survivors(matches)]
    right, kept = np.concatenate(right), np.concatenate(kept)
    yield (
        "`affine` matches within 3 px, before and after the constraint",
        "",
        f"{right.mean():.1%}, {right[kept].mean():.1%}",
    )


def paths_and_times(data, scratch):
    images = trials.lay(data, trials.members(data, "oxford"), scratch / "oxford")
    collection, whole = built(images)
    stage = collection.info()["stages"]["group"]["seconds"]
    yield "the group stage's share of the `oxford` build", "10%", f"{stage / whole:.1%}"
    yield similarities(collection.snapshot)
    tree = "--set=vocabulary.words=100000", "--set=vocabulary.levels=5"
    for count in (1, 2, 3, 5):
        collection, _ = built(images, *tree, f"--set=encode.paths={count}")
        vocabulary, shard = (
            collection.snapshot.vocabulary,
            collection.snapshot.directory.home(1500)[0],
        )
        start = time.process_time()
        quantised = vocabulary.quantise(shard.descriptors, count)
        each = 1e6 * (time.process_time() - start) / len(quantised.words)
        error = (
            ((quantised.points - vocabulary.tree[-1].centres[quantised.words[:, 0]]) ** 2)
            .sum(1)
            .mean()
        )
        score = evaluate(collection, "oxford", data / "oxford/gt", verify=0)["scores"]["mAP"]
        yield (
            f"the paper's tree, M = {count}: squared error, bare mAP, µs a feature",
            "",
            f"{error:.3f}, {score:.1f}, {each:.1f}",
        )


def similarities(snapshot, count=1249):
    """All pairs of tf-idf cosines, each side given its own structure ready made."""
    images, idf = [snapshot.directory.placed(image) for image in range(count)], snapshot.idf
    index, vectors = bow.invert(images, idf), [bow.tf_idf(image.words, idf) for image in images]
    starts = np.cumsum([0, *(len(vector.words) for vector in vectors)])
    words, weights = map(np.concatenate, zip(*vectors, strict=True))
    matrix = sparse.csr_array((weights, words, starts), (count, len(idf)))
    transposed = matrix.T.tocsr()
    bow.products(index, vectors[0], idf)
    times = [time.perf_counter()]
    ours = np.array([bow.products(index, vector, idf) * index.norms for vector in vectors])
    times.append(time.perf_counter())
    theirs = matrix @ transposed
    times.append(time.perf_counter())
    np.testing.assert_allclose(ours, theirs.toarray(), atol=1e-4)
    return (
        f"similarities of {count:,} images: ours, SciPy's",
        "no slower",
        "{:.2f} s, {:.2f} s".format(*np.diff(times)),
    )


def reconstruction(data, scratch):
    from benchmarks.papers.reconstruction import extracted, registered

    images = trials.lay(data, sorted(data.glob("scenes/*/*.jpg")), scratch / "sfm")
    collection, _ = built(images)
    collection.export("pairs", scratch / "pairs.txt")
    lines = (scratch / "pairs.txt").read_text().splitlines()
    yield "pairs an image", "3 or fewer", f"{len(lines) / len(collection):.2f}"
    for scene in sorted(path.name for path in images.glob("scenes/*")):
        names = [path for path in collection.paths if f"/{scene}/" in path]
        own = scratch / f"{scene}.txt"
        own.write_text("".join(f"{line}\n" for line in lines if line.count(f"/{scene}/") == 2))
        features = extracted(images, names, scratch / f"{scene}.db", 4000)
        every, ours = (
            registered(images, features, scratch / f"{scene}{n}", p, len(names))
            for n, p in enumerate((None, own))
        )
        yield f"COLMAP registers, of {len(names)} in {scene}", f"{every}, as from every pair", ours


PARTS = {
    part.__name__: part for part in (scenes, marks, constraint, paths_and_times, reconstruction)
}

if __name__ == "__main__":
    trials.run_parts(__doc__, PARTS)
