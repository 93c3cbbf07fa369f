"""torch's face: real tensors over lazy storages, of a subclass that sees the calls on them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import ones as plain_ones
from torch.utils._device import _device_constructors
from torch.utils.data._utils import collate as torch_collate

from pinfeed import _core
from pinfeed.offload import hooks, lazy_arrays, numpy_face, recorder
from pinfeed.offload.layouts import Sizes, View, c_strides
from pinfeed.offload.lazy_arrays import LazyArrays, Levels, require

_Record = Callable[..., Any]
# By what __torch_function__ is given. Each takes the call's arguments. torch_tables fills it.
CALLS: dict[object, _Record] = {}
# Those that read no elements: they describe a tensor, or give views of it.
PASSING: set[object] = set()

Tensor = torch.Tensor
without_hooks = torch._C.DisableTorchFunctionSubclass

_CPU = torch.device("cpu")
_INFINITY_BITS = {
    torch.float16: 0x7C00,
    torch.bfloat16: 0x7F80,
    torch.float32: 0x7F80_0000,
    torch.float64: 0x7FF0 << 48,
    **dict.fromkeys(
        (torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64), 0
    ),
}


class _Tensors(LazyArrays):
    """Only for use inside without_hooks()."""

    array_type = Tensor
    # What assign() does with a source that no table can cast. torch_calls sets it.
    cast_without_table: Callable[[View, Any, Any], None] | None = None

    def assign(self, to: View, dtype: Any, source: Any) -> None:
        try:
            super().assign(to, dtype, source)
        except recorder.Unknown:
            if self.cast_without_table is None:
                raise
            self.cast_without_table(to, dtype, source)

    def view(self, array: Any) -> View:
        if type(array) is LazyTensor:
            # Any call that could make it another kind of tensor has made it a plain one.
            return View(array.data_ptr(), array.itemsize, tuple(array.size()), array.stride())
        dtype = array.dtype
        require(dtype in _INFINITY_BITS and array.is_cpu and array.layout is torch.strided)
        require(not (array.requires_grad or array.is_neg() or array.is_nested))
        address = array.data_ptr()
        require(address or 0 in array.shape)
        return View(address, dtype.itemsize, tuple(array.shape), array.stride())

    def over(self, memory: Any, dtype: Any, shape: Sizes, strides: Sizes) -> Any:
        require(dtype in _INFINITY_BITS)
        tensor = torch.frombuffer(memory, dtype=dtype).as_strided_(shape, strides)
        tensor.__class__ = LazyTensor
        return tensor

    def flat(self, memory: bytearray, dtype: Any) -> Any:
        return torch.frombuffer(memory, dtype=dtype)

    def ones(self, dtype: Any, shape: Sizes, strides: Sizes) -> Any:
        return plain_ones(1 + sum(strides), dtype=dtype, device=_CPU).as_strided_(shape, strides)

    def infinity(self, dtype: Any) -> int:
        return _INFINITY_BITS[dtype]

    def cast(self, values: Any, dtype: Any) -> Any:
        if values.is_floating_point() and not dtype.is_floating_point and dtype is not torch.bool:
            limits, (least, most) = torch.iinfo(dtype), values.aminmax()
            require(limits.min - 1 < least.item() and most.item() < limits.max + 1)
        return values.to(dtype)


tensors = _Tensors()


def address_of(tensor: Tensor) -> int:
    """0 for one that has no memory of its own."""
    with without_hooks():
        has_memory = type(tensor).__torch_dispatch__ is Tensor.__torch_dispatch__
        return tensor.data_ptr() if has_memory and torch._C._has_storage(tensor) else 0


def is_lazy(value: object) -> bool:
    return isinstance(value, Tensor) and _core.is_lazy_at(address_of(value))


def was_lazy(value: object) -> bool:
    return isinstance(value, Tensor) and _core.was_lazy_at(address_of(value))


def labelled(value: Any) -> Any:
    """Makes a plain tensor over a lazy storage, or those in a tuple, of the subclass."""
    if type(value) is Tensor:
        is_plain = value.dtype in _INFINITY_BITS and not value.requires_grad
        if is_plain and torch._C._has_storage(value) and _core.is_lazy_at(value.data_ptr()):
            value.__class__ = LazyTensor
    elif type(value) is tuple:
        for item in value:
            labelled(item)
    return value


def _make_plain(tensor: Tensor) -> None:
    tensor.__class__ = Tensor


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(item)


def make_real(value: Any, call: str) -> Any:
    """The break: renders the tensors in `value`, which become plain ones."""
    for tensor in _tensors_in(value):
        lazy_arrays.render(address_of(tensor), call)
        if type(tensor) is LazyTensor:
            _make_plain(tensor)
    return value


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", "call")
    return str(getattr(function.__self__, "__name__", name) if name == "__get__" else name)


def _call_resizing(function: Any, tensor: Tensor, args: Any, kwargs: dict[str, Any]) -> Any:
    """Our memory cannot grow, so a tensor that shares it with no other moves to torch's own."""
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    try:
        return function(*args, **kwargs)
    except RuntimeError as error:
        storage = tensor.untyped_storage()
        # The variable is one of its uses.
        if "not resizable" not in str(error) or torch._C._storage_Use_Count(storage._cdata) > 2:
            raise
    tensor.set_(storage.clone(), *layout)
    return function(*args, **kwargs)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Records the call, or else breaks and makes it. Only for use inside without_hooks()."""
    if function in PASSING:
        return labelled(function(*args, **kwargs))
    if (record := CALLS.get(function)) is not None and not torch._C._is_tracing():
        result = recorder.attempt(record, *args, **kwargs)
        if result is not NotImplemented:
            return labelled(result)
    name = _name_of(function)
    make_real((args, kwargs), f"torch.{name}")
    resized = args[0] if name in ("resize_", "resize_as_") else kwargs.get("out")
    if resized is not None and was_lazy(resized):
        return _call_resizing(function, resized, args, kwargs)
    return function(*args, **kwargs)


def _beside_other_subclasses(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """They see plain tensors, as they would without us."""
    ours = [tensor for tensor in _tensors_in((args, kwargs)) if type(tensor) is LazyTensor]
    if not ours:
        return NotImplemented
    for tensor in ours:
        _make_plain(tensor)
    try:
        return function(*args, **kwargs)
    finally:
        for tensor in ours:
            labelled(tensor)


def _described(name: str) -> property:
    """Several times faster than by way of __torch_function__."""
    get = getattr(Tensor, name).__get__

    def read(self: Tensor) -> Any:
        with without_hooks():
            return get(self)

    return property(read)


def as_subclass(self: Tensor, cls: type[Tensor]) -> Any:
    """as_subclass bypasses __torch_function__."""
    return labelled(Tensor.as_subclass(self, cls))


class LazyTensor(Tensor, metaclass=lazy_arrays.standing_for(Tensor)):  # type: ignore[metaclass]
    """Whatever passes this hook by faults on the storage's pages, which is a break too."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if len(types) > 1 and any(kind != cls for kind in types):
            return _beside_other_subclasses(func, args, kwargs or {})
        with without_hooks():
            return call(func, *args, **kwargs) if kwargs else call(func, *args)


