"""Samples per second of pinfeed.DataLoader and of PyTorch's, on the same Python data sets.

Each run makes a loader and reads one epoch, so it includes the start and the end of the workers.
"""

import argparse
import io
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from PIL import Image
from torchvision import transforms

import pinfeed


@dataclass
class Case(data.Dataset[tuple[torch.Tensor, int]]):
    make: Callable[[int], torch.Tensor]
    batch_size: int
    batches_per_worker: int
    collate_fn: Callable[[Any], Any] | None = None
    workers: int = 1

    def __len__(self) -> int:
        return self.batch_size * self.batches_per_worker * max(1, self.workers)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.make(index), index


def make_cases() -> dict[str, Case]:
    jpeg = io.BytesIO()
    coarse = np.random.default_rng(0).integers(0, 256, (94, 125, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((500, 375)).save(jpeg, "JPEG", quality=90)
    augment = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
    rows, images, clips = torch.rand(1000, 16), torch.rand(64, 3, 224, 224), torch.rand(16, 1 << 20)

    def stack_in_python(samples: list[tuple[torch.Tensor, int]]) -> Any:
        return torch.stack([x for x, _ in samples]), torch.tensor([y for _, y in samples])

    return {
        "64 B rows": Case(lambda i: rows[i % 1000], 64, 1000),
        "JPEG with Pillow": Case(
            lambda _: augment(Image.open(io.BytesIO(jpeg.getvalue()))), 32, 10
        ),
        "588 KiB images": Case(lambda i: images[i % 64], 64, 50),
        "4 MiB clips": Case(lambda i: clips[i % 16], 8, 50),
        "4 MiB clips, collate_fn": Case(lambda i: clips[i % 16], 8, 50, stack_in_python),
    }


def rate(loader_type: Any, case: Case, device: str) -> float:
    options: dict[str, Any] = {"num_workers": case.workers, "collate_fn": case.collate_fn}
    if device != "cpu":
        options |= {"device": device} if loader_type is pinfeed.DataLoader else {"pin_memory": True}
    start, total = time.perf_counter(), torch.zeros((), device=device)
    for samples, _ in loader_type(case, case.batch_size, **options):
        # One value from each page, so that the consumer has to map them all.
        total += samples.to(device, non_blocking=True).view(-1)[::1024].sum()
    total.item()
    return len(case) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--only", default="", help="a part of the cases' names")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print("| data set | workers | PyTorch | pinfeed | ratio |\n| --- | --- | --- | --- | --- |")
    for name, case in make_cases().items():
        for case.workers in arguments.workers if arguments.only in name else []:
            pairs = [
                [
                    rate(kind, case, arguments.device)
                    for kind in (data.DataLoader, pinfeed.DataLoader)
                ]
                for _ in range(arguments.repeats)
            ]
            theirs, ours = map(statistics.median, zip(*pairs, strict=True))
            row = f"| {name} | {case.workers} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
