"""What runs in a worker process."""

from __future__ import annotations

import gc
import multiprocessing.util
import pickle
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, default_collate
from torch.utils.data._utils import worker as torch_worker

from pinfeed import _core
from pinfeed.loader.failure import Failure
from pinfeed.loader.packing import Packer
from pinfeed.loader.reading import Stopwatch, count_rows, read_samples
from pinfeed.resume import seeding
from pinfeed.resume.own_state import OwnState, StateLoader, has_state, take_snapshot
from pinfeed.resume.place import Place, Report
from pinfeed.resume.progress import Progress
from pinfeed.resume.stream import EndOfStream, Stream
from pinfeed.vision import handover

# Sent to a whole job, so a handler that saves or requeues would run once for each worker.
_JOB_SIGNALS = {
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
}


class StreamOrder(NamedTuple):
    """Asks for a batch of this worker's pass over an iterable data set."""

    pass_number: int
    # For a persistent worker's later passes, which must not depend on its earlier ones.
    seed: bytes | None
    stream_seed: bytes
    # What a worker needs that replaces a dead one.
    origin: OwnState | None
    batches_before: int
    first_digest: int | None


class Answer(NamedTuple):
    batch: Any = None
    failure: Failure | None = None
    has_ended: bool = False
    rows: int = 0
    worker: int = 0
    # Of a stream, or of a map-style data set with a state.
    report: Report | None = None
    # The fields of a Stopwatch.
    seconds: tuple[float, float, float] = (0, 0, 0)
    # For the consumer's thread to log.
    warnings: tuple[str, ...] = ()
    # Those about deferred images, which it logs only once in the program.
    image_warnings: Sequence[str] = ()


def _inherited_handlers() -> dict[int, Any]:
    handlers = {
        number: signal.getsignal(number) for number in signal.valid_signals() - _JOB_SIGNALS
    }
    return {
        number: handler
        for number, handler in handlers.items()
        # Lightning can be told to requeue on any signal.
        if callable(handler) and "lightning." not in str(getattr(handler, "__module__", ""))
    }


def flush_output() -> None:
    for file in (sys.stdout, sys.stderr):
        with suppress(AttributeError, ValueError, OSError):
            file.flush()


def _keep_storage_private() -> None:
    """In a worker, default_collate and its imitators stack into /dev/shm. We have the ring."""

    def new_private(size: int, *, device: Any = "cpu") -> torch.UntypedStorage:
        return torch.UntypedStorage(size, device=device)

    torch.UntypedStorage._new_shared = staticmethod(new_private)  # type: ignore[method-assign]


class Worker:
    def __init__(
        self,
        loader: DataLoader[Any],
        progress: Progress,
        pass_number: int,
        states: StateLoader,
        stays_on_host: bool,
    ) -> None:
        """`progress` is that of the pass for which the workers are forked."""
        self._loader = loader
        self._progress = progress
        self._first_pass_number = pass_number
        self._states = states
        self._base_seed = progress.base_seed
        self._stays_on_host = stays_on_host
        self._handlers = _inherited_handlers()
        self._id = 0
        self._start_failure: Failure | None = None
        self._stream: Stream | None = None
        self._pass_number = -1
        self._warnings: list[str] = []

    def forked(self) -> None:
        """The fork server has no handlers, and must outlive a signal to the process group."""
        signal.set_wakeup_fd(-1)
        for number in self._handlers.keys() - {signal.SIGCHLD}:
            signal.signal(number, signal.SIG_IGN)

    def start(self, worker: int) -> None:
        self._id = worker
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        # A collection would write to, and so copy, every page of the parent's objects.
        gc.freeze()
        # Managers, queues and locks that the data set holds need connections of their own.
        multiprocessing.util._run_after_forkers()  # type: ignore[attr-defined]
        torch.set_num_threads(1)
        _keep_storage_private()
        seeding.seed_as_pytorch_worker(self._base_seed, worker)
        loader = self._loader
        torch_worker._worker_info = torch_worker.WorkerInfo(
            id=worker,
            num_workers=loader.num_workers,
            seed=self._base_seed + worker,
            dataset=loader.dataset,
        )
        try:
            if loader.worker_init_fn is not None:
                loader.worker_init_fn(worker)
        except BaseException as error:
            self._start_failure = Failure(error, f"worker {worker}, by worker_init_fn")

    def run(self, slot: _core.Slot) -> None:
        packer = Packer(slot, self._stays_on_host)
        try:
            answer = self._answer(slot, packer)
            message, rows = packer.pack(answer), answer.rows
        except EndOfStream:
            report = None if self._stream is None else self._stream.report_end()
            answer = Answer(has_ended=True, report=report, warnings=self._take_warnings())
            message, rows = pickle.dumps(answer), 0
        except BaseException as error:
            key = slot.failed_key()
            sample = "" if key is None else f", loading sample {key!r:.200}"
            failure = Failure(error, f"worker {self._id}{sample}")
            message, rows = pickle.dumps(Answer(failure=failure)), 0
        flush_output()
        slot.finish(message, rows)

    def stop(self) -> None:
        self._stream = None
        # Sends what the data set has put into a multiprocessing queue.
        multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]
        flush_output()

    def _answer(self, slot: _core.Slot, packer: Packer) -> Answer:
        loader, watch = self._loader, Stopwatch()
        if self._start_failure is not None:
            return Answer(failure=self._start_failure)
        order = pickle.loads(slot.order())
        collate = packer.collate if loader.collate_fn is default_collate else loader.collate_fn
        report = None
        if isinstance(loader.dataset, IterableDataset):
            batch, report = self._find_stream(order, slot).make(collate, watch)
            rows = report.rows
        else:
            seed, keys = order
            if self._progress.workers:
                self._states.load_between_passes(loader.dataset, self._progress.workers[self._id])
                self._progress.workers = []
            seeding.seed_generators(seed)
            packer.images.keys = keys
            samples = watch.fetch(read_samples, loader, keys, slot)
            rows, batch = count_rows(loader, samples), watch.collate(collate, samples)
            if has_state(loader.dataset):
                report = Report(take_snapshot(loader.dataset), has_ended=False)
        seconds = watch.fetch_seconds, watch.read_seconds, watch.collate_seconds
        warnings = self._take_warnings(), handover.take_warnings()
        return Answer(batch, None, False, rows, self._id, report, seconds, *warnings)

    def _take_warnings(self) -> tuple[str, ...]:
        warnings = tuple(self._warnings)
        self._warnings.clear()
        return warnings

    def _find_stream(self, order: StreamOrder, slot: _core.Slot) -> Stream:
        """A worker that has replaced a dead one, or resumes, first catches up."""
        if self._pass_number != order.pass_number:
            if order.pass_number == self._first_pass_number:
                start = self._progress.streams[self._id]
            else:
                # After a pass of its own, a worker's data set is where it should be.
                start = Place(origin=order.origin if self._pass_number < 0 else None)
            self._pass_number, self._stream = order.pass_number, None
            if order.seed is not None:
                seeding.seed_generators(order.seed)
            stream = Stream(
                self._loader, self._states, order.stream_seed, self._warnings.append, slot
            )
            stream.start_at(start)
            self._stream = stream
        if self._stream is None:
            raise EndOfStream
        self._stream.slot = slot
        if self._stream.batches < order.batches_before:
            self._stream.catch_up(order.batches_before, order.first_digest)
        return self._stream
