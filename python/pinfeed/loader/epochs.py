"""A DataLoader's way through its epochs: each new pass, and the state to save and load."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Mapping, Sized
from typing import Any, Literal

from torch.utils.data import DataLoader, IterableDataset

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.loader import order
from pinfeed.loader.native_pass import NativePass
from pinfeed.loader.passes import InlineMapPass, InlineStreamPass, Pass
from pinfeed.loader.resources import Resources
from pinfeed.loader.ring_passes import RingMapPass, RingStreamPass
from pinfeed.resume.generators import global_part
from pinfeed.resume.own_state import holds_position, take_snapshot
from pinfeed.resume.place import Place
from pinfeed.resume.progress import Progress, SavedState, refuse_failed_snapshot


def is_stream(loader: DataLoader[Any]) -> bool:
    return isinstance(loader.dataset, IterableDataset)


Native = bool | Literal["approximate"] | None


class Epochs:
    """It is handed its loader in each call, since a cycle would keep the workers alive."""

    def __init__(self, device: object, native: Native) -> None:
        self.native = native
        self.resources = Resources(device)
        self.progress = Progress()
        self.loaded: SavedState | None = None
        self._latest_pass: Callable[[], Pass | None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        # A shallow copy must not share the workers either.
        own = {"resources": copy.copy(self.resources), "progress": self.progress.copy()}
        return vars(self) | own | {"_latest_pass": None}

    def start(self, loader: DataLoader[Any]) -> Pass:
        """The next epoch, or the rest of the one that was loaded."""
        loaded = self.loaded
        if loaded is None:
            return self.begin(loader, self._next_epoch(loader))
        generators = self._generators_after(loader, loaded)
        order.generators_of(loader).restore(generators)
        if not loaded.progress.is_under_way:
            return self.begin(loader, self._next_epoch(loader))
        order.restore_samplers(loader, loaded.progress.samplers)
        try:
            return self.begin(loader, copy.deepcopy(self.progress))
        finally:
            # The other generators are where replaying the epoch's start leaves them.
            order.generators_of(loader).restore(global_part(generators))

    def start_numbered(self, loader: DataLoader[Any], epoch: int, seed: int, skip: int) -> Pass:
        """An epoch whose draws follow from these numbers alone, after `skip` batches."""
        progress = self._next_epoch(loader)
        progress.epoch, progress.base_seed = epoch, seed
        progress.draws_seed, progress.openings = False, 1
        return self.begin(loader, progress, skip)

    def begin(self, loader: DataLoader[Any], progress: Progress, skip: int = 0) -> Pass:
        if loader.persistent_workers:
            self._close_pass()
        self.resources.history.clear()
        batches = self.pass_type(loader)(loader, progress, self.resources)
        batches.skip_keys(skip)
        batches.begin()
        self.progress, self.loaded = progress, None
        self._latest_pass = weakref.ref(batches)
        return batches

    def save(
        self, loader: DataLoader[Any], held_back: int = 0, ends_epoch: bool = False
    ) -> dict[str, Any]:
        """The last `held_back` batches count as not delivered, since a trainer has read ahead."""
        if self.loaded is not None:
            return self.loaded.to_dict()
        progress = self.progress.copy()
        if held := list(self.resources.history)[-held_back:] if held_back > 0 else []:
            progress = held[0][0].copy()
            draws = [dict(generators) for _, generators in held if generators is not None]
            progress.upcoming_draws = draws + self.progress.upcoming_draws
        if ends_epoch and progress.is_under_way:
            progress.finish(loader.persistent_workers)
        if not progress.is_under_way:
            progress.samplers = order.save_samplers(loader)
        is_inline_stream = self.pass_type(loader) is InlineStreamPass
        if not (is_inline_stream and progress.is_under_way):
            snapshot = take_snapshot(loader.dataset)
            progress.dataset = snapshot.state()
            # With workers, this copy of the data set may never have been opened.
            if is_inline_stream:
                refuse_failed_snapshot(snapshot.failure)
            elif snapshot.failure is not None and not is_stream(loader):
                logger.warning("the data set's own state is not saved: %s", snapshot.failure)
        states = order.generators_of(loader).save()
        # Nobody knows yet what a sampler will draw from, and a stream may draw at any time.
        has_drawn = progress.base_seed >= 0 and (is_stream(loader) or "first" in progress.draws)
        names = progress.drawn_from() if has_drawn and not is_inline_stream else states
        drawn = {name: state for name, state in states.items() if name in names}
        setup = _setup(loader, progress)
        return SavedState(progress, setup, drawn, order.rank_of(loader)).to_dict()

    def load(self, loader: DataLoader[Any], state: Mapping[str, Any]) -> None:
        loaded = SavedState.from_dict(state)
        progress = copy.deepcopy(loaded.progress)
        loaded.check_setup(_setup(loader, progress))
        names = {*progress.drawn_from(), *loaded.generators}
        if not all(map(order.generators_of(loader).knows, names)):
            raise _core.Error("this state is from a loader with a generator. Give this one too.")
        self.close()
        if is_stream(loader) and loaded.version > 1 and loaded.rank != order.rank_of(loader):
            progress.dataset, progress.upcoming_draws = None, []
            progress.streams = [Place(place.batches) for place in progress.streams]
        if loader.num_workers == 0 and not progress.is_under_way and progress.streams:
            progress.dataset, progress.streams = progress.streams[0].origin, []
        if not progress.is_under_way and len(progress.streams) != loader.num_workers:
            progress.streams = []
        if len(progress.workers) != loader.num_workers and any(progress.workers):
            logger.warning(
                "this resume is not exact: each of %d workers had a state of its data set, and "
                "there are now %d. Resume with the same num_workers.",
                len(progress.workers),
                loader.num_workers,
            )
            progress.workers = []
        # Now, so that it does not undo a set_epoch() before the next iter().
        self.resources.states.load_between_passes(loader.dataset, progress.dataset)
        order.restore_samplers(loader, progress.samplers)
        self.resources.has_loaded_sampler = any("state" in s for s in progress.samplers.values())
        progress.dataset = None
        self.progress, self.loaded = progress, loaded

    def close(self) -> None:
        self._close_pass()
        self.resources.end_workers()

    def pass_type(self, loader: DataLoader[Any]) -> type[Pass]:
        if self.native or isinstance(loader.dataset, _core.Dataset):
            return NativePass
        if loader.num_workers == 0:
            return InlineStreamPass if is_stream(loader) else InlineMapPass
        return RingStreamPass if is_stream(loader) else RingMapPass

    def _close_pass(self) -> None:
        if self._latest_pass is not None and (batches := self._latest_pass()) is not None:
            batches.close()
        self._latest_pass = None

    def _generators_after(self, loader: DataLoader[Any], loaded: SavedState) -> dict[str, str]:
        """Another rank's global generators would give every rank the same dropout."""
        if loaded.rank == order.rank_of(loader):
            return loaded.generators
        return loaded.generators | global_part(order.generators_of(loader).save())

    def _next_epoch(self, loader: DataLoader[Any]) -> Progress:
        last = self.progress.copy()
        if last.is_under_way:
            last.finish(loader.persistent_workers)
        draws_seed = not loader.persistent_workers or last.base_seed < 0
        return Progress(
            epoch=last.epoch,
            is_under_way=True,
            base_seed=last.base_seed,
            draws_seed=draws_seed,
            openings=2 if draws_seed and loader.num_workers > 0 else 1,
            samplers=order.save_samplers(loader),
            streams=last.streams,
            workers=last.workers,
        )


def _setup(loader: DataLoader[Any], progress: Progress) -> dict[str, Any]:
    setup: dict[str, Any] = {"kind": "iterable" if is_stream(loader) else "map-style"}
    if not is_stream(loader):
        setup["size"] = len(loader.dataset) if isinstance(loader.dataset, Sized) else None
        setup["sampler"] = type(order.samplers_of(loader)["sampler"]).__name__
    if progress.is_under_way and order.distributed_sampler(loader) is None:
        setup["batch_size"] = loader.batch_size
    has_states = any(holds_position(place.origin) for place in progress.streams)
    if is_stream(loader) and (progress.is_under_way or has_states):
        setup["num_workers"] = int(loader.num_workers)
    if (sampler := order.distributed_sampler(loader)) is not None:
        setup["sampler's seed"] = sampler.seed if sampler.shuffle else None
    return setup
