"""The torch calls that keep a tensor lazy without a kernel of their own."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinfeed import _core
from pinfeed.offload import layouts, numpy_face, torch_face
from pinfeed.offload.lazy_arrays import is_large, require, split_index, write
from pinfeed.offload.torch_face import sizes_in, tensors

_PROPERTIES = """T mT data device dtype grad grad_fn is_cpu is_cuda is_leaf is_meta is_mps is_nested
    is_quantized is_sparse itemsize layout names nbytes ndim requires_grad shape"""
_DESCRIBING = """__len__ dim dim_order element_size get_device is_complex is_conj is_contiguous
    is_floating_point is_neg is_pinned is_same_size is_shared is_signed ndimension nelement numel
    result_type size storage_offset stride new_tensor rand_like randn_like randint_like"""
_VIEWS = """as_strided atleast_1d atleast_2d atleast_3d broadcast_to chunk detach expand expand_as
    moveaxis movedim narrow permute select split split_with_sizes squeeze squeeze_ swapaxes swapdims
    t tensor_split transpose transpose_ unbind unflatten unfold unsqueeze unsqueeze_ view view_as"""
_CONVERTING = """bfloat16 bool byte char clone contiguous cpu double float half int long short to
    type_as"""
# Their results are exact, or rounded correctly, and so do not depend on an element's position.
_EXACT = """add sub subtract rsub mul multiply div divide true_divide neg negative abs absolute
    square reciprocal round floor ceil trunc eq ne lt le gt ge logical_and logical_or logical_xor
    logical_not bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift
    bitwise_right_shift where masked_fill isnan isfinite isinf"""
_OPERATORS = """add radd iadd sub rsub isub mul rmul imul truediv rtruediv itruediv div rdiv idiv
    neg abs eq ne lt le gt ge and rand iand or ror ior xor rxor ixor invert lshift ilshift rshift
    irshift"""
_ORDERING = "clamp clip clamp_min clamp_max minimum maximum relu"
_ON_INTEGERS = "floor_divide remainder __floordiv__ __rfloordiv__ __ifloordiv__ __mod__ __imod__"
_AUGMENTED = "add sub mul truediv div and or xor lshift rshift floordiv mod"
_IN_PLACE_OPERATORS = {f"__i{name}__" for name in _AUGMENTED.split()}
_BASIC_INDICES = (slice, int, np.integer, type(None), type(...))
_BORDERS = {"reflect": "reflect", "replicate": "edge"}

_get_item = Tensor.__getitem__


def functions_named(names: str, suffixes: tuple[str, ...] = ("",)) -> Iterator[tuple[str, Any]]:
    """Those that torch and Tensor have by these names."""
    for name in (stem + suffix for stem in names.split() for suffix in suffixes):
        for owner in (torch, Tensor):
            if callable(function := getattr(owner, name, None)):
                yield name, function


def writable_view(tensor: Tensor) -> layouts.View:
    require(torch.is_inference_mode_enabled() or not tensor.is_inference())
    return tensors.lazy_view(tensor)


def is_in_place(name: str) -> bool:
    return name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))


def _elementwise(name: str, function: Any, is_ordering: bool = False) -> Callable[..., Any]:
    changes_first = is_in_place(name)

    def record(*args: Any, **kwargs: Any) -> Any:
        call, operands = function, args
        if kwargs:
            require(kwargs.keys() <= {"other", "min", "max", "value"})
            operands = (*args, *kwargs.values())

            def call(*all: Any) -> Any:
                return function(*all[: len(args)], **dict(zip(kwargs, all[len(args) :])))  # noqa: B905

        # The old add(x, alpha, y) has three, and where(condition) one.
        require(is_ordering or (len(operands) == 3) == name.startswith(("where", "masked")))
        if not changes_first:
            return tensors.elementwise(call, operands, is_ordering)
        to = args[0]
        tensors.elementwise_into(writable_view(to), to.dtype, call, operands, is_ordering)
        return to

    return record


def _on_integers(record: Callable[..., Any], *args: Any) -> Any:
    require(not torch.result_type(*args).is_floating_point)
    return record(*args)


def _convert(function: Any, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    # Another tensor among the arguments only lends its type.
    if not torch_face.is_lazy(tensor):
        return function(tensor, *args, **kwargs)
    return tensors.converted(tensor, lambda ghost: function(ghost, *args, **kwargs))


def _type(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    return _convert(Tensor.type, tensor, *args, **kwargs) if args or kwargs else tensor.type()


def _without_grad(tensor: Tensor, requires_grad: bool = True) -> Any:
    require(not requires_grad)
    return tensor.requires_grad_(False)


def _as_array(function: Any, tensor: Tensor, /, **kwargs: Any) -> Any:
    require(not any(kwargs.values()) or "force" in kwargs)
    return numpy_face.labelled(function(tensor, **kwargs))


def _reshape(function: Any, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    view = tensors.lazy_view(tensor)
    if not tensor.is_contiguous():
        like = tensors.ones(tensor.dtype, view.shape, (0,) * len(view.shape))
        if not layouts.reshapes_in_place(view, function(like, *args, **kwargs).shape):
            tensor = tensors.copy(tensor)
    return function(tensor, *args, **kwargs)


def _is_basic(index: Any) -> bool:
    for item in index if type(index) is tuple else (index,):
        if isinstance(item, Tensor):
            if item.ndim or item.dtype not in (torch.int64, torch.int32):
                return False
        elif not isinstance(item, _BASIC_INDICES) or type(item) is bool:
            return False
    return True


def _get(tensor: Tensor, index: Any) -> Any:
    if _is_basic(index):
        return _get_item(tensor, index)
    if torch_face.is_lazy(index):
        require(tensor.ndim == 1 and index.dtype is torch.int64 and not torch_face.is_lazy(tensor))
        return tensors.elementwise(partial(_get_item, tensor), [index])
    items = index if type(index) is tuple else (index,)
    # Bytes are a mask.
    require(not any(str(getattr(item, "dtype", "")).endswith("uint8") for item in items))
    slices, axis, numbers = split_index(index, tensor.ndim)
    part = _get_item(tensor, slices)
    ghost = tensors.ghost(part, tensors.view(part))
    like = ghost[(slice(None),) * axis + ([0, 0][: len(numbers)],)]
    return tensors.taken(part, axis, numbers, like)


def _element(tensor: Tensor) -> Tensor:
    return tensors.ones(tensor.dtype, (1,), (1,))  # type: ignore[no-any-return]


def _set(tensor: Tensor, index: Any, value: Any) -> None:
    if not isinstance(value, Tensor):
        require(isinstance(value, int | float))
        number, value = value, _element(tensor)
        value[0] = number
        value = value[0]
    if _is_basic(index):
        part = _get_item(tensor, index)
        if part.numel() or value.ndim:
            _copy(part, value)
        return
    require(torch_face.is_lazy(index) and index.dtype is torch.bool and index.shape == tensor.shape)
    require(value.ndim == 0 and value.dtype is tensor.dtype)
    operands = [index, value, tensor]
    tensors.elementwise_into(writable_view(tensor), tensor.dtype, torch.where, operands)


def _copy(tensor: Tensor, source: Tensor, non_blocking: bool = False) -> Tensor:
    tensors.assign(writable_view(tensor), tensor.dtype, source)
    return tensor


def _fill(tensor: Tensor, value: Any = 0) -> Tensor:
    return _copy(tensor, _element(tensor).fill_(value)[0])


def _new_filled(function: Any, value_count: int, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    split = 1 if value_count else len(args)
    if "size" not in kwargs and kwargs.keys() <= {"dtype", "device", "fill_value"}:
        shape = sizes_in(args[:split])
        if is_large(shape):
            return tensors.full(function(tensor, (1,), *args[split:], **kwargs), shape)
    return function(tensor, *args, **kwargs)


def _new(tensor: Tensor, *args: Any) -> Any:
    is_shape = all(type(size) is int for size in args) or type(args[0]) is torch.Size
    if args and is_shape:
        return _new_filled(Tensor.new_zeros, 0, tensor, *args)
    require(not any(map(torch_face.is_lazy, args)))
    return tensor.new(*args)


def _filled_like(function: Any, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    view = tensors.lazy_view(tensor)
    require(not kwargs.get("pin_memory"))
    like = function(tensors.ghost(tensor, view), *args, **kwargs)
    return tensors.full(like.reshape(-1)[:1], view.shape, tensors.strides_as(like, view.shape))


def _join(function: Any, tensors_: Any, dim: int = 0, *, out: Any = None, **kwargs: Any) -> Any:
    dim = kwargs.pop("axis", dim)
    require(not kwargs and isinstance(tensors_, list | tuple))
    if out is not None:
        writable_view(out)
        # torch refuses an output that is also an input.
        require(not _core.has_pictures_at(out.data_ptr()))
    return tensors.joined(tensors_, dim, partial(function, dim=dim), function is torch.stack, out)


def _flip(tensor: Tensor, *args: Any, dims: Any = None) -> Any:
    view, axes = tensors.lazy_view(tensor), sizes_in(args if dims is None else [dims])
    like = tensors.ghost(tensor, view).flip(axes)
    result, to = tensors.new(tensor.dtype, view.shape, tensors.strides_as(like, view.shape))
    for axis in axes:
        view = view.flipped(axis % tensor.ndim)
    write(to, view)
    return result


def _rot90(tensor: Tensor, k: int = 1, dims: Any = (0, 1)) -> Any:
    first, second = (layouts.checked_axis(dim, tensor.ndim) for dim in dims)
    turns = operator.index(k) % 4
    require(first != second)
    if turns == 0:
        return tensors.copy(tensor)
    if turns == 2:
        return _flip(tensor, first, second)
    return _flip(tensor, second if turns == 1 else first).transpose_(first, second)


def _roll(tensor: Tensor, shifts: Any, dims: Any) -> Any:
    pairs = list(zip(sizes_in([shifts]), sizes_in([dims]), strict=True))
    require(pairs)
    for shift, dim in pairs:
        size = tensor.shape[dim]
        start = (size - shift) % size
        parts = [tensor.narrow(dim, start, size - start), tensor.narrow(dim, 0, start)]
        tensor = _join(torch.cat, parts, dim)
    return tensor


def _repeat(tensor: Tensor, *args: Any) -> Any:
    counts = sizes_in(args)
    return tensors.repeated(tensor[(None,) * (len(counts) - tensor.ndim)], counts, False)


def _tile(tensor: Tensor, *args: Any) -> Any:
    counts = sizes_in(args)
    return _repeat(tensor, (1,) * (tensor.ndim - len(counts)) + counts)


def _repeat_interleave(tensor: Tensor, repeats: int, dim: int) -> Any:
    counts = [1] * tensor.ndim
    require(type(repeats) is int)
    counts[dim] = repeats
    return tensors.repeated(tensor, counts, True)


def _index_select(tensor: Tensor, dim: int, index: Tensor) -> Any:
    numbers, ghost = index.tolist(), tensors.ghost(tensor, tensors.view(tensor))
    like = ghost.index_select(dim, index[:2] * 0)
    require(min(numbers) >= 0)
    return tensors.taken(tensor, dim % tensor.ndim, numbers, like)


def _pad(input: Tensor, pad: Any, mode: str = "constant", value: Any = None) -> Any:
    sides = [operator.index(side) for side in pad]
    widths = [[0, 0] for _ in range(input.ndim)]
    for axis, pair in enumerate(zip(sides[::2], sides[1::2], strict=True), 1):
        widths[-axis] = [max(side, 0) for side in pair]
        if min(pair) < 0:
            require(mode == "constant")
            before, after = (max(-side, 0) for side in pair)
            input = input.narrow(-axis, before, input.shape[-axis] - before - after)
    ghost = tensors.ghost(input, tensors.view(input))
    like = torch._C._nn.pad(ghost, [int(side > 0) for side in sides], mode, value)
    if mode != "constant":
        return tensors.padded(input, widths, _BORDERS[mode], like)
    element = torch._C._nn.pad(_element(input), [1, 0], mode, value)[0]
    return tensors.padded(input, widths, [[element, element]] * input.ndim, like)


def install() -> None:
    passing, calls = torch_face.PASSING, torch_face.CALLS
    passing.update(getattr(Tensor, n).__get__ for n in _PROPERTIES.split() if hasattr(Tensor, n))
    passing.update(function for _, function in functions_named(f"{_DESCRIBING} {_VIEWS}"))
    operators = " ".join(f"__{name}__" for name in _OPERATORS.split())
    for name, function in (*functions_named(_EXACT, ("", "_")), *functions_named(operators)):
        calls[function] = _elementwise(name, function)
    for name, function in functions_named(_ORDERING, ("", "_")):
        calls[function] = _elementwise(name, function, is_ordering=True)
    for name, function in functions_named(_ON_INTEGERS, ("", "_")):
        calls[function] = partial(_on_integers, _elementwise(name, function))
    for names, record in (
        (_CONVERTING, _convert),
        ("reshape reshape_as flatten", _reshape),
        ("numpy __array__", _as_array),
        ("empty_like zeros_like ones_like full_like", _filled_like),
        ("stack cat concat concatenate", _join),
    ):
        calls.update(
            {function: partial(record, function) for _, function in functions_named(names)}
        )
    for name, function in functions_named("new_empty new_zeros new_ones new_full"):
        calls[function] = partial(_new_filled, function, int(name == "new_full"))
    plain: dict[str, Callable[..., Any]] = {
        "__getitem__": _get,
        "__setitem__": _set,
        "copy_": _copy,
        "fill_ zero_": _fill,
        "flip": _flip,
        "fliplr": lambda tensor: _flip(tensor, 1),
        "flipud": lambda tensor: _flip(tensor, 0),
        "hstack": lambda parts: _join(torch.cat, parts, int(parts[0].ndim > 1)),
        "index_select": _index_select,
        "new": _new,
        "repeat": _repeat,
        "repeat_interleave": _repeat_interleave,
        "requires_grad_": _without_grad,
        "roll": _roll,
        "rot90": _rot90,
        "tile": _tile,
        "type": _type,
        "vstack": lambda parts: _join(torch.cat, [torch.atleast_2d(part) for part in parts]),
    }
    for names, call in plain.items():
        calls.update({function: call for _, function in functions_named(names)})
    calls[torch.nn.functional.pad] = calls[torch._C._nn.pad] = _pad
