"""Batches that are lists of many small things, in pinfeed.DataLoader and in PyTorch's loader.

It gives the rate, and the CPU time of all processes for one batch, which a busy machine disturbs
less. Each run makes a loader and reads one epoch.
"""

import argparse
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.utils.data as data

import pinfeed


@dataclass
class Record:
    number: int
    name: str


class Pair(NamedTuple):
    number: int
    score: float


@dataclass
class Case(data.Dataset[Any]):
    make: Callable[[int], Any]
    batch_size: int
    batches: int

    def __len__(self) -> int:
        return self.batch_size * self.batches

    def __getitem__(self, index: int) -> Any:
        return self.make(index)


CASES = {
    "numbers": Case(lambda i: i, 4096, 300),
    "strings": Case(lambda i: f"sample number {i}", 4096, 150),
    "token lists": Case(lambda i: list(range(i % 50, 256)), 256, 300),
    "dicts": Case(lambda i: {"id": i, "box": [1.0, 2.0, 3.0, 4.0], "name": str(i)}, 1024, 200),
    "dataclasses": Case(lambda i: Record(i, str(i)), 1024, 150),
    "named tuples": Case(lambda i: Pair(i, 0.5), 1024, 150),
    "NumPy scalars": Case(np.float32, 1024, 150),
    "small arrays": Case(lambda i: np.full(16, i), 512, 100),
    "small tensors": Case(lambda i: torch.full((4,), i), 64, 50),
}


def cpu_seconds() -> float:
    """Of this process, and of those below it that have ended."""
    return sum(os.times()[:4])


def measure(loader_type: Any, case: Case, workers: int) -> tuple[float, float]:
    """The seconds and the CPU seconds for one batch."""
    start, start_cpu = time.perf_counter(), cpu_seconds()
    loader = loader_type(case, case.batch_size, num_workers=workers, collate_fn=list)
    assert sum(map(len, loader)) == len(case)
    del loader
    return (time.perf_counter() - start) / case.batches, (cpu_seconds() - start_cpu) / case.batches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="of which the best counts")
    parser.add_argument("--only", default="", help="a part of the cases' names")
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    print(
        "| batch | PyTorch, ms | pinfeed, ms | speed | PyTorch, CPU ms | pinfeed, CPU ms | speed |"
    )
    print("| --- " * 7 + "|")
    for name, case in CASES.items():
        if arguments.only not in name:
            continue
        kinds = data.DataLoader, pinfeed.DataLoader
        runs = [
            [measure(kind, case, arguments.workers) for kind in kinds]
            for _ in range(arguments.repeats)
        ]
        cells = [f"{case.batch_size} {name}"]
        for theirs, ours in 1000 * np.min(runs, axis=0).T:
            cells += [f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.2f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
