"""What pinfeed.DataLoader costs beside PyTorch's loader where the data set itself costs little.

Without workers it compares CPU time, and with them the time that passes. Each figure is the best of
several runs, which alternate between the two loaders.
"""

import argparse
import io
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from PIL import Image
from torchvision import transforms

import pinfeed

ROW, TOKENS = torch.rand(8), np.arange(1 << 22, dtype=np.uint16)
AUGMENT = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
Image.effect_noise((500, 375), 40).convert("RGB").save(PHOTO := io.BytesIO(), "JPEG")


def image(_: int) -> Any:
    return AUGMENT(Image.open(io.BytesIO(PHOTO.getvalue())))


def tokens(index: int) -> Any:
    return torch.from_numpy(TOKENS[index * 512 :][:2048].astype(np.int64))


def tiny(index: int) -> Any:
    return ROW, index


class Indexed(data.Dataset[Any]):
    def __init__(self, make: Callable[[int], Any], size: int) -> None:
        self.make, self.size = make, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        return self.make(index)


class Stream(data.IterableDataset[Any]):
    def __init__(self, make: Callable[[int], Any], size: int) -> None:
        self.make, self.size = make, size

    def __iter__(self) -> Iterator[Any]:
        return map(self.make, range(self.size))


class WithLargeState(Stream):
    names = tuple(f"shard-{number:06}.tar" for number in range(10_000))

    def state_dict(self) -> dict[str, Any]:
        return {"names": self.names}

    def load_state_dict(self, state: object) -> None:
        pass


SHUFFLED = {"batch_size": 8, "shuffle": True}
WORKERS = SHUFFLED | {"num_workers": 2}
# The data set, the loader's arguments and the number of epochs.
CASES: dict[str, tuple[Any, dict[str, Any], int]] = {
    "images": (Indexed(image, 128), {"batch_size": 32}, 1),
    "a stream of images": (Stream(image, 128), {"batch_size": 32}, 1),
    "8 x 2,048 tokens": (Indexed(tokens, 8000), SHUFFLED, 1),
    "a stream of 8 x 2,048 tokens": (Stream(tokens, 8000), {"batch_size": 8}, 1),
    "8 tiny samples": (Indexed(tiny, 16_000), SHUFFLED, 1),
    "1 tiny sample": (Indexed(tiny, 4000), {}, 1),
    "a stream of 8 tiny samples": (Stream(tiny, 16_000), {"batch_size": 8}, 1),
    "epochs of 2 batches": (Indexed(tiny, 16), SHUFFLED, 400),
    "a stream's epochs of 2 batches": (Stream(tiny, 16), {"batch_size": 8}, 400),
    "a stream with a large state": (WithLargeState(tiny, 16_000), {"batch_size": 32}, 1),
    "2 workers, epochs of 8 batches": (Indexed(tiny, 64), WORKERS, 8),
    "2 persistent workers, the same": (
        Indexed(tiny, 64),
        WORKERS | {"persistent_workers": True},
        99,
    ),
}


def seconds(loader: Any, epochs: int) -> float:
    clock = time.perf_counter if loader.num_workers else time.process_time
    start = clock()
    for _ in range(epochs):
        for _ in loader:
            pass
    return clock() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", default="", help="a part of the cases' names")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print("| work | PyTorch, ms | pinfeed, ms | time |\n| --- | --- | --- | --- |")
    for name, (dataset, options, epochs) in CASES.items():
        if arguments.only in name:
            kinds = [data.DataLoader, pinfeed.DataLoader] * arguments.repeats
            runs = [1000 * seconds(kind(dataset, **options), epochs) for kind in kinds]
            theirs, ours = min(runs[::2]), min(runs[1::2])
            print(f"| {name} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
