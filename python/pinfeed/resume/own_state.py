"""The state that a data set and its iterator keep of their own, by torchdata's protocol."""

from __future__ import annotations

import copy
import pickle
from typing import Any, NamedTuple

import torch

from pinfeed.integrations import libraries

# The keys "dataset", "iterator" and "stages", each only if there is such a state.
OwnState = dict[str, Any]


class Snapshot(NamedTuple):
    """A pickled OwnState, or why there is none."""

    pickled: bytes | None = None
    failure: str | None = None

    def state(self) -> OwnState | None:
        return None if self.pickled is None else pickle.loads(self.pickled)


def has_state(owner: object) -> bool:
    return all(callable(getattr(owner, name, None)) for name in ("state_dict", "load_state_dict"))


def holds_position(state: OwnState | None) -> bool:
    return state is not None and ("dataset" in state or "iterator" in state)


def take_snapshot(dataset: Any, iterator: Any = None) -> Snapshot:
    """Never raises, since only a caller who asks for the loader's state needs it."""
    # A module's state_dict() holds weights.
    is_model = isinstance(dataset, torch.nn.Module) and not hasattr(dataset, "__iter__")
    try:
        parts = {
            "dataset": dataset.state_dict() if has_state(dataset) and not is_model else None,
            "iterator": (
                iterator.state_dict() if iterator is not dataset and has_state(iterator) else None
            ),
            "stages": libraries.save_stages(dataset) or None,
        }
        state = {name: part for name, part in parts.items() if part is not None}
        return Snapshot(pickle.dumps(state) if state else None)
    except Exception as error:
        return Snapshot(failure=repr(error))


class StateLoader:
    """Gives states to one process's copy of a data set, and remembers what that has left behind."""

    def __init__(self) -> None:
        self.has_loaded = False
        self.before_any_load = Snapshot()
        # The state one batch after a jump into the middle of a pass.
        self.landing: Snapshot | None = None
        self._starts: list[tuple[Any, object]] = []

    def load(self, dataset: Any, state: OwnState) -> None:
        self.release()
        self.landing = None
        if "dataset" in state:
            if not self.has_loaded:
                self.has_loaded, self.before_any_load = True, take_snapshot(dataset)
            streams = libraries.hugging_face_streams(dataset)
            self._starts = [(stream, stream._starting_state_dict) for stream in streams]
            dataset.load_state_dict(copy.deepcopy(state["dataset"]))
        libraries.restore_stages(dataset, state.get("stages", []))

    def load_between_passes(self, dataset: object, state: OwnState | None) -> None:
        if state is not None and take_snapshot(dataset).pickled != pickle.dumps(state):
            self.load(dataset, state)
        self.release()

    def release(self) -> None:
        """A Hugging Face stream would start every later pass from the state that it was given."""
        while self._starts:
            stream, start = self._starts.pop()
            stream.load_state_dict(start)
