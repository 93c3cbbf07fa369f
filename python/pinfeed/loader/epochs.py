"""A DataLoader's way through its epochs, and what it keeps between them."""

from __future__ import annotations

import copy
import os
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Literal

import torch
from torch.utils.data import IterableDataset

from pinfeed import _core
from pinfeed.loader import samplers, states
from pinfeed.loader.delivery import device_name
from pinfeed.loader.executors import Executor, InlineExecutor, WorkerExecutor
from pinfeed.loader.iterator import EpochIterator
from pinfeed.loader.native_executor import NativeExecutor, as_given
from pinfeed.loader.options import EpochOptions
from pinfeed.loader.schedules import IndexedSchedule, StreamSchedule
from pinfeed.offload.recording import Offload
from pinfeed.resume.draws import Log, private_from_start
from pinfeed.resume.generators import State, write_all
from pinfeed.resume.own_state import StateLoader
from pinfeed.resume.peek import PeekGuard
from pinfeed.resume.position import Position
from pinfeed.resume.seeding import current_salts
from pinfeed.vision.native_folder import translate
from pinfeed.vision.pillow_version import following_pillow

Native = bool | Literal["approximate"] | None
_PLAIN = EpochOptions()


def placement(device: object, pin_memory: object) -> tuple[str, bool]:
    """The device's name, and whether to pin."""
    name = device_name(device)
    if name != "cpu" and not (name.startswith("cuda") and torch.cuda.is_available()):
        raise _core.CudaError(
            f"the device is {name!r}, but PyTorch finds no such GPU. Use 'cpu' or 'auto', "
            "and see what pinfeed doctor says."
        )
    if pin_memory and not torch.cuda.is_available():
        warnings.warn("pin_memory has no effect, since there is no GPU", stacklevel=2)
    return name, bool(pin_memory) and torch.cuda.is_available()


