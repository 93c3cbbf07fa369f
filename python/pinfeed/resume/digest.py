"""A number that stands for all of a value's content. States hold it, so it never changes."""

from __future__ import annotations

import marshal
import types
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch

from pinfeed import _core
from pinfeed.vision.handle import Handle

_PLAIN = {int, float, bool, complex, str, bytes, type(None)}
# Later versions write a value differently if it is referred to elsewhere.
_MARSHAL_VERSION = 2
_STRIDED = torch.strided

# Of an array or a tensor: any plain value, and the part whose content counts, or None.
Excerpt = Callable[[Any], tuple[object, Any]]
_excerpt: ContextVar[Excerpt | None] = ContextVar("excerpt", default=None)


def digest(value: object, seed: int = 0, excerpt: Excerpt | None = None) -> int | None:
    """None if a part of it cannot be read."""
    token = _excerpt.set(excerpt)
    try:
        return _core.hash_bytes(marshal.dumps(_plain(value), _MARSHAL_VERSION), seed)
    # A value's own code runs here, and a cycle ends in RecursionError.
    except Exception:
        return None
    finally:
        _excerpt.reset(token)


def _as_bytes(value: object) -> bytes:
    return marshal.dumps(_plain(value), _MARSHAL_VERSION)


def _plain(value: Any) -> Any:
    """Numbers, texts and lists that are the same in every process."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if (excerpt := _excerpt.get()) is not None and _is_strided(value):
        description, part = excerpt(value)
        return [description, digest(part)]
    if kind is torch.Tensor and value.is_cpu and not value.is_nested and value.layout is _STRIDED:
        return _plain_dense(value.contiguous())
    if isinstance(value, (list, tuple)):
        return list(value) if _PLAIN.issuperset(map(type, value)) else list(map(_plain, value))
    if isinstance(value, torch.Tensor):
        return _plain_tensor(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        array = np.ascontiguousarray(value)
        return [array.shape, array.dtype.str, _core.hash_memory(array.ctypes.data, array.nbytes)]
    # The order of a set, and so of a dict that was filled from one, differs between processes.
    if isinstance(value, Mapping):
        return [(_plain(key), _plain(value[key])) for key in sorted(value, key=_as_bytes)]
    if isinstance(value, set | frozenset):
        return sorted(map(_as_bytes, value))
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    is_function = isinstance(value, types.FunctionType) and value.__closure__ is None
    return value.__qualname__ if is_function or isinstance(value, type) else _plain_object(value)


def _is_strided(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        return type(value) is not Handle and not value.is_nested and value.layout is _STRIDED
    return isinstance(value, np.ndarray) and not value.dtype.hasobject


def _plain_tensor(tensor: torch.Tensor) -> Any:
    if type(tensor) is Handle:
        return _plain(tensor._marks() if tensor._pixels is None else tensor._pixels)
    if tensor.is_nested:
        return _plain(tensor.unbind())
    if tensor.layout is not torch.strided:
        sparse = tensor.to_sparse_coo().coalesce()
        return _plain((sparse.indices(), sparse.values()))
    return _plain_dense(tensor.cpu().contiguous())


def _plain_dense(tensor: torch.Tensor) -> Any:
    address, size_bytes = tensor.data_ptr(), tensor.nbytes
    if size_bytes and not address:
        raise TypeError("this tensor has no memory of its own")
    return [*tensor.shape, _core.hash_memory(address, size_bytes)]


def _plain_object(value: Any) -> Any:
    """What pickle would store of it."""
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    _, arguments, *rest = reduced
    state, items, pairs = (*rest, None, None, None)[:3]
    if state is None and items is None and pairs is None and arguments == (type(value),):
        raise TypeError("nothing tells this object from the others of its class")
    return _plain((arguments, state, list(items or ()), list(pairs or ())))
