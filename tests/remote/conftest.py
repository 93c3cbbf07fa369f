"""Drives the command that $PINFEED_BIN names against servers that the tests start."""

import io
import json
import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest
from faulty_proxy import FaultyProxy
from PIL import Image
from servers import Minio, MissingProgram, Nginx, isolated_environment, send_signal


class Command:
    """With a home, and so a cache, of its own."""

    def __init__(self, home):
        self.home = home
        self.cache = home / "cache"
        self.env = isolated_environment(home)
        self.children = []
        self.launcher = []

    def start(self, *arguments, **variables):
        command = [*self.launcher, os.environ["PINFEED_BIN"], *map(str, arguments)]
        env = self.env | {name: str(value) for name, value in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.children.append(subprocess.Popen(command, env=env, encoding="utf-8", **pipes))
        return self.children[-1]

    def __call__(self, *arguments, code=0, **variables):
        """Returns what it printed, and keeps its messages in `said`."""
        child = self.start(*arguments, **variables)
        output, self.said = child.communicate(timeout=120)
        assert child.returncode == code, self.said
        return output

    def dump(self, *arguments, code=0, **variables):
        with tempfile.TemporaryDirectory(dir=self.home) as out:
            flags = ["--device", "cpu", "--image-size", 8, "--dtype", "uint8", "--out", out]
            self("dump", *flags, *arguments, code=code, **variables)
            fields = {file.stem: np.load(file).tobytes() for file in Path(out).iterdir()}
        assert fields or code != 0
        return fields

    def epoch(self, *arguments, **variables):
        """The figures of one epoch."""
        flags = ["--device", "cpu", "--image-size", 8, "--epochs", 1, "--json"]
        return json.loads(self("bench", *flags, *arguments, **variables))

    def cached_bytes(self):
        """As the disk counts them."""
        files = [*self.cache.glob("objects/*"), *self.cache.glob("shards/*/*")]
        return sum(file.stat().st_blocks * 512 for file in files)


@pytest.fixture(autouse=True)
def needs_libcurl():
    if os.environ["PINFEED_WITH_REMOTE"] != "ON":
        pytest.skip("needs a build with libcurl")


@pytest.fixture
def pinfeed(tmp_path):
    command = Command(tmp_path)
    yield command
    for child in command.children:
        send_signal(child, 9)
        child.wait()


def jpeg(random, side):
    file = io.BytesIO()
    Image.fromarray(random.integers(0, 256, (side, side, 3), dtype=np.uint8)).save(file, "jpeg")
    return file.getvalue()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """One folder with every kind of data."""
    root = tmp_path_factory.mktemp("data")
    random = np.random.default_rng(0)
    for folder in ("shards", "packed", "arrays"):
        (root / folder).mkdir()
    for shard in range(4):
        with tarfile.open(root / f"shards/{shard}.tar", "w") as tar:
            for key in range(shard * 150, shard * 150 + 150):
                members = {"cls": str(key // 10).encode(), "jpg": jpeg(random, 96), "json": b"{}"}
                for extension, content in members.items():
                    member = tarfile.TarInfo(f"{key:04}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    for shard in range(2):
        with (root / f"packed/{shard}.tar.gz").open("wb") as packed:
            subprocess.run(["gzip", "-1c", root / f"shards/{shard}.tar"], stdout=packed, check=True)

    names = ["a b/1 + 1.jpg", "a b/50%25 & #1?.jpg", "a b/sub/x.jpg", "a-b/é.jpg", "çé+/~=@.jpg"]
    for name in [*names, "a b/.hidden.jpg", "a-b/notes.txt"]:
        (root / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "photos" / name).write_bytes(jpeg(random, 20))
    (root / "photos/list.csv").write_text("".join(f"{n},{i}\n" for i, n in enumerate(names)))

    rows = random.integers(0, 1000, (300, 7, 5))
    np.save(root / "arrays/x.npy", rows.astype(">i4"))
    np.save(root / "arrays/y.npy", np.asfortranarray(rows.astype("f4")))
    random.integers(0, 50000, 20001, dtype=np.uint16).tofile(root / "tokens.bin")
    subprocess.run(["gzip", "-k", root / "arrays/x.npy"], check=True)
    (root / "arrays/x.npy.gz").rename(root / "x.npy.gz")
    return root


def running(make):
    try:
        server = make()
    except MissingProgram as missing:
        pytest.skip(str(missing))
    with server:
        yield server


@pytest.fixture(scope="session")
def nginx(data, tmp_path_factory):
    yield from running(lambda: Nginx(data, tmp_path_factory.mktemp("nginx")))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    yield from running(lambda: Minio(tmp_path_factory.mktemp("minio")))


@pytest.fixture
def proxy(nginx):
    with FaultyProxy(nginx.port) as server:
        yield server
