"""Make the batches of a Python data set: in the caller's thread, or in workers."""

from __future__ import annotations

import pickle
import time
from collections import deque
from typing import Any, Protocol

from torch.utils.data import IterableDataset

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.loader import spawning
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.image_fields import FieldUnpacker
from pinfeed.loader.inline_delivery import InlineDelivery
from pinfeed.loader.keys import pickle_keys
from pinfeed.loader.packing import Unpacker
from pinfeed.loader.readers import IndexedOrder, IndexedReader, Reader, StreamReader
from pinfeed.loader.schedules import Task
from pinfeed.loader.source import Answer, Source, Stopwatch
from pinfeed.loader.worker import Worker, flush_output
from pinfeed.offload.recording import Totals
from pinfeed.resume.position import Position
from pinfeed.resume.seeding import BorrowedGenerators
from pinfeed.vision import handover

BATCHES_ON_DEVICE = 2


class Executor(Protocol):
    """Serves one iterator at a time, and is kept for the next."""

    # The most tasks that may be in flight.
    capacity: float
    core: Any

    def start_epoch(self, loader: Any, position: Position, schedule: Any) -> None: ...
    def submit(self, task: Task) -> None: ...
    def begin(self) -> None:
        """After an epoch's first tasks, if there are workers."""

    def take(self) -> Answer:
        """That of the oldest task. If it raises, the task is still there."""

    def end(self, is_complete: bool) -> None: ...
    def stats(self) -> dict[str, Any]: ...


def core_settings(loader: Any, device: str, pins: bool, delivery: TorchDelivery) -> dict[str, Any]:
    return {
        "num_workers": loader.num_workers,
        "pin_memory": pins or None,
        "device": device,
        "timeout": loader.timeout,
        "world_size": 1,
        **delivery.settings,
    }


def _reader_of(loader: Any, position: Position, schedule: Any) -> Reader:
    source = Source(
        loader.dataset,
        loader.collate_fn,
        loader.batch_sampler is not None,
        loader.batch_size or 1,
        loader.drop_last,
        loader.persistent_workers or loader.num_workers == 0,
        loader._pinfeed.is_strict,
        loader._pinfeed.offload,
    )
    if not isinstance(loader.dataset, IterableDataset):
        return IndexedReader(source, position, loader._pinfeed.states)
    reader = StreamReader(source, position, loader._pinfeed.states)
    reader.first_ticket = schedule.ticket
    return reader


class InlineExecutor:
    """Makes each batch when it is asked for, so the caller waits for all the work."""

    capacity: float = 1
    core = None

    def __init__(self, loader: Any, device: str, pins: bool) -> None:
        self._delivery = InlineDelivery(device, pins) if pins or device != "cpu" else None
        self._watch, self._generators = Stopwatch(), BorrowedGenerators()
        self._batches = self._samples = 0
        self._wait_seconds = self._elapsed_seconds = 0.0

    def start_epoch(self, loader: Any, position: Position, schedule: Any) -> None:
        reader = self._reader = _reader_of(loader, position, schedule)
        reader.warn = logger.warning
        self._is_stream = isinstance(reader, StreamReader)
        if isinstance(reader, StreamReader):

            def open_stream() -> None:
                position.streams = [reader.open(schedule.orders[0], None).place_at_start()]

            # A replay must defer its images as the batches did.
            self._delivery.deliver(open_stream) if self._delivery else open_stream()
        self._counted_until = time.perf_counter()

    def submit(self, task: Task) -> None:
        self._order = task.order

    def begin(self) -> None:
        pass

    def take(self) -> Answer:
        start = time.perf_counter()
        answer = self._make() if self._delivery is None else self._deliver(self._delivery)
        end = time.perf_counter()
        self._batches += answer.rows > 0
        self._samples += answer.rows
        self._wait_seconds += end - start
        self._elapsed_seconds += end - self._counted_until
        self._counted_until = end
        return answer

    def end(self, is_complete: bool) -> None:
        self._reader.close()

    def stats(self) -> dict[str, float]:
        own = {
            "batches": self._batches,
            "samples": self._samples,
            "wait_seconds": self._wait_seconds,
            "worker_seconds": self._wait_seconds,
            "elapsed_seconds": self._elapsed_seconds,
            "wait_fraction": self._wait_seconds / (self._elapsed_seconds or 1),
        }
        images = {} if self._delivery is None else self._delivery.stats()
        return _core.empty_stats() | images | own | self._watch.totals()

    def _make(self) -> Answer:
        reader = self._reader
        try:
            if self._is_stream:
                return reader.read(self._order, reader.source.collate, self._watch, None)
            with self._generators:
                return reader.read(self._order, reader.source.collate, self._watch, None)
        except BaseException as error:
            return Answer(error=error)

    def _deliver(self, delivery: InlineDelivery) -> Answer:
        made = [Answer()]

        def make() -> Any:
            made[0] = self._make()
            return made[0].batch

        try:
            batch = delivery.deliver(make)
        except BaseException as error:
            return made.pop()._replace(batch=None, error=error)
        return made.pop()._replace(batch=batch)


