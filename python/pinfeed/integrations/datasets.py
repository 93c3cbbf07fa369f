"""What a loader must know of the streams of Hugging Face's datasets."""

from __future__ import annotations

import sys
from typing import Any

from pinfeed import _versions
from pinfeed.integrations.wrappers import is_a


def is_stream(value: object) -> bool:
    return is_a(value, "datasets.iterable_dataset", "IterableDataset")


def starts_of(parts: list[Any]) -> list[tuple[Any, object]]:
    """Each stream, with the state from which it starts an epoch."""
    if streams := list(filter(is_stream, parts)):
        _versions.require(sys.modules["datasets"], "3.0", "Resuming a Hugging Face stream")
    return [(stream, stream._starting_state_dict) for stream in streams]


def splits_by_rank(stream: Any) -> bool:
    return stream._distributed is not None


def order_of(dataset: Any) -> Any:
    """The rows that select(), shuffle() or train_test_split() has chosen, or None."""
    is_table = is_a(dataset, "datasets.arrow_dataset", "Dataset")
    indices = dataset._indices if is_table else None
    return None if indices is None else indices.column(0).to_numpy()
