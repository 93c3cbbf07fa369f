"""What a trainer decides about an epoch of a DataLoader."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Share(NamedTuple):
    """How ranks that all see the same batches divide them. The last two are Accelerate's."""

    rank: int = 0
    ranks: int = 1
    split_batches: bool = False
    even_batches: bool = True


class EpochOptions(NamedTuple):
    # By generator. The epoch then draws from private states, and not from the caller's.
    seeds: Mapping[str, int] | None = None
    # The epoch's number and base seed, if these are not to be counted and drawn.
    numbered: tuple[int, int] | None = None
    # Batches of a map-style data set to pass over.
    skip: int = 0
    # Whether all ranks go through the same batches, and how they divide them.
    is_shared: bool = False
    share: Share = Share()
    # That of the rank which saved the state, if it is of version 2.
    saved_share: Share | None = None
    # For evaluation: leaves out the samples with which a DistributedSampler evens the ranks.
    drops_padding: bool = False
