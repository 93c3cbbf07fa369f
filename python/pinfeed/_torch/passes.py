"""The iterators of a DataLoader: what they share, and those that need no workers."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory

from pinfeed import _core
from pinfeed._torch import seeding
from pinfeed._torch.order import Order, draw_base_seed, generators_of
from pinfeed._torch.packing import move_tensors
from pinfeed._torch.progress import Progress, moved_on, stream_place
from pinfeed._torch.reading import EndOfStream, Stream, count_rows, read_samples, take_snapshot
from pinfeed._torch.resources import Resources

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
        try:
            batch = self._next_batch()
        except StopIteration as error:
            raise RuntimeError("the data set raised StopIteration") from error
        if batch is END:
            self._finish()
            self.close()
            raise StopIteration
        self._settle()
        return batch

    def close(self) -> None:
        if not self._is_closed and self._process == os.getpid():
            self._is_closed = True
            # zip() and islice() take the last batch and never ask for the end. len() may raise.
            with suppress(Exception):
                if not self._has_ended and self._has_delivered_all():
                    self._finish()
            self._release()

    def __del__(self) -> None:
        self.close()

    def _finish(self) -> None:
        self._has_ended = True
        # Other workers start each epoch from a new copy of the data set.
        self._progress.finish(keeps_streams=self._loader.persistent_workers)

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
    if loader.drop_last:
        return progress.batches == len(loader)
    return progress.position == len(loader.dataset)  # type: ignore[arg-type]


def _place(batch: Any, device: str, pins: bool) -> Any:
    if device != "cpu":
        return move_tensors(batch, torch.device(device))
    return pin_memory(batch) if pins else batch


class InlineMapPass(Pass):
    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._placement = self._resources.placement(loader.pin_memory)
        self._order = Order(loader, progress)
        self._generators = seeding.BorrowedGenerators()

    def _next_batch(self) -> Any:
        order, progress = self._order, self._progress
        keys = next(order, END)
        if keys is END:
            return END
        self._note_batch = lambda: order.note_delivered(keys)
        seed = seeding.batch_seed(progress.base_seed, progress.seed_epoch(), progress.batches, keys)
        with self._generators:
            seeding.seed_generators(seed)
            batch = self._loader.collate_fn(read_samples(self._loader, keys))
        return _place(batch, *self._placement)

    def _has_delivered_all(self) -> bool:
        return self._order.is_all_delivered()


class InlineStreamPass(Pass):
    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._placement = self._resources.placement(loader.pin_memory)
        self._generators = generators_of(loader)
        start = progress.streams[0] if progress.streams else stream_place()
        progress.streams = progress.streams or [moved_on(start, 0, take_snapshot(loader.dataset))]
        with self._generators.repeatable(progress.draws, "opening"):
            draw_base_seed(loader, progress)
            self._stream = Stream(loader, start, resources.has_loaded_dataset)
        if self._stream.batches < start["batches"]:
            self._generators.restore(progress.draws.get("first", {}))
            self._stream.wind_to(start["batches"])

    def _next_batch(self) -> Any:
        stream, progress = self._stream, self._progress
        rows = 0

        def note_batch() -> None:
            progress.batches += 1
            progress.position += rows
            progress.streams = [moved_on(progress.streams[0], 1, stream.snapshot())]

        self._note_batch = note_batch
        try:
            if stream.batches > 0:
                samples = stream.read()
            else:
                with self._generators.repeatable(progress.draws, "first"):
                    samples = stream.read()
        except EndOfStream:
            return END
        rows = count_rows(self._loader, samples)
        return _place(self._loader.collate_fn(samples), *self._placement)

    def _has_delivered_all(self) -> bool:
        return has_all_samples(self._loader, self._progress)
