"""Float tensors that are no picture through a table, which only "approximate" makes.

Each of their planes is a picture with one float in a pixel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinfeed import _core
from pinfeed._arguments import dtype_name
from pinfeed.offload import lazy_arrays, recorder, torch_face
from pinfeed.offload.layouts import Sizes, View
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.torch_face import tensors

Plane = _core.LazyPicture

# For a plane v and a constant c: the a and b of the result, a v + b.
_LINEAR: dict[str, Callable[[float], tuple[float, float]]] = {
    "add": lambda c: (1, c),
    "sub": lambda c: (1, -c),
    "rsub": lambda c: (-1, c),
    "mul": lambda c: (c, 0),
    "div": lambda c: (1 / c, 0),
}
_NEGLIGIBLE_SHARE = 1e-6
_MOST_CHANNELS = 3
_MOST_PRODUCTS = 7
_SWAPPED = {"add": "add", "mul": "mul", "sub": "rsub", "rsub": "sub"}


def single_planes(view: View) -> Iterable[View]:
    """Of the shape (1, height, width)."""
    address, itemsize, shape, strides = view
    starts = [address]
    for count, step in zip(shape[:-2], strides, strict=False):
        starts = [start + index * step * itemsize for start in starts for index in range(count)]
    layout = (1, *shape[-2:]), (0, *strides[-2:])
    return [View(start, itemsize, *layout) for start in starts]


def require_pictures(*values: Any) -> None:
    """Mere fills may be anything, such as targets, so they stay exact."""
    require(any(isinstance(x, Tensor) and _core.has_pictures_at(x.data_ptr()) for x in values))


def _has_channels_last(shape: Sizes) -> bool:
    return len(shape) > 2 and shape[-1] <= _MOST_CHANNELS < shape[-3]


def operand(value: Any, shape: Sizes) -> Any:
    """Of an elementwise call whose result has this shape: with height and width last."""
    if isinstance(value, Tensor) and _has_channels_last(shape):
        return value.broadcast_to(shape).movedim(-1, -3)
    return value


def unflattened(tensor: Tensor, *others: Any) -> Tensor | None:
    """For `clip.view(channels, -1).t()`: the clip with its channels last, if `others` fit it."""
    base = tensor._base
    if base is None or tensor.ndim != 2 or any(getattr(x, "ndim", 0) > 1 for x in others):
        return None
    is_whole = base.is_contiguous() and tensor.t().is_contiguous() and base.ndim > 2
    if not is_whole or tensor.numel() != base.numel() or tensor.shape[1] != base.shape[0]:
        return None
    return base.movedim(0, -1)


def _target(view: View) -> View:
    """The same as operand(), for the result."""
    if not _has_channels_last(view.shape):
        return view
    shape, strides = ((*x[:-3], x[-1], *x[-3:-1]) for x in (view.shape, view.strides))
    return View(view.address, view.itemsize, shape, strides)


def planes_of(tensor: Tensor) -> list[Plane]:
    """One for each index of all axes but the last two."""
    require(tensor.dtype is torch.float32 and tensor.ndim >= 2)
    planes = []
    for view in single_planes(tensors.lazy_view(tensor)):
        if (plane := _core.plane_at(view)) is None:
            raise recorder.Unknown
        planes.append(plane)
    return planes


def write_planes(to: View, dtype: torch.dtype, planes: Sequence[Plane]) -> None:
    """Raises Unknown for a type that they cannot be cast to."""
    require(dtype in (torch.float32, torch.float16, torch.bfloat16, torch.uint8))
    for view, plane in zip(single_planes(to), planes, strict=True):
        if dtype is torch.uint8:
            lazy_arrays.write_levels(view, (_core.plane_map(plane, "level", 0, 0), None))
        else:
            require(_core.assign_plane(view, plane, dtype_name(dtype)))


def write_result(to: View, dtype: torch.dtype, planes: Sequence[Plane]) -> None:
    """Of an elementwise call. It writes all planes or none, since torch may have to start again."""
    _kept, whole = tensors.new(dtype, to.shape)
    write_planes(_target(whole), dtype, planes)
    lazy_arrays.write(to, whole)


def tensor_of(
    planes: Sequence[Plane], shape: Sizes, strides: Sizes, dtype: torch.dtype = torch.float32
) -> Any:
    tensor, to = tensors.new(dtype, shape, strides)
    write_planes(to, dtype, planes)
    return tensor


def _constants(value: Any, shape: Sizes) -> list[float]:
    """One for each plane."""
    if not isinstance(value, Tensor):
        require(isinstance(value, int | float))
        return [value] * math.prod(shape[:-2])
    value = value.broadcast_to(shape)
    require(not torch_face.is_lazy(value) and value.stride()[-2:] == (0, 0))
    return value[..., 0, 0].flatten().tolist()  # type: ignore[no-any-return]


def arithmetic(kind: str, first: Any, other: Any, *, alpha: float = 1) -> list[Plane]:
    if not torch_face.is_lazy(first):
        require(alpha == 1)
        return arithmetic(_SWAPPED[kind], other, first)
    planes = planes_of(first)
    require(kind in ("add", "sub") or alpha == 1)
    if torch_face.is_lazy(other):
        require(kind in ("add", "sub"))
        share = alpha if kind == "add" else -alpha
        pairs = zip(planes, planes_of(other.broadcast_to(first.shape)), strict=True)
        return [_core.plane_sum(plane, 1, partner, share) for plane, partner in pairs]
    terms = [_LINEAR[kind](alpha * value) for value in _constants(other, tuple(first.shape))]
    require(math.isfinite(sum(map(sum, terms))))
    return [_core.plane_map(p, "linear", a, b) for p, (a, b) in zip(planes, terms, strict=True)]


def clamped(tensor: Tensor, min: float | None = None, max: float | None = None) -> list[Plane]:
    least, most = -math.inf if min is None else min, math.inf if max is None else max
    require(isinstance(least, int | float) and isinstance(most, int | float) and least <= most)
    return [_core.plane_map(plane, "clamp", least, most) for plane in planes_of(tensor)]


def convolved(plane: Plane, kernel: Any, bias: float) -> Plane:
    """Wherever the kernel fits. It is taken apart into products of a column and a row."""
    columns, shares, rows = np.linalg.svd(np.array(kernel), full_matrices=False)
    count = int((shares > shares[0] * _NEGLIGIBLE_SHARE).sum())
    require(0 < count <= _MOST_PRODUCTS)
    total, *others = (
        _core.plane_convolve(plane, (shares[i] * rows[i]).tolist(), columns[:, i].tolist())
        for i in range(count)
    )
    for other in others:
        total = _core.plane_sum(total, 1, other, 1)
    return _core.plane_map(total, "linear", 1, bias) if bias else total


def rounded(tensor: Tensor) -> list[Plane]:
    return [_core.plane_map(plane, "round", 0, 0) for plane in planes_of(tensor)]
