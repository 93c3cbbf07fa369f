import json
import shutil

import faulty_proxy as faults
import pytest
from faulty_proxy import FaultyProxy
from servers import KEY_ID, SECRET

NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}


@pytest.fixture(scope="session")
def bucket(minio, data):
    return minio.upload(data, "my data+é")


@pytest.fixture(autouse=True)
def endpoint(pinfeed, minio):
    pinfeed.env |= {"AWS_ENDPOINT_URL": minio.url, "PINFEED_CACHE_BYTES": "0"}


@pytest.fixture
def gateway(pinfeed, minio):
    with FaultyProxy(minio.port) as server:
        pinfeed.env["AWS_ENDPOINT_URL"] = server.url
        yield server


def write_aws_file(pinfeed, name, text):
    (pinfeed.home / ".aws").mkdir(exist_ok=True)
    (pinfeed.home / ".aws" / name).write_text(text)


def give_keys_in_turn(pinfeed, *keys):
    """Through a credential_process. The last are given again and again."""
    queue = pinfeed.home / "keys"
    queue.write_text("".join(json.dumps({"Version": 1} | one) + "\n" for one in keys))
    command = f"head -1 {queue}; sed -i '1{{$!d}}' {queue}"
    write_aws_file(pinfeed, "config", f"[default]\ncredential_process = {command}\n")


@pytest.mark.parametrize(
    "name",
    [
        "shards",
        "shards/",
        "shards/{0..3}.tar",
        "shards/[12]*.tar",
        "sh*/?.tar",
        "packed",
        "photos",
        "photos/a b/sub",
        "photos/list.csv",
        "arrays",
    ],
)
def test_batches_equal_those_of_a_local_copy(pinfeed, bucket, data, name):
    remote = pinfeed.dump(f"{bucket}/{name}", "--block-shuffle")
    assert remote == pinfeed.dump(data / name, "--block-shuffle")


def test_a_listing_goes_on_past_a_thousand_keys(pinfeed, minio, tmp_path):
    for number in range(1030):
        file = tmp_path / "many" / ("a +é" if number < 1020 else "b") / f"{number} +ü.ppm"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"P6 1 1 255 " + number.to_bytes(3, "big"))
    url = minio.upload(tmp_path / "many", "many")
    assert pinfeed.dump(url) == pinfeed.dump(tmp_path / "many")
    assert json.loads(pinfeed("index", f"{url}/a +é", "--out", tmp_path / "i", "--json")) == {
        "samples": 1020,
        "classes": [],
    }


@pytest.mark.parametrize("name", ["shards/0.tar", "photos/a-b/é.jpg"])
def test_a_saved_index_notices_other_bytes_of_the_same_size(pinfeed, minio, data, tmp_path, name):
    folder = name.split("/")[0]
    url = minio.upload(shutil.copytree(data / folder, tmp_path / "copy"), f"changing/{folder}")
    pinfeed("index", url, "--out", tmp_path / "index")
    minio.put(f"changing/{folder}.index", (tmp_path / "index").read_bytes())
    assert pinfeed.dump(f"{url}.index") == pinfeed.dump(data / folder)
    minio.put(f"changing/{name}", (data / name).read_bytes()[:-1] + b"x")
    pinfeed.dump(f"{url}.index", "--on-error", "skip", code=1)
    assert f"{name} has changed since it was indexed" in pinfeed.said


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "403 SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "wrong-key"}, "403 InvalidAccessKeyId"),
        (NO_KEYS, "No credentials were found"),
    ],
)
def test_wrong_keys_fail_at_once_and_are_not_shown(pinfeed, bucket, gateway, variables, words):
    pinfeed("check", f"{bucket}/shards/0.tar", code=1, **variables)
    assert words in pinfeed.said and "shards/0.tar" in pinfeed.said and len(gateway.seen) == 1
    assert not any(key in pinfeed.said for key in (KEY_ID, SECRET, "wrong-"))


def test_what_is_missing_is_named(pinfeed, bucket):
    for url, words in (
        ("s3://other/photos", "NoSuchBucket"),
        (f"{bucket}/gone.tar", "404"),
        (f"{bucket}/gone", "404"),
        (f"{bucket}/*.tgz", "no file matches"),
    ):
        pinfeed("check", url, code=1)
        assert url in pinfeed.said and words in pinfeed.said


