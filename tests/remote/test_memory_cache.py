"""The memory cache alone keeps remote images: there is no disk cache here."""

import faulty_proxy as faults
import pytest
from faulty_proxy import FaultyProxy

CACHED = ["--cache-bytes", "16MiB"]
# What opening an index asks of each shard, before there is a loader.
OPENING = ("bytes=0-0", "bytes=0-511")


@pytest.fixture(scope="module")
def bucket(minio, data):
    for name in ("shards", "photos"):
        root = minio.upload(data / name, f"memory/{name}")
    return root.rpartition("/")[0]


@pytest.fixture
def gateway(pinfeed, minio):
    with FaultyProxy(minio.port) as server:
        pinfeed.env |= {"AWS_ENDPOINT_URL": server.url, "PINFEED_CACHE_BYTES": "0"}
        yield server


@pytest.fixture(params=["shards", "photos"])
def copies(request, pinfeed, gateway, bucket, data, tmp_path):
    """The saved index of a remote copy, and the local one."""
    pinfeed("index", f"{bucket}/{request.param}", "--out", tmp_path / "index")
    gateway.seen.clear()
    return tmp_path / "index", data / request.param


def take_reads(gateway):
    """The requests since the last call, but for those that open the data."""
    reads = [(path, head.get("Range", "")) for path, head in gateway.seen]
    gateway.seen.clear()
    return sorted(read for read in reads if read[1] not in OPENING)


def test_later_epochs_fetch_nothing_and_give_the_same_batches(pinfeed, gateway, copies):
    remote, local = copies
    pinfeed.dump(remote, "--block-shuffle", *CACHED)
    first_epoch = take_reads(gateway)
    three = ["--block-shuffle", "--epochs", 3]
    assert pinfeed.dump(remote, *three, *CACHED) == pinfeed.dump(local, *three)
    assert take_reads(gateway) == first_epoch
    pinfeed.dump(remote, *three)
    assert len(take_reads(gateway)) > len(first_epoch)


def test_a_rank_fetches_nothing_that_another_has_cached(pinfeed, gateway, copies):
    remote, local = copies
    # A stalled rank keeps the memory from one run to the next.
    gateway.fault = lambda asked: None if asked.headers["Range"] in OPENING else faults.stall
    flags = ["--device", "cpu", "--num-workers", 0, *CACHED]
    pinfeed.start("bench", remote, *flags, PINFEED_CONNECTIONS=1, PINFEED_NETWORK_TIMEOUT=600)
    assert gateway.stalled.wait(60)
    gateway.fault = lambda asked: None
    pinfeed.dump(remote, *CACHED)
    assert take_reads(gateway)
    assert pinfeed.dump(remote, "--shuffle", *CACHED) == pinfeed.dump(local, "--shuffle")
    assert take_reads(gateway) == []
