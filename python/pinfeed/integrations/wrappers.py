"""Finds the streams of other libraries inside the wrappers that people put around them."""

from __future__ import annotations

import sys
from typing import Any

from torch.utils.data import IterableDataset

_LONGEST_OTHER_CONTAINER = 64
_MOST_PARTS = 20_000
_LEAVES = {int, float, bool, str, bytes, type(None)}


def is_a(value: object, module: str, name: str) -> bool:
    """Without importing the module."""
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def parts_of(dataset: object, depth: int = 8) -> list[Any]:
    """The data set and what its attributes lead to, each once, and nearest first."""
    found, level = {id(dataset): dataset}, [dataset]
    for _ in range(depth):
        children = (child for part in level for child in _children(part))
        new = {id(each): each for each in children if id(each) not in found}
        if not new or len(found) + len(new) > _MOST_PARTS:
            break
        found |= new
        level = list(new.values())
    return list(found.values())


def _children(value: Any) -> list[Any]:
    kind = type(value)
    if issubclass(kind, list | tuple | dict):
        items = value.values() if issubclass(kind, dict) else value
        holds_streams = isinstance(next(iter(items), None), IterableDataset)
        if len(items) > _LONGEST_OTHER_CONTAINER and not holds_streams:
            return []
    elif issubclass(kind, type | type(sys)) or not kind.__dictoffset__:
        return []
    else:
        items = vars(value).values()
    return [item for item in items if type(item) not in _LEAVES]
