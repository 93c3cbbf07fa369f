"""Where a loader finds the Lightning trainers that may be running it. It imports neither."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from pinfeed import _ranks
from pinfeed.resume.strictness import doubt

# The key under which a checkpoint's loader state has what Lightning's loop was doing.
NOTE = "lightning"
# In a state that counts a batch on which Lightning had not trained yet.
AHEAD = "is_ahead_of_lightning"
# Each trainer's callback.
callbacks: weakref.WeakSet[Any] = weakref.WeakSet()


def iterate(loader: Any) -> Iterator[Any] | None:
    """None unless a running trainer has this loader."""
    for callback in list(callbacks) if callbacks else ():
        if (batches := callback.iterate(loader)) is not None:
            return batches  # type: ignore[no-any-return]
    return None


def ranks_of(trainer: Any) -> tuple[int, int]:
    """This rank, and the number of ranks, among those that divide the data."""
    sizes = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
    return sizes["rank"], sizes["num_replicas"]


def share_of(loader: Any) -> tuple[int, int] | None:
    """That of the running trainer which has this loader, if any has."""
    return next((ranks_of(each._trainer) for each in list(callbacks) if each.has(loader)), None)


def will_load(loader: Any, state: object) -> bool:
    """Whether the state is from a checkpoint, which the trainer's callback has and will load."""
    is_noted = isinstance(state, Mapping) and NOTE in state
    return is_noted and any(callback.trains_on(loader) for callback in callbacks)


def state_inside(entry: object) -> dict[str, Any] | None:
    """A loader's state, around which a subclass or a wrapper may have put entries of its own."""
    if not isinstance(entry, dict):
        return None
    if str(entry.get("format")).startswith("pinfeed"):
        return entry
    return next(filter(None, map(state_inside, entry.values())), None)


def state_of_rank(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Rank 0's, unless it holds those of all other ranks."""
    others = state.get(NOTE, {}).get("other_ranks", [])
    rank, ranks = _ranks.of_process_group() or (0, 1)
    return others[rank - 1] if rank > 0 and len(others) == ranks - 1 else state


def own_part(state: Mapping[str, Any], is_strict: bool = True) -> Mapping[str, Any]:
    """What a loader is to load of a state that may be from a checkpoint."""
    if isinstance(state, Mapping) and AHEAD in state:
        cause = "Lightning had read ahead through a wrapper around this loader when it saved"
        doubt(is_strict, cause, "Give Lightning the loader itself, or give the wrapper a __len__.")
    if not isinstance(state, Mapping) or NOTE not in state:
        return state
    return {name: value for name, value in state_of_rank(state).items() if name != NOTE}


def will_start_group() -> bool:
    """Whether this is a rank that Lightning has launched, to which it gives no RANK."""
    is_imported = "lightning" in sys.modules or "pytorch_lightning" in sys.modules
    return is_imported and "NODE_RANK" in os.environ and "RANK" not in os.environ
