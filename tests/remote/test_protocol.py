"""What RFC 9110 allows a server to do, and what the Hugging Face Hub does."""

import base64
import gzip
import re
import time
from email.utils import formatdate

import faulty_proxy as faults
import pytest
from faulty_proxy import FaultyProxy

SHARD = "shards/0.tar"


def with_headers(**changes):
    def answer(exchange):
        code, headers, body = exchange.upstream()
        exchange.answer(code, headers | {k.replace("_", "-"): v for k, v in changes.items()}, body)

    return answer


@pytest.fixture
def store(nginx):
    with FaultyProxy(nginx.port) as server:
        yield server


def test_the_rest_of_a_short_range_is_asked_for(pinfeed, proxy, data):
    def shorten(exchange):
        _, headers, body = exchange.upstream()
        first, size = re.match(r"bytes (\d+)-\d+/(\d+)", headers["Content-Range"]).groups()
        body = body[:50_001]
        part = f"bytes {first}-{int(first) + len(body) - 1}/{size}"
        exchange.answer(206, headers | {"Content-Range": part, "Content-Length": len(body)}, body)

    proxy.fault = lambda exchange: "If-None-Match" not in exchange.headers and shorten
    remote = pinfeed.dump(f"{proxy.url}/{SHARD}", PINFEED_NETWORK_RETRIES=0)
    assert remote == pinfeed.dump(data / SHARD)


@pytest.mark.parametrize("coding", ["gzip", "br", "identity, ZSTD"])
def test_an_encoded_body_is_never_taken_for_the_file(pinfeed, proxy, data, coding):
    body = gzip.compress((data / "tokens.bin").read_bytes())
    proxy.fault = lambda exchange: faults.status(200, body, Content_Encoding=coding)
    photos = [data / "photos/list.csv", "--root", proxy.url]
    for source in [[f"{proxy.url}/tokens.bin"]] + [photos] * (coding != "gzip"):
        pinfeed.dump(*source, "--on-error", "skip", code=1)
        assert f"Content-Encoding: {coding}" in pinfeed.said
    assert {headers["Accept-Encoding"] for _, headers in proxy.seen} == {"identity"}


def gzipped(change):
    def answer(exchange):
        code, headers, body = exchange.upstream(without="Range")
        packed = change(gzip.compress(body))
        more = {"Content-Encoding": "gzip", "Content-Length": len(packed)}
        exchange.answer(code, headers | more, packed)

    return answer


def test_a_list_and_its_images_may_be_sent_gzipped(pinfeed, proxy, data):
    url = f"{proxy.url}/photos/list.csv"
    proxy.fault = lambda exchange: gzipped(bytes)
    assert pinfeed.dump(url) == pinfeed.dump(url) == pinfeed.dump(data / "photos/list.csv")
    proxy.fault = lambda exchange: ".jpg" in exchange.path and gzipped(lambda body: body[:-9])
    pinfeed.dump(url, "--on-error", "skip", code=1)
    assert "gzip data is cut short" in pinfeed.said


def test_a_list_whose_end_is_not_marked_is_refused(pinfeed, proxy):
    proxy.fault = lambda exchange: faults.short_body_of_no_length
    pinfeed("check", f"{proxy.url}/photos/list.csv", code=1)
    assert "does not tell its size" in pinfeed.said


def test_a_password_with_signs_of_a_url_is_sent_and_never_shown(pinfeed, proxy):
    user = "me:hun/t?e#r2"
    pinfeed("check", f"{proxy.url}/none.tar".replace("//", f"//{user}@"), code=1)
    assert f"{proxy.url}/none.tar" in pinfeed.said
    assert "hun" not in pinfeed.said
    sent = {headers["Authorization"] for _, headers in proxy.seen}
    assert sent == {"Basic " + base64.b64encode(user.encode()).decode()}


@pytest.mark.parametrize(("name", "coding"), [("packed/0.tar.gz", "gzip"), (SHARD, "aws-chunked")])
def test_an_encoding_that_changes_no_byte_is_ignored(pinfeed, proxy, data, name, coding):
    proxy.fault = lambda exchange: with_headers(Content_Encoding=coding)
    assert pinfeed.dump(f"{proxy.url}/{name}") == pinfeed.dump(data / SHARD)


@pytest.mark.parametrize(
    "headers",
    [
        lambda: {"Retry_After": formatdate(time.time() + 3, usegmt=True)},
        lambda: {"RateLimit": '"day";r=7;t=80000, "resolvers";r=0;t=1'},
    ],
)
def test_a_pause_that_the_server_asks_for_is_kept(pinfeed, proxy, headers):
    times = []

    def limit(exchange):
        times.append(time.monotonic())
        return exchange.number == 0 and faults.status(429, **headers())

    proxy.fault = limit
    pinfeed("check", f"{proxy.url}/arrays/x.npy", PINFEED_NETWORK_RETRIES=1)
    assert times[1] - times[0] >= 1


