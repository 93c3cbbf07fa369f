"""Makes a DataLoader's batches without Python: of a native data set, or with native=True."""

from __future__ import annotations

import copy
import math
import operator
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from torch.utils.data import default_collate

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.executors import core_settings
from pinfeed.loader.inline_delivery import InlineDelivery
from pinfeed.loader.native_loader import as_dict
from pinfeed.loader.schedules import Task
from pinfeed.loader.source import Answer
from pinfeed.resume import seeding
from pinfeed.resume.migration import first_key
from pinfeed.resume.position import Position
from pinfeed.vision.native_folder import NativeFolder


def as_given(loader: Any) -> Any:
    """The loader without those of trainers' additions that the native path can do without."""
    changes: dict[str, Any] = {}
    seeder = getattr(loader.worker_init_fn, "func", None)
    if getattr(seeder, "__name__", "") == "pl_worker_init_function":
        changes["worker_init_fn"] = None
    batches = loader.batch_sampler
    if type(batches).__name__ == "_IndexBatchSamplerWrapper":
        changes |= {"batch_size": batches.batch_size, "sampler": batches.sampler}
    if changes:
        loader = copy.copy(loader)
        vars(loader).update(changes)
    return loader


class NativeExecutor:
    """The sampler is read to its end when the epoch starts."""

    capacity = math.inf

    def __init__(
        self, loader: Any, device: str, pins: bool, source: _core.Dataset | NativeFolder, rows: int
    ) -> None:
        self._folder = source if isinstance(source, NativeFolder) else None
        self._delivery, self._own_delivery = (
            TorchDelivery(device, pins),
            InlineDelivery(device, pins),
        )
        # The workers share each batch, and the caller holds one.
        own = {"batch_size": rows, "prefetch_batches": (loader.prefetch_factor or 2) + 1}
        dataset = source.build() if isinstance(source, NativeFolder) else source
        self.core = _core.Loader(
            dataset, core_settings(loader, device, pins, self._delivery) | own, None
        )
        self._lists, self._has_warned = self.core.list_fields(), False

    def start_epoch(self, loader: Any, position: Position, schedule: Any) -> None:
        self._dataset = loader.dataset
        self._tasks: deque[Task] = deque()
        self._ticket: int | None = None
        rank = first_key(getattr(loader.sampler, "rank", 0))
        seed = seeding.derive(position.base_seed, position.seed_epoch(), rank)
        self._key = int.from_bytes(seed[:6], "big")

    def submit(self, task: Task) -> None:
        self._tasks.append(task)

    def begin(self) -> None:
        """Starts the core at the first batch that has not been delivered."""
        size = len(self._dataset)
        indices = [_checked(key, size) for task in self._tasks for key in task.order.keys]
        first = next((task.number for task in islice(self._tasks, 1)), 0)
        self._ticket = self.core.begin_order(indices, self._key, first)

    def take(self) -> Answer:
        if self._ticket is None:
            self.begin()
        try:
            made = self.core.next_batch(self._ticket or 0, self._delivery.stream())
        except _core.SampleError as error:
            self._ticket = None
            return self._answer(self._with_pillow, error)
        return self._answer(self._as_batch, made)

    def end(self, is_complete: bool) -> None:
        pass

    def stats(self) -> dict[str, float]:
        return self.core.stats()

    def _answer(self, make: Callable[[Any, Any], Any], given: object) -> Answer:
        order = self._tasks.popleft().order
        try:
            return Answer(make(order, given), len(order.keys))
        except Exception as error:
            return Answer(error=error)

    def _as_batch(self, order: Any, made: _core.Batch) -> Any:
        batch = as_dict(made, self._lists, self._delivery)
        if (folder := self._folder) is None:
            return batch
        if (transform := folder.target_transform) is None:
            return [batch["image"], batch["label"]]
        # Not from the batch's labels, which may be on a GPU that is busy.
        labels = self._collate(order, lambda key: transform(folder.samples[operator.index(key)][1]))
        return [batch["image"], labels]

    def _with_pillow(self, order: Any, error: _core.SampleError) -> Any:
        if self._folder is None or not self._folder.needs_pillow(order.keys, error):
            raise error
        batch = self._collate(order, self._dataset.__getitem__)
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "Pillow loads each batch that holds a file which pinfeed cannot decode, which is "
                "slow. The first: %s",
                error,
            )
        return batch

    def _collate(self, order: Any, make: Callable[[Any], Any]) -> Any:
        with seeding.BorrowedGenerators():
            seeding.seed_batch(order.seed, order.salts or seeding.NO_SALTS)
            return self._own_delivery.deliver(lambda: default_collate(list(map(make, order.keys))))


def _checked(key: Any, size: int) -> int:
    index = operator.index(key)
    if not -size <= index < size:
        raise IndexError(f"the sampler gave the index {index}, but there are {size} samples")
    return index % size
