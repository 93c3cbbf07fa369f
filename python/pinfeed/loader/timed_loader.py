"""A copy of a DataLoader, as the core's bench and tune drive it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from torch.utils.data import BatchSampler, IterableDataset

from pinfeed import _core
from pinfeed.loader.copies import copy_of, left_unchanged
from pinfeed.loader.data_loader import DataLoader
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.epochs import placement
from pinfeed.loader.executors import BATCHES_ON_DEVICE

END = object()
# An epoch with fewer batches is repeated, or the start of its workers would be all that is timed.
_LONG_EPOCH_BATCHES = 1024


@contextmanager
def subject_of(
    loader: DataLoader[Any], step: Callable[[Any], object] | None, repeats: bool
) -> Iterator[dict[str, Any]]:
    device, pins = placement(loader._pinfeed.device, loader.pin_memory)
    is_native = loader._pinfeed.is_native(loader)
    with left_unchanged(loader):
        yield {
            "audience": "native_data_loader" if is_native else "python_dataset",
            "settings": {
                "batch_size": loader.batch_size or getattr(loader.batch_sampler, "batch_size", 1),
                "num_workers": loader.num_workers,
                "pin_memory": pins or device != "cpu",
                "prefetch_batches": loader.prefetch_factor or 2,
                "device": device,
            },
            "stream": TorchDelivery(device, pins).stream(),
            "make": partial(TimedLoader, loader, step, repeats),
        }


class _Repeated:
    def __init__(self, keys: Any, length: int) -> None:
        self._keys = keys
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return islice(chain.from_iterable(self._keys for _ in range(self._length)), self._length)


def _lengthen(loader: DataLoader[Any]) -> None:
    if isinstance(loader.dataset, IterableDataset):
        return
    with suppress(TypeError):
        if not 0 < len(loader) < _LONG_EPOCH_BATCHES:
            return
        # PyTorch refuses to set these.
        if type(batches := loader.batch_sampler) is BatchSampler:
            keys = _Repeated(batches.sampler, _LONG_EPOCH_BATCHES * batches.batch_size)
            vars(loader)["batch_sampler"] = BatchSampler(keys, batches.batch_size, False)
        else:
            name = "sampler" if batches is None else "batch_sampler"
            vars(loader)[name] = _Repeated(getattr(loader, name), _LONG_EPOCH_BATCHES)


class TimedLoader:
    def __init__(
        self,
        original: DataLoader[Any],
        step: Callable[[Any], object] | None,
        repeats: bool,
        workers: int | str,
    ) -> None:
        count = workers if isinstance(workers, int) else _core.automatic_worker_count()
        loader = copy_of(original, count)
        if repeats:
            _lengthen(loader)
        self._loader = loader
        self._step = step
        self._is_native = loader._pinfeed.is_native(loader)
        self._batches: Iterator[Any] = iter(())
        self._batch: Any = END
        self._is_first = True
        self._rows = 0

    def start_epoch(self, number: int) -> None:
        self._batches = iter(())
        self._batches, self._is_first = iter(self._loader), True

    def next(self) -> bool:
        self._batch = END
        # The step alone is timed on an epoch's first batch.
        before = self._loader.stats().get("samples", 0) if self._is_first else 0
        self._batch = next(self._batches, END)
        if self._is_first:
            self._is_first, self._rows = False, int(self._loader.stats()["samples"] - before)
        return self._batch is not END

    def has_step(self) -> bool:
        return self._step is not None

    def step(self) -> None:
        if self._step is not None:
            # A step may pop from its batch, and gets the same one many times.
            is_mutable = isinstance(self._batch, dict | list)
            self._step(copy.copy(self._batch) if is_mutable else self._batch)

    def samples_in_hand(self) -> int:
        return self._rows

    def close(self) -> None:
        self._loader.close()

    def stats(self) -> dict[str, float]:
        stats = _core.empty_stats() | self._loader.stats()
        if "fetch_seconds" in stats:
            stats["decode_seconds"] = stats["fetch_seconds"] - stats["read_seconds"]
            stats["transform_seconds"] = stats["collate_seconds"]
        return stats

    def workers(self) -> int:
        return self._loader.num_workers

    def batches_in_epoch(self) -> int:
        with suppress(TypeError):
            return len(self._loader)
        return 0

    def lookahead(self) -> int:
        if (ahead := self._loader.prefetch_factor) is None:
            return 0
        return int(
            2 * (ahead + 1) if self._is_native else ahead * self.workers() + BATCHES_ON_DEVICE
        )

    def has_one_worker_a_batch(self) -> bool:
        return not self._is_native
