"""Where two lists of batches differ, whatever devices they are on."""

from __future__ import annotations

import math
import pickle
from collections import deque
from collections.abc import Iterator, Mapping
from types import MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np
import torch


class Difference(NamedTuple):
    # As it would be written after the batch's name.
    place: str
    text: str
    largest: float = math.inf


def differences(plain: list[Any], ours: list[Any]) -> list[Difference]:
    if len(plain) != len(ours):
        return [Difference("", f"there are {len(ours)} batches, not {len(plain)}")]
    return [each for pair in zip(plain, ours, strict=True) for each in _compare(*pair, "", set())]


def _parts(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, list | tuple | deque):
        return {f"[{number}]": part for number, part in enumerate(value)}
    if hasattr(value, "__array_interface__") and not isinstance(value, np.generic):
        return {"": np.asarray(value)}
    parts = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name, member in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(member) is MemberDescriptorType and hasattr(value, name):
                parts[name] = getattr(value, name)
    return {f".{name}": part for name, part in parts.items()} or None


def _compare(plain: Any, ours: Any, place: str, seen: set[int]) -> Iterator[Difference]:
    if type(plain) is not type(ours):
        yield Difference(place, f"it is a {type(ours).__name__}, not a {type(plain).__name__}")
    elif isinstance(plain, torch.Tensor) and plain.is_nested:
        yield from _compare(plain.unbind(), ours.unbind(), place, seen)
    elif isinstance(plain, torch.Tensor | np.ndarray):
        yield from _compare_arrays(plain, ours, place)
    elif plain is ours or id(plain) in seen:
        return
    elif (parts := _parts(plain)) is None:
        # They have come through pickle, and == would tell a NaN from itself.
        if pickle.dumps(plain) != pickle.dumps(ours) and plain != ours:
            yield Difference(place, f"it is {ours!r:.60}, not {plain!r:.60}")
    elif parts.keys() != (our_parts := _parts(ours) or {}).keys():
        yield Difference(place, "it has other parts")
    else:
        for name, part in parts.items():
            yield from _compare(part, our_parts[name], place + name, seen | {id(plain)})


def _compare_arrays(plain: Any, ours: Any, place: str) -> Iterator[Difference]:
    kinds = [f"{each.dtype} of {tuple(each.shape)}" for each in (plain, ours)]
    if kinds[0] != kinds[1]:
        yield Difference(place, f"it is {kinds[1]}, not {kinds[0]}")
    elif isinstance(plain, np.ndarray) and plain.dtype.kind not in "biuf":
        yield from _compare(plain.tolist(), ours.tolist(), place, set())
    elif not torch.equal(_flat(plain).view(torch.uint8), _flat(ours).view(torch.uint8)):
        distance = (_flat(plain).double() - _flat(ours).double()).abs()
        largest = float(distance.max())
        yield Difference(
            place, f"it differs by {distance.mean():.2g} on average, {largest:.2g} at most", largest
        )


def _flat(array: Any) -> torch.Tensor:
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")).reshape(-1))
    dense = array.detach().as_subclass(torch.Tensor).to_dense()
    # A tensor of one element is contiguous at any stride, and then has no view as bytes.
    return dense.cpu().reshape(-1).clone(memory_format=torch.contiguous_format)  # type: ignore[no-any-return]
