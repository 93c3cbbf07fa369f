import signal

import faulty_proxy as faults
import pytest
from faulty_proxy import FaultyProxy
from servers import free_port, send_signal

SHARDS = "shards/{0..3}.tar"
ORDER = ["--block-shuffle", "--lanes", 16, "--batch-size", 32]
PASSING = {
    "reset": faults.reset,
    "short body": faults.short_body,
    "short body of no length": faults.short_body_of_no_length,
    "429": faults.status(429, Retry_After=1),
    "500": faults.status(500),
    "503": faults.status(503, b"<Code>SlowDown</Code>"),
    "time-out": faults.stall,
}
WORKERS = [["--num-workers", 2], ["--worker-mode", "thread"], ["--num-workers", 0]]


@pytest.fixture(autouse=True)
def no_cache(pinfeed):
    pinfeed.env["PINFEED_CACHE_BYTES"] = "0"


@pytest.fixture
def index(pinfeed, proxy, tmp_path):
    pinfeed("index", f"{proxy.url}/{SHARDS}", "--out", tmp_path / "index")
    proxy.seen.clear()
    return tmp_path / "index"


def in_mid_epoch(fault):
    """For the samples of one shard, but not for the look at its start."""
    looks = "bytes=0-0", "bytes=0-511"
    return lambda exchange: (
        exchange.path.endswith("2.tar") and exchange.headers["Range"] not in looks and fault
    )


@pytest.mark.parametrize("kind", PASSING)
def test_a_passing_failure_changes_no_batch(pinfeed, proxy, data, kind):
    proxy.fault = lambda exchange: PASSING[kind] if exchange.number in (1, 12, 40) else None
    remote = pinfeed.dump(f"{proxy.url}/{SHARDS}", *ORDER, PINFEED_NETWORK_TIMEOUT=1)
    assert len(proxy.seen) > 41
    assert remote == pinfeed.dump(data / SHARDS, *ORDER)


def test_a_file_that_is_cut_short_is_fetched_again(pinfeed, proxy, data):
    proxy.fault = lambda exchange: faults.short_body if exchange.number % 3 == 0 else None
    remote = pinfeed.dump(data / "photos/list.csv", "--root", f"{proxy.url}/photos")
    assert remote == pinfeed.dump(data / "photos/list.csv")


@pytest.mark.parametrize("workers", WORKERS)
def test_an_outage_is_an_error_although_bad_samples_are_skipped(pinfeed, proxy, index, workers):
    proxy.fault = in_mid_epoch(faults.status(503))
    pinfeed.dump(index, *ORDER, *workers, "--on-error", "skip", code=1, PINFEED_NETWORK_RETRIES=2)
    for part in (f"{proxy.url}/shards/2.tar", "503", "3 tries", "PINFEED_NETWORK_RETRIES"):
        assert part in pinfeed.said
    assert "skipped" not in pinfeed.said


def test_an_outage_of_single_files_is_not_skipped_or_called_damage(pinfeed, proxy, data):
    proxy.fault = lambda exchange: faults.status(502)
    source = [data / "photos/list.csv", "--root", f"{proxy.url}/photos"]
    pinfeed.dump(*source, "--on-error", "skip", code=1, PINFEED_NETWORK_RETRIES=0)
    assert "502" in pinfeed.said and "skipped" not in pinfeed.said
    assert pinfeed("check", *source, code=1, PINFEED_NETWORK_RETRIES=0) == ""
    assert "502" in pinfeed.said


def test_a_server_that_is_down_is_named(pinfeed):
    url = f"http://127.0.0.1:{free_port()}/a.tar"
    pinfeed("check", url, code=1, PINFEED_NETWORK_RETRIES=1)
    assert url in pinfeed.said and "2 tries" in pinfeed.said


@pytest.mark.parametrize("code", [401, 403, 404])
def test_a_refusal_is_not_tried_again(pinfeed, proxy, index, code):
    proxy.fault = in_mid_epoch(faults.status(code))
    pinfeed.dump(index, *ORDER, "--on-error", "skip", code=1)
    assert f"{proxy.url}/shards/2.tar" in pinfeed.said and str(code) in pinfeed.said
    ranges = [(path, headers["Range"]) for path, headers in proxy.seen]
    assert len(set(ranges)) == len(ranges)


def test_an_object_that_changes_is_an_error(pinfeed, proxy, index):
    for fault in (in_mid_epoch(faults.other_version), lambda exchange: faults.other_version):
        proxy.fault = fault
        pinfeed.dump(index, *ORDER, "--on-error", "skip", code=1)
        assert "has changed since it was indexed" in pinfeed.said


def test_a_server_that_ignores_ranges_gives_the_same_batches(pinfeed, proxy, data):
    proxy.fault = lambda exchange: faults.ignore_range
    remote = pinfeed.dump(f"{proxy.url}/shards/0.tar", *ORDER)
    assert pinfeed.said.count("ignores Range") == 1
    assert remote == pinfeed.dump(data / "shards/0.tar", *ORDER)


def test_a_wrong_range_is_refused(pinfeed, proxy, index):
    proxy.fault = in_mid_epoch(faults.status(206, bytes(512), Content_Range="bytes 1-512/99999"))
    pinfeed.dump(index, *ORDER, code=1)
    assert "another range" in pinfeed.said


def test_a_redirect_is_followed_without_the_password(pinfeed, nginx, proxy, data):
    with FaultyProxy(nginx.port) as other:
        proxy.fault = lambda exchange: faults.redirect_to(other.url)
        url = proxy.url.replace("//", "//user:secret@") + "/shards/0.tar"
        assert pinfeed.dump(url) == pinfeed.dump(data / "shards/0.tar")
        assert all("Authorization" in headers for _, headers in proxy.seen)
        assert other.seen and all("Authorization" not in headers for _, headers in other.seen)
    proxy.fault = lambda exchange: faults.redirect_to(proxy.url)
    pinfeed("check", url, code=1)
    assert "redirects more than" in pinfeed.said
    proxy.fault = lambda exchange: faults.redirect_to(f"file://{data}")
    pinfeed("check", url, code=1)
    assert '"file"' in pinfeed.said


@pytest.mark.parametrize("workers", WORKERS)
def test_the_timeout_ends_a_stall(pinfeed, proxy, index, workers):
    proxy.fault = in_mid_epoch(faults.stall)
    pinfeed.dump(index, *ORDER, *workers, "--timeout", 0.5, code=1, PINFEED_NETWORK_TIMEOUT=1000)
    assert "timed out after 0.5 s" in pinfeed.said and "cannot be killed" not in pinfeed.said


def test_ctrl_c_ends_a_stall(pinfeed, proxy, index):
    proxy.fault = in_mid_epoch(faults.stall)
    child = pinfeed.start("bench", index, "--device", "cpu", PINFEED_NETWORK_TIMEOUT=1000)
    assert proxy.stalled.wait(60)
    send_signal(child, signal.SIGINT)
    child.communicate(timeout=60)
    assert child.returncode == -signal.SIGINT


def test_a_slow_network_is_the_verdict(pinfeed, proxy, index):
    proxy.fault = lambda exchange: proxy.released.wait(0.05) and None
    figures = pinfeed.epoch(index, *ORDER, PINFEED_CONNECTIONS=4)
    assert figures["verdict"].startswith("Limited by the network")
    assert figures["network_seconds"] >= 0.05 * figures["network_requests"] > 0
    stages = figures["stage_seconds"]
    assert stages["network_wait"] == pytest.approx(stages["read"], rel=0.3)
