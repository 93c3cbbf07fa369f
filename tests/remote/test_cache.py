import fcntl
import gzip
import os
import shutil
import signal
from email.utils import parsedate

import faulty_proxy as faults
import pytest
from servers import send_signal, wait_until

SHARDS = "shards/{0..3}.tar"
PACKED = "packed/{0,1}.tar.gz"


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def flip_bytes(file):
    content = bytearray(file.read_bytes())
    content[::5000] = bytes(byte ^ 1 for byte in content[::5000])
    file.write_bytes(content)


def zero(file):
    file.write_bytes(bytes(file.stat().st_size))


@pytest.fixture
def index(pinfeed, proxy, tmp_path):
    """Made without filling the cache."""
    pinfeed("index", f"{proxy.url}/{SHARDS}", "--out", tmp_path / "index", PINFEED_CACHE_BYTES=0)
    return tmp_path / "index"


@pytest.mark.parametrize("order", [["--shuffle"], ["--block-shuffle"], []])
def test_a_second_run_in_another_order_fetches_next_to_nothing(pinfeed, nginx, data, index, order):
    first = pinfeed.epoch(index, "--block-shuffle", "--lanes", 16, "--batch-size", 8)
    nginx.take_traffic()
    second = pinfeed.epoch(index, *order, "--seed", 1)
    assert sum(nginx.take_traffic()) < 0.01 * size_of(data / "shards")
    assert (
        first["disk_cache_hit_bytes"] < 0.01 * first["fetched_bytes"] and second["disk_cache_hits"]
    )
    assert second["disk_cache_hit_bytes"] > 0.8 * first["fetched_bytes"]


@pytest.mark.parametrize("name", [SHARDS, PACKED])
def test_indexing_and_two_runs_fetch_each_shard_once(pinfeed, nginx, data, name):
    nginx.take_traffic()
    for _ in range(2):
        assert pinfeed.dump(f"{nginx.url}/{name}") == pinfeed.dump(data / name)
    assert sum(nginx.take_traffic()) == pytest.approx(size_of(data / name[:6]), rel=0.01)


def test_files_of_a_list_come_from_the_cache_until_they_change(pinfeed, nginx, data):
    photos = shutil.copytree(data / "photos", data / "changing")
    source = [photos / "list.csv", "--root", f"{nginx.url}/changing"]
    before = pinfeed.dump(*source)
    nginx.take_traffic()
    assert pinfeed.dump(*source) == before and sum(nginx.take_traffic()) == 0
    shutil.copyfile(photos / "a b/sub/x.jpg", photos / "a-b/é.jpg")
    os.utime(photos / "a-b/é.jpg", (1, 1))
    assert pinfeed.dump(*source) == pinfeed.dump(photos / "list.csv") != before


def test_a_file_that_is_replaced_by_an_older_one_is_fetched_again(pinfeed, proxy, data):
    def without_etag(exchange):
        """As Python's http.server and Apache do, it answers 304 for any later date."""
        code, headers, body = exchange.upstream(without="If-Modified-Since")
        since = exchange.headers["If-Modified-Since"]
        if since and parsedate(since) >= parsedate(headers["Last-Modified"]):
            return exchange.answer(304, {}, b"")
        exchange.answer(code, headers | {"ETag": None}, body)

    proxy.fault = lambda exchange: without_etag
    photos = shutil.copytree(data / "photos", data / "restored")
    source = [photos / "list.csv", "--root", f"{proxy.url}/restored"]
    before = pinfeed.dump(*source)
    assert pinfeed.epoch(*source)["disk_cache_hits"] == 5
    shutil.copyfile(photos / "a b/sub/x.jpg", photos / "a-b/é.jpg")
    os.utime(photos / "a-b/é.jpg", (1, 1))
    assert pinfeed.dump(*source) == pinfeed.dump(photos / "list.csv") != before


def test_a_changed_shard_never_gets_the_old_bytes(pinfeed, nginx, data):
    for name, other in (("shards/{}.tar", "new.tar"), ("packed/{}.tar.gz", "new.tar.gz")):
        for number in (0, 1):
            shutil.copyfile(data / name.format(number), data / other)
            os.utime(data / other, (number, number))
            assert pinfeed.dump(f"{nginx.url}/{other}") == pinfeed.dump(data / name.format(number))


