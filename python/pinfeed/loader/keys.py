"""A batch's keys on their way to a worker."""

from __future__ import annotations

import io
import pickle
from typing import Any

import torch


class _KeyPickler(pickle.Pickler):
    """A sampler's tensor is a view, and pickle would send all the indices behind it."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is torch.Tensor and value.layout is torch.strided:
            return _as_tensor, (value.tolist(), value.dtype, tuple(value.shape))
        return NotImplemented


def _as_tensor(numbers: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.tensor(numbers, dtype=dtype, device="cpu").view(shape)


class _Rows:
    """Tensors of one shape and type, which travel as one."""

    def __init__(self, rows: list[torch.Tensor]) -> None:
        self._rows = rows

    def __reduce__(self) -> Any:
        return list, (torch.stack(self._rows),)


def pickle_keys(order: Any) -> bytes:
    """`order` is a named tuple with the field `keys`."""
    keys = order.keys
    if type(keys) is list and keys and type(first := keys[0]) is torch.Tensor:
        kind = torch.Tensor, first.dtype, 0
        if all(
            type(key) is torch.Tensor and (type(key), key.dtype, key.ndim) == kind for key in keys
        ):
            order = order._replace(keys=_Rows(keys))
    buffer = io.BytesIO()
    _KeyPickler(buffer, pickle.HIGHEST_PROTOCOL).dump(order)
    return buffer.getvalue()
