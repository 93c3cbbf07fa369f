"""The iterators of a DataLoader: what they share, and those that need no workers."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.loader.order import Order, draw_base_seed, generators_of, rank_of
from pinfeed.loader.packing import move_tensors
from pinfeed.loader.reading import count_rows, read_samples
from pinfeed.loader.resources import Resources
from pinfeed.resume import seeding
from pinfeed.resume.generators import GLOBAL_GENERATORS, global_part
from pinfeed.resume.place import Place, Report
from pinfeed.resume.progress import Progress
from pinfeed.resume.stream import EndOfStream, Stream

_Item = TypeVar("_Item")

# Stands for the end, since a StopIteration may also come out of a data set by mistake.
END = object()


class Pass(Iterator[Any]):
    """As in PyTorch, it goes on with the next batch after one has raised."""

    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        self._loader = loader
        self._progress = progress
        self._resources = resources
        self._process = os.getpid()
        self._has_ended = False
        self._is_closed = False
        # Records the batch in hand as delivered. One that has failed counts only once the caller
        # goes on, so that a state saved after the exception has it again.
        self._note_batch: Callable[[], None] | None = None
        self._batch_draws: Mapping[str, str] | None = None

    def skip_keys(self, batches: int) -> None:
        """Passes over the first batches of a map-style data set, without reading them."""

    def begin(self) -> None:
        """Starts work on the first batches."""

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        if self._is_closed:
            raise _core.Error(
                "this iterator is over, since its loader was closed or has given its persistent "
                "workers to another.\n  Use one loader for each pass that runs at the same time."
            )
        self._settle()
        history = self._resources.history
        before = self._progress.copy() if history.maxlen else None
        try:
            batch = self._next_batch()
        except StopIteration as error:
            raise RuntimeError("the data set raised StopIteration") from error
        if batch is END:
            self._finish()
            self.close()
            raise StopIteration
        self._settle()
        if before is not None:
            history.append((before, self._batch_draws))
        return batch

    def close(self) -> None:
        if not self._is_closed and self._process == os.getpid():
            self._is_closed = True
            # zip() and islice() take the last batch and never ask for the end. len() may raise.
            with suppress(Exception):
                if not self._has_ended and self._has_delivered_all():
                    self._finish()
            self._release()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit the modules may be gone. The workers end with the core in any case.
        if not is_finalizing():
            self.close()

    def _reset(self, loader: DataLoader[Any]) -> None:
        """PyTorch's __iter__ calls this on the iterator that it keeps for persistent workers."""
        loader._iterator = loader._get_iterator()

    def _finish(self) -> None:
        self._has_ended = True
        # Other workers start each epoch from a new copy of the data set.
        self._progress.finish(keeps_workers=self._loader.persistent_workers)

    def _settle(self) -> None:
        note, self._note_batch = self._note_batch, None
        if note is not None:
            note()

    def _next_batch(self) -> Any:
        """A batch, or END."""
        raise NotImplementedError

    def _has_delivered_all(self) -> bool:
        raise NotImplementedError

    def _release(self) -> None:
        pass


def has_all_samples(loader: DataLoader[Any], progress: Progress) -> bool:
    """Of an iterable data set, whose len() does not count each worker's short last batch."""
    size = len(loader.dataset)  # type: ignore[arg-type]
    if loader.drop_last:
        return progress.batches == size // (loader.batch_size or 1)
    return progress.position == size


def stream_seed(
    loader: DataLoader[Any], progress: Progress, resources: Resources, worker: int
) -> bytes:
    """For a stream that would otherwise seed itself from the clock."""
    rank = 0 if resources.is_stream_shared else rank_of(loader)
    return seeding.derive("stream", progress.base_seed, progress.seed_epoch(), rank, worker)


def note_stream_batch(
    loader: DataLoader[Any], progress: Progress, worker: int, report: Report | None
) -> None:
    progress.streams = replaced(
        progress.streams, worker, progress.streams[worker].after_batch(report)
    )
    progress.turn = (worker + 1) % len(progress.streams)
    progress.batches += 1
    before = progress.position
    progress.position += 0 if report is None else report.rows
    length = loader._IterableDataset_len_called
    if length is not None and before <= length < progress.position:
        warnings.warn(
            f"Length of IterableDataset {loader.dataset} was reported to be {length} (when "
            f"accessing len(dataloader)), but {progress.position} samples have been fetched. If "
            "every worker yields all samples, split them by torch.utils.data.get_worker_info().",
            stacklevel=4,
        )


