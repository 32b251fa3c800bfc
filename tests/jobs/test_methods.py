import itertools
import shutil

import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest

import cbir
from benchmarks.synthetic import leaves
from cbir.options import PRESETS
from tests.helpers import json_lines, matched, save, views, write_scenes

METHODS = ("asmk", "bow", "gvp", "fsf-gvp", "vlad", "object-bank")
EXPANSIONS = {
    "none": METHODS,
    "diffusion": METHODS,
    "average": ("bow",),
    "discriminative": ("bow",),
    "reciprocal": ("vlad", "object-bank"),
}


@pytest.mark.parametrize("method", METHODS)
def test_every_combination_works_or_is_refused_with_the_reason(collection, method):
    for expand, augment, verify in itertools.product(
        EXPANSIONS, ("none", "all", "spatial"), (0, 24)
    ):
        how = {"method": method, "expand": expand, "augment": augment, "verify": verify}
        allowed = method in EXPANSIONS[expand] and (augment == "none" or method == "bow")
        if not allowed or (not verify and expand not in ("none", "reciprocal")):
            with pytest.raises(cbir.UsageError, match=", so "):
                collection.search(leaves(2), **how)
            continue
        results = collection.search(leaves(2), (30, 20, 370, 280), **how)
        assert results[0].path in views(2), how
        assert {hit.path for hit in results.matches} == (views(2) if verify else set()), how
        assert [hit.score for hit in results] == sorted((h.score for h in results), reverse=True)


def test_the_command_has_the_same_options(original, collection, command):
    flags = "--phrase-length", 3, "--fsf-images", 0.5, "--json"
    (line,) = json_lines(
        command("search", original / "workspace", "scene-1/view-1.jpg", *flags).out
    )
    expected = collection.search("scene-1/view-1.jpg", phrase_length=3, fsf_images=0.5)
    assert [hit["score"] for hit in line["results"]] == [hit.score for hit in expected]


def test_spaug_gains_only_what_an_image_could_show_and_keeps_up_with_changes(
    images, workspace, build
):
    def rank(collection, part, augment):
        hits = collection.search(part, method="bow", augment=augment, top=99)
        return [hit.path for hit in hits].index("left.jpg")

    wide = leaves(90, 800, 300)
    save(images / "left.jpg", wide[:, :300])
    save(images / "wide.jpg", wide)
    collection = build(images, workspace)
    assert rank(collection, wide[:, 450:], "all") <= 1 < rank(collection, wide[:, 450:], "spatial")
    assert rank(collection, wide[:, :300], "spatial") <= 1
    (images / "wide.jpg").unlink()
    collection = build(images, workspace)
    assert rank(collection, wide[:, 450:], "all") > 1
    assert "wide.jpg" not in {hit.path for hit in collection.search(wide, augment="spatial")}


@pytest.mark.parametrize("count", [1, 2])
def test_every_method_copes_with_a_tiny_collection(count, tmp_path, build):
    collection = build(write_scenes(tmp_path / "i", range(count), views=1), tmp_path / "w")
    for expand, methods in EXPANSIONS.items():
        for method in methods:
            assert collection.search(leaves(0), method=method, expand=expand)[0].path.startswith(
                "scene-0"
            )


def test_plain_sift_and_another_grid_need_no_new_extraction(images, workspace, build):
    options = {"vocabulary.descriptor": "sift", "phrases.columns": 3}
    collection = build(images, workspace, options=options)
    assert matched(collection, leaves(4), method="gvp", verify=5) == views(4)


@pytest.mark.parametrize("preset", ["vlad-plain", "vlad-lcs-crd", "fisher"])
def test_a_compact_collection_is_searched_without_its_features(preset, original, tmp_path, build):
    build(original / "images", tmp_path / "w", preset=["compact", preset])
    assert cbir.open(tmp_path / "w").info()["options"].items() >= PRESETS[preset].items()
    for stage in ("extract", "encode"):
        shutil.rmtree(tmp_path / "w/outputs" / stage)
    collection = cbir.open(tmp_path / "w")
    for how in ({}, {"method": "object-bank"}, {"expand": "reciprocal", "reciprocal_k": 2}):
        assert collection.search(leaves(3), **how)[0].path == "scene-3/view-0.jpg"
    with pytest.raises(cbir.UsageError, match="is compact"):
        collection.search(leaves(3), method="asmk")


def test_a_compact_collection_with_pq_borrows_adapts_and_becomes_whole(original, tmp_path, build):
    for number in range(260):
        save(tmp_path / f"i/{number}.jpg", leaves(200 + number, 128, 96))
    lender = build(
        tmp_path / "i", tmp_path / "lender", preset="compact", options={"extract.size": 300}
    )
    assert faiss.extract_index_ivf(lender.snapshot.faiss).code_size == 16
    how = {"vocabulary": tmp_path / "lender", "options": {"vectors.adapt_centres": True}}
    borrower = build(original / "images", tmp_path / "w", **how)
    ours, theirs = borrower.snapshot.aggregator, lender.snapshot.aggregator
    assert np.array_equal(ours.centres, theirs.centres)
    assert not np.allclose(ours.anchors, theirs.anchors)
    assert borrower.search(leaves(5), expand="reciprocal", reciprocal_k=2)[0].path in views(5)
    whole = build(original / "images", tmp_path / "w", options={"vectors.only": False})
    assert matched(whole, leaves(5)) == views(5)


def test_exported_vectors_and_index_agree(original, collection, tmp_path, command):
    for what in ("vectors", "faiss"):
        assert command("export", what, original / "workspace", tmp_path / what).status == 0
    table, index = (
        pq.read_table(tmp_path / "vectors").to_pydict(),
        faiss.read_index(str(tmp_path / "faiss")),
    )
    assert table["path"] == collection.paths
    assert index.search(np.float32(table["vector"]), 1)[1].ravel().tolist() == table["id"]
    assert command("export", "faiss", original / "workspace", tmp_path / "vectors").status == 2
