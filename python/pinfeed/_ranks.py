"""torch.distributed, for modules that must not import PyTorch."""

from __future__ import annotations

import os
import sys
from typing import Any


def of_process_group() -> tuple[int, int] | None:
    """This process's rank and the number of ranks, if the default group has been started."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return None
    return distributed.get_rank(), distributed.get_world_size()


def of_job() -> tuple[int, int]:
    """The process group's, or else what the launcher's variables say."""
    if (group := of_process_group()) is not None:
        return group
    rank, ranks = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return int(rank) if rank.isdecimal() else 0, int(ranks) if ranks.isdecimal() else 1


def gather(value: object) -> list[Any]:
    """Every rank's value. All ranks must call it."""
    if (group := of_process_group()) is None:
        return [value]
    values: list[Any] = [None] * group[1]
    sys.modules["torch.distributed"].all_gather_object(values, value)
    return values
