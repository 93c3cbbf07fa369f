"""Where a DataLoader is, which is what its state_dict holds."""

from __future__ import annotations

import copy
import dataclasses
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pinfeed import _core

_FORMAT = "pinfeed.DataLoader"
_VERSION = 1


class Snapshot(NamedTuple):
    """An iterable data set's pickled state_dict(), or why there is none."""

    pickled: bytes | None = None
    has_ended: bool = False
    failure: str | None = None


def stream_place(state: Any = None, batches: int = 0, has_ended: bool = False) -> dict[str, Any]:
    """Where one copy of an iterable data set is. `state` may be from before the last batches."""
    return {"batches": batches, "state": state, "state_batches": batches, "has_ended": has_ended}


def moved_on(place: dict[str, Any], batches: int, snapshot: Snapshot | None) -> dict[str, Any]:
    """The place `batches` further on. Without a snapshot, a resume reads them again."""
    batches += place["batches"]
    if snapshot is None:
        return place | {"batches": batches}
    if snapshot.pickled is None:
        return place | {"batches": batches, "failure": snapshot.failure}
    state = pickle.loads(snapshot.pickled)
    if state is None:
        return place | {"batches": batches}
    return stream_place(state, batches, snapshot.has_ended)


@dataclass
class Progress:
    epoch: int = 0
    # Between iter() and the end of its batches.
    is_under_way: bool = False
    # Delivered in this epoch, and a checksum of their keys.
    batches: int = 0
    checksum: int = 0
    # Under a DistributedSampler: the samples that all ranks together have had. Of an
    # iterable data set: those delivered.
    position: int = 0
    # PyTorch's persistent workers keep the seed of their first epoch. -1 before it is drawn.
    base_seed: int = -1
    draws_seed: bool = True
    # How often iter(sampler) was called. PyTorch does it twice when it starts workers.
    openings: int = 1
    # The generators' states before each step that drew from them, and the samplers' own.
    draws: dict[str, dict[str, str]] = field(default_factory=dict)
    samplers: dict[str, Any] = field(default_factory=dict)
    # Of an iterable data set, for each worker: its stream_place.
    streams: list[dict[str, Any]] = field(default_factory=list)
    turn: int = 0

    def drawn_from(self) -> set[str]:
        return {name for states in self.draws.values() for name in states}

    def seed_epoch(self) -> int:
        """What tells this epoch's draws from the others'. A base seed of its own does so alone."""
        return 0 if self.draws_seed else self.epoch

    def has_stream_states(self) -> bool:
        return any(place["state"] is not None for place in self.streams)

    def finish(self, keeps_streams: bool) -> None:
        """Moves to the start of the next epoch."""
        fresh = Progress(self.epoch + 1, base_seed=self.base_seed, draws=self.draws)
        if keeps_streams:
            fresh.streams = [place | stream_place(place["state"]) for place in self.streams]
        vars(self).update(vars(fresh))


@dataclass
class SavedState:
    progress: Progress
    # What must be the same when the state is loaded.
    setup: dict[str, Any]
    # Where the generators of `progress.draws` stood when it was saved.
    generators: dict[str, str]
    # The rank that saved it, which is the one whose global generators those are.
    rank: int

    def to_dict(self) -> dict[str, Any]:
        for place in self.progress.streams:
            if "failure" in place:
                raise _core.Error(
                    f"the data set's state could not be taken: {place['failure']}\n  Mend its "
                    "state_dict(), or remove it to have a resume read up to the place again."
                )
        return {"format": _FORMAT, "version": _VERSION, **dataclasses.asdict(self)}

    @staticmethod
    def from_dict(state: Mapping[str, Any]) -> SavedState:
        if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
            raise _core.Error("this is not a state_dict() of a pinfeed.DataLoader.")
        if state.get("version") != _VERSION:
            raise _core.Error(
                f"this state has the version {state.get('version')!r}, and this pinfeed reads "
                f"{_VERSION}. Upgrade pinfeed."
            )
        try:
            state = copy.deepcopy(dict(state))
            values = {name: state["progress"][name] for name in vars(Progress())}
            values["streams"] = [
                {name: place[name] for name in stream_place()} for place in values["streams"]
            ]
            setup, generators = dict(state["setup"]), dict(state["generators"])
            saved = SavedState(Progress(**values), setup, generators, int(state["rank"]))
        except (KeyError, TypeError, ValueError) as error:
            raise _core.Error(f"this state is damaged: {error!r}.") from None
        for name, default in vars(Progress()).items():
            value = values[name]
            if type(value) is not type(default) or (type(value) is int and value < min(0, default)):
                raise _core.Error(f"this state is damaged: {name} is {value!r}.")
        return saved

    def check_setup(self, setup: Mapping[str, Any]) -> None:
        for name, value in setup.items():
            if self.setup.get(name) != value:
                raise _core.Error(
                    f"this state is from another loader: its {name} was {self.setup.get(name)}, "
                    f"and this one's is {value}.\n  Resume with the same, or without the state."
                )
