"""A number that tells a stream's batch from its others. States hold it, so it never changes."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch

from pinfeed.vision.handle import Handle

# It is taken of every batch, so it looks only at a spread of each part.
_MOST_NUMBERS = 512
_MOST_ITEMS = 16
_DEEPEST = 6


def digest(batch: object) -> int:
    """0 if nothing in it can be read."""
    checksum = 0
    for piece in _pieces(batch, _DEEPEST):
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _stride(size: int) -> int:
    """Odd, so that it seldom stays in one column."""
    return size // _MOST_NUMBERS | 1


def _pieces(value: Any, depth: int) -> Iterator[bytes]:
    if type(value) is Handle:
        value = value._marks()
    if isinstance(value, torch.Tensor) and _is_readable(value):
        value = _as_array(value)
    if isinstance(value, np.ndarray | np.generic):
        numbers = value.flat[:: _stride(value.size)]
        yield repr(value.shape).encode()
        if not numbers.dtype.hasobject:
            yield numbers.tobytes()
            return
        value = numbers.tolist()
    if isinstance(value, str):
        yield value[:: _stride(len(value))].encode(errors="replace")
    elif isinstance(value, bytes | bytearray):
        yield bytes(value[:: _stride(len(value))])
    elif isinstance(value, int | float):
        yield repr(value).encode()
    elif depth > 0:
        for part in _parts(value):
            yield from _pieces(part, depth - 1)


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value[:: len(value) // _MOST_ITEMS + 1]
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    # Keys may come in the order of a set, which differs between processes.
    return [fields[key] for key in sorted(islice(fields, _MOST_NUMBERS), key=str)]


def _is_readable(tensor: torch.Tensor) -> bool:
    """Reading another subclass could run any code."""
    kind = type(tensor)
    is_plain = kind is torch.Tensor or kind.__module__.startswith("torchvision.")
    is_special = not is_plain or tensor.is_nested or tensor.is_quantized
    return not is_special and tensor.is_cpu and tensor.layout is torch.strided


def _as_array(tensor: torch.Tensor) -> Any:
    try:
        return tensor.numpy(force=True)
    except TypeError:
        # NumPy lacks bfloat16 and the smaller floats.
        numbers = tensor.detach().reshape(-1)[:: _stride(tensor.numel())]
        return numbers.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
