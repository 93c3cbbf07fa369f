"""The NumPy calls that keep an array lazy."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import asanyarray, empty

from pinfeed.offload import layouts, numpy_face
from pinfeed.offload.lazy_arrays import require, split_index, write
from pinfeed.offload.numpy_face import arrays, is_lazy, strict_floats

# Their results are exact, or rounded correctly, and so do not depend on an element's position.
_EXACT = """add subtract multiply true_divide negative positive absolute fabs square sqrt reciprocal
    rint floor ceil trunc floor_divide remainder equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor
    invert left_shift right_shift isnan isfinite isinf"""
_PASSING = """shape ndim size result_type can_cast iscomplexobj isrealobj may_share_memory
    shares_memory transpose moveaxis swapaxes rollaxis expand_dims squeeze atleast_1d atleast_2d
    atleast_3d broadcast_to flip fliplr flipud rot90 reshape ravel split array_split hsplit vsplit
    dsplit unstack stack hstack vstack dstack append clip round around repeat tile astype"""
_BASIC_INDICES = (slice, int, np.integer, type(None), type(...))
_MOST_LISTED = 16

_get_item = np.ndarray.__getitem__


def _writable_view(array: Any) -> layouts.View:
    require(array.flags.writeable)
    return arrays.lazy_view(array)


def _operand(value: Any) -> Any:
    return asanyarray(value) if isinstance(value, list | tuple) else value


def _ufunc(ufunc: Any, is_ordering: bool, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    require(kwargs.keys() <= {"dtype"})
    operands = [_operand(value) for value in args]
    with strict_floats():
        if out is None:
            return arrays.elementwise(partial(ufunc, **kwargs), operands, is_ordering)
        (array,) = out

        def call(*tables: Any) -> Any:
            return ufunc(*tables, out=empty(max(map(np.size, tables)), array.dtype), **kwargs)

        arrays.elementwise_into(_writable_view(array), array.dtype, call, operands, is_ordering)
    return array


def _is_basic(index: Any) -> bool:
    for item in index if type(index) is tuple else (index,):
        if not isinstance(item, _BASIC_INDICES) or type(item) is bool:
            return False
    return True


def _get(array: Any, index: Any) -> Any:
    if _is_basic(index):
        is_element = array.ndim <= (len(index) if type(index) is tuple else 1)
        items = index if type(index) is tuple else (index,)
        require(not is_element or not all(isinstance(i, int | np.integer) for i in items))
        return _get_item(array, index)
    if is_lazy(index) and not is_lazy(array):
        require(array.ndim == 1 and index.dtype.kind in "iu")
        return arrays.elementwise(partial(_get_item, np.ndarray.view(array, np.ndarray)), [index])
    slices, axis, numbers = split_index(index, array.ndim)
    part = _get_item(array, slices)
    ghost = arrays.ghost(part, arrays.view(part))
    return arrays.taken(
        part, axis, numbers, ghost[(slice(None),) * axis + ([0, 0][: len(numbers)],)]
    )


def _as_elements(value: Any, dtype: Any) -> Any:
    """What an assignment makes of a number or a list."""
    if isinstance(value, np.ndarray):
        return value
    require(isinstance(value, int | float | np.generic | list | tuple))
    elements = empty(np.shape(value), dtype)
    elements[...] = value
    return elements


def _set(array: Any, index: Any, value: Any) -> None:
    value = _as_elements(value, array.dtype)
    if _is_basic(index):
        part = _get(array, index)
        return arrays.assign(_writable_view(part), part.dtype, value)
    if not is_lazy(index):
        return _set_listed(array, index, value)
    # A mask over the first axes, and a value for each channel at most.
    require(index.dtype == bool and index.shape == array.shape[: index.ndim])
    require(value.ndim <= array.ndim - index.ndim)
    mask = _get_item(index, (...,) + (None,) * (array.ndim - index.ndim))
    operands = [mask, arrays.cast(value, array.dtype), array]
    arrays.elementwise_into(_writable_view(array), array.dtype, np.where, operands)


def _set_listed(array: Any, index: Any, value: Any) -> None:
    """One value for some channels, rows or columns."""
    slices, axis, numbers = split_index(index, array.ndim)
    part = _writable_view(_get_item(array, slices))
    require(value.ndim == 0 and not is_lazy(value) and len(numbers) <= _MOST_LISTED)
    # All are checked before the first is written.
    for number in [range(part.shape[axis])[number] for number in numbers]:
        arrays.assign(part.along(axis, number, 1), array.dtype, value)


def _fill(array: Any, value: Any) -> None:
    element = empty((), array.dtype)
    element.fill(value)
    arrays.assign(_writable_view(array), array.dtype, element)


def _copy_to(to: Any, source: Any) -> None:
    require(source.dtype == to.dtype)
    _set(to, ..., source)


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    def record(array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return arrays.converted(array, lambda ghost: function(ghost, *args, **kwargs))

    return record


def _filled_like(function: Callable[..., Any], array: Any, /, *args: Any, **kwargs: Any) -> Any:
    view = arrays.lazy_view(array)
    require("shape" not in kwargs and len(args) < 3)
    require(function is not np.full_like or np.ndim((*args, kwargs.get("fill_value", 0))[0]) == 0)
    like = function(arrays.ghost(array, view), *args, **kwargs)
    return arrays.full(like.reshape(-1)[:1], view.shape, arrays.strides_as(like, view.shape))


def _reshape(array: Any, *shape: Any, order: str = "C") -> Any:
    require(order == "C" and is_lazy(array))
    if not array.flags.c_contiguous:
        sizes = np.broadcast_to(False, array.shape).reshape(*shape).shape
        if not layouts.reshapes_in_place(arrays.view(array), sizes):
            array = arrays.copy(array)
    return np.ndarray.reshape(array, *shape)


def _ravel(array: Any, order: str = "C") -> Any:
    return _reshape(array if array.flags.c_contiguous else arrays.copy(array), -1, order=order)


def _round(array: Any, decimals: int = 0, out: Any = None) -> Any:
    require(decimals == 0 and array.dtype.kind == "f")
    return _ufunc(np.rint, False, array, out=None if out is None else (out,))


def _repeat(array: Any, repeats: int, axis: int) -> Any:
    counts = [1] * array.ndim
    counts[axis] = operator.index(repeats)
    return arrays.repeated(array, counts, is_interleaved=True)


def _concatenate(parts: Any, axis: int = 0, out: Any = None, **kwargs: Any) -> Any:
    require(out is None and kwargs.get("dtype") is None)
    return arrays.joined(list(parts), axis, partial(np.concatenate, axis=axis, **kwargs))


def _roll(array: Any, shift: int, axis: int) -> Any:
    view, axis = arrays.lazy_view(array), layouts.checked_axis(axis, array.ndim)
    size = view.shape[axis]
    moved, result = operator.index(shift) % size, np.empty_like(array)
    for to, source, count in ((moved, 0, size - moved), (0, size - moved, moved)):
        write(arrays.view(result).along(axis, to, count), view.along(axis, source, count))
    return result


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    return arrays.elementwise(np.where, [_operand(x) for x in (condition, chosen, other)])


def _take(table: Any, indices: Any, axis: int | None = None) -> Any:
    if is_lazy(table):
        numbers = asanyarray(indices).tolist()
        require(axis is not None and all(type(number) is int for number in numbers))
        ghost = arrays.ghost(table, arrays.view(table))
        like = ghost.take([0, 0][: len(numbers)], axis)
        return arrays.taken(table, layouts.checked_axis(axis or 0, table.ndim), numbers, like)
    require(table.ndim == 1 and axis in (None, 0, -1) and indices.dtype.kind in "iu")
    return numpy_face.elementwise(numpy_face.make_real(table, "numpy.take").take, indices)


def _pad(array: Any, pad_width: Any, mode: str = "constant", **kwargs: Any) -> Any:
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    require(widths.dtype.kind == "i")
    ghost = arrays.ghost(array, arrays.view(array))
    like = np.pad(ghost, np.minimum(widths, 1), mode, **kwargs)  # type: ignore[call-overload]
    if mode in ("edge", "reflect", "symmetric") and not kwargs:
        return arrays.padded(array, widths.tolist(), mode, like)
    require(mode == "constant")
    values = np.broadcast_to(kwargs.get("constant_values", 0), widths.shape)
    known: dict[bytes, Any] = {}
    sides = [[_as_elements(value, array.dtype) for value in pair] for pair in values]
    border = [[known.setdefault(value.tobytes(), value) for value in pair] for pair in sides]
    return arrays.padded(array, widths.tolist(), border, like)


def install() -> None:
    class Finder(np.ndarray[Any, Any]):
        def __array_ufunc__(self, ufunc: Any, *_: Any, **__: Any) -> Any:  # type: ignore[override,unused-ignore]
            return ufunc

    # It has no public name.
    clip: Any = Finder(1).clip(0, 1)
    for ufunc in (getattr(np, name) for name in _EXACT.split()):
        numpy_face.UFUNCS[ufunc] = partial(_ufunc, ufunc, False)
    for ufunc in (np.minimum, np.maximum, clip):
        numpy_face.UFUNCS[ufunc] = partial(_ufunc, ufunc, True)
    numpy_face.PASSING.update(getattr(np, name) for name in _PASSING.split() if hasattr(np, name))
    numpy_face.METHODS.update(
        {name: _converting(getattr(np.ndarray, name)) for name in ("astype", "copy", "__copy__")},
        __deepcopy__=_converting(np.ndarray.__deepcopy__),
        __getitem__=_get,
        __setitem__=_set,
        fill=_fill,
        flatten=lambda array: _reshape(arrays.copy(array), -1),
        ravel=_ravel,
        repeat=_repeat,
        reshape=_reshape,
        round=_round,
        take=_take,
    )
    for function in (np.empty_like, np.zeros_like, np.ones_like, np.full_like):
        numpy_face.FUNCTIONS[function] = partial(_filled_like, function)
    numpy_face.FUNCTIONS.update(
        {
            np.concatenate: _concatenate,
            np.copy: _converting(np.copy),
            np.copyto: _copy_to,
            np.pad: _pad,
            np.roll: _roll,
            np.take: _take,
            np.where: _where,
        }
    )
