"""`make reproduce-vlad`: the VLAD family against its claims, and the compact tier's targets."""

from benchmarks import trials  # isort: skip - it sets the environment that NumPy loads in

import tempfile
import time
from pathlib import Path

import cv2
import faiss
import numpy as np

from benchmarks import claims
from benchmarks.papers.vector_lab import Lab, Vectors, variant
from cbir.extractor.extraction import extract
from cbir.jobs.build.model.sampling import mini_batch_kmeans
from cbir.options import ExtractOptions
from cbir.vectors import object_bank, pq, reciprocal
from cbir.vectors.aggregation import full_vectors, learn_aggregator
from cbir.vectors.vlad import unit
from cbir.vocabulary.nearest import Level
from cbir.vocabulary.projection import learn_projection
from cbir.vocabulary.tree import descend, grow

THESIS = {
    "plain": "vlad-plain",
    "power law": "vlad-power",
    "CRD": "vlad-crd",
    "CR": "vlad-cr",
    "LCS+CRD": "vlad-lcs-crd",
    "LCS+CR": "vlad-lcs-cr",
    "LCS+RN": "vlad-lcs-rn",
    "Intra": "vlad-intra",
}
NO_ALPHA = ("plain", "Intra")


def both_sizes(lab, full, options):
    return lab.by_cosine(full), lab.by_cosine(full.reduced(options))


def thesis_table(lab):
    """Each variant's AP for every query, full and reduced, by α."""
    results = {}
    for name, preset in THESIS.items():
        for alpha in (None,) if name in NO_ALPHA else (0.2, 0.5):
            options = variant(preset, **({"power": alpha} if alpha else {}))
            results[name, alpha] = both_sizes(lab, lab.full(options), options)
    rows = [(n, a or "none", *(f"{s.mean():.1f}" for s in r)) for (n, a), r in results.items()]
    trials.print_table(["variant", "α", "mAP, full", "at 128 dimensions"], rows)
    return results


def thesis_claims(results):
    def of(name, size=0, alpha=0.5):
        return results[name, None if name in NO_ALPHA else alpha][size]

    others = [name for name in THESIS if name not in ("plain", "LCS+RN")]
    for size, label in enumerate(("full", "reduced")):
        for name in list(THESIS)[1:]:
            yield claims.claim(
                f"{name} beats plain VLAD, {label}", "higher", of(name, size), of("plain", size)
            )
    powered = [name for name in THESIS if name not in NO_ALPHA]
    by_alpha = (np.mean([of(name, 0, alpha) for name in powered], axis=0) for alpha in (0.2, 0.5))
    yield claims.claim("α 0.2 against 0.5, full, over all variants", "little difference", *by_alpha)
    yield claims.claim("CRD against CR, full", "no higher", of("CRD"), of("CR"))
    yield claims.claim("LCS+CR against CR, full", "higher", of("LCS+CR"), of("CR"))
    yield claims.claim("LCS+CR against CR, reduced", "no higher", of("LCS+CR", 1), of("CR", 1))
    rival = max(others, key=lambda name: of(name).mean())
    yield claims.claim(
        f"LCS+RN against the best other, {rival}, full", "higher", of("LCS+RN"), of(rival)
    )


def word_vectors(lab, length):
    """tf-idf over a vocabulary of about as many words as VLAD has dimensions."""
    projection = learn_projection(lab.sample)
    grown = grow(projection.apply(lab.sample), length, 2, np.random.default_rng(0))
    tree = [Level.of(cells) for cells in grown]

    def counts(descriptors):
        words = descend(tree, projection.apply(descriptors), 3, 1)[:, 0]
        return np.bincount(words, minlength=len(tree[-1].centres))

    sets = [np.array([*map(counts, images)], np.float32) for images in lab.sets]
    idf = np.log1p(len(sets[1]) / (sets[1] > 0).sum(axis=0).clip(1)).astype(np.float32)
    return Vectors(*(unit(part * idf) for part in sets))


