"""One cold epoch from nginx on loopback, with and without a delay, beside WebDataset and LitData.

usage: python bench/remote/against_peers.py PHOTOS [--samples N] [--rounds N] [--memory]

Each run is a new process with an empty cache. It is timed from opening the data to the last batch,
and the sides take turns. `bytes` delivers the files, and `train` a random crop and flip of 224.
In `sizes`, the peers' workers hand over only each file's size, while pinfeed delivers the files.
It needs pinfeed, torchvision, webdataset and litdata, and nginx as the tests do.
"""

import argparse
import asyncio
import io
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"

import litdata
import torch
import webdataset
from litdata.streaming.cache import Cache
from PIL import Image
from torchvision import transforms

import pinfeed
from pinfeed import vision

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/remote"))
import servers

SHARD_SAMPLES, BATCH_SIZE, DELAY_SECONDS = 500, 256, 0.05
WORKS = ["bytes", "sizes", "train"]
CORES = len(os.sched_getaffinity(0))


def write_data(photos: Path, root: Path, samples: int) -> None:
    files = [file.read_bytes() for file in sorted(photos.rglob("*.JPEG"))]
    (root / "lit").mkdir(parents=True)
    chunks = Cache(str(root / "lit"), chunk_size=SHARD_SAMPLES)
    for shard in range(samples // SHARD_SAMPLES):
        with tarfile.open(root / f"{shard}.tar", "w") as tar:
            for key in range(shard * SHARD_SAMPLES, (shard + 1) * SHARD_SAMPLES):
                file = files[key % len(files)]
                chunks[key] = {"jpg": file, "cls": key % 1000}
                for extension, content in (("jpg", file), ("cls", b"%d" % (key % 1000))):
                    member = tarfile.TarInfo(f"{key}.{extension}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    chunks.done()
    chunks.merge()


def start_delay() -> int:
    """A server that waits, and then has nginx send the file itself. Returns its port."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        path = (await reader.readuntil(b"\r\n\r\n")).split()[1].replace(b"/far/", b"/near/", 1)
        await asyncio.sleep(DELAY_SECONDS)
        writer.write(b"HTTP/1.0 200 OK\r\nX-Accel-Redirect: %s\r\n\r\n" % path)
        writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, backlog=512))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


def pinfeed_side(job: dict[str, Any]) -> Callable[[], Iterator[int]]:
    def epoch() -> Iterator[int]:
        source = job["index"]
        if job["side"] == "pinfeed, indexing first":
            source = f"{job['url']}/{{0..{job['shards'] - 1}}}.tar"
        steps = [vision.RandomResizedCrop(224), vision.RandomHorizontalFlip()]
        if job["work"] == "train":
            data = vision.ImageShards(source, vision.Transform(steps, dtype="uint8"))
        else:
            data = pinfeed.tar_members(source)
        sampler = pinfeed.block_shuffled_sampler()
        for batch in pinfeed.Loader(data, BATCH_SIZE, sampler=sampler):
            yield len(batch["index"])

    return epoch


def peer_side(job: dict[str, Any]) -> Callable[[], Iterator[int]]:
    crop = transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.PILToTensor(),
        ]
    )

    def prepare(sample: dict[str, Any]) -> tuple[Any, int]:
        if job["work"] == "bytes":
            return sample["jpg"], int(sample["cls"])
        if job["work"] == "sizes":
            return len(sample["jpg"]), int(sample["cls"])
        return crop(Image.open(io.BytesIO(sample["jpg"])).convert("RGB")), int(sample["cls"])

    if job["side"].startswith("WebDataset"):

        def make() -> Any:
            urls = f"{job['url']}/{{0..{job['shards'] - 1}}}.tar"
            data = webdataset.WebDataset(urls, shardshuffle=100).shuffle(1000).map(prepare)
            return torch.utils.data.DataLoader(data, BATCH_SIZE, num_workers=job["workers"])
    else:

        def make() -> Any:
            url = f"s3://{job['url'].rsplit('/', 1)[1]}/lit"
            cache = os.environ["PINFEED_CACHE"]
            data = litdata.StreamingDataset(url, cache, shuffle=True, transform=prepare)
            return litdata.StreamingDataLoader(
                data, batch_size=BATCH_SIZE, num_workers=job["workers"]
            )

    return lambda: (len(labels) for _, labels in make())


def run_job(job: dict[str, Any], env: dict[str, str]) -> dict[str, float]:
    os.environ.clear()
    os.environ.update(env)
    epoch = (pinfeed_side if job["side"].startswith("pinfeed") else peer_side)(job)
    start = time.perf_counter()
    samples = sum(epoch())
    rate = samples / (time.perf_counter() - start)
    assert samples == job["shards"] * SHARD_SAMPLES, samples
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    assert peak
    # A peer's workers count once they have ended.
    cpu_ms = 1000 * sum(os.times()[:4]) / samples
    return {"rate": rate, "peak_mib": int(peak[1]) / 1024, "cpu_ms_a_sample": cpu_ms}


class Bench:
    def __init__(self, folder: Path, nginx: servers.Nginx, shards: int) -> None:
        self.folder, self.nginx, self.shards = folder, nginx, shards

    def environment(self, home: Path) -> dict[str, str]:
        """With TLS, since LitData refuses plain HTTP."""
        names = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
        return {
            **servers.isolated_environment(home),
            **dict.fromkeys(names, str(self.nginx.certificate)),
            "AWS_ENDPOINT_URL": self.nginx.tls_url,
            "AWS_DEFAULT_REGION": "us-east-1",
            "LITDATA_DISABLE_VERSION_CHECK": "1",
        }

    def index(self, place: str, repeats: int) -> Path:
        """Of the shards, each under `repeats` names."""
        file = self.folder / f"{place}-{repeats}.index"
        if not file.exists():
            for number in range(self.shards, repeats * self.shards):
                if not (link := self.folder / f"near/{number}.tar").exists():
                    link.hardlink_to(self.folder / f"near/{number % self.shards}.tar")
            pattern = f"{self.nginx.tls_url}/{place}/{{0..{repeats * self.shards - 1}}}.tar"
            command = [os.environ.get("PINFEED_BIN", "pinfeed"), "index", pattern, "--out", file]
            env = self.environment(self.folder) | {"PINFEED_CACHE_BYTES": "0"}
            subprocess.run(command, env=env, check=True)
        return file

    def run(self, side: str, work: str, place: str, repeats: int = 1, **variables: str) -> Any:
        job = {
            "side": side,
            "work": work,
            "url": f"{self.nginx.tls_url}/{place}",
            "shards": self.shards * repeats,
            "index": str(self.index(place, repeats)),
            "workers": CORES * (2 if side.endswith("twice the workers") else 1),
        }
        with tempfile.TemporaryDirectory(dir=self.folder) as home:
            env = self.environment(Path(home)) | variables
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
                result = process.submit(run_job, job, env).result()
        print(work, place, side, result, file=sys.stderr)
        return result

    def compare(self, work: str, rounds: int) -> None:
        sides = [("pinfeed", "near"), ("pinfeed", "far"), ("pinfeed, indexing first", "far")]
        for peer in ("WebDataset", "LitData"):
            sides += [(peer, "far"), (f"{peer}, twice the workers", "far")]
        rates = defaultdict(list)
        for _ in range(rounds):
            for side, place in sides:
                rates[side, place].append(self.run(side, work, place)["rate"])
        for (side, place), runs in rates.items():
            delay = "50 ms" if place == "far" else "no delay"
            each = ", ".join(f"{rate:.0f}" for rate in runs)
            print(f"{work}, {delay}, {side}: {statistics.median(runs):.0f}/s ({each})", flush=True)

    def measure_memory(self) -> None:
        for repeats in (1, 10):
            run = self.run("pinfeed", "bytes", "far", repeats, PINFEED_CACHE_BYTES="0")
            samples = repeats * self.shards * SHARD_SAMPLES
            print(f"{samples} samples, no cache: {run['peak_mib']:.0f} MiB, {run['rate']:.0f}/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--samples", type=int, default=5_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--work", nargs="*", choices=WORKS, default=["bytes", "train"])
    parser.add_argument("--memory", action="store_true", help="also run on ten times the data")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(arguments.photos, folder / "near", arguments.samples)
        far = f"location /far/ {{ proxy_pass http://127.0.0.1:{start_delay()}; }}"
        with servers.Nginx(folder, folder, far) as nginx:
            bench = Bench(folder, nginx, arguments.samples // SHARD_SAMPLES)
            for work in arguments.work:
                bench.compare(work, arguments.rounds)
            if arguments.memory:
                bench.measure_memory()


if __name__ == "__main__":
    main()
