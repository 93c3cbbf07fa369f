"""How many classes one rank's batch holds, when the shards are sorted by class.

usage: python bench/remote/classes_in_a_batch.py

The data is shaped like ImageNet: 1,281,167 samples of 1,000 classes, in 1,024 shards.
"""

import random
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from webdataset.filters import shuffle

import pinfeed

SAMPLES, CLASSES, SHARDS = 1_281_167, 1000, 1024
BATCH_SIZE, BATCHES = 256, 16
WEBDATASET_WORKERS, WEBDATASET_BUFFER = 2, 5000
LABELS = np.arange(SAMPLES) * CLASSES // SAMPLES


def ours(file: Path, ranks: int, sampler: pinfeed.Sampler | None) -> list[int]:
    loader = pinfeed.Loader(
        pinfeed.open_array(file),
        BATCH_SIZE,
        shuffle=sampler is None,
        sampler=sampler,
        num_workers=0,
        rank=0,
        world_size=ranks,
    )
    return [len(set(batch["data"].tolist())) for batch in islice(loader, BATCHES)]


def webdataset(ranks: int) -> list[int]:
    """One worker's shuffled shards, through WebDataset's own buffer once that is full."""
    shards = np.array_split(LABELS, SHARDS)
    random.Random(0).shuffle(shards)

    def labels() -> Iterator[int]:
        while True:
            for shard in shards[:: ranks * WEBDATASET_WORKERS]:
                yield from shard.tolist()

    mixed = shuffle(WEBDATASET_BUFFER, initial=WEBDATASET_BUFFER, seed=0)(labels())
    return [len(set(islice(mixed, BATCH_SIZE))) for _ in range(BATCHES)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "labels.npy"), LABELS)
        rows = {
            "full shuffle": lambda ranks: ours(file, ranks, None),
            "block shuffle": lambda ranks: ours(file, ranks, pinfeed.block_shuffled_sampler()),
            "block shuffle, 256 lanes": lambda ranks: ours(
                file, ranks, pinfeed.block_shuffled_sampler(lanes=256)
            ),
            f"WebDataset, buffer of {WEBDATASET_BUFFER:,}": webdataset,
        }
        print(f"| classes in a batch of {BATCH_SIZE} | 1 rank | 8 ranks | 64 ranks |")
        print("| --- | --- | --- | --- |")
        for name, counts in rows.items():
            means = (f"{np.mean(counts(ranks)):.0f}" for ranks in (1, 8, 64))
            print(f"| {name} | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