def coded(lab, vectors, code_bytes):
    index = pq.train(vectors.training, len(vectors.images), code_bytes)
    index.add(vectors.images)
    return lab.scores(pq.search(index, query, index.ntotal)[0] for query in vectors.queries)


def rescored(lab, vectors, length, similarities):
    rankings = np.argsort(-vectors.queries @ vectors.images.T, axis=1)
    for query, ranking in zip(vectors.queries, rankings, strict=True):
        head = ranking[:length].copy()
        ranking[:length] = head[np.argsort(-similarities(query, vectors.images[head]))]
    return lab.scores(rankings)


def further_rows(lab):
    """The default variant with one thing changed: a name, and the bytes and scores at each size."""
    default = variant()
    for name, options, adapt in (
        ("the default", default, False),
        ("k = 16", variant(centres=16), False),
        ("k = 32", variant(centres=32), False),
        ("no whitening", variant(whitening=0), False),
        ("full whitening", variant(whitening=1), False),
        ("a power law after PCA, 0.5", variant(final_power=0.5), False),
        ("centre adaptation", default, True),
        ("Fisher", variant("fisher", whitening=default.whitening), False),
    ):
        full = lab.full(options, adapt)
        scores = both_sizes(lab, full, options)
        yield name, {2 * full.images.shape[1]: scores[0], 256: scores[1]}
    words = word_vectors(lab, 8192)
    scores = both_sizes(lab, words, default)
    yield "BoW of 8,192 words", {2 * 8192: scores[0], 256: scores[1]}
    short = lab.reduced(default)
    for size in (8, 16, 32, 64):
        yield f"PQ of {size} bytes", {size: coded(lab, short, size)}
    bank = object_bank.choose_bank(short.training)
    yield (
        "object bank",
        {256: rescored(lab, short, 1000, lambda q, v: object_bank.similarities(q, v, bank))},
    )
    yield (
        "re-ranking",
        {256: rescored(lab, short, 500, lambda q, v: reciprocal.similarities(q, v, 20))},
    )


def plot(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    coded_sizes = {s: v for name, row in rows.items() if "PQ" in name for s, v in row.items()}
    lines = {"the default, PQ-coded below 256 bytes": coded_sizes | rows["the default"]}
    lines |= {name: rows[name] for name in ("k = 16", "Fisher", "BoW of 8,192 words", "re-ranking")}
    for name, row in lines.items():
        axes.plot(sorted(row), [row[size].mean() for size in sorted(row)], "o-", label=name)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="bytes an image, at 2 bytes a dimension", ylabel="mAP on oxford")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100)


def main(data, plot_path):
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)
    files = {t: trials.members(data, t) for t in ("oxford", "oxford-strict", "ukbench", "scenes")}
    names = {t: [path.relative_to(data).as_posix() for path in paths] for t, paths in files.items()}
    gt = data / "oxford" / "gt"
    with tempfile.TemporaryDirectory() as scratch:
        images = trials.lay(
            data, {p for paths in files.values() for p in paths}, Path(scratch, "i")
        )
        trials.cbir_command("build", images, workspace := Path(scratch, "w"), "--preset=compact")
        lab = Lab(workspace, names["oxford"], names["scenes"] + names["ukbench"], gt)
        trials.print_table(claims.HEADER, list(thesis_claims(thesis_table(lab))))
        rows = dict(further_rows(lab))
        cells = {
            n: [f"{v.mean():.1f} at {s:,} bytes" for s, v in row.items()] for n, row in rows.items()
        }
        trials.print_table(
            ["row", "mAP"], [(name, "; ".join(cell)) for name, cell in cells.items()]
        )
        plot(rows, plot_path)

        strict = Lab(workspace, names["oxford-strict"], names["oxford-strict"], gt)
        ukbench = Lab(workspace, names["ukbench"], names["ukbench"])
        compared = [
            (
                name,
                *(
                    f"{each.by_cosine(each.reduced(options)).mean():.2f}"
                    for each in (strict, ukbench)
                ),
            )
            for name, preset in (THESIS | {"the default": "default", "Fisher": "fisher"}).items()
            for options in [variant(preset, whitening=variant().whitening)]
        ]
        trials.print_table(["variant, half whitened", "`oxford-strict` mAP", "`ukbench`"], compared)
        own = Lab(workspace, names["oxford"], names["oxford"], gt)
        results = [*accuracy_targets(own), *encoding_cost(own, files["oxford"][::40])]
        results += million(own.reduced(variant()))
    trials.print_table(["what", "target", "measured"], results)


