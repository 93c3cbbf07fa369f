"""Workers that multiprocessing starts as fresh interpreters, by spawn or forkserver."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import time
from multiprocessing import reduction, util
from multiprocessing.process import BaseProcess
from typing import IO, Any

from pinfeed import _core


def launcher(worker: Any, context: Any) -> Any:
    """What _core.Workers takes in the place of `worker`. `context` may be None."""
    if context is None:
        # Asking the default context for its method would keep the program from setting one later.
        method = multiprocessing.get_start_method(allow_none=True)
        context = multiprocessing.get_context(method or multiprocessing.get_all_start_methods()[0])
    return worker if context.get_start_method() == "fork" else _Launcher(worker, context)


class _Processes:
    """The core keeps this alive, unseen by the collector, so it must not lead to the data set."""

    def __init__(self) -> None:
        self.latest: dict[int, BaseProcess] = {}

    def exit_code(self, worker: int) -> int | None:
        # At exit multiprocessing ends the workers, while a daemon thread may still be reading.
        return None if util.is_exiting() else self.latest[worker].exitcode

    def reap(self, grace_seconds: float) -> None:
        deadline = time.monotonic() + grace_seconds
        try:
            for process in self.latest.values():
                process.join(max(0, deadline - time.monotonic()))
        finally:
            for process in self.latest.values():
                process.kill()
                process.join()


class _Launcher:
    def __init__(self, worker: Any, context: Any) -> None:
        self.processes = _Processes()
        self._worker = worker
        self._context = context

    def spawn(self, number: int, descriptors: list[int], empty_file: int) -> int:
        with os.fdopen(empty_file, "w+b") as file:
            parcel = _Parcel(self._worker, descriptors, file)
            process = self._context.Process(target=_serve, args=(number, parcel), daemon=True)
            process.start()
        self.processes.latest[number] = process
        return int(process.pid)


class _Parcel:
    """Unpickles as descriptors: a file with the pickled worker, and then the ring's.

    multiprocessing's own pipe holds 64 KiB. Writing more would wait for each child in turn to
    import the main module, and for ever if it dies there.
    """

    def __init__(self, worker: Any, descriptors: list[int], file: IO[bytes]) -> None:
        self._worker = worker
        self._descriptors = descriptors
        self._file = file

    def __reduce__(self) -> tuple[Any, ...]:
        # Locks, queues and shared values can be pickled only now, while a process is being started.
        # The pickler is kept, since its memo keeps open the descriptors of temporary tensors.
        self._pickler = reduction.ForkingPickler(self._file)
        self._pickler.dump(self._worker)
        self._file.seek(0)
        numbers = [self._file.fileno(), *self._descriptors]
        return list, ([None if number < 0 else reduction.DupFd(number) for number in numbers],)


class _Unpickled:
    """Unpickles the worker in start(), whose errors reach the program's loop."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def start(self, number: int) -> None:
        with os.fdopen(self._descriptor, "rb") as file:
            worker = pickle.load(file)
        self.run, self.stop = worker.run, worker.stop
        worker.start(number)


def _serve(number: int, parcel: list[Any]) -> None:
    file, *ring = (-1 if each is None else each.detach() for each in parcel)
    host: Any = multiprocessing.parent_process()
    _core.serve_spawned(_Unpickled(file), number, ring, host.pid, host.sentinel)
