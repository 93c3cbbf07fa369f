"""What runs in a worker process."""

from __future__ import annotations

import gc
import multiprocessing.util
import pickle
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import worker as torch_worker

from pinfeed import _core
from pinfeed.loader import inherited_files
from pinfeed.loader.failure import Failure
from pinfeed.loader.image_fields import FieldPacker, Fields
from pinfeed.loader.packing import Packer
from pinfeed.loader.readers import Reader
from pinfeed.loader.source import Answer, Stopwatch
from pinfeed.offload import hooks
from pinfeed.offload.recording import Recording
from pinfeed.resume import seeding
from pinfeed.resume.generators import read_all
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


class Message(NamedTuple):
    answer: Answer
    seconds: dict[str, float]
    # For the consumer's thread to log: once an epoch, and those about images once in the program.
    warnings: Sequence[str]
    image_warnings: Sequence[str]
    # Unpickles as the recorder's Report, if there is offload.
    recorded: Any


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
        reader: Reader,
        count: int,
        base_seed: int,
        init: Callable[[int], None] | None,
        stays_on_host: bool,
        image_fields: Fields | None = None,
    ) -> None:
        """With `image_fields`, nothing else leaves the host."""
        self._image_fields = image_fields
        self._reader, self._count, self._base_seed, self._init = reader, count, base_seed, init
        self._stays_on_host = stays_on_host
        self._handlers = _inherited_handlers()
        self._start_failure: Failure | None = None
        self._warnings: list[str] = []
        offload = reader.source.offload
        self._recording = Recording(offload, not stays_on_host) if offload else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_handlers": {}}

    def forked(self) -> None:
        """The fork server has no handlers, and must outlive a signal to the process group."""
        # The parent's garbage is the parent's: a decoder's finaliser would wait for its threads.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        for number in self._handlers.keys() - {signal.SIGCHLD}:
            signal.signal(number, signal.SIG_IGN)
        if self._recording is not None:
            hooks.install()

    def start(self, worker: int) -> None:
        reader = self._reader
        reader.worker, reader.warn = worker, self._warnings.append
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        # A collection would write to, and so copy, every page of the parent's objects.
        gc.freeze()
        # Managers, queues and locks that the data set holds need connections of their own.
        multiprocessing.util._run_after_forkers()  # type: ignore[attr-defined]
        torch.set_num_threads(1)
        _keep_storage_private()
        seeding.seed_as_pytorch_worker(self._base_seed, worker)
        torch_worker._worker_info = inherited_files.WorkerInfo(
            id=worker,
            num_workers=self._count,
            seed=self._base_seed + worker,
            dataset=reader.source.dataset,
        )
        if self._init is None:
            return
        before = read_all().values()
        try:
            self._init(worker)
        except BaseException as error:
            self._start_failure = Failure(error, f"worker {worker}, by worker_init_fn")
        states = zip(seeding.current_salts(), before, read_all().values(), strict=True)
        reader.salts = [salt * (old != new) for salt, old, new in states]

    def run(self, slot: _core.Slot) -> None:
        fields, watch, answer = self._image_fields, Stopwatch(), Answer()
        packer = Packer(slot, self._stays_on_host) if fields is None else FieldPacker(slot, fields)
        collate = self._reader.source.collate
        try:
            if self._recording is not None:
                self._recording.begin_batch()
            if self._start_failure is not None:
                answer = Answer(error=self._start_failure)
            else:
                collate = packer.collate if collate is default_collate else collate
                answer = self._reader.read(pickle.loads(slot.task()), collate, watch, slot)
            if answer.report is not None and self._count > 1:
                inherited_files.refuse_repeated_rows()
            if isinstance(answer.error, BaseException):
                raise answer.error
            message = packer.pack(self._message(answer, watch))
        except BaseException as error:
            key = slot.failed_key()
            sample = "" if key is None else f", loading sample {key!r:.200}"
            failure = Failure(error, f"worker {self._reader.worker}{sample}")
            answer = answer._replace(batch=None, rows=0, error=failure)
            message = pickle.dumps(self._message(answer, watch))
        if self._recording is not None:
            self._recording.end_batch(answer.rows)
        flush_output()
        slot.finish(message, answer.rows)

    def stop(self) -> None:
        self._reader.close()
        # Sends what the data set has put into a multiprocessing queue.
        multiprocessing.util._run_finalizers()  # type: ignore[attr-defined]
        flush_output()

    def _message(self, answer: Answer, watch: Stopwatch) -> Message:
        warnings = self._warnings[:]
        self._warnings.clear()
        recorded = None if self._recording is None else self._recording.report(answer.rows)
        return Message(answer, watch.totals(), warnings, handover.take_warnings(), recorded)
