"""Where a DataLoader is, which is what its state_dict holds."""

from __future__ import annotations

import copy
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pinfeed import _core
from pinfeed.resume.draws import Log, events_from_list, events_to_list
from pinfeed.resume.generators import State, from_texts, to_texts
from pinfeed.resume.migration import to_version_3
from pinfeed.resume.own_state import OwnState, Snapshot, snapshot_of
from pinfeed.resume.place import Place

_FORMAT = "pinfeed.DataLoader"
_VERSION = 3


@dataclass
class Position:
    """Its lists and dicts are replaced and never changed, so a shallow copy keeps it."""

    epoch: int = 0
    # Between iter() and the end of its batches.
    is_under_way: bool = False
    # Delivered on this rank in this epoch.
    batches: int = 0
    # Where ranks deal out one order, the samples of all ranks. Otherwise those of this one.
    samples: int = 0
    # Of the keys so far, and whether it is still the checksum of version 2.
    checksum: int = 0
    has_old_checksum: bool = False
    # The sampler whose order this epoch follows, if it was resumed with another.
    order: dict[str, Any] | None = None
    # PyTorch's persistent workers keep the seed of their first epoch. -1 before it is drawn.
    base_seed: int = -1
    # The seed of the generator from which that was drawn. -1 if a trainer gave it.
    torch_seed: int = -1
    draws_seed: bool = True
    has_old_seeds: bool = False
    # On several ranks: digests of the global generators before the first epoch, and the same again
    # if they are mixed into the seeds of batches.
    first_states: list[int] | None = None
    salts: list[int] | None = None
    # How often iter(sampler) was called. PyTorch does it twice when it starts workers.
    openings: int = 1
    draws: Log = field(default_factory=Log)
    # The samplers' own states, and their epochs and the data set's.
    samplers: dict[str, Any] = field(default_factory=dict)
    # The batches after which the last epoch was left. -1 if it was finished.
    left_at: int = -1
    # Of a stream: each worker's place, and whose batch is next.
    streams: list[Place] = field(default_factory=list)
    turn: int = 0
    # The own state of the caller's copy of the data set, and of each worker's map-style one.
    dataset: OwnState | None = None
    workers: list[Snapshot] = field(default_factory=list)

    def copy(self) -> Position:
        twin = object.__new__(Position)
        vars(twin).update(vars(self))
        return twin

    def seed_epoch(self) -> int:
        """What tells this epoch's draws from the others'. A base seed of its own does so alone."""
        return 0 if self.draws_seed else self.epoch

    def finish(self, keeps_workers: bool, was_left: bool = False) -> None:
        """Moves to the start of the next epoch. Other workers start from a new copy."""
        self.epoch, self.is_under_way = self.epoch + 1, False
        self.left_at = self.batches if was_left else -1
        self.batches = self.samples = self.checksum = self.turn = 0
        self.has_old_checksum, self.order = False, None
        self.streams = [Place(origin=each.newest()) for each in self.streams if keeps_workers]
        self.workers = self.workers if keeps_workers else []


@dataclass
class SavedState:
    position: Position
    # What the loader was like, in order to compare the one that resumes.
    setup: dict[str, Any]
    # Where the generators stood that the epoch draws from.
    generators: dict[str, State]

    def to_dict(self) -> dict[str, Any]:
        position = self.position
        progress = vars(position) | {
            "draws": {
                "events": events_to_list(position.draws.events),
                "steps": position.draws.steps,
            },
            "samplers": copy.deepcopy(position.samplers),
            "streams": [place.to_dict() for place in position.streams],
            "workers": [snapshot.state() for snapshot in position.workers],
        }
        own = {"progress": progress, "setup": self.setup, "generators": to_texts(self.generators)}
        return {"format": _FORMAT, "version": _VERSION, **own}

    @staticmethod
    def from_dict(state: Mapping[str, Any]) -> SavedState:
        if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
            raise _core.Error("this is not a state_dict() of a pinfeed.DataLoader.")
        if (version := state.get("version")) not in (1, 2, _VERSION):
            raise _core.Error(
                f"this state has the version {version!r}, and this pinfeed reads up to "
                f"{_VERSION}. Upgrade pinfeed."
            )
        defaults = vars(Position())
        try:
            state = copy.deepcopy(dict(state))
            state = state if version == _VERSION else to_version_3(state)
            saved = state["progress"]
            values: dict[str, Any] = {name: saved[name] for name in defaults} | {
                "draws": Log(events_from_list(saved["draws"]["events"]), saved["draws"]["steps"]),
                "streams": list(map(Place.from_dict, saved["streams"])),
                "workers": list(map(snapshot_of, saved["workers"])),
            }
            setup, generators = dict(state["setup"]), from_texts(state["generators"])
        except (KeyError, TypeError, ValueError, AttributeError, struct.error) as error:
            raise _core.Error(f"this state is damaged: {error!r}.") from None
        for name, value in values.items():
            default = defaults[name]
            is_alike = type(value) is type(default) or default is None
            if not is_alike or (type(value) is int and value < min(0, default or 0)):
                raise _core.Error(f"this state is damaged: {name} is {value!r}.")
        return SavedState(Position(**values), setup, generators)
