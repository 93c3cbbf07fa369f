"""The package's side of remote data. tests/remote/ covers the rest, through the command."""

import copy
import io
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import pinfeed
from pinfeed import vision

sys.path.append(str(Path(__file__).parents[2] / "remote"))
import faulty_proxy as faults  # noqa: E402
import servers  # noqa: E402


@pytest.fixture
def proxy(photos, tmp_path, monkeypatch):
    """Before nginx, which serves the photos, and them again as one shard."""
    (tmp_path / "photos").symlink_to(photos)
    with tarfile.open(tmp_path / "0.tar", "w") as tar:
        for number, file in enumerate(sorted(photos.rglob("*.jpg"))):
            member = tarfile.TarInfo(f"{number}.jpg")
            member.size = file.stat().st_size
            tar.addfile(member, io.BytesIO(file.read_bytes()))
    np.save(tmp_path / "rows.npy", np.arange(40_000).reshape(400, 100))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PINFEED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PINFEED_CACHE_BYTES", "0")
    try:
        nginx = servers.Nginx(tmp_path, tmp_path)
    except servers.MissingProgram as missing:
        pytest.skip(str(missing))
    with nginx, faults.FaultyProxy(nginx.port) as server:
        yield server


def contents(loader):
    return [{name: field.tolist() for name, field in batch.items()} for batch in loader]


def open_all(root):
    steps = [vision.RandomResizedCrop(8)]
    files = pinfeed.FileList.from_paths(["a/3.jpg", "b/1.png"], root=f"{root}/photos")
    assert str(files.path(0)) == f"{root}/photos/a/3.jpg"
    rows = pinfeed.open_array(f"{root}/rows.npy")
    return [
        vision.ImageShards(f"{root}/0.tar", steps),
        vision.ImageFolder(files, steps),
        pinfeed.tar_members(f"{root}/{{0,0}}.tar"),
        pinfeed.concatenate([pinfeed.subset(rows, range(50, 300)), rows]),
    ]


def test_urls_give_the_batches_of_a_local_copy(proxy, tmp_path):
    for pair in zip(open_all(proxy.url), open_all(tmp_path), strict=True):
        sampler = pinfeed.block_shuffled_sampler(block_samples=4, lanes=16)
        remote, local = (pinfeed.Loader(one, 8, sampler=sampler, num_workers=1) for one in pair)
        for _ in range(3):
            assert contents(remote) == contents(local)
        assert remote.stats()["fetched_bytes"] > 0 == local.stats()["fetched_bytes"]


def test_a_pickled_data_set_keeps_its_url(proxy):
    rows = pickle.loads(pickle.dumps(pinfeed.open_array(f"{proxy.url}/rows.npy")))
    sampler = pickle.loads(pickle.dumps(pinfeed.block_shuffled_sampler()))
    (batch,) = pinfeed.Loader(rows, 400, sampler=sampler, num_workers=0)
    assert batch["data"][:, 0].tolist() == (batch["index"] * 100).tolist()


def test_an_epoch_goes_on_after_an_outage(proxy, monkeypatch):
    monkeypatch.setenv("PINFEED_NETWORK_RETRIES", "0")
    rows = pinfeed.open_array(f"{proxy.url}/rows.npy")
    loader = pinfeed.Loader(rows, 10, num_workers=1, on_error="skip")
    proxy.fault = lambda exchange: faults.status(503)
    seen = []
    with pytest.raises(pinfeed.RemoteError, match="rows.npy.*503"):
        for batch in loader:
            seen.append(batch["data"])
    proxy.fault = lambda exchange: None
    loader.load_state_dict(loader.state_dict())
    seen += [batch["data"] for batch in loader]
    np.testing.assert_equal(np.concatenate(seen), np.arange(40_000).reshape(400, 100))


def test_workers_fetch_after_a_fork_amid_another_loaders_downloads(proxy):
    rows = pinfeed.open_array(f"{proxy.url}/rows.npy")
    busy = iter(pinfeed.Loader(rows, 50, shuffle=True, num_workers=1))
    next(busy)
    names = ["gone.jpg", "photos/a/3.jpg"]
    images = vision.ImageFolder(
        pinfeed.FileList.from_paths(names, root=proxy.url), [vision.RandomResizedCrop(8)]
    )
    # A substitute is fetched by the worker itself.
    (batch,) = pinfeed.Loader(images, 2, num_workers=1, on_error="skip")
    assert batch["index"].tolist() == [1, 1]
    for batch in busy:
        assert batch["data"][:, 0].tolist() == (batch["index"] * 100).tolist()


