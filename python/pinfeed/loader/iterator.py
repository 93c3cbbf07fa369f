"""The iterator of a DataLoader: a schedule says what comes next, and an executor makes it."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pinfeed import _core
from pinfeed.loader.executors import Executor
from pinfeed.loader.schedules import Schedule, Task
from pinfeed.loader.source import Answer
from pinfeed.resume.position import Position


class EpochIterator(Iterator[Any]):
    """As in PyTorch, it goes on with the next batch after one has raised."""

    def __init__(
        self, loader: Any, position: Position, schedule: Schedule, executor: Executor
    ) -> None:
        self.position, self.schedule = position, schedule
        # Of the last batch.
        self.rows = 0
        self.on_request: Callable[[], None] | None = None
        self._loader, self._epochs, self._executor = loader, loader._pinfeed, executor
        self._upcoming = schedule.tasks()
        self._tasks: deque[Task] = deque()
        self._process = os.getpid()
        self._has_ended = self._is_closed = False
        # A batch that has failed counts only once the caller goes on, so that a state which is
        # saved after the exception has it again.
        self._failed: tuple[Task, Answer] | None = None
        self._fatal: BaseException | None = None
        self._works_ahead = loader.num_workers > 0
        if self._works_ahead:
            self._ask_ahead()
            executor.begin()

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        if self._fatal is not None:
            raise self._fatal
        if self._is_closed:
            raise _core.Error(
                "this iterator is over, since its loader was closed or has given its persistent "
                "workers to another.\n  Use one loader for each pass that runs at the same time."
            )
        if self.on_request is not None:
            self.on_request()
        # Of several iterators, the loader's state follows the one that was used last.
        self._epochs.position = self.position
        if self._failed is not None:
            self.schedule.deliver(*self._failed)
            self._failed = None
        while self._tasks or self._ask_ahead():
            # After a time-out or Ctrl-C in a wait, the task is still there.
            answer = self._executor.take()
            task = self._tasks.popleft()
            try:
                self.schedule.check(task, answer)
            except BaseException as error:
                self._fatal = error
                self.close()
                raise
            if answer.error is not None:
                self._failed = task, answer._replace(error=None)
                try:
                    raise answer.error
                except StopIteration as error:
                    raise RuntimeError("the data set raised StopIteration") from error
                finally:
                    # Its traceback holds this frame, and a cycle would keep the workers alive.
                    del answer
            self.schedule.deliver(task, answer)
            if self._works_ahead:
                self._ask_ahead()
            if not answer.is_end:
                self.rows = answer.rows
                return answer.batch
        self._finish()
        self.close()
        raise StopIteration

    def has_delivered_all(self) -> bool:
        """zip() and islice() take the last batch and never ask for the end."""
        # len() may raise.
        with suppress(Exception):
            return not (self._has_ended or self._fatal) and self.schedule.has_delivered_all()
        return False

    def close(self) -> None:
        if not self._is_closed and self._process == os.getpid():
            self._is_closed = True
            if self.has_delivered_all():
                self._finish()
            self._executor.end(self._has_ended)
            self._epochs.spare = self._executor

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit the modules may be gone. The workers end with the core in any case.
        if not is_finalizing():
            self.close()

    def _reset(self, loader: Any) -> None:
        """PyTorch's __iter__ calls this on the iterator that it keeps for persistent workers."""
        loader._iterator = loader._get_iterator()

    def _shutdown_workers(self) -> None:
        """Programs call this on PyTorch's iterator, which has no public way to end its workers."""
        self.close()
        if self._epochs.spare is self._epochs.executor is vars(self).pop("_executor", self):
            self._epochs.close()

    def _ask_ahead(self) -> bool:
        """Whether any task is in flight."""
        tasks, executor = self._tasks, self._executor
        while len(tasks) < executor.capacity and (task := next(self._upcoming, None)):
            executor.submit(task)
            tasks.append(task)
        return bool(tasks)

    def _finish(self) -> None:
        self._has_ended = True
        self.position.finish(self._loader.persistent_workers)
        if self.on_request is not None:
            self._epochs.peek.clear()
