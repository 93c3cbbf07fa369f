"""Samples out of a Python data set, in a worker or in the caller's process."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torch.utils.data import DataLoader, Subset

from pinfeed import _core
from pinfeed._torch.order import has_state
from pinfeed._torch.progress import Snapshot


def _reads_whole_batches(dataset: object) -> bool:
    """A Subset's __getitems__ may be only a loop, in which a worker would not notice a stop."""
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


def read_samples(loader: DataLoader[Any], keys: Any, slot: _core.Slot | None = None) -> Any:
    """What collate_fn is given. A slot is told which sample is being read."""
    dataset: Any = loader.dataset
    if loader.batch_sampler is None:
        return dataset[keys] if slot is None else slot.get(dataset, keys)
    if _reads_whole_batches(dataset):
        return dataset.__getitems__(keys)
    return [dataset[key] for key in keys] if slot is None else slot.get_all(dataset, keys)


def count_rows(loader: DataLoader[Any], samples: Any) -> int:
    """For the statistics."""
    return len(samples) if loader.batch_sampler is not None and isinstance(samples, list) else 1


def take_snapshot(dataset: Any, has_ended: bool = False) -> Snapshot | None:
    """Never raises, since only a caller who asks for the loader's state needs it."""
    if not has_state(dataset):
        return None
    try:
        return Snapshot(pickle.dumps(dataset.state_dict()), has_ended)
    except Exception as error:
        return Snapshot(failure=repr(error))


def _raise_if_stopped(slot: _core.Slot | None) -> None:
    if slot is not None:
        # A slot checks before each read, and names no sample for a key that is no number.
        slot.get({None: None}, None)


class EndOfStream(Exception):
    pass


class Stream:
    """One pass over an iterable data set, from the stream_place `start`.

    A data set that was given the state from an epoch's end may stand at the next one's start, or
    still at that end. So with `was_loaded`, a pass that has no sample at all is begun once more.
    """

    def __init__(self, loader: DataLoader[Any], start: dict[str, Any], was_loaded: bool) -> None:
        dataset: Any = loader.dataset
        self._dataset = dataset
        self._batch_size = loader.batch_size
        self._drop_last = loader.drop_last
        self._collate: Callable[[Any], Any] = loader.collate_fn
        self._has_ended: bool = start["has_ended"]
        self.batches: int = start["state_batches"]
        self._may_reopen = was_loaded and self.batches == 0
        if start["state"] is not None:
            dataset.load_state_dict(copy.deepcopy(start["state"]))
        self._samples: Iterator[Any] = iter(() if self._has_ended else self._dataset)

    def read(self, slot: _core.Slot | None = None) -> Any:
        """What collate_fn is given. Raises EndOfStream."""
        self.batches += 1
        samples: list[Any] = []
        wanted = self._batch_size or 1
        while len(samples) < wanted and not self._has_ended:
            _raise_if_stopped(slot)
            may_reopen, self._may_reopen = self._may_reopen, False
            try:
                samples.append(next(self._samples))
            except StopIteration:
                if may_reopen:
                    self._samples = iter(self._dataset)
                else:
                    self._has_ended = True
        if not samples or (self._drop_last and len(samples) < wanted):
            raise EndOfStream
        return samples[0] if self._batch_size is None else samples

    def wind_to(self, batches: int, slot: _core.Slot | None = None) -> None:
        """Makes and drops batches, for their draws too. Their errors were raised the first time."""
        while self.batches < batches:
            _raise_if_stopped(slot)
            with suppress(Exception):
                self._collate(self.read(slot))

    def snapshot(self) -> Snapshot | None:
        return take_snapshot(self._dataset, self._has_ended)