for _name in ("device", "dtype", "ndim", "shape"):
    setattr(LazyTensor, _name, _described(_name))
LazyTensor.as_subclass = as_subclass  # type: ignore[method-assign, assignment]


def images_in(view: View) -> Iterator[View]:
    """Of the shape (channels, height, width), one for each index of the axes before those."""
    address, itemsize, shape, strides = view
    if len(shape) == 2:
        shape, strides = (1, *shape), (0, *strides)
    for index in itertools.product(*map(range, shape[:-3])):
        offset = sum(map(operator.mul, index, strides))
        yield View(address + offset * itemsize, itemsize, shape[-3:], strides[-3:])


def levels_of(tensor: Any) -> list[Levels] | None:
    """Of lazy images as they are now, where each is one picture through a table."""
    if not is_lazy(tensor):
        return None
    with without_hooks():
        view, dtype = tensors.view(tensor), tensor.dtype
    found = []
    for image in images_in(view):
        if (levels := lazy_arrays.read_levels(image)) is None:
            return None
        is_bare = levels[1] is None and dtype is not torch.uint8
        found.append((levels[0], bytes(range(256)) * image.shape[0]) if is_bare else levels)
    return found


def picture_of(tensor: Any) -> _core.LazyPicture | None:
    is_image = is_lazy(tensor) and tensor.dtype is torch.uint8 and tensor.ndim in (2, 3)
    levels = levels_of(tensor) if is_image else None
    return None if levels is None else levels[0][0]


