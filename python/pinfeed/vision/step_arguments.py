"""The arguments of steps as torchvision takes them, in the forms that the core takes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from importlib import metadata
from typing import Any, TypeVar

from pinfeed import _core
from pinfeed._arguments import as_list

_Number = TypeVar("_Number", int, float)

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


class ArgumentError(_core.Error, ValueError):
    """A step cannot work with one of its arguments."""


def plain(value: Any) -> Any:
    """Arrays and tensors as Python's numbers."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_many(value: Any) -> bool:
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def _numbers(
    name: str, value: Any, kind: Callable[[Any], _Number], counts: Sequence[int], remedy: str
) -> list[_Number]:
    try:
        numbers = [kind(part) for part in (as_list(value) if is_many(value) else [value])]
    except (TypeError, ValueError, OverflowError):
        numbers = []
    if len(numbers) not in counts or isinstance(value, str):
        raise ValueError(f"{name} is {value!r}. Give {remedy}.")
    return numbers


def lengths(size: Any, name: str = "size", order: str = "height and width") -> list[int]:
    remedy = f"one positive integer, or {order}"
    numbers = _numbers(name, size, operator.index, (1, 2), remedy)
    if min(numbers) < 0:
        raise ValueError(f"{name} is {size!r}. Give {remedy}.")
    return numbers


def sides(size: Any) -> tuple[int, int]:
    numbers = lengths(size)
    return numbers[0], numbers[-1]


def size_list(name: str, sizes: Any) -> list[tuple[int, int]]:
    try:
        pairs = [(operator.index(height), operator.index(width)) for height, width in plain(sizes)]
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be pairs of integers: height and width.") from None
    if any(abs(side) >= 1 << 31 for pair in pairs for side in pair):
        raise ValueError(f"{name} holds a side that no image can have.")
    return pairs


def filter_name(interpolation: Any) -> str:
    """Also takes torchvision's InterpolationMode and Pillow's numbers."""
    value = interpolation.value if isinstance(interpolation, Enum) else interpolation
    # On a Pillow image, torchvision's two nearest filters are the same.
    return "nearest" if value == "nearest-exact" else _PILLOW_FILTERS.get(value, str(value))


def resize_filter(interpolation: Any) -> str:
    """From 0.28 on, torchvision's Resize applies NEAREST_EXACT to masks too."""
    if getattr(interpolation, "value", interpolation) != "nearest-exact":
        return filter_name(interpolation)
    with suppress(metadata.PackageNotFoundError):
        if tuple(map(int, metadata.version("torchvision").split(".")[:2])) < (0, 28):
            return "nearest"
    return "nearest-exact"


def colour(fill: Any) -> list[int]:
    levels = _numbers("fill", 0 if fill is None else fill, int, (1, 3), "one level, or three")
    return levels * (3 // len(levels))


def borders(padding: Any) -> list[int]:
    """Left, top, right and bottom."""
    given = 0 if padding is None else padding
    numbers = _numbers("padding", given, operator.index, (1, 2, 4), "1, 2 or 4 integers")
    return numbers * (4 // len(numbers))


def bounds(name: str, value: Any) -> list[float]:
    """One number is both bounds."""
    numbers = _numbers(name, value, float, (1, 2), "one number, or the least and the most")
    return [numbers[0], numbers[-1]]


def shears(shear: Any) -> tuple[Any, Any]:
    """Along x, and along y."""
    if shear is None or not is_many(shear):
        return shear, None
    numbers = _numbers("shear", shear, float, (2, 4), "1, 2 or 4 numbers")
    return numbers[:2], numbers[2:] or None


def per_channel(name: str, value: Any) -> list[float]:
    return _numbers(name, value, float, (1, 3), "one number, or one for each channel")
