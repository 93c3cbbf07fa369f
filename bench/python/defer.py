"""Samples per second of Python data sets with pinfeed.vision.defer, beside PyTorch's loader.

Both sides run random resized crop, flip, RandAugment and erasing, and end with bfloat16 batches on
the GPU. PyTorch's figure is the best of its worker counts. The start of the workers is not timed.
"""

import argparse
import importlib.util
import io
import os
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.utils.data as data
from PIL import Image
from torchvision import models
from torchvision import transforms as T

import pinfeed

RECIPE = T.Compose(
    [
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.RandAugment(),
        T.ToTensor(),
        T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        T.RandomErasing(0.25),
    ]
)
# In a round, each worker makes one batch. PyTorch's take seconds, and the first is its warm-up. All
# the others are timed, since the faster workers have begun the second by the time that it ends.
PYTORCH_ROUNDS = 6
# The ring has its full size once each of its slots has been used twice.
WARM_ROUNDS = 4
MOST_ROUNDS = 10_000
TRAINING_STEPS = 30

Transform = Callable[[Any], torch.Tensor]
# Makes a data set that runs the deferred transform, or without one the recipe on Pillow's images.
MakeDataset = Callable[[Transform | None], Any]


@dataclass
class Photos(data.Dataset[tuple[torch.Tensor, int]]):
    paths: list[str]
    deferred: Transform | None

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        if self.deferred is not None:
            return self.deferred(self.paths[index]), index % 1000
        return RECIPE(Image.open(self.paths[index]).convert("RGB")), index % 1000


def own_class(paths: list[str], _folder: str) -> MakeDataset:
    return lambda deferred: Photos(paths, deferred)


def hugging_face(paths: list[str], _folder: str) -> MakeDataset:
    import datasets  # type: ignore[import-untyped]

    files = [Path(path).read_bytes() for path in paths]
    table = datasets.Dataset.from_dict({"image": files, "label": range(len(files))})

    def make(deferred: Transform | None) -> Any:
        transform = deferred or (lambda image: RECIPE(image.convert("RGB")))
        rows = table.cast_column("image", datasets.Image(decode=deferred is None))
        return rows.with_transform(lambda r: r | {"image": [transform(i) for i in r["image"]]})

    return make


def webdataset(paths: list[str], folder: str) -> MakeDataset:
    import webdataset as wds  # type: ignore[import-untyped]

    shard = f"{folder}/photos.tar"
    with tarfile.open(shard, "w", format=tarfile.USTAR_FORMAT) as tar:
        for number, path in enumerate(paths):
            for suffix, content in (("jpg", Path(path).read_bytes()), ("cls", b"%d" % number)):
                member = tarfile.TarInfo(f"{number}.{suffix}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))

    def make(deferred: Transform | None) -> Any:
        shards = wds.WebDataset([shard] * 10_000, shardshuffle=False)
        if deferred is None:
            shards = shards.decode("pil")
        return shards.to_tuple("jpg", "cls").map_tuple(deferred or RECIPE, int)

    return make


@dataclass
class Bench:
    batch_size: int
    seconds: float

    def loader(self, make: MakeDataset, is_ours: bool, workers: int, device: str) -> Any:
        dataset = make(pinfeed.vision.defer(RECIPE) if is_ours else None)
        each = self.batch_size * (MOST_ROUNDS if is_ours else PYTORCH_ROUNDS)
        options: dict[str, Any] = {"num_workers": workers}
        if isinstance(dataset, data.IterableDataset):
            dataset = dataset.with_epoch(each)  # type: ignore[attr-defined]
        else:
            options["sampler"] = data.RandomSampler(dataset, True, each * workers)
        if is_ours:
            return pinfeed.DataLoader(dataset, self.batch_size, device=device, **options)
        return data.DataLoader(dataset, self.batch_size, pin_memory=device != "cpu", **options)

    def rate(self, make: MakeDataset, is_ours: bool, workers: int, device: str) -> float:
        loader = self.loader(make, is_ours, workers, device)
        batches = iter(loader)

        def take_round() -> int:
            rows = 0
            for batch in islice(batches, workers):
                images = batch["image"] if isinstance(batch, dict) else batch[0]
                if device != "cpu":
                    images = images.to(device, non_blocking=True).bfloat16()
                rows += len(images)
            if device != "cpu":
                torch.cuda.current_stream().synchronize()
            return rows

        for _ in range(WARM_ROUNDS if is_ours else 1):
            take_round()
        start, samples, seconds = time.perf_counter(), 0, 0.0
        while (seconds < self.seconds or not is_ours) and (rows := take_round()):
            samples, seconds = samples + rows, time.perf_counter() - start
        if is_ours:
            print(f"  {workers} workers: {samples / seconds:,.0f}/s; {describe(loader.stats())}")
            loader.close()
        return samples / seconds

    def compare(self, make: MakeDataset, theirs: list[int], ours: list[int], device: str) -> str:
        their_rate, their_workers = max((self.rate(make, False, n, device), n) for n in theirs)
        our_rate, our_workers = max((self.rate(make, True, n, device), n) for n in ours)
        return (
            f"PyTorch {their_rate:,.0f}/s with {their_workers} workers, "
            f"pinfeed {our_rate:,.0f}/s with {our_workers}: {our_rate / their_rate:.1f} times"
        )

    def fed_ratio(self, make: MakeDataset) -> str:
        model = models.resnet50().cuda().to(memory_format=torch.channels_last)
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)

        def steps_per_second(batches: Iterator[Any], steps: int) -> float:
            torch.cuda.current_stream().synchronize()
            start = time.perf_counter()
            for images, labels in islice(batches, steps):
                with torch.autocast("cuda", torch.bfloat16):
                    guesses = model(images.to(torch.bfloat16, memory_format=torch.channels_last))
                    loss = torch.nn.functional.cross_entropy(guesses, labels)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            torch.cuda.current_stream().synchronize()
            return steps / (time.perf_counter() - start)

        loader = self.loader(make, True, 2, "cuda")
        batches = iter(loader)
        resident = [tensor.clone() for tensor in next(batches)]
        steps_per_second(batches, 2 * WARM_ROUNDS + 2)
        fed = steps_per_second(batches, TRAINING_STEPS)
        loader.close()
        steps_per_second(iter([resident] * 3), 3)
        full = steps_per_second(iter([resident] * TRAINING_STEPS), TRAINING_STEPS)
        return f"{fed:.2f} steps/s with 2 workers, {full:.2f} without a loader: {fed / full:.3f}"