class Epochs:
    """It is handed its loader in each call, since a cycle would keep the workers alive."""

    def __init__(
        self,
        device: object,
        native: Native,
        is_strict: bool,
        is_sharded: bool | None,
        offload: Offload = False,
        moves_only_images: bool = False,
    ) -> None:
        """With `moves_only_images`, every other field stays where PyTorch would put it."""
        self.offload, self.moves_only_images = offload, moves_only_images
        self.image_fields: dict[str, bool] = {}
        self.device, self.native = device, native
        self.is_strict, self.is_sharded = is_strict, is_sharded
        self.position = Position()
        self.states, self.peek = StateLoader(), PeekGuard()
        self.has_loaded_sampler = False
        # The data set's digests, with the epoch for which they were taken.
        self.identity: tuple[object, Mapping[str, int | None]] = None, {}
        # Of a native data set, if a state has asked for another than its own.
        self.pillow: int | None = None
        # Until the next iterator: the state as it was given, and the generators to restore.
        self.loaded: tuple[Mapping[str, Any], Mapping[str, State]] | None = None
        # The latest executor, the one that no iterator is using, and what they were made for.
        self.executor: Executor | None = None
        self.spare: Executor | None = None
        self._settings: object = None
        self._iterator: Callable[[], EpochIterator | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A shallow copy must not share the workers either."""
        own = {name: copy.copy(vars(self)[name]) for name in ("position", "states", "peek")}
        return vars(self) | own | dict.fromkeys(("executor", "spare", "_settings", "_iterator"))

    def options(self) -> tuple[object, Native, bool, bool | None, Offload, bool]:
        own = self.device, self.native, self.is_strict, self.is_sharded
        return *own, self.offload, self.moves_only_images

    def is_native(self, loader: Any) -> bool:
        return bool(self.native) or isinstance(loader.dataset, _core.Dataset)

    def iterate(self, loader: Any) -> EpochIterator:
        """What iter() does outside a trainer."""
        if self.peek.has_seen_peek() and self._has_moved_on(loader):
            self.peek.clear()
        self.peek.check()
        resumes = self.loaded is not None and self.position.is_under_way
        iterator = self.start(loader, _PLAIN)
        if resumes:
            self.peek.watch()
            iterator.on_request = self.peek.note_request
        return iterator

    def start(self, loader: Any, options: EpochOptions) -> EpochIterator:
        """The next epoch, or the rest of the one that was loaded."""
        if self.loaded is not None:
            write_all(self.loaded[1], samplers.generators_of(loader))
        if self.loaded is not None and self.position.is_under_way:
            position = self.position.copy()
            samplers.restore(loader, position.samplers)
        else:
            position = self._next_epoch(loader, options)
        if position.first_states is None and samplers.rank_of(loader)[1] > 1:
            position.first_states = current_salts()
        if options.numbered is not None:
            position.epoch, position.base_seed = options.numbered
            position.draws_seed, position.openings, position.torch_seed = False, 1, -1
        if loader.persistent_workers:
            self._close_iterator()
        kind = StreamSchedule if isinstance(loader.dataset, IterableDataset) else IndexedSchedule
        schedule = kind(loader, position, options)
        executor = self._take_executor(loader, options)
        executor.start_epoch(loader, position, schedule)
        self.executor = executor
        iterator = EpochIterator(loader, position, schedule, executor)
        self.position, self.loaded, self._iterator = position, None, weakref.ref(iterator)
        return iterator

    def save(self, loader: Any, position: Position | None = None) -> dict[str, Any]:
        self.peek.clear()
        if self.loaded is not None:
            return copy.deepcopy(dict(self.loaded[0]))
        return states.save(loader, (position or self.position).copy()).to_dict()

    def load(self, loader: Any, state: Mapping[str, Any], options: EpochOptions = _PLAIN) -> None:
        saved = states.check(loader, state, options)
        self.close()
        self.peek.clear()
        self.has_loaded_sampler = any("state" in each for each in saved.position.samplers.values())
        self.pillow = saved.setup.get("pillow") or 12
        self.position, self.loaded = saved.position, (state, saved.generators)

    def close(self) -> None:
        self._close_iterator()
        self.executor = self.spare = None

    def _has_moved_on(self, loader: Any) -> bool:
        """Whether the epoch is whole, was left where the last was, or set_epoch() names a later."""
        last = None if self._iterator is None else self._iterator()
        if last is not None and last.has_delivered_all():
            return True
        position, now = self.position, samplers.save(loader)
        return position.batches == position.left_at or any(
            now.get(name, {}).get("epoch", -1) > own["epoch"]
            for name, own in position.samplers.items()
            if "epoch" in own
        )

    def _close_iterator(self) -> None:
        if self._iterator is not None and (iterator := self._iterator()) is not None:
            iterator.close()
        self._iterator = None

    def _take_executor(self, loader: Any, options: EpochOptions) -> Executor:
        kind: Any = WorkerExecutor if loader.num_workers > 0 else InlineExecutor
        arguments: tuple[Any, ...] = placement(self.device, loader.pin_memory)
        if self.is_native(loader):
            # Again for each epoch, since a training script may change its transform in between.
            given = as_given(loader)
            source = given.dataset if isinstance(given.dataset, _core.Dataset) else translate(given)
            rows = given.batch_size // (options.share.ranks if options.share.split_batches else 1)
            kind, arguments = NativeExecutor, (*arguments, source, rows)
        settings = (
            os.getpid(),
            loader.num_workers,
            loader.prefetch_factor,
            loader.timeout,
            arguments,
        )
        spare = self.spare if self.spare is self.executor and settings == self._settings else None
        self.executor, self.spare, self._settings = None, None, settings
        if spare is None and self.pillow and isinstance(loader.dataset, _core.Dataset):
            arguments = (*arguments[:2], following_pillow(loader.dataset, self.pillow), rows)
        return spare or kind(loader, *arguments)

    def _next_epoch(self, loader: Any, options: EpochOptions) -> Position:
        position = self.position.copy()
        if position.is_under_way:
            position.finish(loader.persistent_workers, was_left=True)
        position.is_under_way = True
        position.draws_seed = not loader.persistent_workers or position.base_seed < 0
        position.openings = 2 if position.draws_seed and loader.num_workers > 0 else 1
        position.draws = Log(private_from_start(options.seeds or {}))
        position.samplers = samplers.save(loader)
        return position
