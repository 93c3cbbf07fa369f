"""The iterators of a DataLoader that run a Python data set in workers."""

from __future__ import annotations

import itertools
import os
import pickle
from collections import deque
from functools import partial
from typing import Any, cast

from torch.utils.data import DataLoader

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.keys import pickle_keys
from pinfeed.loader.order import Order, draw_base_seed, generators_of
from pinfeed.loader.packing import Unpacker
from pinfeed.loader.passes import (
    END,
    Pass,
    has_all_samples,
    note_stream_batch,
    replaced,
    stream_seed,
)
from pinfeed.loader.resources import Resources
from pinfeed.loader.worker import Answer, StreamOrder, Worker, flush_output
from pinfeed.resume import seeding
from pinfeed.resume.place import Place
from pinfeed.resume.progress import Progress
from pinfeed.vision import handover

_ANY_WORKER = -1
BATCHES_ON_DEVICE = 2
_pass_numbers = itertools.count()


def _slot_count(workers: int, prefetch_factor: int) -> int:
    """A loop holds two batches while it fetches. A multiple keeps each slot with one worker."""
    return workers * max(prefetch_factor, 1 + (workers + 1) // workers)


class RingPass(Pass):
    """Each order that is in flight has a note, which tells the subclass what it asked for."""

    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._workers: _core.Workers | None = None
        self._notes: deque[Any] = deque()
        self._worker_count = loader.num_workers
        self._pass_number = next(_pass_numbers)
        self._warnings: set[str] = set()
        self._most_in_flight = (loader.prefetch_factor or 1) * loader.num_workers

    def begin(self) -> None:
        loader = self._loader
        device, pins = self._resources.placement(loader.pin_memory)
        self._delivery = TorchDelivery(device, pins)
        settings = {
            "num_workers": loader.num_workers,
            "pin_memory": pins or None,
            "device": device,
            "prefetch_batches": BATCHES_ON_DEVICE,
            "timeout": loader.timeout,
            "world_size": 1,
            **self._delivery.settings,
        }
        slots = _slot_count(loader.num_workers, loader.prefetch_factor or 1)
        self._key = (os.getpid(), settings, slots)
        worker = Worker(
            loader,
            self._progress.copy(),
            self._pass_number,
            self._resources.states,
            device == "cpu",
        )
        # What is buffered now would be written again by each worker.
        flush_output()
        workers = self._resources.take_spare(self._key)
        if workers is None:
            workers = _core.Workers(worker, settings, slots)
        elif not loader.persistent_workers:
            workers.restart(worker)
        self._workers = self._resources.core = workers
        self._ask_ahead()

    def _next_batch(self) -> Any:
        while True:
            self._ask_ahead()
            if not self._notes:
                return END
            answer = self._take()
            if answer.failure is not None:
                raise answer.failure.to_exception()
            if not answer.has_ended:
                self._ask_ahead()
                return answer.batch

    def _take(self) -> Answer:
        assert self._workers is not None
        try:
            message, blocks = self._workers.take(self._delivery.stream())
        except BaseException:
            # After a time-out or Ctrl-C the order is still there.
            if not self._is_closed and self._workers.pending() < len(self._notes):
                self._note_answer(self._notes.popleft(), Answer())
            raise
        note = self._notes.popleft()
        answer = Answer()
        try:
            answer = cast(Answer, Unpacker(message, blocks, self._delivery).unpack())
        finally:
            self._note_answer(note, answer)
        self._resources.watch.add(*answer.seconds)
        handover.say_once(answer.image_warnings)
        for text in answer.warnings:
            if text not in self._warnings:
                self._warnings.add(text)
                logger.warning(text)
        return answer

    def _submit(self, order: bytes, batch_number: int, worker: int, note: object) -> None:
        assert self._workers is not None
        self._workers.submit(order, batch_number, worker)
        self._notes.append(note)

    def _ask_ahead(self) -> None:
        while len(self._notes) < self._most_in_flight and self._ask():
            pass

    def _ask(self) -> bool:
        """Submits one more order, if there is one."""
        raise NotImplementedError

    def _note_answer(self, note: Any, answer: Answer) -> None:
        raise NotImplementedError

    def _release(self) -> None:
        if self._workers is not None:
            self._workers.end_pass(self._has_ended, bool(self._loader.persistent_workers))
            self._resources.keep_spare(self._key, self._workers)
            self._workers = None


class RingMapPass(RingPass):
    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._order = Order(loader, progress, resources.has_loaded_sampler)
        self._number = progress.batches
        self._is_all_asked = False

    def skip_keys(self, batches: int) -> None:
        self._order.skip(batches)
        self._number = self._progress.batches

    def _ask(self) -> bool:
        keys = END if self._is_all_asked else next(self._order, END)
        if keys is END:
            self._is_all_asked = True
            return False
        progress, number = self._progress, self._number
        seed = seeding.batch_seed(progress.base_seed, progress.seed_epoch(), number, keys)
        # In turn, as in PyTorch, so that what a worker remembers is the same in every run.
        worker = number % self._worker_count if self._loader.in_order else _ANY_WORKER
        # A copy, since a sampler may fill the same list again.
        self._submit(
            pickle_keys(seed, keys), number, worker, keys[:] if isinstance(keys, list) else keys
        )
        self._number += 1
        return True

    def _note_answer(self, note: Any, answer: Answer) -> None:
        self._note_batch = partial(self._order.note_delivered, note)
        if answer.report is not None:
            progress = self._progress
            states = progress.workers or [None] * self._worker_count
            progress.workers = replaced(states, answer.worker, answer.report.snapshot.state())

    def _has_delivered_all(self) -> bool:
        return self._order.is_all_delivered()


class RingStreamPass(RingPass):
    """Takes the workers' batches in turn, until each worker's copy of the data set has ended."""

    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        with generators_of(loader).repeatable(progress.draws, "opening"):
            draw_base_seed(loader, progress)
        workers = range(loader.num_workers)
        progress.streams = progress.streams or [Place() for _ in workers]
        self._starts = list(progress.streams)
        self._asked = [start.batches for start in self._starts]
        self._turns = deque(workers)
        self._turns.rotate(-progress.turn)
        self._stream_seeds = [stream_seed(loader, progress, resources, n) for n in workers]

    def _ask(self) -> bool:
        if not self._turns:
            return False
        worker, progress = self._turns[0], self._progress
        seed = None
        if not progress.draws_seed:
            seed = seeding.derive(progress.base_seed, progress.epoch, worker)
        start = self._starts[worker]
        order = StreamOrder(
            self._pass_number,
            seed,
            self._stream_seeds[worker],
            start.origin if start.batches == 0 else None,
            self._asked[worker],
            progress.streams[worker].first_digest,
        )
        self._submit(pickle.dumps(order), self._asked[worker], worker, worker)
        self._asked[worker] += 1
        self._turns.rotate(-1)
        return True

    def _note_answer(self, note: Any, answer: Answer) -> None:
        progress = self._progress
        if not answer.has_ended:
            self._note_batch = partial(
                note_stream_batch, self._loader, progress, note, answer.report
            )
        elif note in self._turns:
            self._turns.remove(note)
            if answer.report is not None:
                place = progress.streams[note].with_report(answer.report)
                progress.streams = replaced(progress.streams, note, place)

    def _has_delivered_all(self) -> bool:
        return has_all_samples(self._loader, self._progress)
