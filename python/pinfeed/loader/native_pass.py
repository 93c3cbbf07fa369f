"""The iterator of a DataLoader that runs no Python for its samples."""

from __future__ import annotations

import copy
import json
import operator
import os
from collections import deque
from functools import partial
from typing import Any

from torch.utils.data import DataLoader

from pinfeed import _core
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.order import Order
from pinfeed.loader.passes import END, Pass
from pinfeed.loader.resources import Resources
from pinfeed.resume import seeding
from pinfeed.resume.progress import Progress
from pinfeed.vision.native_folder import NativeFolder, translate
from pinfeed.vision.python_parts import PythonParts
from pinfeed.vision.truncated import pillow_reads_truncated_files


def as_given(loader: DataLoader[Any]) -> DataLoader[Any]:
    """The loader without those of Lightning's additions that the native path can do without."""
    changes: dict[str, Any] = {}
    seeder = getattr(loader.worker_init_fn, "func", None)
    if getattr(seeder, "__name__", "") == "pl_worker_init_function":
        changes["worker_init_fn"] = None
    batches: Any = loader.batch_sampler
    if type(batches).__name__ == "_IndexBatchSamplerWrapper":
        changes |= {"batch_size": batches.batch_size, "sampler": batches.sampler}
    if changes:
        loader = copy.copy(loader)
        vars(loader).update(changes)
    return loader


class NativePass(Pass):
    """The order is the Python sampler's, read to its end when the epoch starts."""

    def __init__(self, loader: DataLoader[Any], progress: Progress, resources: Resources) -> None:
        super().__init__(loader, progress, resources)
        self._core: _core.Loader | None = None
        dataset: object = loader.dataset
        # Again for each epoch, since a training script may change its transform in between.
        self._source = (
            dataset if isinstance(dataset, _core.Dataset) else translate(as_given(loader))
        )
        self._batch_size = as_given(loader).batch_size or 1
        self._order = Order(loader, progress, resources.has_loaded_sampler)
        self._batches: deque[Any] | None = None
        self._ticket: int | None = None

    def skip_keys(self, batches: int) -> None:
        self._order.skip(batches)

    def begin(self) -> None:
        loader, source = self._loader, self._source
        device, pins = self._resources.placement(loader.pin_memory)
        self._delivery = TorchDelivery(device, pins)
        self._python: PythonParts | None = None
        if isinstance(source, NativeFolder):
            self._python = PythonParts(source, self._progress, self._delivery.device, pins)
        settings = {
            "batch_size": self._batch_size,
            "num_workers": loader.num_workers,
            "pin_memory": pins or None,
            "device": device,
            # The workers share each batch, and the caller holds one.
            "prefetch_batches": (loader.prefetch_factor or 2) + 1,
            "timeout": loader.timeout,
            "world_size": 1,
            **self._delivery.settings,
        }
        self._key = (os.getpid(), settings, source)
        spare = self._resources.take_spare(self._key)
        if spare is None:
            sampler = _core.given_order()
            dataset = source.build() if isinstance(source, NativeFolder) else source
            _core.give_order(sampler, [0])
            spare = _core.Loader(dataset, settings, sampler), sampler
        self._core, self._sampler = spare
        self._resources.core = self._core
        if loader.num_workers > 0:
            self._seek()

    def _next_batch(self) -> Any:
        if self._ticket is None:
            self._seek()
        if not self._batches:
            return END
        assert self._core is not None and self._ticket is not None
        keys = self._batches[0]
        try:
            fields = self._core.next(self._ticket, self._delivery.stream())
        except _core.SampleError as error:
            self._ticket = None
            self._note_batch = partial(self._order.note_delivered, self._batches.popleft())
            if self._python is None or not pillow_reads_truncated_files():
                raise
            return self._python.load_with_pillow(self._loader.dataset, keys, error)
        self._note_batch = partial(self._order.note_delivered, self._batches.popleft())
        batch = {field.name: self._delivery.convert(field) for field in fields or ()}
        if self._python is None:
            return batch
        return [batch["image"], self._python.targets(keys, batch["label"])]

    def _has_delivered_all(self) -> bool:
        return self._order.is_all_delivered()

    def _seek(self) -> None:
        """Starts the native loader at the first batch that has not been delivered."""
        assert self._core is not None
        if self._batches is None:
            self._batches = deque(self._order)
        progress, size = self._progress, len(self._loader.dataset)  # type: ignore[arg-type]
        indices = [_checked(key, size) for keys in self._batches for key in keys]
        if not indices:
            return
        # Native draws follow the epoch's number and the position, so the seed goes into the number.
        rank = seeding.plain_key(getattr(self._loader.sampler, "rank", 0))
        seed = seeding.derive(progress.base_seed, progress.seed_epoch(), rank)
        epoch = int.from_bytes(seed[:6], "big")
        position = progress.batches * self._batch_size
        _core.give_order(self._sampler, [0] * position + indices)
        place = {"epoch": epoch, "position": position, "global_batch_size": self._batch_size}
        self._core.load_state(json.dumps(json.loads(self._core.state()) | place))
        self._ticket = self._core.begin(epoch)

    def _release(self) -> None:
        if self._core is not None:
            self._resources.keep_spare(self._key, (self._core, self._sampler))
            self._core = None


def _checked(key: Any, size: int) -> int:
    index = operator.index(key)
    if not -size <= index < size:
        raise IndexError(f"the sampler gave the index {index}, but there are {size} samples")
    return index % size