@pytest.mark.parametrize("damage", [cut, flip_bytes, zero, os.remove])
@pytest.mark.parametrize("source", [f"URL/{SHARDS}", "URL/photos/list.csv", f"HERE/{PACKED}"])
def test_a_damaged_entry_costs_only_a_new_fetch(pinfeed, nginx, data, source, damage):
    source = source.replace("URL", nginx.url).replace("HERE", str(data))
    expected = pinfeed.dump(source)
    entries = [*pinfeed.cache.glob("objects/*"), *pinfeed.cache.glob("shards/*/shard.tar")]
    assert entries
    for file in [*entries, pinfeed.cache / "used"]:
        damage(file)
    assert pinfeed.dump(source) == expected
    nginx.take_traffic()
    assert pinfeed.dump(source) == expected
    assert sum(nginx.take_traffic()) < 10 and "unpacking" not in pinfeed.said


def test_ranks_together_stay_within_the_limit(pinfeed, nginx, data, index):
    limit = size_of(data / "shards") * 6 // 10
    flags = ["bench", index, "--device", "cpu", "--epochs", 1, "--block-shuffle", "--world-size", 2]
    flags += ["--image-size", 8, "--lanes", 2, "--block-samples", 64]
    ranks = [pinfeed.start(*flags, "--rank", rank, PINFEED_CACHE_BYTES=limit) for rank in (0, 1)]
    notices = [rank.communicate()[1].count("reached its limit") for rank in ranks]
    assert max(notices) == 1 and [rank.returncode for rank in ranks] == [0, 0]
    assert limit / 2 < pinfeed.cached_bytes() <= limit
    assert pinfeed.epoch(index, PINFEED_CACHE_BYTES=limit)["disk_cache_hit_bytes"] > limit / 2
    assert pinfeed.dump(index, PINFEED_CACHE_BYTES=limit // 2) == pinfeed.dump(data / SHARDS)
    assert pinfeed.cached_bytes() <= limit // 2


def test_eviction_leaves_the_users_own_files_in_the_cache_folder(pinfeed, data):
    own = ["shards/train-000.tar", "shards/val/0.tar", "shards/2024010120240102", "objects/cat-1"]
    for name in own:
        (pinfeed.cache / name).parent.mkdir(parents=True, exist_ok=True)
        (pinfeed.cache / name).write_text(name)
    pinfeed("check", data / PACKED, PINFEED_CACHE_BYTES=1)
    assert [(pinfeed.cache / name).read_text() for name in own] == own


def test_room_that_a_user_frees_is_used_again(pinfeed, index, data):
    limit = size_of(data / "shards") * 11 // 10
    pinfeed.dump(index, PINFEED_CACHE_BYTES=limit)
    shutil.rmtree(pinfeed.cache / "objects")
    pinfeed.dump(index, PINFEED_CACHE_BYTES=limit)
    assert pinfeed.cached_bytes() > size_of(data / "shards")


def test_a_cache_that_cannot_be_written_changes_no_batch(pinfeed, index, data):
    blocked = pinfeed.home / "file"
    blocked.touch()
    assert pinfeed.dump(index, PINFEED_CACHE=blocked / "cache") == pinfeed.dump(data / SHARDS)
    pinfeed.dump(index, PINFEED_CACHE=blocked / "cache")
    assert pinfeed.said.count("takes no more") == 1


def test_a_full_disk_changes_no_batch(pinfeed, index, data):
    small = pinfeed.home / "small"
    small.mkdir()
    mount = f'mount -t tmpfs -o size=1m none {small} && exec "$0" "$@"'
    expected = pinfeed.dump(data / SHARDS)
    pinfeed.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    if pinfeed.start("--version").wait() != 0:
        pytest.skip("needs a mount namespace")
    assert pinfeed.dump(index, PINFEED_CACHE=small, PINFEED_CACHE_BYTES="1GB") == expected
    assert pinfeed.said.count("No space left") == 1


@pytest.mark.parametrize("fate", ["goes on", "is killed"])
def test_a_rank_says_once_that_it_waits_for_anothers_download(pinfeed, nginx, proxy, data, fate):
    proxy.fault = lambda exchange: faults.stall if exchange.number == 3 else None
    nginx.take_traffic()
    first = pinfeed.start("check", f"{proxy.url}/shards/0.tar")
    assert proxy.stalled.wait(60)
    second = pinfeed.start("check", f"{proxy.url}/shards/0.tar")
    assert "waiting for another process" in second.stderr.readline()
    if fate == "is killed":
        send_signal(first, signal.SIGKILL)
    else:
        proxy.released.set()
        assert first.wait(60) == 0
    assert "waiting" not in second.stderr.read() and second.wait(60) == 0
    assert sum(nginx.take_traffic()) < 1.01 * (data / "shards/0.tar").stat().st_size


def test_a_rank_says_once_that_it_waits_for_anothers_unpacking(pinfeed, data):
    pinfeed("check", data / PACKED)
    for copy in pinfeed.cache.glob("shards/*/shard.tar"):
        copy.unlink()
    with next(pinfeed.cache.glob("shards/*/lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        child = pinfeed.start("check", data / PACKED)
        assert any(lock.name in line and "waiting" in line for line in child.stderr)
    assert "waiting" not in child.stderr.read() and child.wait(60) == 0


def test_unpacked_shards_load_whatever_the_limit_and_evict_what_is_not_in_use(pinfeed, data):
    one = (data / "shards/0.tar").stat().st_size
    limit = one * 3 // 2
    for number in (0, 1):
        pinfeed("check", data / f"packed/{number}.tar.gz", PINFEED_CACHE_BYTES=limit)
        assert one * 0.9 < pinfeed.cached_bytes() <= limit and "warning" not in pinfeed.said
    shutil.rmtree(pinfeed.cache)
    packed = pinfeed.dump(data / PACKED, PINFEED_CACHE_BYTES=1)
    assert pinfeed.said.count("Raise PINFEED_CACHE_BYTES") == 1
    assert packed == pinfeed.dump(data / "shards/{0,1}.tar")


def test_a_limit_that_is_no_size_is_refused(pinfeed, nginx):
    pinfeed("check", f"{nginx.url}/{SHARDS}", code=1, PINFEED_CACHE_BYTES="lots")
    assert 'PINFEED_CACHE_BYTES is "lots"' in pinfeed.said


def test_an_old_data_set_is_evicted_unless_a_running_loader_uses_it(pinfeed, nginx, proxy, data):
    pinfeed.env["PINFEED_CACHE_BYTES"] = str((data / "shards/0.tar").stat().st_size * 5 // 4)
    old, new = f"{proxy.url}/shards/0.tar", f"{nginx.url}/shards/1.tar"

    def is_cached(url):
        nginx.take_traffic()
        pinfeed("check", url)
        return sum(nginx.take_traffic()) < 10

    assert not is_cached(old) and is_cached(old)
    proxy.fault = lambda exchange: exchange.path == "/shards/2.tar" and faults.stall
    ended = {*pinfeed.cache.glob("claims/*")}
    user = pinfeed.start("check", f"{proxy.url}/shards/{{0,2}}.tar")
    wait_until(lambda: any(f.stat().st_size for f in {*pinfeed.cache.glob("*/*.claims")} - ended))
    assert not is_cached(new) and not is_cached(new) and is_cached(old)
    send_signal(user, signal.SIGKILL)
    user.wait()
    assert not is_cached(new) and is_cached(new)


def test_the_limit_counts_only_the_bytes_that_were_stored(pinfeed, nginx, data):
    with (data / "sparse.bin").open("wb") as file:
        file.truncate(256 << 20)
    flags = [f"{nginx.url}/sparse.bin", "--token-dtype", "uint16", "--shuffle", "--batch-size", 8]
    pinfeed.dump(*flags, "--window", 1024, "--max-batches", 5, PINFEED_CACHE_BYTES="16MiB")
    assert "its limit" not in pinfeed.said and len([*pinfeed.cache.glob("objects/*")]) > 20


def test_a_limit_on_file_sizes_ends_no_run_by_a_signal(pinfeed, nginx, data):
    pinfeed.launcher = ["sh", "-c", 'ulimit -f 100 && exec "$0" "$@"']
    pinfeed("check", f"{nginx.url}/{SHARDS}")
    pinfeed("check", data / PACKED, code=1)
    assert "ulimit -f" in pinfeed.said


def test_an_unpacked_shard_is_private_and_checked_whatever_its_date(pinfeed, data):
    expected = pinfeed.dump(data / PACKED)
    for copy in pinfeed.cache.glob("shards/*/shard.tar"):
        before = copy.stat()
        assert before.st_mode & 0o077 == 0 == copy.parent.stat().st_mode & 0o077
        with copy.open("r+b") as file:
            file.seek(before.st_size // 2)
            file.write(bytes(20_000))
        os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pinfeed.dump(data / PACKED) == expected and pinfeed.said.count("unpacking") == 2


def test_a_gzipped_shard_of_the_same_size_and_date_is_unpacked_again(pinfeed, data, tmp_path):
    plain = (data / "shards/0.tar").read_bytes()
    for label in b"7", b"8":
        (tmp_path / "0.tar").write_bytes(plain[:512] + label + plain[513:])
        (tmp_path / "0.tgz").write_bytes(gzip.compress((tmp_path / "0.tar").read_bytes(), 0))
        os.utime(tmp_path / "0.tgz", (1, 1))
        assert pinfeed.dump(tmp_path / "0.tgz") == pinfeed.dump(tmp_path / "0.tar")
