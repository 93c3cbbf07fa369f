"""Counts what a stream and its iterators keep in lists, which its state_dict() may well leave out.

A shuffle buffer shows in the very next batches. A bucket of rare lengths may not show for long, so
a resume also compares this count.
"""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Iterator
from types import FrameType, GeneratorType
from typing import Any

from torch.utils.data import IterableDataset

_FOLLOWED = {GeneratorType, FrameType, map, filter, enumerate}
_BUFFERS = {list, deque}
_MOST_BUCKETS = 256


def count_held(iterator: object) -> int:
    count, seen, found = 0, set(), [iterator]
    while found:
        part: Any = found.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        for value in _kept_by(part):
            if type(value) in _BUFFERS:
                count += len(value) + _in_buckets(value)
            elif isinstance(value, dict):
                # A frame's globals are no buffer.
                count += 0 if "__name__" in value else _in_buckets(value.values())
            else:
                # A map keeps its iterators in a tuple.
                found += value if type(value) is tuple and type(part) is map else [value]
    return count


def _kept_by(part: object) -> list[Any]:
    if type(part) in _FOLLOWED:
        return gc.get_referents(part)
    is_stream = isinstance(part, (IterableDataset, Iterator))
    return list(getattr(part, "__dict__", {}).values()) if is_stream else []


def _in_buckets(buckets: Any) -> int:
    if len(buckets) > _MOST_BUCKETS:
        return 0
    return sum(len(bucket) for bucket in buckets if type(bucket) in _BUFFERS)
