"""The state that a data set and its iterator keep of their own, by torchdata's protocol."""

from __future__ import annotations

import copy
import inspect
import pickle
import random
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import IterableDataset

from pinfeed.integrations import datasets, webdataset
from pinfeed.integrations.wrappers import parts_of
from pinfeed.resume.generators import TorchGenerator

# The keys "dataset", "iterator", "generators" and COUNTERS, each only if there is such a state.
OwnState = dict[str, Any]
# These mean the same on every rank.
COUNTERS = {"stages", "epochs"}


class Snapshot(NamedTuple):
    """A pickled OwnState, or why there is none."""

    pickled: bytes | None = None
    failure: str | None = None

    def state(self) -> OwnState | None:
        return None if self.pickled is None else pickle.loads(self.pickled)


def snapshot_of(state: OwnState | None) -> Snapshot:
    return Snapshot(pickle.dumps(state) if state else None)


@lru_cache(256)
def _needs_arguments(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    return False


def has_state(owner: Any) -> bool:
    """LitData's and MosaicML's state_dict() are for their own loaders, and take arguments."""
    save = getattr(owner, "state_dict", None)
    if not callable(save) or not callable(getattr(owner, "load_state_dict", None)):
        return False
    # A module's state_dict() holds weights.
    if isinstance(owner, torch.nn.Module) and not hasattr(owner, "__iter__"):
        return False
    return not (inspect.ismethod(save) and _needs_arguments(save.__func__))


def holds_position(state: OwnState | None) -> bool:
    return state is not None and ("dataset" in state or "iterator" in state)


def take_snapshot(dataset: Any, iterator: Any = None, parts: list[Any] | None = None) -> Snapshot:
    """Never raises. With a stream's parts it is whole, and adds what state_dict() seldom holds."""
    try:
        state = {
            name: part
            for name, owner in (("dataset", dataset), ("iterator", iterator))
            if (name == "dataset" or owner is not dataset) and has_state(owner)
            if (part := owner.state_dict()) is not None
        }
        if parts is not None:
            generators = [_read(each) for each in _generators_in(parts)]
            epochs = [own[name] for own, name in _epochs_in(parts)]
            stages = webdataset.save_stages(parts)
            more = {"stages": stages, "epochs": epochs, "generators": generators}
            state |= {name: part for name, part in more.items() if part}
        return snapshot_of(state)
    except Exception as error:
        return Snapshot(failure=repr(error))


def _generators_in(parts: list[Any]) -> Iterator[Any]:
    """Those that a stream keeps as its attributes."""
    kinds = random.Random, np.random.Generator, np.random.RandomState, torch.Generator
    return (part for part in parts if type(part) in kinds)


def _epochs_in(parts: list[Any]) -> list[tuple[dict[str, Any], str]]:
    """A stream may count its epochs itself, and set_epoch() does not reach persistent workers."""
    streams = (vars(part) for part in parts if isinstance(part, IterableDataset))
    return [(own, n) for own in streams for n in ("epoch", "_epoch") if type(own.get(n)) is int]


def with_later_epochs(dataset: object, state: OwnState | None) -> OwnState | None:
    """Between epochs, the program may already have made its stream for the next one."""
    now = [own[name] for own, name in _epochs_in(parts_of(dataset))]
    if state is None or len(state.get("epochs", ())) != len(now):
        return state
    return state | {"epochs": list(map(max, state["epochs"], now))} if now else state


def _read(generator: Any) -> Any:
    if isinstance(generator, torch.Generator):
        own = TorchGenerator(generator)
        return own.to_text(own.read())
    if isinstance(generator, random.Random):
        version, words, gaussian = generator.getstate()
        return [version, list(words), gaussian]
    is_legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    return torch.utils._pytree.tree_map_only(np.ndarray, np.ndarray.tolist, state)


def _write(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        own = TorchGenerator(generator)
        own.write(own.from_text(state))
    elif isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def restore_parts(dataset: object, state: OwnState) -> None:
    """What a whole snapshot adds."""
    if "generators" in state or state.keys() & COUNTERS:
        parts = parts_of(dataset)
        if len(places := _epochs_in(parts)) == len(epochs := state.get("epochs", [])):
            for (own, name), epoch in zip(places, epochs, strict=True):
                own[name] = epoch
        webdataset.restore_stages(parts, state.get("stages", []))
        generators, saved = list(_generators_in(parts)), state.get("generators", [])
        # A stream that makes its generators as it goes has other ones now, and seeds them itself.
        if len(generators) == len(saved):
            for generator, each in zip(generators, saved, strict=True):
                _write(generator, each)


class StateLoader:
    """Gives states to one process's copy of a data set, and remembers what that has left behind."""

    def __init__(self) -> None:
        # The data set's state before it was given any. None until then.
        self.untouched: Snapshot | None = None
        # Its state one batch after a jump into the middle of an epoch.
        self.after_jump: Snapshot | None = None
        self._starts: list[tuple[Any, object]] = []

    def load(self, dataset: Any, state: OwnState) -> None:
        self.release()
        self.after_jump = None
        if "dataset" in state:
            self.untouched = self.untouched or take_snapshot(dataset)
            self._starts = datasets.starts_of(parts_of(dataset))
            dataset.load_state_dict(copy.deepcopy(state["dataset"]))
        restore_parts(dataset, state)

    def load_between_epochs(self, dataset: object, state: OwnState | None) -> None:
        """Only if it differs, since many a data set starts elsewhere after any load."""
        if state is not None:
            own = snapshot_of({"dataset": state["dataset"]} if "dataset" in state else None)
            if take_snapshot(dataset) == own:
                restore_parts(dataset, state)
            else:
                self.load(dataset, state)
        self.release()

    def release(self) -> None:
        """A Hugging Face stream would start every later epoch from the state that it was given."""
        while self._starts:
            stream, start = self._starts.pop()
            stream.load_state_dict(start)