def tensor_of(
    levels: Sequence[Levels],
    shape: Sequence[int],
    dtype: torch.dtype = torch.uint8,
    channels_last: bool = False,
) -> Any:
    sizes = tuple(shape)
    strides = c_strides(sizes)
    if channels_last:
        channels, _, width = sizes[-3:]
        strides = (*strides[:-3], 1, width * channels, channels)
    tensor, view = tensors.new(dtype, sizes, strides)
    for image, source in zip(images_in(view), levels, strict=True):
        lazy_arrays.write_levels(image, source)
    return tensor


def stack_rows(rows: Sequence[Any]) -> Any:
    """As default_collate does in a worker. None unless a row is lazy."""
    if all(type(row) is Tensor for row in rows) or not any(map(is_lazy, rows)):
        return None
    made = recorder.attempt(tensors.new, rows[0].dtype, (len(rows), *rows[0].shape))
    return None if made is NotImplemented else torch.stack(tuple(rows), out=made[0])


def collate_rows(rows: Sequence[Any], **options: Any) -> Any:
    stacked = stack_rows(rows)
    return torch_collate.collate_tensor_fn(rows, **options) if stacked is None else stacked


def sizes_in(args: Sequence[Any]) -> Sizes:
    """From `(2, 3)` or `2, 3`."""
    is_one = len(args) == 1 and isinstance(args[0], tuple | list)
    return tuple(map(operator.index, args[0] if is_one else args))


def _filling(original: Callable[..., Any], value_count: int) -> _Record:
    def record(*args: Any, **kwargs: Any) -> Any:
        if not recorder.is_on:
            return NotImplemented
        split = 1 if value_count else len(args)
        shape = sizes_in(args[:split])
        if not lazy_arrays.is_canvas(shape):
            return NotImplemented
        require(kwargs.keys() <= {"dtype", "device", "fill_value"})
        with without_hooks():
            return tensors.full(original((1,), *args[split:], **kwargs), shape)

    return record


def _converting(from_numpy: Callable[[Any], Tensor], copies: bool) -> _Record:
    def record(data: Any, dtype: Any = None, device: Any = None, **kwargs: Any) -> Any:
        if type(data) is numpy_face.LazyArray:
            # from_numpy would warn of a read-only array, and refuse any with a negative stride.
            if copies and not data.flags.writeable:
                require(min(data.strides) > 0)
                data = data.copy("K")
            data = from_numpy(data)
        elif copies or not is_lazy(data):
            return NotImplemented
        require(not kwargs and is_lazy(data) and torch.get_default_device() == _CPU)
        if dtype is None and device is None and not copies:
            return labelled(data)
        with without_hooks():
            return labelled(CALLS[Tensor.to](data, device=device, dtype=dtype, copy=copies))

    return record


def _copying(original: Callable[..., Tensor], from_numpy: Callable[[Any], Tensor]) -> _Record:
    of_array = _converting(from_numpy, copies=True)

    def record(data: Any, **kwargs: Any) -> Any:
        if type(data) is not LazyTensor:
            return of_array(data, **kwargs)
        # The ghost draws torch's warning against this way to copy a tensor.
        with without_hooks():
            return tensors.converted(data, lambda ghost: original(ghost, **kwargs))

    return record


def _hook_parameters() -> None:
    """Parameter takes a subclass of Tensor for one that should stay what it is."""
    original = torch.nn.Parameter.__new__

    def new(cls: Any, *args: Any, **kwargs: Any) -> Any:
        make_real((args, kwargs), "torch.nn.Parameter")
        return original(cls, *args, **kwargs)

    hooks.replace(torch.nn.Parameter, "__new__", staticmethod(new))


def install() -> None:
    # `with torch.device(...)` remembers the functions that it serves when it is first used.
    _device_constructors()
    functions = torch_collate.default_collate_fn_map
    if functions.get(Tensor) is torch_collate.collate_tensor_fn:
        functions[Tensor] = collate_rows
    _hook_parameters()
    from_numpy = torch.from_numpy
    records = {
        "from_numpy": lambda array: labelled(from_numpy(array)),
        "as_tensor": _converting(from_numpy, copies=False),
        "tensor": _copying(torch.tensor, from_numpy),
        "full": _filling(torch.full, 1),
        **{name: _filling(getattr(torch, name), 0) for name in ("zeros", "ones", "empty")},
    }
    for name, record in records.items():
        hook = recorder.hooked(getattr(torch, name), record)
        # TorchScript knows torch's functions by their identity.
        torch.jit._builtins._register_builtin(hook, f"aten::{name}")
        hooks.replace(torch, name, hook)