def test_a_pause_of_hours_is_an_error_at_once(pinfeed, proxy):
    proxy.fault = lambda exchange: faults.status(429, Retry_After=7200)
    pinfeed("check", f"{proxy.url}/{SHARD}", code=1)
    assert "7200 s" in pinfeed.said and len(proxy.seen) == 1


def test_the_hub_alone_gets_the_token_and_is_asked_again_when_its_link_expires(
    pinfeed, proxy, store, data
):
    def resolve(exchange):
        if exchange.headers["Authorization"] != "Bearer hf_dummy":
            return exchange.answer(401, {}, b"")
        link = f"{store.url}/{SHARD}?Signature={int(len(store.seen) > 2)}"
        exchange.answer(302, {"Location": link}, b"")

    proxy.fault = lambda exchange: resolve
    store.fault = lambda exchange: (
        exchange.number > 2 and exchange.path.endswith("=0") and faults.status(403)
    )
    url = f"{proxy.url}/datasets/me/set/resolve/main/0.tar"
    pinfeed.env |= {"PINFEED_CACHE_BYTES": "0", "PINFEED_CONNECTIONS": "1"}
    pinfeed("check", url, code=1, HF_TOKEN="hf_dummy")
    assert "hf_dummy" not in str(proxy.seen)
    pinfeed("check", url, code=1, HF_ENDPOINT=proxy.url)
    assert "HF_TOKEN" in pinfeed.said
    proxy.seen.clear()
    remote = pinfeed.dump(url, "--shuffle", HF_ENDPOINT=proxy.url, HF_TOKEN="hf_dummy\n")
    assert remote == pinfeed.dump(data / SHARD, "--shuffle")
    assert len(proxy.seen) == 2 and len(store.seen) > 5 and "hf_dummy" not in str(store.seen)


def test_a_password_follows_a_redirect_on_its_own_server(pinfeed, proxy, data):
    moved = faults.status(302, Location=f"{proxy.url}/{SHARD}")
    proxy.fault = lambda exchange: exchange.path == "/latest.tar" and moved
    url = proxy.url.replace("//", "//user:secret@") + "/latest.tar"
    assert pinfeed.dump(url) == pinfeed.dump(data / SHARD)
    assert {headers["Authorization"] for _, headers in proxy.seen} == {"Basic dXNlcjpzZWNyZXQ="}


def test_a_weak_etag_does_not_vouch_for_cached_ranges(pinfeed, proxy, data):
    name = data / "weak.bin"
    proxy.fault = lambda exchange: with_headers(ETag='W/"same"')
    flags = ["--window", 100, "--token-dtype", "uint16"]
    for content in b"ab", b"cd":
        name.write_bytes(content * 2000)
        assert pinfeed.dump(f"{proxy.url}/weak.bin", *flags) == pinfeed.dump(name, *flags)


def test_a_download_that_only_a_closed_connection_ends_is_not_cached(pinfeed, proxy, data):
    source = [data / "photos/list.csv", "--root", f"{proxy.url}/photos"]
    proxy.fault = lambda exchange: faults.short_body_of_no_length
    pinfeed("check", *source, code=1)
    proxy.fault = lambda exchange: None
    assert pinfeed.dump(*source) == pinfeed.dump(data / "photos/list.csv")


def test_a_new_signature_finds_the_cache_and_another_query_does_not(pinfeed, proxy):
    def fetched(query):
        proxy.seen.clear()
        pinfeed("check", f"{proxy.url}/{SHARD}?{query}")
        return {headers["Range"] for _, headers in proxy.seen} - {"bytes=0-0"}

    assert fetched("id=1&X-Amz-Date=1&X-Amz-Signature=1")
    assert not fetched("id=1&X-Amz-Date=2&X-Amz-Signature=2")
    assert fetched("id=2&X-Amz-Date=2&X-Amz-Signature=2")


@pytest.mark.parametrize("shards", ["{0,1}.tar?versionId=7", "0.tar?versionId={1,2}"])
def test_an_index_keeps_the_query_that_names_a_shard(pinfeed, proxy, tmp_path, shards):
    pinfeed("index", f"{proxy.url}/shards/{shards}&token=hunter2", "--out", tmp_path / "index")
    named = {path.removesuffix("&token=hunter2") for path, _ in proxy.seen}
    proxy.seen.clear()
    pinfeed("check", tmp_path / "index")
    assert {path for path, _ in proxy.seen} == named and len(named) == 2


def test_an_index_refuses_a_parameter_that_may_be_a_secret(pinfeed, proxy, tmp_path):
    pinfeed("index", f"{proxy.url}/{SHARD}?key=hunter2", "--out", tmp_path / "index", code=1)
    assert "cannot store" in pinfeed.said and "hunter2" not in pinfeed.said
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("name", ["photos", "0.tar", "x.npy", "list.csv", "tokens.bin"])
def test_another_scheme_is_refused_with_the_url_that_works(pinfeed, name):
    pinfeed("check", f"gs://bucket/{name}", code=1)
    assert f"https://storage.googleapis.com/bucket/{name}" in pinfeed.said
