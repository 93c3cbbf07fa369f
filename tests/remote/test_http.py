import shutil
from urllib.parse import quote

import pytest
from PIL import Image

SHARDS = "shards/{0..3}.tar"
TOKENS = ["--window", 100, "--stride", 70, "--targets", "--token-dtype", "uint16"]


@pytest.mark.parametrize("order", ["--shuffle", "--block-shuffle"])
@pytest.mark.parametrize(
    ("name", "flags"),
    [
        (SHARDS, []),
        (SHARDS, ["--worker-mode", "thread", "--epochs", 3, "--rank", 1, "--world-size", 2]),
        (SHARDS, ["--num-workers", 0]),
        ("packed/{0,1}.tar.gz", []),
        ("photos/list.csv", []),
        ("arrays/x.npy", []),
        ("arrays/y.npy", []),
        ("x.npy.gz", []),
        ("tokens.bin", TOKENS),
    ],
)
def test_batches_equal_those_of_a_local_copy(pinfeed, nginx, data, name, flags, order):
    flags = [*flags, order, "--batch-size", 32]
    remote = pinfeed.dump(f"{nginx.url}/{name}", *flags, PINFEED_CACHE_BYTES=0)
    assert remote == pinfeed.dump(data / name, *flags)


def test_a_certificate_is_checked(pinfeed, nginx, data):
    url = f"{nginx.tls_url}/{SHARDS}"
    pinfeed.dump(url, code=1)
    assert "certificate" in pinfeed.said and "SSL_CERT_FILE" in pinfeed.said
    trusted = {"SSL_CERT_FILE": nginx.certificate, "PINFEED_CACHE_BYTES": 0}
    assert pinfeed.dump(url, "--shuffle", **trusted) == pinfeed.dump(data / SHARDS, "--shuffle")
    pinfeed.dump(url.replace("127.0.0.1", "localhost"), code=1, **trusted)
    assert "localhost" in pinfeed.said and "certificate" in pinfeed.said


@pytest.mark.parametrize("line", ["{},{}", "{}?v=1.2\t{}", "{}?v=1 {}"])
def test_a_list_of_urls_reads_like_one_of_paths(pinfeed, nginx, data, tmp_path, line):
    rows = [row.split(",") for row in (data / "photos/list.csv").read_text().splitlines()]
    lines = [line.format(f"{nginx.url}/photos/{quote(name)}", label) for name, label in rows]
    (tmp_path / "urls.txt").write_text("\n".join(lines))
    assert pinfeed.dump(tmp_path / "urls.txt") == pinfeed.dump(data / "photos/list.csv")
    pinfeed("check", tmp_path / "urls.txt")


def test_ids_below_a_url_get_the_ending_that_the_server_has(pinfeed, nginx, data, tmp_path):
    (data / "by_id").mkdir()
    for number in 7, 31:
        Image.new("RGB", (4, 4), (number, 0, 0)).save(data / f"by_id/{number:04}.png")
    (tmp_path / "names.csv").write_text("0007.png,1\n0031.png,0\n")
    expected = pinfeed.dump(tmp_path / "names.csv", "--root", data / "by_id")
    for text in "0007,1\n0031,0\n", "id,label\n0007,1\n0031,0\n", "0007 1\n0031 0\n":
        (tmp_path / "ids.csv").write_text(text)
        assert pinfeed.dump(tmp_path / "ids.csv", "--root", f"{nginx.url}/by_id") == expected


def test_a_shard_that_ends_in_zeros_is_refused(pinfeed, nginx, data):
    (data / "zeros.tar").write_bytes((data / "shards/0.tar").read_bytes() + bytes(100_000))
    pinfeed.dump(f"{nginx.url}/zeros.tar", code=1)
    assert "zeros.tar" in pinfeed.said and "unfinished download" in pinfeed.said


def test_a_missing_file_of_a_list_is_a_bad_sample(pinfeed, nginx, tmp_path):
    (tmp_path / "urls.txt").write_text(f"{nginx.url}/photos/a-b/é.jpg\n{nginx.url}/gone.jpg\n")
    pinfeed.dump(tmp_path / "urls.txt", code=1)
    assert "gone.jpg" in pinfeed.said and "404" in pinfeed.said
    assert pinfeed.dump(tmp_path / "urls.txt", "--on-error", "skip")["valid"] == b"\1\0"
    pinfeed.dump(tmp_path / "urls.txt", "--max-file-bytes", 100, code=1)
    assert "--max-file-bytes" in pinfeed.said


@pytest.mark.parametrize("name", [SHARDS, "photos/list.csv"])
def test_an_index_serves_a_copy_in_either_place(pinfeed, nginx, data, tmp_path, name):
    folder = name.split("/")[0]
    expected = pinfeed.dump(data / name)
    pinfeed("index", f"{nginx.url}/{name}", "--out", data / f"{folder}.index")
    assert pinfeed.dump(f"{nginx.url}/{folder}.index") == expected
    assert pinfeed.dump(data / f"{folder}.index", "--root", data / folder) == expected
    pinfeed("index", data / name, "--out", tmp_path / "local")
    assert pinfeed.dump(tmp_path / "local", "--root", f"{nginx.url}/{folder}/") == expected


