"""`make bench`: accuracy, speed and size with default options, each beside its target."""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import shutil
import time
from statistics import median

import cv2

import cbir
from benchmarks.yardstick import sift_seconds, yardstick
from cbir.jobs.evaluate.scoring import evaluate


def scores(workspace, data, **how):
    return evaluate(cbir.open(workspace), "oxford", data / "oxford" / "gt", **how)["scores"]


def built(data, paths, folder):
    images = trials.lay(data, paths, folder / "images")
    return folder / "workspace", trials.cbir_command("build", images, folder / "workspace")


def query_times(workspace, queries):
    """Medians in one thread: ours from the file to 20 hits, and OpenCV's SIFT alone."""
    cv2.setNumThreads(1)
    collection, ours, theirs = cbir.open(workspace), [], []
    collection.search(*queries[0])
    for path, box in queries:
        start = time.perf_counter()
        collection.search(path, box, top=20)
        ours.append(time.perf_counter() - start)
        theirs.append(sift_seconds(path))
    return median(ours), median(theirs)


def main_job(data, scratch):
    paths = trials.members(data, "oxford")
    ukbench, _ = built(data, trials.members(data, "ukbench"), scratch / "ukbench")  # also compiles
    top4 = evaluate(cbir.open(ukbench), "ukbench")["scores"]["top4"]
    images = trials.lay(data, paths, scratch / "oxford" / "images")
    opencv = yardstick(sorted(images.rglob("*.jpg")))
    extraction = trials.cbir_command("build", images, scratch / "extract", "--until", "extract")
    workspace, whole = built(data, paths, scratch / "oxford")
    full, bare = scores(workspace, data), scores(workspace, data, verify=0, expand="none")
    ours, theirs = query_times(workspace, trials.oxford_queries(data))
    facts = cbir.open(workspace).info()
    on_disk = sum(path.stat().st_size for path in workspace.rglob("*") if path.is_file())
    size = (on_disk - facts["stages"]["train"]["bytes"]) / facts["features"]
    strict = scores(built(data, trials.members(data, "oxford-strict"), scratch / "strict")[0], data)

    yield "`oxford` mAP", "95 or more", f"{full['mAP']:.1f}"
    yield "the same with `--verify 0 --expand none`", "77 or more", f"{bare['mAP']:.1f}"
    yield "`oxford`, precision of matches", "0.97 or more", f"{full['match_precision']:.3f}"
    yield "`oxford`, recall of matches", "0.85 or more", f"{full['match_recall']:.3f}"
    yield "`oxford-strict` mAP", "89 or more", f"{strict['mAP']:.1f}"
    yield "`ukbench`, of 4", "3.95 or more", f"{top4:.3f}"
    yield "OpenCV's SIFT, extraction alone", "", f"{opencv:.1f} s"
    for name, target, taken in (("--until extract", 3.5, extraction), ("to the end", 1, whole)):
        speed = f"{taken:.1f} s: {opencv / taken:.1f} times as fast"
        yield f"`cbir build` {name}", f"{target} times as fast as that", speed
    ratio = f"{ours / theirs:.2f} ({1000 * ours:.0f} ms against {1000 * theirs:.0f})"
    yield "a query, against OpenCV SIFT on its file", "0.4 or less", ratio
    yield "bytes a feature, the model aside", "150 or less", f"{size:.0f}"


def strangers(data, scratch):
    paths = trials.members(data, "oxford")
    held_out = [path for path in paths if path.parent.name == "distractors"][::5]
    workspace, _ = built(data, sorted(set(paths) - set(held_out)), scratch / "held-out")
    answers = cbir.open(workspace).search_many((path, None) for path in held_out)
    wrong = sum(bool(results.matches) for results in answers)
    yield f"of {len(held_out)} held-out distractors, those with a match", "2 or fewer", wrong


def changes(data, scratch):
    paths = trials.members(data, "oxford")
    fresh, whole = built(data, paths, scratch / "fresh")
    reference = scores(fresh, data)["mAP"]

    def grown(name, first):
        built(data, first, scratch / name)
        return built(data, paths, scratch / name)

    _, seconds = grown("most", sorted(set(paths) - set(paths[50::100])))
    yield (
        "adding 1%, against a full build",
        "15% or less",
        f"{seconds / whole:.0%} ({seconds:.1f} s)",
    )
    for name, first, target in (
        ("every other image", paths[::2], "within 1.5"),
        ("the first half", paths[: len(paths) // 2], "within 1.5"),
        ("the second half", paths[len(paths) // 2 :], "within 1.5"),
        ("20 images", paths[:20], "as fresh"),
    ):
        score = scores(grown(name, first)[0], data)["mAP"]
        yield f"mAP after {name} and then the rest", f"{target} ({reference:.1f})", f"{score:.1f}"
        shutil.rmtree(scratch / name)


PARTS = {"main": main_job, "strangers": strangers, "changes": changes}

if __name__ == "__main__":
    trials.run_parts(__doc__, PARTS)
