"""Deals batches out to ranks that all see the same ones. One batch for each rank is a turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice
from typing import Any

from pinfeed.loader.options import Share

# As a number of padding rows: the whole batch, however many it has.
WHOLE_BATCH = 1 << 62


def batch_size_of(loader: Any) -> int | None:
    size: int | None = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    return size


def drops_last(loader: Any) -> bool:
    return bool(loader.drop_last or getattr(loader.batch_sampler, "drop_last", False))


def count_turns(batches: int, share: Share, drop_last: bool) -> int:
    if share.split_batches:
        return batches
    if drop_last:
        return batches // share.ranks
    return len(range(0 if share.even_batches else share.rank, batches, share.ranks))


def deal_keys(
    batches: Iterator[Any], share: Share, loader: Any, first: list[Any]
) -> Iterator[tuple[Any, Sequence[Any], int]]:
    """This rank's keys, all batches of the turn, and this rank's padding, as Accelerate deals them.

    `first` collects the epoch's first batches, whose keys fill up the last turn.
    """
    size, per_turn = batch_size_of(loader), 1 if share.split_batches else share.ranks
    while turn := list(islice(batches, per_turn)):
        first += turn[: share.ranks - len(first)]
        is_short = size is not None and len(turn[-1]) < size
        if len(turn) == share.ranks and not is_short:
            yield turn[share.rank], turn, 0
        elif drops_last(loader) and (is_short or len(turn) < per_turn):
            return
        elif size is None:
            if share.rank < len(turn):
                yield turn[share.rank], turn, 0
            elif share.even_batches:
                yield first[(share.rank - len(turn)) % len(first)], turn, WHOLE_BATCH
        else:
            rows = size * per_turn // share.ranks
            real = list(chain.from_iterable(turn))
            filler = cycle(chain.from_iterable(first)) if share.even_batches else ()
            start = share.rank * rows
            if keys := list(islice(chain(real, filler), start, start + rows)):
                had = len(real[start : start + rows])
                yield keys, turn, len(keys) - had if had else WHOLE_BATCH
