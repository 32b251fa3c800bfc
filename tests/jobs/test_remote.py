"""Buckets, and clusters that were started apart from the build. All of it is on loopback."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from threading import Timer

import dask
import fsspec
import pytest
from distributed import Client, Security

import cbir
from benchmarks.serving import SECRET, bucket, free_port, running, wait_for
from benchmarks.synthetic import leaves
from cbir.cluster.connecting import ClusterError
from cbir.cluster.progress import Progress
from cbir.cluster.runner import Piece, Runner
from cbir.storage import locations
from cbir.storage.sources.listing import list_images, locate
from cbir.storage.workspace import lock
from cbir.storage.workspace.store import Store
from tests.helpers import COMMAND, answers, contents, edges, json_lines, matched, views

DASK = str(Path(sys.executable).with_name("dask"))


@pytest.fixture(scope="module")
def s3(tmp_path_factory, original):
    with bucket(tmp_path_factory.mktemp("cache")) as system:
        system.put(f"{original / 'images'}/", "bucket/images", recursive=True)
        yield system


@contextmanager
def cluster(folder, workers, scheme="tcp", **environment):
    """A scheduler and workers that each have a folder, and a cache, of their own."""
    port = free_port()
    with ExitStack() as stack:

        def start(name, *words):
            (folder / name).mkdir()
            own = os.environ | environment | {"CBIR_CACHE_DIR": str(folder / name)}
            common = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
            stack.enter_context(running(DASK, *words, *common, cwd=folder / name, env=own))

        file = folder / "scheduler.json"
        start(
            "scheduler", "scheduler", "--port", port, "--protocol", scheme, "--scheduler-file", file
        )
        for number in range(workers):
            start(
                f"worker-{number}",
                "worker",
                "--scheduler-file",
                file,
                "--nthreads",
                1,
                "--no-nanny",
                "--protocol",
                scheme,
            )
        wait_for(port)
        yield f"{scheme}://127.0.0.1:{port}"


def test_the_whole_job_on_workers_that_share_only_a_bucket(s3, tmp_path, collection, command):
    sizes = collection.info()["stages"]
    cap = sum(sizes[stage]["bytes"] for stage in ("encode", "index", "graph")) / 4
    place = "s3://bucket/images/index"
    with cluster(tmp_path, 2, CBIR_CACHE_MB=str(cap / 1e6)) as address:
        built = command("build", "s3://bucket/images", place, "--cluster", address)
        assert built.status == 0, built.err
        remote = cbir.open(place)
        assert (answers(remote), edges(remote)) == (answers(collection), edges(collection))
        s3.rm("bucket/images/scene-7/view-2.jpg")
        changed = cbir.build("s3://bucket/images", place, cluster=tmp_path / "scheduler.json")
    assert matched(changed, "s3://bucket/images/scene-7/view-0.jpg") == views(7, 2)
    for number in range(2):
        assert 0 < sum(map(len, contents(tmp_path / f"worker-{number}").values())) <= cap
    assert SECRET not in built.err
    assert not any(SECRET.encode() in data for data in s3.cat(s3.find(place)).values())
    assert json_lines(command("info", place, "--json").out)[0]["images"] == 23
    assert command("check", place).status == 0


def test_a_lease_refuses_a_second_build_until_it_lapses(s3, monkeypatch):
    store = Store("s3://bucket/leased")
    hold = (
        "import time; from cbir.storage.workspace import lock, store\n"
        "lock.LEASE_SECONDS = 2\n"
        f"with lock.building(store.Store({store.url!r})): time.sleep(100)"
    )
    with running(sys.executable, "-c", hold) as holder:
        while store.read("lease.json") is None and holder.poll() is None:
            time.sleep(0.05)
        time.sleep(2.5)
        with pytest.raises(cbir.CbirError, match="Another build"), lock.building(store):
            pass
    time.sleep(2.1)
    with lock.building(store) as confirm:
        confirm()
    assert store.read("lease.json") is None


def test_no_name_is_taken_for_a_pattern_or_a_protocol(s3, original):
    keys = ["a::b.jpg", "d//e.jpg", "x[1]*?.jpg"]
    for view, key in enumerate(keys):
        photo = (original / f"images/scene-0/view-{view}.jpg").read_bytes()
        s3.call_s3("put_object", Bucket="bucket", Key=f"odd/{key}", Body=photo)
    assert sorted(list_images("s3://bucket/odd").files) == keys
    assert all(locations.read_bytes(locate("s3://bucket/odd", key)) for key in keys)

    neighbour, store = Store("s3://bucket/ws1"), Store("s3://bucket/ws[1]")
    for each in (neighbour, store):
        each.write("markers/a.json", b"{}")
    store.delete(["markers/a.json"])
    assert (store.sizes("markers"), neighbour.sizes("markers")) == ({}, {"markers/a.json": 2})


def test_an_object_under_two_names_is_not_its_own_spare_copy(s3, tmp_path):
    with cluster(tmp_path, 1) as address:
        where = {"cluster": address, "progress": False}
        collection = cbir.build("s3://bucket/images/scene-1", tmp_path / "w", **where)
        found = collection.duplicates("s3a://bucket/images/scene-1", **where)
    assert (len(found.sets), found.removable) == (3, [])


def run_apart(*words, **environment):
    """In a process of its own, since a process looks its credentials up once. "" unsets."""
    changed = {name: value for name, value in (os.environ | environment).items() if value}
    return subprocess.run([COMMAND, *words], env=changed, capture_output=True, text=True)


ANONYMOUS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


def test_a_public_bucket_is_read_without_credentials(s3, original, tmp_path):
    photo = (original / "images/scene-0/view-0.jpg").read_bytes()
    s3.call_s3("put_object", Bucket="bucket", Key="open/a.jpg", ACL="public-read", Body=photo)
    words = "search", original / "workspace", "s3://bucket/open/a.jpg"
    assert "scene-0/view-1.jpg" in run_apart(*words, HOME=str(tmp_path), **ANONYMOUS).stdout


@pytest.mark.parametrize(
    ("environment", "advice"),
    [
        (ANONYMOUS, "AWS_ACCESS_KEY_ID"),
        ({"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}, "Check the network"),
    ],
)
def test_a_bucket_out_of_reach_gets_one_line(s3, original, tmp_path, environment, advice):
    words = "build", original / "images", "s3://bucket/unreached"
    done = run_apart(*words, HOME=str(tmp_path), **environment)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert advice in line


def test_a_bucket_lost_in_mid_build_is_named(s3, images, tmp_path, monkeypatch):
    s3.mkdir("doomed")
    monkeypatch.setattr(
        "cbir.jobs.build.stages.extract.take_stock", lambda build: s3.rm("doomed", True)
    )
    with cluster(tmp_path, 1) as address, pytest.raises(cbir.CbirError, match="vanished"):
        cbir.build(images / "scene-0", "s3://doomed/w", cluster=address, progress=False)


def test_a_lost_scheduler_is_named():
    quick = {"distributed.comm.timeouts.connect": "1s"}
    with dask.config.set(quick), ExitStack() as stack:
        port = free_port()
        where = "--host", "127.0.0.1", "--port", port, "--dashboard-address", "127.0.0.1:0"
        scheduler = stack.enter_context(running(DASK, "scheduler", *where, "--no-dashboard"))
        wait_for(port)
        client = stack.enter_context(Client(f"127.0.0.1:{port}", set_as_default=False))
        runner = Runner(lambda: nullcontext(client), Progress(False))
        assert runner.client is client
        Timer(0.5, scheduler.kill).start()
        with pytest.raises(ClusterError, match="scheduler was lost during the step 'waiting'"):
            runner.map("waiting", "pieces", [Piece(int)])


def test_a_worker_that_cannot_see_the_images_is_named(tmp_path, build):
    fsspec.filesystem("memory").pipe("/photos/a.jpg", b"x")
    with pytest.raises(cbir.CbirError, match=r"Worker tcp://127.0.0.1:\d+ cannot see IMAGES"):
        build("memory://photos", tmp_path / "w")


def test_a_worker_of_another_version_is_named(images, tmp_path, build, monkeypatch):
    monkeypatch.setattr(cbir, "__version__", "9.9")
    with pytest.raises(cbir.CbirError, match=r"Worker \S+ runs cbir 0\S+ install version 9.9"):
        build(images, tmp_path / "w")


def test_a_scheduler_behind_tls(images, tmp_path):
    security = Security.temporary()
    (tmp_path / "cert.pem").write_text(security.tls_ca_file)
    (tmp_path / "key.pem").write_text(security.tls_client_key)
    settings = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(tmp_path / "cert.pem")}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        for part in ("cert", "key"):
            name = f"DASK_DISTRIBUTED__COMM__TLS__{role}__{part.upper()}"
            settings[name] = str(tmp_path / f"{part}.pem")
    with cluster(tmp_path, 1, "tls", **settings) as address:
        words = [
            COMMAND,
            "build",
            images,
            tmp_path / "w",
            "--cluster",
            address,
            "--until",
            "extract",
        ]
        done = subprocess.run(words, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "extract            24 images" in done.stderr


def test_a_spec_starts_its_cluster(images, workspace):
    (images / "scene-0/view-1.jpg").unlink()
    spec = Path(__file__).parents[2] / "docs/clusters/local.toml"
    assert matched(cbir.build(images, workspace, cluster=spec), leaves(0)) == views(0) - {
        "scene-0/view-1.jpg"
    }
