"""`make bench-scale`: the `oxford` trial, swollen with synthetic images to 10,000 and 100,000.

The images, workspaces and finished measurements stay in the folder, so a second run goes on from
where the first stopped. Delete a workspace and its `.json` to measure it afresh.
"""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import json
import re
import shutil
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from statistics import median
from subprocess import DEVNULL

import cv2
import psutil

import cbir
from benchmarks import claims, filler
from benchmarks.main import scores
from benchmarks.yardstick import yardstick
from cbir.graph.edges import edge_ends
from cbir.spatial.verification import MATCH_INLIERS

SIZES = 10_000, 100_000
BYTES_AN_IMAGE = 260_000  # its file and its share of the workspace
PARALLEL = re.compile(r"^(\S+(?: \S+)*) +[\d,]+ \w+ in ([\d.]+) s", re.MULTILINE)


def watched_build(images, workspace, *more):
    return watched(workspace.with_suffix(".log"), "build", images, workspace, *more)


def watched(log, *words):
    """A command's seconds, those of its steps of many tasks, and the most memory of any process."""
    start, peak = time.perf_counter(), 0
    with log.open("w") as file:
        process = psutil.Popen([trials.COMMAND, *words], stdout=DEVNULL, stderr=file)
        while process.poll() is None:
            with suppress(psutil.Error):
                used = (p.memory_info() for p in (process, *process.children(recursive=True)))
                peak = max(peak, *(memory.rss - memory.shared for memory in used))
                process.wait(0.2)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(log.read_text())
    steps = {label: float(taken) for label, taken in PARALLEL.findall(log.read_text())}
    return {"seconds": seconds, "steps": steps, "peak": peak}


def remembered(path, measure):
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def planted_share(snapshot, count):
    graph, ids = snapshot.adjacency, snapshot.directory.ids
    found = set(map(frozenset, edge_ends(graph)[graph.inliers >= MATCH_INLIERS].tolist()))
    pairs = [(view, filler.source(view)) for view in range(4, count, 5)]
    return sum(frozenset(ids[filler.name(n)] for n in p) in found for p in pairs) / len(pairs)


def latencies(workspace, queries):
    """Medians in one thread, of opening and of a default query."""
    cv2.setNumThreads(1)
    opening = median(trials.seconds(cbir.open, workspace) for _ in range(50))
    collection = cbir.open(workspace)
    collection.search(*queries[0])
    return opening, median(trials.seconds(collection.search, *query) for query in queries)


def measured(data, folder, size):
    paths = trials.members(data, "oxford")
    count, workspace = max(0, size - len(paths)), folder / "workspace"
    images = trials.lay(data, paths, folder / "images")
    filler.fill(images, range(count))

    def build():
        resumed = workspace.exists()
        run = watched_build(images, workspace)
        facts = (collection := cbir.open(workspace)).info()
        stages = {name: stage["seconds"] for name, stage in facts["stages"].items()}
        return run | {
            "resumed": resumed,
            "stages": stages,
            **{name: facts[name] for name in ("images", "features", "words", "edges", "bytes")},
            "files": sum(path.is_file() for path in workspace.rglob("*")),
            "planted": count and planted_share(collection.snapshot, count),
            "mAP": scores(workspace, data)["mAP"],
        }

    def add():
        filler.fill(images, range(count, count + 100))
        return watched_build(images, workspace)

    def duplicates():
        return watched(folder / "duplicates.log", "duplicates", workspace)

    result = remembered(folder / "workspace.json", build)
    result["duplicates"] = remembered(folder / "duplicates.json", duplicates)
    if result["resumed"]:
        print(f"The build of {size:,} was resumed, so its times are too low.", file=sys.stderr)
    return result | {"added": remembered(folder / "added.json", add) if count else None}


def second_worker(folder):
    """What a second worker gains, and what a second process gains on Y.

    A shared machine's speed drifts, so each run with one lies between two runs with two.
    """

    def build(workers):
        shutil.rmtree(workspace := folder / "workers", ignore_errors=True)
        return watched_build(folder / "images", workspace, "--workers", str(workers))["seconds"]

    def gain(seconds):
        before, alone, after = map(seconds, (2, 1, 2))
        return 2 * alone / (before + after)

    some = sorted(folder.glob("images/oxford/images/*"))[::8]
    gains = gain(build), gain(lambda processes: yardstick(some, processes))
    shutil.rmtree(folder / "workers")
    return gains


