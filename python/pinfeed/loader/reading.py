"""Samples out of a Python data set, in a worker or in the caller's process."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DataLoader, Subset

from pinfeed import _core


def _reads_whole_batches(dataset: object) -> bool:
    """A Subset's __getitems__ may be only a loop, in which a worker would not notice a stop."""
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def _get(dataset: Any, key: Any) -> Any:
    """A deferred transform that is given bytes cannot name the file. A worker's report does."""
    try:
        return dataset[key]
    except _core.SampleError as error:
        error.args = (f"sample {key!r:.200}: {error}",)
        raise


def read_samples(loader: DataLoader[Any], keys: Any, slot: _core.Slot | None = None) -> Any:
    """What collate_fn is given. A slot is told which sample is being read."""
    dataset: Any = loader.dataset
    if loader.batch_sampler is None:
        return _get(dataset, keys) if slot is None else slot.get(dataset, keys)
    if _reads_whole_batches(dataset):
        return dataset.__getitems__(keys)
    return [_get(dataset, key) for key in keys] if slot is None else slot.get_all(dataset, keys)


def count_rows(loader: DataLoader[Any], samples: Any) -> int:
    """For the statistics."""
    return len(samples) if loader.batch_sampler is not None and isinstance(samples, list) else 1


@dataclass
class Stopwatch:
    """Adds up the seconds that a Python data set's batches took."""

    fetch_seconds: float = 0
    # The part of fetching that used no CPU.
    read_seconds: float = 0
    collate_seconds: float = 0

    def fetch(self, function: Callable[..., Any], *arguments: object) -> Any:
        start, cpu_start = time.perf_counter(), time.thread_time()
        samples = function(*arguments)
        cpu_seconds, seconds = time.thread_time() - cpu_start, time.perf_counter() - start
        self.fetch_seconds += seconds
        self.read_seconds += max(0, seconds - cpu_seconds)
        return samples

    def collate(self, function: Callable[[Any], Any], samples: object) -> Any:
        start = time.perf_counter()
        batch = function(samples)
        self.collate_seconds += time.perf_counter() - start
        return batch

    def add(self, fetch_seconds: float, read_seconds: float, collate_seconds: float) -> None:
        self.fetch_seconds += fetch_seconds
        self.read_seconds += read_seconds
        self.collate_seconds += collate_seconds