@pytest.mark.parametrize(
    "code",
    [
        "pinfeed.tar_members(url + '/0.tar')",
        "list(pinfeed.Loader(images, num_workers=1))",
        "list(pinfeed.Loader(images, num_workers=1, worker_mode='thread'))",
        "list(pinfeed.Loader(images, num_workers=0, on_error='skip'))",
    ],
)
def test_ctrl_c_ends_a_stall(proxy, code):
    proxy.fault = lambda exchange: faults.stall
    program = f"""
import shutil
import signal, pinfeed
signal.signal(signal.SIGINT, signal.default_int_handler)
url = {proxy.url!r}
files = pinfeed.FileList.from_paths([url + "/photos/a/3.jpg"])
images = pinfeed.vision.ImageFolder(files, [pinfeed.vision.RandomResizedCrop(8)])
try:
    {code}
except KeyboardInterrupt:
    print("interrupted")
"""
    env = os.environ | {"PINFEED_NETWORK_TIMEOUT": "1000"}
    child = subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=env)
    try:
        assert proxy.stalled.wait(60)
        servers.send_signal(child, signal.SIGINT)
        assert child.communicate(timeout=60)[0] == b"interrupted\n" and child.returncode == 0
    finally:
        servers.send_signal(child, signal.SIGKILL)


def test_a_cache_that_was_full_and_is_deleted_serves_the_next_loader(proxy, tmp_path, monkeypatch):
    def hits_in_a_second_pass(dataset):
        contents(pinfeed.Loader(dataset, 4, num_workers=0))
        loader = pinfeed.Loader(dataset, 4, num_workers=0)
        contents(loader)
        return loader.stats()["disk_cache_hits"]

    monkeypatch.setenv("PINFEED_CACHE_BYTES", "350KB")
    running = pinfeed.Loader(pinfeed.open_array(f"{proxy.url}/rows.npy"), 400, num_workers=0)
    contents(running)
    shard = pinfeed.tar_members(f"{proxy.url}/0.tar")
    few = hits_in_a_second_pass(shard)
    shutil.rmtree(tmp_path / "cache")
    assert hits_in_a_second_pass(shard) > few


def signed_data_sets(proxy, query):
    base = proxy.url.replace("//", "//user:hunter2@")
    steps = [vision.Resize((8, 8))]
    files = pinfeed.FileList.from_paths([f"{base}/photos/a/3.jpg?{query}"])
    return [
        pinfeed.subset(pinfeed.open_array(f"{base}/rows.npy?{query}"), [3]),
        pinfeed.tar_members(f"{base}/0.tar?{query}"),
        vision.ImageShards(f"{base}/0.tar?{query}", steps),
        vision.ImageFolder(files, steps),
    ]


def read_first(dataset):
    with pinfeed.Loader(dataset, 1, num_workers=0) as loader:
        next(iter(loader))


def test_a_pickle_keeps_what_names_an_object_and_no_secret(proxy):
    for dataset in signed_data_sets(proxy, "versionId=7&Signature=hunter2"):
        pickled = pickle.dumps(dataset)
        proxy.seen.clear()
        read_first(pickle.loads(pickled))
        assert b"hunter2" not in pickled
        assert {path.partition("?")[2] for path, _ in proxy.seen} == {"versionId=7"}


def test_an_unknown_parameter_is_copied_and_spawned_but_not_pickled(proxy):
    datasets = signed_data_sets(proxy, "key=hunter2")
    for dataset in datasets:
        with pytest.raises(pinfeed.Error, match="cannot store") as error:
            pickle.dumps(copy.deepcopy(dataset))
        assert "hunter2" not in str(error.value)
    for dataset in *map(copy.copy, datasets), *copy.deepcopy(datasets):
        read_first(dataset)
    before = len(proxy.seen)
    # The child needs nothing of this module: unpickling opens the data sets.
    child = multiprocessing.get_context("spawn").Process(target=len, args=[datasets])
    child.start()
    child.join()
    assert child.exitcode == 0 and len(proxy.seen) > before
    assert all("key=hunter2" in path and "Authorization" in head for path, head in proxy.seen)


def test_a_data_set_whose_loader_has_ended_makes_room_for_the_next(proxy, tmp_path, monkeypatch):
    monkeypatch.setenv("PINFEED_CACHE_BYTES", "500000")
    shutil.copyfile(tmp_path / "rows.npy", tmp_path / "next.npy")
    fetched = []
    for name in "rows", "next", "next":
        with pinfeed.Loader(pinfeed.open_array(f"{proxy.url}/{name}.npy"), 400) as loader:
            list(loader)
            fetched.append(loader.stats()["fetched_bytes"])
    assert fetched[1] > 0 == fetched[2]