def test_a_profile_gives_the_keys_and_the_token(pinfeed, minio, bucket):
    keys = minio.temporary_keys()
    write_aws_file(
        pinfeed,
        "credentials",
        "\ufeff[default]\r\naws_access_key_id=wrong\r\n\r\n[work]\r\n# aws_access_key_id = old\r\n"
        "aws_access_key_id = {AccessKeyId}\r\nAWS_SECRET_ACCESS_KEY={SecretAccessKey} \r\n"
        "aws_session_token = {SessionToken}".format(**keys),
    )
    config = "[profile work]\nregion = us-east-1\ns3 =\n  credential_process = false\n"
    write_aws_file(pinfeed, "config", config + "[profile role]\nrole_arn = arn\n")
    pinfeed("check", f"{bucket}/photos", AWS_PROFILE="work", **NO_KEYS)
    for profile, words in (("role", "credential_process"), ("none", 'no AWS profile "none"')):
        pinfeed("check", f"{bucket}/photos", code=1, AWS_PROFILE=profile, **NO_KEYS)
        assert words in pinfeed.said


def test_keys_that_expire_in_mid_run_are_renewed(pinfeed, minio, bucket, gateway, data):
    old, new = minio.temporary_keys(), minio.temporary_keys()
    give_keys_in_turn(pinfeed, old, new)
    expired = faults.status(400, b"<Error><Code>ExpiredToken</Code></Error>")
    gateway.fault = lambda exchange: (
        expired
        if exchange.number > 12 and old["AccessKeyId"] in exchange.headers["Authorization"]
        else None
    )
    remote = pinfeed.dump(f"{bucket}/shards", "--block-shuffle", **NO_KEYS)
    assert remote == pinfeed.dump(data / "shards", "--block-shuffle")
    assert old["AccessKeyId"] in gateway.seen[0][1]["Authorization"]
    assert new["AccessKeyId"] in gateway.seen[-1][1]["Authorization"]


def test_keys_are_renewed_by_their_date_before_a_server_refuses_them(
    pinfeed, minio, bucket, gateway
):
    old, new = minio.temporary_keys(), minio.temporary_keys()
    give_keys_in_turn(pinfeed, old | {"Expiration": "2001-01-01T00:00:00.5+02:00"}, new)
    gateway.fault = lambda exchange: gateway.released.wait(1.1 * (exchange.number == 0)) and None
    pinfeed("check", f"{bucket}/photos", **NO_KEYS)
    assert new["AccessKeyId"] in gateway.seen[1][1]["Authorization"]


def test_a_failed_renewal_of_expired_keys_ends_the_run(pinfeed, minio, bucket, gateway):
    give_keys_in_turn(pinfeed, minio.temporary_keys() | {"Expiration": "2001-01-01T00:00:00Z"}, {})
    gateway.fault = lambda exchange: gateway.released.wait(1.1 * (exchange.number == 0)) and None
    pinfeed("check", f"{bucket}/photos", code=1, **NO_KEYS)
    assert "credential_process" in pinfeed.said


def test_what_a_failing_credential_process_prints_is_not_repeated(pinfeed, bucket):
    write_aws_file(pinfeed, "config", "[default]\ncredential_process = echo hunter2; exit 3\n")
    pinfeed("check", f"{bucket}/photos", code=1, **NO_KEYS)
    assert "credential_process" in pinfeed.said and "hunter2" not in pinfeed.said


def test_no_signature_or_token_follows_a_redirect(pinfeed, minio, nginx, gateway, data):
    with FaultyProxy(nginx.port) as other:
        gateway.fault = lambda exchange: faults.redirect_to(other.url)
        remote = pinfeed.dump("s3://shards/0.tar", AWS_SESSION_TOKEN="dummy-token")
    assert remote == pinfeed.dump(data / "shards/0.tar")
    assert "dummy-token" in str(gateway.seen) and KEY_ID in str(gateway.seen)
    assert other.seen and "dummy" not in str(other.seen)


def test_dots_in_a_key_are_sent_as_they_are(pinfeed, gateway):
    gateway.fault = lambda exchange: faults.status(404)
    pinfeed("check", "s3://data/a/../b/./0.tar", code=1)
    path, headers = gateway.seen[0]
    assert path == "/data/a/../b/./0.tar" and KEY_ID in headers["Authorization"]


def test_a_bucket_in_another_region_is_asked_there(pinfeed, bucket, gateway):
    moved = faults.status(301, x_amz_bucket_region="us-east-1")
    gateway.fault = lambda exchange: "/eu-" in exchange.headers["Authorization"] and moved
    pinfeed("check", f"{bucket}/photos", AWS_REGION="eu-west-1")
    assert sum("/eu-" in headers["Authorization"] for _, headers in gateway.seen) == 1


def test_a_listing_survives_a_slow_down_and_a_cut(pinfeed, bucket, gateway, data):
    gateway.fault = lambda exchange: {0: faults.status(503), 2: faults.short_body}.get(
        exchange.number
    )
    assert pinfeed.dump(f"{bucket}/photos") == pinfeed.dump(data / "photos")


