"""What runs in a worker process."""

from __future__ import annotations

import gc
import multiprocessing.util
import pickle
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader, IterableDataset, default_collate
from torch.utils.data._utils import worker as torch_worker

from pinfeed import _core
from pinfeed._torch import seeding
from pinfeed._torch.failure import Failure
from pinfeed._torch.packing import Packer
from pinfeed._torch.progress import Snapshot, stream_place
from pinfeed._torch.reading import EndOfStream, Stream, count_rows, read_samples


class StreamOrder(NamedTuple):
    """Asks for a batch of this worker's pass over an iterable data set."""

    pass_number: int
    # For a persistent worker's later passes, which must not depend on its earlier ones.
    seed: bytes | None
    start: dict[str, Any]
    batches_before: int


class Answer(NamedTuple):
    batch: Any = None
    failure: Failure | None = None
    has_ended: bool = False
    rows: int = 0
    # Of an iterable data set, after the batch or the end.
    snapshot: Snapshot | None = None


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
    def __init__(self, loader: DataLoader[Any], base_seed: int, stays_on_host: bool) -> None:
        self._loader = loader
        self._base_seed = base_seed
        self._stays_on_host = stays_on_host
        self._id = 0
        self._start_failure: Failure | None = None
        self._stream: Stream | None = None
        self._pass_number = -1
        self._was_loaded = False

    def start(self, worker: int) -> None:
        self._id = worker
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
            snapshot = None if self._stream is None else self._stream.snapshot()
            message, rows = pickle.dumps(Answer(has_ended=True, snapshot=snapshot)), 0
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
        loader = self._loader
        if self._start_failure is not None:
            return Answer(failure=self._start_failure)
        order = pickle.loads(slot.order())
        snapshot = None
        if isinstance(loader.dataset, IterableDataset):
            stream = self._find_stream(order, slot)
            samples, snapshot = stream.read(slot), stream.snapshot()
        else:
            seed, keys = order
            seeding.seed_generators(seed)
            samples = read_samples(loader, keys, slot)
        collate = packer.collate if loader.collate_fn is default_collate else loader.collate_fn
        return Answer(collate(samples), rows=count_rows(loader, samples), snapshot=snapshot)

    def _find_stream(self, order: StreamOrder, slot: _core.Slot) -> Stream:
        """A worker that has replaced a dead one, or resumes, first catches up."""
        if self._pass_number != order.pass_number:
            # After a pass of its own, a worker's data set is where it should be.
            start = order.start if self._pass_number < 0 else stream_place()
            self._was_loaded |= start["state"] is not None
            self._pass_number, self._stream = order.pass_number, None
            if order.seed is not None:
                seeding.seed_generators(order.seed)
            self._stream = Stream(self._loader, start, self._was_loaded)
        if self._stream is None:
            raise EndOfStream
        self._stream.wind_to(order.batches_before, slot)
        return self._stream
