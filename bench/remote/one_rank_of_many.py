"""What one rank of a large job asks of the server, and what the index of its shards costs.

usage: python bench/remote/one_rank_of_many.py PHOTOS PINFEED_COMMAND

The data is shaped like ImageNet: 1,024 shards of 1,251 photos. They are hard links to one shard,
so they take little room. It needs pinfeed, and nginx as the tests do.
"""

import io
import os
import re
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import pinfeed

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/remote"))
import servers

SHARDS, SHARD_SAMPLES, RANKS, BATCH_SIZE = 1024, 1251, 1024, 256


def write_shards(photos: Path, folder: Path) -> None:
    files = sorted(photos.glob("*/*"))
    with tarfile.open(folder / "0.tar", "w") as tar:
        for key in range(SHARD_SAMPLES):
            photo = files[key % len(files)].read_bytes()
            for extension, content in (("cls", b"%d" % (key % 1000)), ("jpg", photo)):
                member = tarfile.TarInfo(f"{key:08}.{extension}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    for shard in range(1, SHARDS):
        os.link(folder / "0.tar", folder / f"{shard}.tar")
    print(f"shards: {(folder / '0.tar').stat().st_size / SHARD_SAMPLES:,.0f} bytes a sample")


def resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def make_index(command: str, shards: Path, url: str, index: Path) -> None:
    local = index.with_name("local.index")
    subprocess.run([command, "index", shards, "--out", local], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"indexing local shards: {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
    subprocess.run([command, "index", local, "--root", url, "--out", index], check=True)


def load_index(index: Path, nginx: servers.Nginx) -> pinfeed.vision.ImageShards:
    nginx.take_traffic()
    seconds, memory = time.process_time(), resident_bytes()
    shards = pinfeed.vision.ImageShards(index, pinfeed.vision.train_transform(8))
    seconds, sizes = time.process_time() - seconds, nginx.take_traffic()
    print(
        f"loading the index: {seconds:.2f} s of CPU, and {len(sizes)} requests for "
        f"{sum(sizes):,} bytes. A sample takes "
        f"{index.stat().st_size / len(shards):.1f} bytes in the file and "
        f"{(resident_bytes() - memory) / len(shards):.1f} in memory"
    )
    return shards


def run_epoch(name: str, loader: pinfeed.Loader, nginx: servers.Nginx) -> None:
    samples = sum(len(batch["index"]) for batch in loader.epoch(0))
    sizes = nginx.take_traffic()
    print(
        f"{name}: {samples} samples, each {len(sizes) / samples:.3f} requests and "
        f"{sum(sizes) / samples:,.0f} bytes"
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(PINFEED_CACHE=f"{name}/cache", PINFEED_CACHE_BYTES="0")
        (folder / "shards").mkdir()
        write_shards(Path(sys.argv[1]), folder / "shards")
        with servers.Nginx(folder / "shards", folder) as nginx:
            make_index(sys.argv[2], folder / "shards", nginx.url, folder / "train.index")
            shards = load_index(folder / "train.index", nginx)
            orders = {
                "the default lanes": {"sampler": pinfeed.block_shuffled_sampler()},
                "256 lanes": {"sampler": pinfeed.block_shuffled_sampler(lanes=256)},
                "a full shuffle": {"shuffle": True},
            }
            for order, options in orders.items():
                loader = pinfeed.Loader(shards, BATCH_SIZE, rank=0, world_size=RANKS, **options)
                run_epoch(order, loader, nginx)
                del loader


if __name__ == "__main__":
    main()