def test_a_warm_cache_hides_no_change_from_a_saved_index(pinfeed, minio, data, tmp_path):
    pinfeed.env["PINFEED_CACHE_BYTES"] = "1GB"
    url = minio.upload(data / "photos", "warm")
    pinfeed("index", url, "--out", tmp_path / "index")
    pinfeed.dump(tmp_path / "index")
    assert pinfeed.epoch(tmp_path / "index")["fetched_bytes"] == 0
    minio.put("warm/a-b/é.jpg", (data / "photos/a-b/é.jpg").read_bytes()[:-1] + b"x")
    pinfeed.dump(tmp_path / "index", code=1)
    assert "its version was" in pinfeed.said
    minio.request("DELETE", "/data/warm/a-b/é.jpg")
    pinfeed.dump(tmp_path / "index", code=1)
    assert "now answers 404" in pinfeed.said


def test_the_keys_of_the_credentials_file_win_as_a_set(pinfeed, bucket):
    other = "aws_access_key_id = a\naws_secret_access_key = b\naws_session_token = c\n"
    write_aws_file(pinfeed, "config", f"[default]\n{other}credential_process = false\n")
    keys = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
    write_aws_file(pinfeed, "credentials", f"[default]\n{keys}[profile default]\n{other}")
    pinfeed("check", f"{bucket}/photos", **NO_KEYS)


def test_a_profile_gives_the_endpoint_and_puts_the_bucket_into_the_host(pinfeed, bucket, gateway):
    write_aws_file(
        pinfeed,
        "config",
        f"[default]\nendpoint_url = {pinfeed.env.pop('AWS_ENDPOINT_URL')}/other\nservices = ours\n"
        "s3 =\n  addressing_style = virtual\n"
        f"[services ours]\ns3 =\n  endpoint_url = http://localhost:{gateway.server_port}\n",
    )
    pinfeed("check", f"{bucket}/photos")
    assert {headers["Host"].split(":")[0] for _, headers in gateway.seen} == {"data.localhost"}


@pytest.mark.parametrize(
    ("config", "variables", "words"),
    [
        ("sso_session = ours\nsso_account_id = 1", {}, ["sso_session", "--profile default"]),
        ("", {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, ["WEB_IDENTITY", "env -u AWS_PROFILE"]),
    ],
)
def test_a_role_is_named_only_if_the_bucket_needs_keys(
    pinfeed, nginx, bucket, config, variables, words
):
    write_aws_file(pinfeed, "config", f"[default]\n{config}\n")
    pinfeed("check", "s3://shards/0.tar", AWS_ENDPOINT_URL=nginx.url, **NO_KEYS, **variables)
    pinfeed("check", f"{bucket}/photos", code=1, **NO_KEYS, **variables)
    assert all(word in pinfeed.said for word in words)


def test_requests_are_paid_for_only_on_request(pinfeed, bucket, gateway):
    denied = faults.status(403, b"<Error><Code>AccessDenied</Code></Error>")
    gateway.fault = lambda exchange: "x-amz-request-payer" not in exchange.headers and denied
    pinfeed("check", f"{bucket}/photos", code=1)
    assert "AWS_REQUEST_PAYER=requester" in pinfeed.said
    pinfeed("check", f"{bucket}/photos", AWS_REQUEST_PAYER="requester")


def test_a_region_in_the_body_of_an_error_is_followed(pinfeed, bucket, gateway):
    body = b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>us-east-1</Region></Error>"
    moved = faults.status(400, body)
    gateway.fault = lambda exchange: "/eu-" in exchange.headers["Authorization"] and moved
    pinfeed("check", f"{bucket}/photos", AWS_REGION="eu-west-1")


@pytest.mark.parametrize("code", ["ThrottlingException", "RequestLimitExceeded"])
def test_throttling_is_tried_again_whatever_its_status(pinfeed, bucket, gateway, code):
    throttled = faults.status(400, f"<Error><Code>{code}</Code></Error>".encode())
    gateway.fault = lambda exchange: exchange.number < 2 and throttled
    pinfeed("check", f"{bucket}/photos")


def test_a_listing_goes_on_after_an_empty_page_but_not_in_a_circle(pinfeed, gateway, data):
    def page(body, token=""):
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}"
        body += f"{more}</NextContinuationToken>" if token else ""
        return faults.status(200, f"<ListBucketResult>{body}</ListBucketResult>".encode())

    photo = (data / "photos/a-b/é.jpg").read_bytes()
    last = page(f"<Contents><Key>set/cat//1.jpg</Key><Size>{len(photo)}</Size></Contents>")
    gateway.fault = lambda exchange: (
        faults.status(200, photo)
        if exchange.path == "/data/set/cat//1.jpg"
        else (last if "token=b" in exchange.path else page("", "b"))
    )
    assert pinfeed.dump("s3://data/set")["index"] == bytes(8)
    gateway.fault = lambda exchange: page("", "a" if "token=b" in exchange.path else "b")
    pinfeed("check", "s3://data/set", code=1)
    assert "repeats a page" in pinfeed.said
