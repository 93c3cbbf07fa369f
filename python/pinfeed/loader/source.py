"""What is needed to make a batch of a Python data set, in a worker or in the caller's process."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter, thread_time
from typing import Any, NamedTuple

from pinfeed.offload.recording import Offload
from pinfeed.resume.own_state import Snapshot
from pinfeed.resume.place import Report

Collate = Callable[[Any], Any]
_QUICK_SECONDS = 100e-6


class Source(NamedTuple):
    """The part of a loader that a spawned worker is sent. A sampler need not be picklable."""

    dataset: Any
    collate: Collate
    is_batched: bool
    batch_size: int
    drop_last: bool
    # Whether this copy of the data set will serve the next epoch too.
    lives_on: bool
    is_strict: bool
    offload: Offload = False


class Answer(NamedTuple):
    """The outcome of one task."""

    batch: Any = None
    rows: int = 0
    # An exception, which travels from a worker as a Failure.
    error: Any = None
    is_end: bool = False
    report: Report | None = None
    # Of a map-style data set that has one.
    state: Snapshot | None = None
    # From a worker that is new: the state that its copy of the data set started with.
    start: Snapshot | None = None


@dataclass
class Stopwatch:
    """Adds up the seconds that a Python data set's batches took."""

    fetch_seconds: float = 0
    # The part of fetching that used no CPU.
    read_seconds: float = 0
    collate_seconds: float = 0
    # After a fetch too quick to have waited, the CPU's clock is not worth its two system calls.
    was_quick: bool = False

    def time(self, fetch: Callable[..., Any], collate: Collate, *keys: object) -> tuple[Any, Any]:
        """The samples and their batch."""
        start, cpu_start = perf_counter(), None if self.was_quick else thread_time()
        samples = fetch(*keys)
        cpu_seconds = math.inf if cpu_start is None else thread_time() - cpu_start
        seconds = (fetched := perf_counter()) - start
        self.fetch_seconds += seconds
        self.was_quick = seconds < _QUICK_SECONDS
        if seconds > cpu_seconds:
            self.read_seconds += seconds - cpu_seconds
        batch = collate(samples)
        self.collate_seconds += perf_counter() - fetched
        return samples, batch

    def totals(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name.endswith("_seconds")}