def test_two_ranks_fetch_each_byte_about_once_and_in_blocks(pinfeed, nginx, data, tmp_path):
    nginx.take_traffic()
    pinfeed("index", f"{nginx.url}/{SHARDS}", "--out", tmp_path / "index", PINFEED_CACHE_BYTES=0)
    size = sum(file.stat().st_size for file in (data / "shards").iterdir())
    traffic = nginx.take_traffic()
    assert sum(traffic) == pytest.approx(size, rel=0.01) and len(traffic) <= 4 * 6
    flags = [tmp_path / "index", "--block-shuffle", "--lanes", 32, "--batch-size", 8]
    ranks = [
        pinfeed.epoch(*flags, "--rank", rank, "--world-size", 2, PINFEED_CACHE_BYTES=0)
        for rank in (0, 1)
    ]
    traffic = nginx.take_traffic()
    assert 0.8 * size < sum(traffic) <= size
    # At most one for each block, lane and shard, and a look at each shard by each rank.
    assert len(traffic) <= 600 / 16 + 32 + 4 + 2 * 4 * 2
    assert sum(rank["fetched_bytes"] for rank in ranks) == pytest.approx(sum(traffic), rel=0.01)
    assert all(rank["network_seconds"] > 0 and rank["disk_cache_hits"] == 0 for rank in ranks)


def test_a_full_shuffle_gets_one_hint(pinfeed, nginx):
    for flags, hints in ((["--shuffle"], 1), (["--block-shuffle"], 0), ([], 0)):
        pinfeed.dump(f"{nginx.url}/{SHARDS}", "--epochs", 2, *flags)
        assert pinfeed.said.count("--block-shuffle") == hints
        assert "neighbours" not in pinfeed.said


def test_a_window_that_is_too_small_changes_no_batch(pinfeed, nginx, data):
    flags = ["--batch-size", 256, "--block-shuffle"]
    small = {"PINFEED_READ_AHEAD_BYTES": "1MiB", "PINFEED_CACHE_BYTES": 0}
    remote = pinfeed.dump(f"{nginx.url}/{SHARDS}", *flags, **small)
    assert pinfeed.said.count("Raise PINFEED_READ_AHEAD_BYTES") == 1
    assert remote == pinfeed.dump(data / SHARDS, *flags)


def test_a_run_resumes_from_a_local_copy_on_other_ranks(pinfeed, nginx, data, tmp_path):
    flags = ["--block-shuffle", "--lanes", 32, "--batch-size", 10]
    whole = pinfeed.dump(data / SHARDS, *flags)["index"]
    state = tmp_path / "state.json"
    ranks = ["--rank", 0, "--world-size", 2]
    pinfeed.dump(data / SHARDS, *flags, *ranks, "--max-batches", 7, "--save-state", state)
    rest = pinfeed.dump(f"{nginx.url}/{SHARDS}", *flags, "--resume", state)["index"]
    assert rest == whole[140 * 8 :]


def test_a_password_and_a_query_are_neither_shown_nor_stored(pinfeed, proxy, data, tmp_path):
    base = proxy.url.replace("//", "//user:hunter2@")
    pinfeed("index", f"{base}/{SHARDS}?token=hunter2", "--out", tmp_path / "index")
    assert all("token=hunter2" in path and "Authorization" in head for path, head in proxy.seen)
    said = pinfeed.said
    root = f"{base}/shards?token=hunter2"
    state = ["--save-state", tmp_path / "state"]
    assert pinfeed.dump(tmp_path / "index", "--root", root, *state) == pinfeed.dump(data / SHARDS)
    (tmp_path / "urls.txt").write_text(f"{base}/gone.jpg?token=hunter2\n{base}/tokens.bin?hunter2")
    for arguments in (
        ["check", f"{base}/gone.tar?token=hunter2"],
        ["check", f"{base}/tokens.bin?token=hunter2", "--format", "shards"],
        ["check", tmp_path / "urls.txt"],
        ["check", tmp_path / "urls.txt", "--json"],
        ["bench", tmp_path / "urls.txt", "--device", "cpu"],
    ):
        said += pinfeed(*arguments, code=1) + pinfeed.said
    assert "gone.tar" in said and "gone.jpg" in said and "hunter2" not in said
    for file in [tmp_path / "index", tmp_path / "state", *pinfeed.cache.rglob("*")]:
        assert "hunter2" not in file.name
        assert file.is_dir() or b"hunter2" not in file.read_bytes()


def test_a_folder_without_its_slash_is_not_taken_for_a_wrong_password(pinfeed, nginx):
    pinfeed("check", f"{nginx.url}/photos", code=1)
    assert "HTTP cannot list" in pinfeed.said and "index" in pinfeed.said
    assert "password" not in pinfeed.said


def test_what_a_web_server_cannot_do_is_refused(pinfeed, nginx):
    for name in ("shards/", "shards/*.tar"):
        pinfeed("check", f"{nginx.url}/{name}", code=1)
        assert "braces" in pinfeed.said
    pinfeed("index", f"{nginx.url}/{SHARDS}", "--out", f"{nginx.url}/index", code=1)
    assert "only read" in pinfeed.said


@pytest.mark.parametrize("local_files", [0, 1])
def test_annotated_images_refuse_a_url_anywhere_in_a_list_and_keep_its_secrets(
    pinfeed, proxy, data, tmp_path, local_files
):
    url = proxy.url.replace("//", "//user:hunter2@") + "/photos/x.jpg?token=hunter2"
    (tmp_path / "list.txt").write_text("é.jpg\n" * local_files + url + "\n")
    shutil.copy(data / "photos/a-b/é.jpg", tmp_path)
    (tmp_path / "masks").mkdir()
    Image.new("L", (1, 1)).save(tmp_path / "masks/é.png")
    pinfeed("check", tmp_path / "list.txt", "--masks", tmp_path / "masks", code=1)
    assert "local files only" in pinfeed.said and "hunter2" not in pinfeed.said
    assert not proxy.seen
