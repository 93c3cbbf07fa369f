"""Indexes and resume states that the command of commit 6affad5 saved.

Run as a program, with that command in PINFEED_BIN, this file records them.
"""

import hashlib
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
from recording import HERE, RECORDED_LATER, run
from servers import Minio, MissingProgram, isolated_environment

PINFEED = Path(os.environ["PINFEED_BIN"]).absolute()
DIGESTS = RECORDED_LATER / "digests.json"
STATE = RECORDED_LATER / "block-shuffle.json"
SOURCES = {"photos": "s3://data/photos", "shards": "s3://data/shards/{0..1}.tar"}
IMAGES = ["--image-size", 8, "--dtype", "uint8", "--shuffle"]
# The state is from two ranks, for which a new run now has another number of lanes.
RANKS = [(0, 1), (0, 2), (1, 2), (2, 3)]


def digest_of_dump(folder, *words, **variables):
    out = Path(tempfile.mkdtemp(dir=folder))
    run(out, PINFEED, "dump", *words, "--device", "cpu", "--out", out, **variables)
    digest = hashlib.sha256()
    for file in sorted(out.glob("*.npy")):
        digest.update(file.name.encode() + np.load(file).tobytes())
    return digest.hexdigest()[:16]


def digest_of_rows(folder, rank, ranks, *words):
    np.save(folder / "rows.npy", np.arange(10_000, dtype=np.int32))
    flags = ["--block-shuffle", "--seed", 3, "--epochs", 2, "--batch-size", 50, "--num-workers", 0]
    flags += ["--rank", rank, "--world-size", ranks]
    return digest_of_dump(folder, folder / "rows.npy", *flags, *words)


def fill(minio, folder):
    """Returns the variables that lead to it."""
    for name in SOURCES:
        minio.upload(HERE / "data" / name, name)
    settings = isolated_environment(folder) | {"AWS_ENDPOINT_URL": minio.url}
    return {name: value for name, value in settings.items() if name.startswith(("AWS_", "HOME"))}


def recorded(name):
    return json.loads(DIGESTS.read_text())[name]


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    if os.environ["PINFEED_WITH_REMOTE"] != "ON":
        pytest.skip("needs a build with libcurl")
    try:
        with Minio(tmp_path_factory.mktemp("minio")) as server:
            yield server
    except MissingProgram as missing:
        pytest.skip(str(missing))


@pytest.mark.parametrize(("rank", "ranks"), RANKS)
def test_a_block_shuffle_resumes_in_its_order_on_any_number_of_ranks(rank, ranks, tmp_path):
    digest = digest_of_rows(tmp_path, rank, ranks, "--resume", STATE)
    assert digest == recorded(f"block shuffle, rank {rank} of {ranks}")


@pytest.mark.parametrize("name", SOURCES)
def test_an_index_of_a_bucket_opens_a_local_copy(name, tmp_path):
    index = RECORDED_LATER / f"{name}.index"
    assert index.read_bytes().partition(b"\n")[0].endswith(b" 2")
    assert digest_of_dump(tmp_path, index, "--root", name, *IMAGES) == recorded(name)


@pytest.mark.parametrize(("name", "key"), [("photos", "ant/0.jpg"), ("shards", "0.tar")])
def test_an_index_reads_its_bucket_and_its_etags_show_a_changed_object(name, key, minio, tmp_path):
    variables, index = fill(minio, tmp_path), RECORDED_LATER / f"{name}.index"
    assert digest_of_dump(tmp_path, index, *IMAGES, **variables) == recorded(name)
    # The size stays, and every image still decodes.
    content = bytearray((HERE / "data" / name / key).read_bytes())
    content[content.index(b"JFIF") + 6] ^= 3
    minio.put(f"{name}/{key}", bytes(content))
    with pytest.raises(AssertionError, match=f"{key}.* changed"):
        digest_of_dump(tmp_path, index, *IMAGES, **variables)


def record(folder):
    digest_of_rows(folder, 0, 2, "--max-batches", 7, "--save-state", STATE)
    digests = {
        f"block shuffle, rank {rank} of {ranks}": digest_of_rows(
            folder, rank, ranks, "--resume", STATE
        )
        for rank, ranks in RANKS
    }
    with Minio(folder) as server:
        variables = fill(server, folder)
        for name, source in SOURCES.items():
            index = RECORDED_LATER / f"{name}.index"
            run(folder, PINFEED, "index", source, "--out", index, **variables)
            digests[name] = digest_of_dump(folder, index, *IMAGES, **variables)
    DIGESTS.write_text(json.dumps(digests, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
