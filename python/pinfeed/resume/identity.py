"""What tells one data set from another of the same size, without reading a sample."""

from __future__ import annotations

import os
from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset, TensorDataset

from pinfeed import _core
from pinfeed.integrations import datasets
from pinfeed.resume.digest import digest

_COMPARED_ROWS = 64
_COMPARED_NAMES = 1024
# Few, since they may be requests to a server.
_NATIVE_READS = 16


def identity_of(dataset: Any, minds_order: bool, path: str = "data") -> dict[str, int | None]:
    """Digests, by the part that they are of. Between epochs, the samples may come in any order."""
    if isinstance(dataset, _core.Dataset):
        content = _core.content_fingerprint(dataset, _NATIVE_READS)
        return {path: _core.fingerprint(dataset), f"{path}'s content": content or None}
    if isinstance(dataset, ConcatDataset):
        parts = [
            identity_of(d, minds_order, f"{path}[{n}]") for n, d in enumerate(dataset.datasets)
        ]
        return {path: digest(dataset.cumulative_sizes)} | dict(p for d in parts for p in d.items())
    inner = {}
    if isinstance(dataset, Subset):
        inner = identity_of(dataset.dataset, True, f"{path}.dataset")
    indices = dataset.indices if isinstance(dataset, Subset) else datasets.order_of(dataset)
    if indices is not None:
        numbers = np.asarray(indices)
        numbers = numbers.astype(np.int64) if numbers.dtype.kind in "iu" else numbers
        return inner | {f"{path}.indices": digest(numbers if minds_order else np.sort(numbers))}
    if not minds_order:
        return {}
    if isinstance(dataset, TensorDataset):
        return {path: digest([_spread(each, _COMPARED_ROWS) for each in dataset.tensors])}
    if type(dataset) in (list, tuple, range, np.ndarray, torch.Tensor):
        return {path: digest(_spread(dataset, _COMPARED_ROWS))}
    return {
        f"{path}.{name}": digest([_name_of(each) for each in _spread(value, _COMPARED_NAMES)])
        for name, value in getattr(dataset, "__dict__", {}).items()
        if type(value) in (list, tuple) and value and _name_of(value[0]) is not None
        if isinstance(dataset, Sized) and len(value) == len(dataset)
    }


def _spread(rows: Any, count: int) -> Any:
    some = rows[:: len(rows) // count + 1]
    return list(some) if isinstance(some, range) else some


def _name_of(item: Any) -> str | None:
    """Without its folder, since the data may have moved. ImageFolder pairs it with a label."""
    item = item[0] if isinstance(item, list | tuple) and item else item
    return os.path.basename(item) if isinstance(item, str | os.PathLike) else None
