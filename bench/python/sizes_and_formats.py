"""Images per second of pinfeed.Loader beside PyTorch's loader, on the sample photos.

detection      a flip, a short side of 800 up to 1,333, and batches of 16 padded to multiples of 32
buckets        aspect buckets of 1,024 pixels, in batches of 8
webp           random resized crop, flip, RandAugment and erasing, on the photos saved as WebP
progressive    the same, on the photos saved as progressive JPEGs

Both sides end with normalised bfloat16 batches on the device. Starting the workers is not timed.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import torch
import torch.utils.data as data
from PIL import Image, ImageOps
from torchvision import transforms as T

import pinfeed
from pinfeed import vision

BUCKETS = vision.aspect_buckets(1024)
FINISH = T.Compose([T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])
BATCH_SIZES = {"detection": 16, "buckets": 8, "webp": 64, "progressive": 64}
SAVED_AS: dict[str, dict[str, Any]] = {
    "webp": {"format": "WEBP", "quality": 90, "method": 2},
    "progressive": {"format": "JPEG", "quality": 90, "progressive": True},
}
# The photos are listed this often, so that few batches are the smaller last ones.
REPEATS = 40


def fit_to_bucket(image: Image.Image) -> Image.Image:
    height, width = min(
        BUCKETS, key=lambda size: abs(size[1] / size[0] - image.width / image.height)
    )
    return ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)


def pad_and_stack(images: list[torch.Tensor]) -> torch.Tensor:
    """Straight into shared memory, as the default collate function does."""
    sides = [-(-max(image.shape[axis] for image in images) // 32) * 32 for axis in (1, 2)]
    storage = torch.UntypedStorage._new_shared(len(images) * 3 * sides[0] * sides[1] * 2)
    batch = torch.empty(0, dtype=torch.bfloat16).set_(storage).view(-1, 3, *sides)
    for row, image in zip(batch, images, strict=True):
        row[:, : image.shape[1], : image.shape[2]] = image
    return batch


@dataclass
class Photos(data.Dataset[torch.Tensor]):
    paths: list[str]
    transform: Callable[[Image.Image], torch.Tensor]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB")).bfloat16()


def steps_of(row: str, library: Any) -> list[Any]:
    flip, finish = library.RandomHorizontalFlip(), FINISH if library is T else vision.Normalize()
    if row == "detection":
        return [flip, library.Resize(800, max_size=1333), finish]
    if row == "buckets":
        return [fit_to_bucket if library is T else vision.ResizeToBucket(BUCKETS), flip, finish]
    crop, erasing = library.RandomResizedCrop(224), library.RandomErasing(0.25)
    return [crop, flip, library.RandAugment(), finish, erasing]


@dataclass
class Bench:
    row: str
    paths: list[str]
    given: argparse.Namespace

    def __post_init__(self) -> None:
        self.batch_size, self.sampler = BATCH_SIZES[self.row], None
        if self.row == "buckets":
            sizes = vision.image_sizes(self.paths) * REPEATS
            self.sampler = vision.AspectBucketSampler(sizes, BUCKETS)
        self.paths = self.paths * REPEATS

    def take(self, batches: Iterator[torch.Tensor], number: int) -> int:
        device = self.given.device
        rows = sum(len(batch.to(device, non_blocking=True)) for batch in islice(batches, number))
        if device != "cpu":
            torch.cuda.current_stream().synchronize()
        return rows

    def pytorch(self) -> float:
        """In a round, each worker makes one batch. The first round is the warm-up."""
        workers, indices = self.given.workers, data.RandomSampler(self.paths)
        order: Any = data.BatchSampler(indices, self.batch_size, False)
        order = order if self.sampler is None else self.sampler.batches(self.batch_size)
        loader = data.DataLoader(
            Photos(self.paths, T.Compose(steps_of(self.row, T))),
            batch_sampler=list(islice(order, workers * (1 + self.given.pytorch_rounds))),
            num_workers=workers,
            collate_fn=pad_and_stack if self.row == "detection" else None,
            pin_memory=self.given.device != "cpu",
        )
        batches = iter(loader)
        self.take(batches, workers)
        start = time.perf_counter()
        return self.take(batches, len(loader) - workers) / (time.perf_counter() - start)

    def pinfeed(self) -> float:
        multiple = 32 if self.row == "detection" else 1
        transform = vision.Transform(
            steps_of(self.row, vision), "bfloat16", size_divisible=multiple
        )
        photos = vision.ImageFolder(pinfeed.FileList.from_paths(self.paths), transform)
        # Where the workers decode, they need every core.
        workers = self.given.workers if self.row in SAVED_AS else None
        order: dict[str, Any] = {"sampler": self.sampler} if self.sampler else {"shuffle": True}
        with pinfeed.Loader(
            photos, self.batch_size, num_workers=workers, device=self.given.device, **order
        ) as loader:
            batches = (batch["image"] for epoch in count() for batch in loader.epoch(epoch))
            for seconds in (self.given.seconds / 2, self.given.seconds):
                start, rows = time.perf_counter(), 0
                while (spent := time.perf_counter() - start) < seconds:
                    rows += self.take(batches, 4 * self.given.workers)
            stats = loader.stats()
        phases = ("worker", "decode", "transform", "copy", "device_stage")
        times = (f"{n} {stats[f'{n}_seconds'] / stats['samples'] * 1e6:.0f}" for n in phases)
        print("  µs an image:", ", ".join(times))
        return rows / spent


def saved_as(row: str, paths: list[str], folder: str) -> list[str]:
    def save(number: int) -> str:
        Image.open(paths[number]).convert("RGB").save(path := f"{folder}/{number}", **SAVED_AS[row])
        return path

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        return list(threads.map(save, range(len(paths))))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder with JPEGs, at any depth")
    parser.add_argument("--rows", nargs="+", choices=BATCH_SIZES, default=list(BATCH_SIZES))
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--pytorch-rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="that pinfeed is timed for")
    parser.add_argument("--most-photos", type=int, default=2000)
    parser.add_argument("--device", default="cuda")
    given = parser.parse_args()
    found = (path for path in given.photos.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    paths = sorted(str(path) for path in islice(found, given.most_photos))
    if not paths:
        parser.error(f"there is no JPEG in {given.photos}")
    torch.set_num_threads(1)
    for row in given.rows:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(row, saved_as(row, paths, folder) if row in SAVED_AS else paths, given)
            theirs, ours = bench.pytorch(), bench.pinfeed()
        result = f"PyTorch {theirs:,.0f}/s, pinfeed {ours:,.0f}/s: {ours / theirs:.1f} times"
        print(f"{row}: {result}", flush=True)


if __name__ == "__main__":
    main()