def main(data, folder, sizes):
    folder.mkdir(parents=True, exist_ok=True)
    needed = BYTES_AN_IMAGE * sum(s for s in sizes if not (folder / f"{s}/workspace").exists())
    if needed > (free := shutil.disk_usage(folder).free):
        sys.exit(f"This needs {needed / 1e9:.0f} GB in {folder}, which has {free / 1e9:.0f}.")
    runs = {size: measured(data, folder / str(size), size) for size in (0, *sizes)}
    for size, run in runs.items():
        workspace = folder / f"{size}/workspace"
        run["opening"], run["query"] = latencies(workspace, trials.oxford_queries(data))
        run["serial"] = run["seconds"] - Counter(run["steps"]).total()
    rows = {
        "features, millions": lambda run: f"{run['features'] / 1e6:.1f}",
        "words": lambda run: f"{run['words']:,}",
        "edges": lambda run: f"{run['edges']:,}",
        "the whole build, s": lambda run: f"{run['seconds']:.0f}",
        **{f"{s}, s": lambda run, s=s: f"{run['stages'][s]:.1f}" for s in runs[0]["stages"]},
        "retrieval within graph, s": lambda run: f"{run['steps']['graph retrieve']:.1f}",
        "serial, s": lambda run: f"{run['serial']:.1f} ({run['serial'] / run['seconds']:.1%})",
        "`cbir duplicates`, s": lambda run: f"{run['duplicates']['seconds']:.0f}",
        "workspace, GB": lambda run: f"{run['bytes'] / 1e9:.1f}",
        "a query, ms": lambda run: f"{1e3 * run['query']:.0f}",
        "opening, ms": lambda run: f"{1e3 * run['opening']:.2f}",
        "`oxford` mAP": lambda run: f"{run['mAP']:.1f}",
    }
    trials.print_table(
        ["images", *(f"{run['images']:,}" for run in runs.values())],
        [(name, *map(cell, runs.values())) for name, cell in rows.items()],
    )
    small = folder / str(sizes[0])
    gains = remembered(small / "gains.json", lambda: second_worker(small))
    trials.print_table(["what", "target", "measured"], targets(*runs.values(), gains))


def targets(bare, small, large, gains):
    def growth(seconds):
        return f"{seconds(large) / large['features'] / (seconds(small) / small['features']):.2f}"

    yield "build time per feature, against the smaller", "1.3", growth(lambda r: r["seconds"])
    yield "the same for the graph stage", "1.3", growth(lambda r: r["stages"]["graph"])
    yield "planted edges found", "90%", f"{large['planted']:.1%}"
    yield "memory of any one process", "2 GB", f"{large['peak'] / 1e9:.2f} GB"
    for name, target in (("query", 3), ("opening", 2)):
        yield f"{name}, against `oxford` alone", target, f"{large[name] / bare[name]:.2f}"
    yield "mAP lost to the filler", 4, f"{bare['mAP'] - large['mAP']:.1f}"
    added = large["added"]["seconds"]
    yield "adding 100 images", "3%", f"{added / large['seconds']:.1%} ({added:.0f} s)"
    copies = large["duplicates"]
    cost = f"{copies['seconds'] / large['seconds']:.0%} ({copies['peak'] / 1e9:.2f} GB)"
    yield "finding duplicates, against the build", "50%", cost
    yield "files in the workspace", "10,000", f"{large['files']:,}"
    share = f"{gains[0] / gains[1]:.0%} ({gains[0]:.2f}, {gains[1]:.2f})"
    yield "a second worker's gain, against a second process's on Y", "90%", share


if __name__ == "__main__":
    parser = claims.parser_with_data(__doc__)
    parser.add_argument("--folder", type=Path, default=Path("scratch/scale"))
    parser.add_argument("--sizes", type=int, nargs=2, default=SIZES)
    main(**vars(parser.parse_args()))