def accuracy_targets(lab):
    short = lab.reduced(variant())
    score, plain = (
        lab.by_cosine(short).mean(),
        lab.by_cosine(lab.reduced(variant("vlad-plain"))).mean(),
    )
    codes = coded(lab, short, 16).mean()
    again = rescored(lab, short, 500, lambda q, v: reciprocal.similarities(q, v, 20)).mean()
    yield (
        "the default against plain VLAD",
        "1.25 times",
        f"{score / plain:.2f} ({score:.1f}, {plain:.1f})",
    )
    yield "mAP kept by 16-byte codes", "90%", f"{codes / score:.0%} ({codes:.1f})"
    bank = object_bank.choose_bank(short.training)
    banked = rescored(lab, short, 1000, lambda q, v: object_bank.similarities(q, v, bank)).mean()
    yield "the object bank, with the collection's own exemplars", "", f"{banked:.1f}"
    yield "mAP added by re-ranking", "5", f"{again - score:.1f} ({again:.1f})"


def encoding_cost(lab, paths):
    start = time.perf_counter()
    images = [extract(cv2.imread(str(path), 0), ExtractOptions()).descriptors for path in paths]
    extraction, shares = time.perf_counter() - start, {}
    for preset in (*THESIS.values(), "default", "fisher"):
        model = learn_aggregator(lab.sample, options := variant(preset), mini_batch_kmeans)
        start = time.perf_counter()
        full_vectors(images, model, options)
        shares[preset] = (time.perf_counter() - start) / extraction
    fisher = shares.pop("fisher")
    yield "encoding against extraction, the slowest VLAD", "10%", f"{max(shares.values()):.1%}"
    yield "the same for Fisher vectors", "", f"{fisher:.1%}"


def million(real, count=1_000_000, shards=100):
    rng = np.random.default_rng(0)

    def blends(number):
        chosen = real.images[rng.integers(len(real.images), size=(number, 3))]
        mixed = unit((chosen * rng.random((number, 3, 1), np.float32)).sum(axis=1))
        return unit(mixed + 0.02 * rng.standard_normal(mixed.shape, np.float32))

    empty = pq.train(blends(pq.TRAINING_VECTORS), count, 16)

    def shard(ids):
        index = faiss.clone_index(empty)
        index.add_with_ids(blends(len(ids)), ids)
        return index

    filled = [shard(ids) for ids in np.split(np.arange(count), shards)]
    index, queries = pq.merge(empty, filled, np.array([])), blends(200)

    def top_ten():
        start = time.perf_counter()
        return [set(pq.search(index, q, 10)[0]) for q in queries], time.perf_counter() - start

    found, quick = top_ten()
    inverted = faiss.extract_index_ivf(index)
    inverted.nprobe = inverted.nlist
    exact, slow = top_ten()
    kept = np.mean([len(a & b) / 10 for a, b in zip(found, exact, strict=True)])
    yield (
        "a million vectors: bytes an image",
        "32",
        f"{len(faiss.serialize_index(index)) / count:.1f}",
    )
    yield "of an exhaustive scan's first ten", "95%", f"{kept:.1%}"
    yield "speed against that scan", "10 times", f"{slow / quick:.1f} ({5 * quick:.1f} ms a query)"


if __name__ == "__main__":
    parser = claims.parser_with_data(__doc__)
    parser.add_argument("--plot", default="docs/vectors.png")
    arguments = parser.parse_args()
    main(arguments.data, arguments.plot)
