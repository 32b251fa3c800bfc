from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

from cbir import CbirError
from cbir.storage.locations import redacted
from cbir.storage.workspace.array_files import write_arrays
from cbir.storage.workspace.cache import Cache
from cbir.storage.workspace.contents.array_records import write_record
from cbir.storage.workspace.contents.descriptors import read_descriptors, write_descriptors
from cbir.storage.workspace.outputs import seal, unseal
from cbir.storage.workspace.store import ARRAYS, DamageError, Store


@pytest.fixture(params=["folder", "url"])
def store(request, tmp_path, monkeypatch):
    monkeypatch.setenv("CBIR_CACHE_DIR", str(tmp_path / "cache"))
    return Store(tmp_path / "w" if request.param == "folder" else f"memory://{tmp_path.name}")


def test_arrays_come_back_whole_and_by_rows(store):
    rng = np.random.default_rng(0)
    arrays = {
        "flags": rng.random(7) > 0.5,
        "halves": rng.random((5, 3)).astype(np.float16),
        "long": rng.integers(2**63, size=(200_000, 2), dtype=np.uint64),
        "none": np.empty((0, 4), np.int32),
        "strided": np.arange(20).reshape(4, 5)[:, 1],
    }
    output = store.produce("stage/step-1", lambda folder: write_record(folder, **arrays))
    for name, array in arrays.items():
        for start, stop in np.sort(rng.integers(0, len(array) + 2, (5, 2))):
            assert np.array_equal(store.arrays(output).rows(name, start, stop), array[start:stop])
        found = store.arrays(output)[name]
        assert found.dtype == array.dtype
        assert np.array_equal(found, array)
    assert store.finished() == {"stage/step-1": output}


def test_a_failed_attempt_leaves_no_marker(store):
    def fail(folder):
        (folder / "half").write_text("x")
        raise RuntimeError

    with pytest.raises(RuntimeError):
        store.produce("stage/step-1", fail)
    assert store.finished() == store.sizes("outputs") == {}


def test_a_missing_zarr_chunk_is_an_error_and_not_zeros(store):
    output = store.produce(
        "a/b-1", lambda folder: write_descriptors(folder, np.ones((3, 64), "u1"))
    )
    store.delete([f"{output.folder}/descriptors.zarr/c.0.0"])
    assert store.finished() == {}
    with pytest.raises(DamageError, match="is missing"):
        read_descriptors(store, output)


def test_a_record_notices_any_changed_byte():
    data = seal({"a": [1, "é\n"]})
    assert unseal(data) == {"a": [1, "é\n"]}
    for at in range(len(data)):
        assert unseal(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]) is None


def test_the_cache_gives_the_right_bytes_and_stays_under_its_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("CBIR_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CBIR_CACHE_MB", "4")
    rng, store = np.random.default_rng(0), Store(f"memory://{tmp_path.name}")
    data = rng.integers(256, size=9_000_000, dtype=np.uint8)
    output = store.produce("a/b-1", lambda folder: write_record(folder, data=data))
    for start in rng.integers(0, len(data), 40):
        stop = start + int(2 ** rng.uniform(0, 22))
        assert np.array_equal(store.arrays(output).rows("data", start, stop), data[start:stop])
        assert sum(path.stat().st_size for path in tmp_path.glob("blocks/*")) <= 4e6
    for path in tmp_path.glob("blocks/*"):
        path.write_bytes(bytes(path.stat().st_size))
    assert np.array_equal(store.arrays(output).rows("data", 0, 50), data[:50])
    store.delete([f"{output.folder}/{ARRAYS}"])
    assert np.array_equal(store.arrays(output).rows("data", 5, 50), data[5:50])


def test_an_unwritable_cache_says_what_to_set(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CBIR_CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(CbirError, match="Set CBIR_CACHE_DIR"):
        Cache()


@pytest.mark.parametrize("has_block_sums", [True, False])
def test_no_damaged_byte_is_ever_read(store, has_block_sums, monkeypatch):
    monkeypatch.setenv("CBIR_CACHE_MB", "0")
    rng = np.random.default_rng(0)
    data = rng.integers(256, size=700_000, dtype=np.uint8)
    output = store.produce("a/b-1", lambda folder: write_record(folder, data=data))
    output, name = output if has_block_sums else replace(output, blocks={}), output.folder
    stored = store.read(f"{name}/{ARRAYS}")
    for at in rng.integers(0, len(data), 10):
        changed = bytearray(stored)
        changed[at - len(data)] ^= 1
        store.write(f"{name}/{ARRAYS}", bytes(changed))
        with pytest.raises(DamageError):
            store.arrays(output).rows("data", max(0, at - rng.integers(300_000)), at + 1)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("no s3://KEY:se/cr+et@bucket/a@b.jpg here", "no s3://bucket/a@b.jpg here"),
        ("ftp://me:p@ss@h/a.jpg", "ftp://h/a.jpg"),
        ("http://TOKEN@h/a.jpg", "http://h/a.jpg"),
        ("https://h/a.jpg?X-Amz-Signature=abc&x=1", "https://h/a.jpg"),
        *(
            (f"https://h/a.jpg?id=1&{name}=abc", "https://h/a.jpg")
            for name in ("auth", "api_key", "AWSAccessKeyId", "access-token", "sig", "key", "pwd")
        ),
    ],
)
def test_credentials_are_cut_from_urls(url, shown):
    assert redacted(url) == shown


@pytest.mark.parametrize(
    "name",
    [
        "http://h:80/a@2x.jpg?id=3",
        "http://h/a.jpg?objectkey=12&author=me&design=2&Signatur=MS12&to=a@b.org",
        "abfs://container@account/a.jpg",
        "s3://bucket/what?token=1.jpg",
        "zip://a.jpg::/me@home/box.zip",
        "key?token=1.jpg",
    ],
)
def test_harmless_names_are_left_whole(name):
    assert redacted(name) == name


def test_bytes_cached_from_a_damaged_file_do_not_outlive_its_repair(store):
    def write(folder):
        (folder / "data").write_bytes(b"right")

    damaged = store.produce("a/b-1", write)
    store.write(f"{damaged.folder}/data", b"wrong")
    with pytest.raises(DamageError):
        store.contents(damaged, "data")
    assert bytes(store.contents(store.produce("a/b-1", write), "data")) == b"right"


def test_an_array_file_is_as_readable_as_any_other_and_keeps_strided_arrays(tmp_path):
    turned = np.arange(6).reshape(2, 3).T
    write_arrays(tmp_path / "arrays", {"turned": turned})
    (tmp_path / "other").touch()
    assert (tmp_path / "arrays").stat().st_mode == (tmp_path / "other").stat().st_mode
    np.testing.assert_array_equal(load_file(tmp_path / "arrays")["turned"], turned)