def replaced(items: list[_Item], index: int, item: _Item) -> list[_Item]:
    return [*items[:index], item, *items[index + 1 :]]


class InlinePass(Pass):
    """Makes each batch when it is asked for, so the caller waits for all the work."""

    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._device, self._pins = resources.placement(loader.pin_memory)
        if resources.core is not None:
            resources.end_workers()
        self._counted_until = time.perf_counter()

    def _next_batch(self) -> Any:
        start = time.perf_counter()
        batch, rows = self._make_batch()
        if batch is not END and self._device != "cpu":
            batch = move_tensors(batch, torch.device(self._device))
        elif batch is not END and self._pins:
            batch = pin_memory(batch)
        stats, end = self._resources.inline_stats, time.perf_counter()
        stats["batches"] += batch is not END
        stats["samples"] += rows
        stats["wait_seconds"] += end - start
        stats["elapsed_seconds"] += end - self._counted_until
        self._counted_until = end
        return batch

    def _make_batch(self) -> tuple[Any, int]:
        """A batch or END, and the number of its samples."""
        raise NotImplementedError


class InlineMapPass(InlinePass):
    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._order = Order(loader, progress, resources.has_loaded_sampler)
        self._generators = seeding.BorrowedGenerators()

    def skip_keys(self, batches: int) -> None:
        self._order.skip(batches)

    def _make_batch(self) -> tuple[Any, int]:
        order, progress, watch = self._order, self._progress, self._resources.watch
        keys = next(order, END)
        if keys is END:
            return END, 0
        self._note_batch = lambda: order.note_delivered(keys)
        seed = seeding.batch_seed(progress.base_seed, progress.seed_epoch(), progress.batches, keys)
        with self._generators:
            seeding.seed_generators(seed)
            samples = watch.fetch(read_samples, self._loader, keys)
            rows = count_rows(self._loader, samples)
            return watch.collate(self._loader.collate_fn, samples), rows

    def _has_delivered_all(self) -> bool:
        return self._order.is_all_delivered()


class InlineStreamPass(InlinePass):
    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._generators = generators_of(loader)
        place = progress.streams[0] if progress.streams else Place()
        with self._generators.repeatable(progress.draws, "opening"):
            draw_base_seed(loader, progress)
            seed = stream_seed(loader, progress, resources, 0)
            self._stream = Stream(loader, resources.states, seed, logger.warning)
            self._stream.start_at(place, global_part(progress.draws.get("first", {})))
        if place.batches == 0:
            origin = self._stream.origin
            progress.streams = [Place(origin=origin.state(), failure=origin.failure)]

    def _make_batch(self) -> tuple[Any, int]:
        self._note_batch = partial(note_stream_batch, self._loader, self._progress, 0, None)
        try:
            is_plain = self._stream.batches > 0 and not self._progress.upcoming_draws
            with nullcontext() if is_plain else self._draws():
                batch, report = self._stream.make(self._loader.collate_fn, self._resources.watch)
        except EndOfStream:
            return END, 0
        self._note_batch = partial(note_stream_batch, self._loader, self._progress, 0, report)
        self._batch_draws = report.generators
        return batch, report.rows

    @contextmanager
    def _draws(self) -> Iterator[None]:
        progress = self._progress
        with ExitStack() as stack:
            if progress.upcoming_draws:
                stack.callback(GLOBAL_GENERATORS.restore, GLOBAL_GENERATORS.capture())
                GLOBAL_GENERATORS.restore(progress.upcoming_draws[0])
                progress.upcoming_draws = progress.upcoming_draws[1:]
            if self._stream.batches == 0:
                stack.enter_context(self._generators.repeatable(progress.draws, "first"))
            yield

    def _has_delivered_all(self) -> bool:
        return has_all_samples(self._loader, self._progress)
