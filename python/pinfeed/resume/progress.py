"""Where a DataLoader is, which is what its state_dict holds."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pinfeed import _core
from pinfeed.resume.own_state import OwnState
from pinfeed.resume.place import Place

_FORMAT = "pinfeed.DataLoader"
_VERSION = 2
_NEW_IN_VERSION_2 = ("dataset", "workers", "upcoming_draws")


def refuse_failed_snapshot(failure: str | None) -> None:
    if failure is not None:
        raise _core.Error(
            f"the data set's state could not be taken: {failure}\n  Mend its state_dict(), or "
            "remove it to have a resume read up to the place again."
        )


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
    # Of an iterable data set: each worker's place, and whose batch is next.
    streams: list[Place] = field(default_factory=list)
    turn: int = 0
    # The own state of the caller's copy of the data set, and of each worker's map-style one.
    dataset: OwnState | None = None
    workers: list[OwnState | None] = field(default_factory=list)
    # Of a stream without workers: the global generators before each batch that a trainer had
    # read ahead.
    upcoming_draws: list[dict[str, str]] = field(default_factory=list)

    def copy(self) -> Progress:
        """Enough to keep it, since the lists are replaced and never changed."""
        return Progress(**vars(self))

    def drawn_from(self) -> set[str]:
        return {name for states in self.draws.values() for name in states}

    def seed_epoch(self) -> int:
        """What tells this epoch's draws from the others'. A base seed of its own does so alone."""
        return 0 if self.draws_seed else self.epoch

    def finish(self, keeps_workers: bool) -> None:
        """Moves to the start of the next epoch."""
        fresh = Progress(self.epoch + 1, base_seed=self.base_seed, draws=self.draws)
        if keeps_workers:
            fresh.streams = [place.next_pass() for place in self.streams]
            fresh.workers = self.workers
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
    version: int = _VERSION

    def to_dict(self) -> dict[str, Any]:
        for place in self.progress.streams:
            refuse_failed_snapshot(place.failure)
        streams = [place.to_dict() for place in self.progress.streams]
        progress = vars(self.progress) | {"streams": streams}
        own = vars(self) | {"progress": progress, "version": _VERSION}
        return copy.deepcopy({"format": _FORMAT, **own})

    @staticmethod
    def from_dict(state: Mapping[str, Any]) -> SavedState:
        if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
            raise _core.Error("this is not a state_dict() of a pinfeed.DataLoader.")
        if (version := state.get("version")) not in (1, _VERSION):
            raise _core.Error(
                f"this state has the version {version!r}, and this pinfeed reads up to "
                f"{_VERSION}. Upgrade pinfeed."
            )
        defaults = vars(Progress())
        try:
            saved = copy.deepcopy(dict(state["progress"]))
            if version == 1:
                saved |= {name: defaults[name] for name in _NEW_IN_VERSION_2}
            values = {name: saved[name] for name in defaults}
            read_place = Place.from_version_1 if version == 1 else Place.from_dict
            values["streams"] = [read_place(place) for place in values["streams"]]
            setup, generators = dict(state["setup"]), dict(state["generators"])
            rank = int(state["rank"])
        except (KeyError, TypeError, ValueError) as error:
            raise _core.Error(f"this state is damaged: {error!r}.") from None
        for name, value in values.items():
            default = defaults[name]
            is_alike = type(value) is type(default) or (default is None and type(value) is dict)
            if not is_alike or (type(value) is int and value < min(0, default)):
                raise _core.Error(f"this state is damaged: {name} is {value!r}.")
        return SavedState(Progress(**values), setup, generators, rank, int(state["version"]))

    def check_setup(self, setup: Mapping[str, Any]) -> None:
        for name, value in setup.items():
            if self.setup.get(name) != value:
                raise _core.Error(
                    f"this state is from another loader: its {name} was {self.setup.get(name)}, "
                    f"and this one's is {value}.\n  Resume with the same, or without the state."
                )
