"""Writes a batch's deferred images into its slot, for the GPU to make."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import torch
from torch.utils.data import get_worker_info

from pinfeed import _core
from pinfeed._log import logger

# A view of an image, perhaps with the height and width that it is padded to, or finished images
# with one leading dimension.
Part = tuple[_core.DeferredImage, int] | tuple[_core.DeferredImage, int, int, int] | torch.Tensor

# The latest batch of a worker whose loader has a GPU, and None in any other process.
current: Handover | None = None

# A worker inherits what its parent has said.
_said: set[str] = set()
_unsent: list[str] = []


@dataclass
class _Calls:
    has_deferred: bool = False


class _Thread(threading.local):
    calls: _Calls | None = None


_thread = _Thread()


@contextmanager
def deferring() -> Iterator[_Calls]:
    """For a loader without workers: deferred transforms return handles on this thread."""
    outer, _thread.calls = _thread.calls, _Calls()
    try:
        yield _thread.calls
    finally:
        _thread.calls = outer


def may_defer() -> bool:
    if _thread.calls is None:
        return current is not None and get_worker_info() is not None
    _thread.calls.has_deferred = True
    return True


def own_slot() -> _core.Slot | None:
    """That of the batch which a worker is making on this thread, if it goes to a GPU."""
    if current is None or current.thread != threading.get_ident() or _thread.calls is not None:
        return None
    return current.slot


def warn(text: str) -> None:
    """In a worker. The text goes with the next batch."""
    if text not in _said:
        _said.add(text)
        _unsent.append(text)


def take_warnings() -> list[str]:
    texts = _unsent[:]
    del _unsent[: len(texts)]
    return texts


def say_once(texts: Sequence[str]) -> None:
    for text in texts:
        if text not in _said:
            _said.add(text)
            logger.warning("%s", text)


def _leave_worker() -> None:
    global current
    current = _thread.calls = None


# A process that a data set starts has no slot.
os.register_at_fork(after_in_child=_leave_worker)


class Handover:
    """The image table of one batch."""

    def __init__(self, slot: _core.Slot) -> None:
        self.slot, self.thread = slot, threading.get_ident()
        # The table points into these.
        self._held: list[object] = []

    @cached_property
    def table(self) -> _core.BatchTable:
        return _core.BatchTable()

    @cached_property
    def _placer(self) -> _core.DeferredPlacer:
        return _core.DeferredPlacer(self.table)

    def add_tensor(self, size_bytes: int, made_from: object) -> int:
        """Returns the number of a tensor that the GPU will make."""
        self._held.append(made_from)
        return self.table.add_tensor(size_bytes)

    def add_stack(self, parts: Sequence[Part], size_bytes: int, image_bytes: int) -> int:
        """add_tensor() for deferred and finished images, one after the other."""
        tensor, offset, place = self.add_tensor(size_bytes, parts), 0, self._placer.place
        for part in parts:
            if isinstance(part, tuple):
                place(part[0], part[1], tensor, offset, *part[2:])
                offset += image_bytes
            else:
                self.table.place_bytes(part.data_ptr(), part.nbytes, tensor, offset)
                offset += part.nbytes
        return tensor

    def store(self) -> None:
        """Copies the table into the slot, and lets go of the images."""
        if self._held:
            self.slot.add_table(self.table)
            self._held.clear()
