import numpy as np
import pytest

from cbir.storage.cache import Cache
from cbir.storage.descriptors import read_descriptors, write_descriptors
from cbir.storage.locations import redacted
from cbir.storage.outputs import seal, unseal
from cbir.storage.records import write_record
from cbir.storage.store import DamageError, Store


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
    rng, fetched = np.random.default_rng(0), []
    data = rng.bytes(9_000_000)

    def fetch(start, stop):
        fetched.append(start)
        return data[start:stop]

    read = Cache().reader("file", len(data), fetch)
    for start in rng.integers(0, len(data), 40):
        stop = min(start + int(2 ** rng.uniform(0, 22)), len(data))
        assert bytes(read(start, stop)) == data[start:stop]
        assert sum(path.stat().st_size for path in tmp_path.rglob("file-*")) <= 4e6
    read(0, 10)
    fetched.clear()
    assert (bytes(read(5, 50)), fetched) == (data[5:50], [])


def test_credentials_are_cut_from_urls():
    assert redacted("no s3://KEY:se/cr+et@bucket/a@b.jpg here") == "no s3://bucket/a@b.jpg here"
    assert redacted("https://h/a.jpg?X-Amz-Signature=abc&x=1") == "https://h/a.jpg"
    assert redacted("http://h:80/a@2x.jpg?id=3") == "http://h:80/a@2x.jpg?id=3"


def test_bytes_cached_from_a_damaged_file_do_not_outlive_its_repair(store):
    def write(folder):
        (folder / "data").write_bytes(b"right")

    damaged = store.produce("a/b-1", write)
    store.write(f"{damaged.folder}/data", b"wrong")
    with pytest.raises(DamageError):
        store.contents(damaged, "data")
    assert bytes(store.contents(store.produce("a/b-1", write), "data")) == b"right"
