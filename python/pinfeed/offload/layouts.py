"""Shapes and strides of arrays and tensors. Strides count elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

Sizes = tuple[int, ...]

_remembered = lru_cache(maxsize=1024)


class View(NamedTuple):
    """An array or tensor, as the core takes it."""

    address: int
    itemsize: int
    shape: Sizes
    strides: Sizes

    def along(self, axis: int, first: int, count: int, step: int = 1) -> View:
        address, itemsize, shape, strides = self
        return View(
            address + first * strides[axis] * itemsize,
            itemsize,
            replaced(shape, axis, count),
            strides if step == 1 else replaced(strides, axis, strides[axis] * step),
        )

    def flipped(self, axis: int) -> View:
        return self.along(axis, self.shape[axis] - 1, self.shape[axis], -1)


def replaced(sizes: Sizes, axis: int, *new: int) -> Sizes:
    return (*sizes[:axis], *new, *sizes[axis + 1 :])


def checked_axis(axis: int, dimensions: int) -> int:
    return range(dimensions)[axis]


@_remembered
def c_strides(shape: Sizes) -> Sizes:
    return tuple(accumulate(shape[:0:-1], operator.mul, initial=1))[::-1][: len(shape)]


def is_c_order(view: View) -> bool:
    return view.strides == c_strides(view.shape)


@_remembered
def is_dense(shape: Sizes, strides: Sizes) -> bool:
    """Whether it has no gaps, overlaps or negative strides."""
    extent = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1 and stride != extent:
            return False
        extent *= size
    return True


def _scaled(shape: Sizes, strides: Sizes, sizes: Sequence[int]) -> Sizes:
    """The strides of a dense array that has other sizes, and the same order of axes."""
    axes = [(abs(s), new) for old, s, new in zip(shape, strides, sizes, strict=True) if old > 1]
    return tuple([math.prod([n for s, n in axes if 0 < s < abs(stride)]) for stride in strides])


@_remembered
def ghost_layout(shape: Sizes, strides: Sizes) -> tuple[Sizes, Sizes]:
    """Of a tiny array that a library treats alike when it chooses a result's strides."""
    sizes = tuple([min(size, 2) for size in shape])
    gap = 1 if is_dense(shape, strides) else 2
    scaled = zip(_scaled(shape, strides, sizes), strides, strict=True)
    return sizes, tuple([gap * small if stride else 0 for small, stride in scaled])


@_remembered
def strides_like(ghost_shape: Sizes, ghost_strides: Sizes, shape: Sizes) -> Sizes:
    """For the result whose ghost the library has made."""
    scaled = zip(_scaled(ghost_shape, ghost_strides, shape), ghost_strides, strict=True)
    return tuple([full if small else 0 for full, small in scaled])


def reshapes_in_place(view: View, shape: Sizes) -> bool:
    """Whether no axis of the new shape would span a gap."""
    ends = set(accumulate(shape[::-1], operator.mul))
    count, next_stride = 1, 0
    for size, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        if size == 1:
            continue
        if count > 1 and stride != next_stride and count not in ends:
            return False
        count, next_stride = count * size, stride * size
    return True
