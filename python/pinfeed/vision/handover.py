"""Writes a batch's deferred images into its slot, and finds their tensors again on delivery."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils.data import get_worker_info

from pinfeed import _core
from pinfeed._log import logger

# A view of an image, or finished images with one leading dimension.
Part = tuple[_core.PlannedImage, int] | torch.Tensor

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


class Rows(NamedTuple):
    field: str
    start: int
    stop: int


class Handover:
    """Gives each image of one batch a row in the group of its formats."""

    def __init__(self, slot: _core.Slot) -> None:
        self._slot = slot
        self._groups: dict[bytes, tuple[int, list[_core.PlannedImage]]] = {}
        self._places: dict[_core.PlannedImage, tuple[int, int]] = {}
        self._given_out: set[tuple[_core.PlannedImage, int]] = set()

    def place(self, parts: Sequence[Part]) -> tuple[list[Rows | torch.Tensor], bool]:
        """Where the parts will be, and whether they must be copied so as not to share memory."""
        runs: list[Any] = []
        last = None
        is_shared = False
        for part in parts:
            if not isinstance(part, tuple):
                runs.append(part)
                last = None
                continue
            image, view = part
            group, row = self._places.get(image) or self._add(image)
            is_shared = is_shared or part in self._given_out
            self._given_out.add(part)
            if last == (group, view, row - 1):
                runs[-1][2] += 1
            else:
                runs.append([f"{group}.{view}", row, row + 1])
            last = group, view, row
        return [Rows(*run) if isinstance(run, list) else run for run in runs], is_shared

    def store(self) -> None:
        """Copies the placed images into the slot, and lets go of them."""
        groups = [images for _, images in self._groups.values()]
        for held in (self._groups, self._places, self._given_out):
            held.clear()
        if groups:
            self._slot.add_images(groups)

    def _add(self, image: _core.PlannedImage) -> tuple[int, int]:
        group, images = self._groups.setdefault(image.formats, (len(self._groups), []))
        place = self._places[image] = group, len(images)
        images.append(image)
        return place


def gather(
    runs: Sequence[Rows | torch.Tensor], is_shared: bool, fields: Mapping[str, torch.Tensor]
) -> torch.Tensor:
    """In the consumer: what place() has promised, with one leading dimension."""
    pieces = [
        fields[run.field][run.start : run.stop] if isinstance(run, Rows) else run for run in runs
    ]
    return pieces[0] if len(pieces) == 1 and not is_shared else torch.cat(pieces)
