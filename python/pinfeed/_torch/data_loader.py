"""The replacement for torch.utils.data.DataLoader."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from typing import Any, TypeVar

import torch
import torch.utils.data as torch_data

from pinfeed import _core
from pinfeed._torch import order
from pinfeed._torch.generators import global_part
from pinfeed._torch.native_pass import NativePass
from pinfeed._torch.passes import InlineMapPass, InlineStreamPass, Pass
from pinfeed._torch.progress import Progress, SavedState, moved_on, stream_place
from pinfeed._torch.reading import take_snapshot
from pinfeed._torch.resources import Resources
from pinfeed._torch.ring_passes import RingMapPass, RingStreamPass
from pinfeed._torch.translation import check_native_arguments, translate

_Sample = TypeVar("_Sample", covariant=True)


class _CurrentEpoch:
    """The number of the epoch that is under way, or else of the next one."""

    # No property, which would keep a subclass from having an attribute of this name.
    def __get__(self, loader: DataLoader[Any] | None, owner: type | None = None) -> int:
        return self if loader is None else loader._epoch_number()  # type: ignore[return-value]


class DataLoader(torch_data.DataLoader[_Sample]):
    """torch.utils.data.DataLoader, on pinfeed's workers and ring.

    `device` delivers every tensor of a batch there, copied ahead of time on a side stream.
    `native=True` reads a torchvision ImageFolder without Python, and raises ValueError if that
    would change a byte. `native=False` only turns off the hint that it could.
    """

    current_epoch = _CurrentEpoch()

    _has_hinted = False
    _latest_pass: Callable[[], Pass | None]

    def __init__(
        self,
        dataset: torch_data.Dataset[_Sample] | _core.Dataset,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: str | int | torch.device | None = None,
        native: bool | None = None,
    ) -> None:
        self._resources = Resources(device)
        self._latest_pass = lambda: None
        self.__progress = Progress()
        self.__loaded: SavedState | None = None
        super().__init__(
            dataset,  # type: ignore[arg-type]
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        self.__native = native
        self._check_arguments()
        if native and not isinstance(dataset, _core.Dataset):
            translate(self)
        elif native is None:
            self._hint_at_native_path()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._check_arguments()
        if self.persistent_workers and (previous := self._latest_pass()) is not None:
            previous.close()
        loaded = self.__loaded
        if loaded is not None and loaded.progress.is_under_way:
            progress = copy.deepcopy(loaded.progress)
            batches = self._resume(loaded, progress)
        else:
            if loaded is not None:
                order.generators_of(self).restore(self._generators_after(loaded))
            progress = self._next_epoch()
            batches = self._pass_type()(self, progress, self._resources)
            batches.begin()
        self.__progress, self.__loaded = progress, None
        self._latest_pass = weakref.ref(batches)
        return batches

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, for torch.save or JSON."""
        if self.__loaded is not None:
            return self.__loaded.to_dict()
        progress = copy.copy(self.__progress)
        if not progress.is_under_way:
            progress.samplers = order.save_samplers(self)
            if self._pass_type() is InlineStreamPass:
                progress.streams = [moved_on(stream_place(), 0, take_snapshot(self.dataset))]
        names, states = progress.drawn_from(), order.generators_of(self).save()
        drawn = {name: state for name, state in states.items() if name in names}
        return SavedState(progress, self._setup(progress), drawn, order.rank_of(self)).to_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iter() go on from there. Raises pinfeed.Error for another's state."""
        loaded = SavedState.from_dict(state)
        loaded.check_setup(self._setup(loaded.progress))
        if not all(map(order.generators_of(self).knows, loaded.progress.drawn_from())):
            raise _core.Error("this state is from a loader with a generator. Give this one too.")
        order.restore_samplers(self, loaded.progress.samplers)
        self.close()
        progress = copy.deepcopy(loaded.progress)
        if self.num_workers == 0 and progress.has_stream_states():
            self._resources.has_loaded_dataset = True
            if not progress.is_under_way:
                # Now, so that it does not undo a set_epoch() before the next iter().
                self.dataset.load_state_dict(progress.streams[0]["state"])  # type: ignore[attr-defined]
        if not progress.is_under_way and not (self.num_workers and progress.has_stream_states()):
            progress.streams = []
        self.__progress, self.__loaded = progress, loaded

    def stats(self) -> dict[str, float]:
        """What the workers have done so far, such as `wait_fraction`. Empty without any."""
        return {} if self._resources.core is None else self._resources.core.stats()

    def worker_pids(self) -> list[int]:
        return [] if self._resources.core is None else self._resources.core.worker_pids()

    def close(self) -> None:
        """Ends the workers and frees the ring. The next iter() starts new ones."""
        if (batches := self._latest_pass()) is not None:
            batches.close()
        self._resources.end_workers()
        self._latest_pass = lambda: None

    def __getstate__(self) -> dict[str, Any]:
        # A shallow copy of the loader must not share the workers either.
        own = {"_resources": copy.copy(self._resources)}
        return {name: value for name, value in vars(self).items() if name != "_latest_pass"} | own

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._latest_pass = lambda: None

    def _epoch_number(self) -> int:
        return self.__progress.epoch

    def _generators_after(self, loaded: SavedState) -> dict[str, str]:
        """Another rank's global generators would give every rank the same dropout."""
        if loaded.rank == order.rank_of(self):
            return loaded.generators
        return loaded.generators | global_part(order.generators_of(self).save())

    def _resume(self, loaded: SavedState, progress: Progress) -> Pass:
        # The other generators are where replaying the epoch's start leaves them.
        states = global_part(self._generators_after(loaded))
        order.restore_samplers(self, progress.samplers)
        try:
            batches = self._pass_type()(self, progress, self._resources)
            batches.begin()
        finally:
            order.generators_of(self).restore(states)
        return batches

    def _is_stream(self) -> bool:
        return isinstance(self.dataset, torch_data.IterableDataset)

    def _pass_type(self) -> type[Pass]:
        if self.__native or isinstance(self.dataset, _core.Dataset):
            return NativePass
        if self.num_workers == 0:
            return InlineStreamPass if self._is_stream() else InlineMapPass
        return RingStreamPass if self._is_stream() else RingMapPass

    def _next_epoch(self) -> Progress:
        last = self.__progress
        draws_seed = not self.persistent_workers or last.base_seed < 0
        return Progress(
            epoch=last.epoch + (1 if last.is_under_way else 0),
            is_under_way=True,
            base_seed=last.base_seed,
            draws_seed=draws_seed,
            openings=2 if draws_seed and self.num_workers > 0 else 1,
            samplers=order.save_samplers(self),
            streams=[] if last.is_under_way else list(last.streams),
        )

    def _setup(self, progress: Progress) -> dict[str, Any]:
        setup: dict[str, Any] = {"kind": "iterable" if self._is_stream() else "map-style"}
        if not self._is_stream():
            setup["size"] = len(self.dataset) if isinstance(self.dataset, Sized) else None
            setup["sampler"] = type(order.samplers_of(self)["sampler"]).__name__
        if progress.is_under_way and order.distributed_sampler(self) is None:
            setup["batch_size"] = self.batch_size
        if self._is_stream() and (progress.is_under_way or progress.has_stream_states()):
            setup["num_workers"] = self.num_workers
        if (sampler := order.distributed_sampler(self)) is not None:
            setup["sampler's seed"] = sampler.seed if sampler.shuffle else None
        return setup

    def _check_arguments(self) -> None:
        context = self.multiprocessing_context
        if context is not None and context.get_start_method() != "fork":
            raise ValueError(
                f"multiprocessing_context is {context.get_start_method()!r}, but pinfeed's workers "
                "are always forked. Leave it out."
            )
        if self.pin_memory_device not in ("", "cuda"):
            raise ValueError(
                f"pin_memory_device is {self.pin_memory_device!r}, but memory is pinned for the "
                "current GPU. Leave it out, and use device= or torch.cuda.set_device."
            )
        if self.timeout > 0 and self.num_workers == 0:
            raise ValueError("timeout needs num_workers > 0.")
        if self.prefetch_factor == 0:
            raise ValueError("prefetch_factor is 0. It must be at least 1.")
        if isinstance(self.dataset, torch_data.IterDataPipe | torch_data.MapDataPipe):
            raise TypeError("a DataPipe needs PyTorch's own loader to shard and shuffle it.")
        if isinstance(self.dataset, _core.Dataset):
            check_native_arguments(self)

    def _hint_at_native_path(self) -> None:
        if DataLoader._has_hinted:
            return
        # A hint is never worth an error.
        with suppress(Exception):
            translate(self)
            DataLoader._has_hinted = True
            _core.log(
                "this ImageFolder and its transforms have a native form, which is several times "
                "as fast. Pass native=True to use it, or native=False "
                "to hide this hint."
            )
