"""Brings each rank's state to rank 0 without a collective.

A signal's handler may save while other ranks are inside a collective of their own, so this goes
through the process group's key-value store, and gives up where a collective would hang.
"""

from __future__ import annotations

import pickle
from datetime import timedelta
from typing import Any

import torch.distributed

# Well within the 90 seconds that Lightning advises between Slurm's signal and the job's end.
_PATIENCE = timedelta(seconds=30)
# The store refuses values of more than 8 MiB.
_PIECE_BYTES = 4 << 20


def collect_on_rank_0(name: str, value: object) -> list[Any]:
    """On rank 0, the values of all other ranks, or none if one is missing."""
    if not torch.distributed.is_initialized():
        return []
    store = torch.distributed.distributed_c10d._get_default_store()
    if (rank := torch.distributed.get_rank()) > 0:
        pickled = pickle.dumps(value)
        starts = range(0, len(pickled), _PIECE_BYTES)
        for number, start in enumerate(starts):
            store.set(f"pinfeed/{name}/{rank}/{number}", pickled[start : start + _PIECE_BYTES])  # type: ignore[arg-type]
        store.set(f"pinfeed/{name}/{rank}", str(len(starts)))
        return []
    keys = [f"pinfeed/{name}/{rank}" for rank in range(1, torch.distributed.get_world_size())]
    try:
        store.wait(keys, _PATIENCE)
    except RuntimeError:
        return []

    def take(key: str) -> bytes:
        content = store.get(key)
        store.delete_key(key)
        return bytes(content)

    pieces = ([take(f"{key}/{number}") for number in range(int(take(key)))] for key in keys)
    return [pickle.loads(b"".join(each)) for each in pieces]