class WorkerExecutor:
    core: Any = None

    def __init__(self, loader: Any, device: str, pins: bool) -> None:
        workers, self._is_persistent = loader.num_workers, bool(loader.persistent_workers)
        self.capacity: float = loader.prefetch_factor * workers
        # A loop holds two batches while it fetches. A multiple keeps each slot with one worker.
        self._slots = workers * max(loader.prefetch_factor, 1 + (workers + 1) // workers)
        self._delivery = TorchDelivery(device, pins)
        self._settings = core_settings(loader, device, pins, self._delivery)
        self._watch = Stopwatch()
        moves_some = loader._pinfeed.moves_only_images and device != "cpu"
        self._image_fields = loader._pinfeed.image_fields if moves_some else None
        self._pins = pins
        self._recorded = Totals(loader._pinfeed.offload) if loader._pinfeed.offload else None
        # The worker of each task in flight, and those that have answered since they started.
        self._asked: deque[int] = deque()
        self._answered: set[int] = set()

    def start_epoch(self, loader: Any, position: Position, schedule: Any) -> None:
        self._warnings: set[str] = set()
        self._asked.clear()
        if self.core is not None and self._is_persistent:
            return
        self._answered.clear()
        reader, is_host = _reader_of(loader, position, schedule), self._settings["device"] == "cpu"
        worker = Worker(
            reader,
            loader.num_workers,
            position.base_seed,
            loader.worker_init_fn,
            is_host,
            self._image_fields,
        )
        launcher = spawning.launcher(worker, loader.multiprocessing_context)
        # What is buffered now would be written again by each worker.
        flush_output()
        if self.core is None:
            settings = self._settings | {"prefetch_batches": BATCHES_ON_DEVICE}
            self.core = _core.Workers(launcher, settings, self._slots)
        else:
            self.core.restart(launcher)

    def submit(self, task: Task) -> None:
        order = (pickle_keys if type(task.order) is IndexedOrder else pickle.dumps)(task.order)
        self.core.submit(order, task.number, task.worker)
        self._asked.append(task.worker)

    def begin(self) -> None:
        pass

    def take(self) -> Answer:
        try:
            message, blocks = self.core.take(self._delivery.stream())
        except BaseException as error:
            if self.core.pending() == len(self._asked):
                raise
            self._asked.popleft()
            return Answer(error=error)
        worker = self._asked.popleft()
        try:
            answer, seconds, warnings, image_warnings, recorded = self._unpack(message, blocks)
        except BaseException as error:
            return Answer(error=error)
        for name, value in seconds.items():
            vars(self._watch)[name] += value
        handover.say_once(image_warnings)
        if self._recorded is not None:
            self._recorded.add(recorded)
        for text in warnings:
            if text not in self._warnings:
                self._warnings.add(text)
                logger.warning(text)
        if worker not in self._answered:
            # It has replaced no other.
            self._answered.add(worker)
            answer = answer._replace(start=None)
        if answer.error is not None:
            answer = answer._replace(error=answer.error.to_exception())
        return answer  # type: ignore[no-any-return]

    def end(self, is_complete: bool) -> None:
        self.core.end_epoch(is_complete, self._is_persistent)

    def stats(self) -> dict[str, Any]:
        recorded = {} if self._recorded is None else self._recorded.stats()
        return dict(self.core.stats() | self._watch.totals() | recorded)

    def _unpack(self, message: bytes, blocks: list[Any]) -> Any:
        if self._image_fields is None:
            return Unpacker(message, blocks, self._delivery).unpack()
        return FieldUnpacker(
            message, blocks, self._delivery, self._image_fields, self._pins
        ).unpack()
