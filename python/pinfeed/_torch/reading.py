"""Samples out of a Python data set, in a worker or in the caller's process."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torch.utils.data import DataLoader

from pinfeed import _core
from pinfeed._torch.order import has_state


def read_samples(loader: DataLoader[Any], keys: Any, slot: _core.Slot | None = None) -> Any:
    """What collate_fn is given. A slot is told which sample is being read."""
    dataset = loader.dataset
    if loader.batch_sampler is None:
        return dataset[keys] if slot is None else slot.get(dataset, keys)
    if read_batch := getattr(dataset, "__getitems__", None):
        return read_batch(keys)
    return [dataset[key] for key in keys] if slot is None else slot.get_all(dataset, keys)


def count_rows(loader: DataLoader[Any], samples: Any) -> int:
    """For the statistics."""
    return len(samples) if loader.batch_sampler is not None and isinstance(samples, list) else 1


class EndOfStream(Exception):
    pass


class Stream:
    """One pass over an iterable data set, from `start`: a number of batches and the state there."""

    def __init__(self, loader: DataLoader[Any], start: dict[str, Any]) -> None:
        dataset: Any = loader.dataset
        self._dataset = dataset
        self._batch_size = loader.batch_size
        self._drop_last = loader.drop_last
        self._collate: Callable[[Any], Any] = loader.collate_fn
        self._has_ended = False
        self._has_state = has_state(self._dataset)
        self.batches = 0
        if start["state"] is not None:
            dataset.load_state_dict(copy.deepcopy(start["state"]))
            self.batches = start["batches"]
        self._samples: Iterator[Any] = iter(self._dataset)

    def read(self) -> Any:
        """What collate_fn is given. Raises EndOfStream."""
        self.batches += 1
        samples: list[Any] = []
        wanted = self._batch_size or 1
        while len(samples) < wanted and not self._has_ended:
            try:
                samples.append(next(self._samples))
            except StopIteration:
                self._has_ended = True
        if not samples or (self._drop_last and len(samples) < wanted):
            raise EndOfStream
        return samples[0] if self._batch_size is None else samples

    def wind_to(self, batches: int) -> None:
        """Makes and drops batches, for their draws too. Their errors were raised the first time."""
        while self.batches < batches:
            with suppress(Exception):
                self._collate(self.read())

    def state(self) -> Any:
        return self._dataset.state_dict() if self._has_state else None
