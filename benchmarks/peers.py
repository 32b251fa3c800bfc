"""`make bench-peers`: cbir beside other tools, on the same images and cores.

Each peer's environment and result stay in the folder. Delete a `result.json` to run it again.
"""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import mean, median

import cbir
from benchmarks import claims
from benchmarks.main import scores
from cbir.jobs.evaluate import ground_truth
from cbir.metrics import average_precision

PEERS = {
    "colmap": ["pycolmap", "pillow"],
    "asmk": ["asmk==0.1.1", "faiss-cpu", "opencv-python-headless"],
    "dinov2": ["torch==2.13.0", "transformers", "pillow"],
}


def installed(folder, name):
    python = folder / "environment/bin/python"
    if not (done := folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder / "environment"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[name]], check=True)
        done.touch()
    return python


def run_peer(folder, name, job):
    if not (folder / "result.json").exists():
        python, script = installed(folder, name), Path(__file__).parent / f"rivals/with_{name}.py"
        (folder / "job.json").write_text(json.dumps(job))
        every_core = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
        subprocess.run([python, script, folder], check=True, env=every_core, stdout=sys.stderr)
    return json.loads((folder / "result.json").read_text())


def mean_precision(cases, rankings, absent=frozenset()):
    pairs = zip(cases, rankings, strict=True)
    return 100 * mean(average_precision(r, c.positives - absent, c.junk | absent) for c, r in pairs)


def run_ours(data, folder, cases):
    """Seconds to build, of a query, bytes, and mAP on each trial."""
    strict = trials.lay(data, trials.members(data, "oxford-strict"), folder / "strict")
    for workspace in folder.glob("*.cbir"):
        shutil.rmtree(workspace)
    trials.cbir_command("build", strict, folder / "strict.cbir")  # this also compiles
    build = trials.cbir_command("build", folder / "images", workspace := folder / "oxford.cbir")
    marks = [scores(each, data)["mAP"] for each in (workspace, folder / "strict.cbir")]
    collection = cbir.open(workspace)
    query = median(trials.seconds(collection.search, case.place, case.box) for case in cases)
    return build, query, collection.info()["bytes"], marks


def main(data, folder):
    folder, paths = folder.resolve(), trials.members(data, "oxford")
    images = trials.lay(data, paths, folder / "images")
    names = [path.relative_to(data).as_posix() for path in paths]
    cases = ground_truth.oxford(ground_truth.Known(str(images), names), str(data / "oxford/gt"))
    queries = {path.relative_to(data).as_posix() for path, _ in trials.oxford_queries(data)}
    job = {"root": str(images), "images": names, "queries": [(c.place, c.box) for c in cases]}
    results = [run_peer(folder / name, name, job) for name in PEERS]
    build, query, size, marks = run_ours(data, folder, cases)

    def row(name, to_index, training, each, size, marks):
        ours = name == "cbir"
        return (
            name,
            f"{to_index:.0f}" + f" ({to_index / build:.1f}×)" * (not ours),
            training,
            f"{1e3 * each:.0f}" + f" ({each / query:.1f}×)" * (not ours),
            f"{size / 1e6:,.0f}",
            *(f"{mark:.1f}" for mark in marks),
        )

    rows = [row("cbir", build, "included", query, size, marks)]
    for result in results:
        extract, train, index = (result["seconds"].get(s, 0) for s in ("extract", "train", "index"))
        for name, search in result["searches"].items():
            rankings = [[names[number] for number in ranking] for ranking in search["rankings"]]
            marks = [mean_precision(cases, rankings, absent) for absent in (set(), queries)]
            times = extract + index, f"{train:.0f}", median(search["seconds"])
            rows.append(row(name, *times, result["bytes"], marks))
    header = ["system", "s to an index", "s of training", "ms a query", "MB", "`oxford`", "strict"]
    trials.print_table(header, rows)


if __name__ == "__main__":
    parser = claims.parser_with_data(__doc__)
    parser.add_argument("--folder", type=Path, default=Path("scratch/peers"))
    main(**vars(parser.parse_args()))