def describe(stats: dict[str, float]) -> str:
    """Where a sample's time went, and where the images were decoded."""
    phases = ("worker", "fetch", "collate", "copy", "device_stage")
    times = [f"{name} {stats[f'{name}_seconds'] / stats['samples'] * 1e6:.0f}" for name in phases]
    counts = [f"{name} {n}" for name, n in stats.items() if name.startswith("decoded_") and n]
    return "; ".join(["µs a sample: " + ", ".join(times), *counts])


ROWS = {
    "class": (own_class, None),
    "huggingface": (hugging_face, "datasets"),
    "webdataset": (webdataset, "webdataset"),
    "fed": (own_class, None),
    "cpu": (own_class, None),
}


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEGs, at any depth")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--workers", type=int, nargs="+", default=sorted({2, max(2, cores - 2)}))
    parser.add_argument(
        "--pytorch-workers", type=int, nargs="+", default=[max(1, cores * 3 // 4), cores]
    )
    parser.add_argument("--cpu-workers", type=int, default=min(4, cores), help="for the row cpu")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=1.5, help="that pinfeed is timed for")
    parser.add_argument("--most-photos", type=int, default=2000)
    parser.add_argument("--device", default="cuda", help="of the first three rows")
    given = parser.parse_args()
    found = (path for path in given.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    paths = sorted(str(path) for path in islice(found, given.most_photos))
    if not paths:
        parser.error(f"there is no JPEG in {given.photos}")
    torch.set_num_threads(1)

    bench = Bench(given.batch_size, given.seconds)
    for row in given.rows:
        prepare, package = ROWS[row]
        device = {"cpu": "cpu", "fed": "cuda"}.get(row, given.device)
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            if package is not None and importlib.util.find_spec(package) is None:
                result = f"skipped, since {package} is not installed"
            elif device != "cpu" and not torch.cuda.is_available():
                result = "skipped, since there is no GPU"
            elif row == "fed":
                result = bench.fed_ratio(prepare(paths, folder))
            else:
                theirs = [given.cpu_workers] if row == "cpu" else given.pytorch_workers
                ours = theirs if row == "cpu" else given.workers
                result = bench.compare(prepare(paths, folder), theirs, ours, device)
        print(f"{row}: {result} (took {time.perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
