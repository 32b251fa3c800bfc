"""`make reproduce-words`: BoW, visual phrases, expansion and augmentation, against their claims."""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import copy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

import cbir
from benchmarks import claims
from benchmarks.trials import seconds
from cbir.jobs.evaluate import ground_truth
from cbir.jobs.search.methods.registry import RANKERS
from cbir.jobs.search.pipeline import search
from cbir.jobs.search.query import Query
from cbir.metrics import average_precision

LENGTHS = range(1, 6)
PHRASES = {f"GVP, k = {k}": {"method": "gvp", "phrase_length": k} for k in LENGTHS}
ROWS = {
    "the default": {},
    "ASMK\\*, bare": {"verify": 0},
    "BoW": {"method": "bow"},
    **PHRASES,
    **{f"FSF-GVP, k = {k}": {"method": "fsf-gvp", "phrase_length": k} for k in (2, 5)},
    "BoW, verified": {"method": "bow", "verify": 200},
    "AQE": {"expand": "average"},
    "DQE": {"expand": "discriminative"},
    "AUG": {"augment": "all"},
    "SPAUG": {"augment": "spatial"},
    "SPAUG, AQE": {"augment": "spatial", "expand": "average"},
    "SPAUG, DQE": {"augment": "spatial", "expand": "discriminative"},
    "SPAUG, diffusion": {"augment": "spatial", "expand": "diffusion"},
}
SMALL = "a quarter of the words: "


def measure(workspace, data, rows):
    """For each row, every query's scores and times."""
    collection = cbir.open(workspace)
    snapshot = collection.snapshot
    known = ground_truth.Known(snapshot.manifest.plan.images, collection.paths)
    cases = ground_truth.oxford(known, str(data / "oxford" / "gt"))
    queries = [Query.of(snapshot, case.place, case.box) for case in cases]
    extraction = [seconds(Query.of, snapshot, case.place, case.box) for case in cases]
    landmarks = sorted({case.name.rpartition("_")[0] for case in cases})
    held_out = np.array([case.name.rpartition("_")[0] in landmarks[::2] for case in cases])
    for name, how in rows.items():
        recipe, figures = collection.recipe(**how), []
        for case, original, before in zip(cases, queries, extraction, strict=True):
            hits = search(snapshot, copy.copy(original), recipe, len(collection))
            ranked = [hit.path for hit in hits if hit.path not in case.junk]
            right, query = case.positives.intersection, copy.copy(original)
            whole = before + seconds(search, snapshot, query, recipe, 20)
            ranking = seconds(RANKERS[recipe.method], snapshot, query, recipe, 200)
            ap = 100 * average_precision(ranked, case.positives, case.junk)
            recall = 100 * len(right(ranked[:200])) / len(case.positives)
            figures.append((ap, len(right(ranked[:10])) / 10, recall, whole, ranking))
        columns = dict(
            zip(("ap", "p10", "recall", "whole", "rank"), np.array(figures).T, strict=True)
        )
        yield name, SimpleNamespace(**columns, held_out=held_out)


def run_trial(data, trial, folder):
    images, workspace = trials.lay(data, trials.members(data, trial), folder / "i"), folder / "w"
    trials.cbir_command("build", images, workspace)
    words, results = cbir.open(workspace).info()["words"], dict(measure(workspace, data, ROWS))
    trials.cbir_command("build", images, workspace, "--set=vocabulary.descriptor=sift")
    results |= measure(workspace, data, {"BoW of plain SIFT": ROWS["BoW"]})
    smaller = "--set=vocabulary.descriptor=rootsift", f"--set=vocabulary.words={words // 4}"
    trials.cbir_command("build", images, workspace, *smaller)
    results |= measure(workspace, data, {SMALL + name: how for name, how in PHRASES.items()})
    return results


def claims_of(r):
    def ap(text, published, better, worse):
        return claims.claim(text, published, r[better].ap, r[worse].ap)

    gvp, fsf, long_gvp, long_fsf = (r[f"{m}, k = {k}"] for k in (2, 5) for m in ("GVP", "FSF-GVP"))
    gains = [r[f"{size}GVP, k = 4"].ap - r[f"{size}GVP, k = 2"].ap for size in ("", SMALL)]
    return [
        ap("RootSIFT beats SIFT", "+6.6", "BoW", "BoW of plain SIFT"),
        ap("GVP beats BoW", "", "GVP, k = 2", "BoW"),
        claims.claim("k = 4 gains more over k = 2 in the larger vocabulary", "", *gains),
        claims.claim("FSF-GVP against GVP, precision at 10", "−0.002", fsf.p10, gvp.p10, 3),
        claims.claim("FSF-GVP saves time in ranking, ms", "", 1e3 * gvp.rank, 1e3 * fsf.rank, 2),
        claims.claim(
            "FSF-GVP suffers less from k = 5", "", long_fsf.ap - fsf.ap, long_gvp.ap - gvp.ap
        ),
        ap("AQE beats verification alone", "", "AQE", "BoW, verified"),
        ap("DQE beats AQE", "about +1", "DQE", "AQE"),
        claims.claim("AUG raises recall in the first 200, %", "", r["AUG"].recall, r["BoW"].recall),
        ap("SPAUG beats AUG", "", "SPAUG", "AUG"),
        ap("SPAUG beats no augmentation", "about +4.5", "SPAUG", "BoW"),
    ]


def main(data):
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        full, strict = (run_trial(data, t, Path(scratch, t)) for t in ("oxford", "oxford-strict"))
    header = ["search", "mAP", "on the 5 landmarks", "on the other 6", "precision at 10"]
    header += ["strict mAP", "strict precision at 10"]
    rows = [
        (
            name,
            f"{row.ap.mean():.1f}",
            f"{row.ap[~row.held_out].mean():.1f}",
            f"{row.ap[row.held_out].mean():.1f}",
            f"{row.p10.mean():.3f}",
            f"{strict[name].ap.mean():.1f}",
            f"{strict[name].p10.mean():.3f}",
            f"{1e3 * np.median(row.whole):.0f}",
            f"{1e3 * np.median(row.rank):.2f}",
        )
        for name, row in full.items()
    ]
    trials.print_table([*header, "ms a query", "ms ranking"], rows)
    both = [(*a, *b[2:]) for a, b in zip(claims_of(full), claims_of(strict), strict=True)]
    trials.print_table([*claims.HEADER, "strict", "95% interval", "verdict"], both)


if __name__ == "__main__":
    main(claims.parser_with_data(__doc__).parse_args().data)
