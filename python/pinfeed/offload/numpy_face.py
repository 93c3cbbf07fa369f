"""NumPy's face: real arrays over lazy storages, of a subclass that sees the calls on them."""

from __future__ import annotations

import faulthandler
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy import array as plain_array

from pinfeed import _core
from pinfeed.offload import canvas_lines, hooks, lazy_arrays, recorder
from pinfeed.offload.layouts import Sizes, View
from pinfeed.offload.lazy_arrays import LazyArrays, Levels, require

_Record = Callable[..., Any]
# Each takes the call's arguments. numpy_calls fills them.
FUNCTIONS: dict[object, _Record] = {}
METHODS: dict[str, _Record] = {}
UFUNCS: dict[object, _Record] = {}
# Functions that read no elements, or only by calls that come back here.
PASSING: set[object] = set()

_UINT8 = np.dtype(np.uint8)
_struct_of = np.ndarray.__array_struct__.__get__
_base_of = np.ndarray.base.__get__
_view_as = np.ndarray.view
_get_item = np.ndarray.__getitem__


class _Arrays(LazyArrays):
    array_type = np.ndarray

    def view(self, array: Any) -> View:
        view = _core.array_view(_struct_of(array)) if is_array(array) else None
        if view is None:
            raise recorder.Unknown
        return tuple.__new__(View, view)

    def over(self, memory: Any, dtype: Any, shape: Sizes, strides: Sizes) -> Any:
        require(dtype.kind in "biuf" and dtype.isnative)
        return LazyArray(shape, dtype, memory, 0, [stride * dtype.itemsize for stride in strides])

    def flat(self, memory: bytearray, dtype: Any) -> Any:
        return np.frombuffer(memory, dtype)

    def ones(self, dtype: Any, shape: Sizes, strides: Sizes) -> Any:
        memory = np.ones(1 + sum(strides), dtype)
        return np.ndarray(shape, dtype, memory, 0, [stride * dtype.itemsize for stride in strides])

    def infinity(self, dtype: Any) -> int:
        return _infinity_bits(dtype)

    def cast(self, values: Any, dtype: Any) -> Any:
        if values.dtype.kind == "f" and dtype.kind in "iu":
            limits = np.iinfo(dtype)
            require(limits.min - 1 < float(values.min()) and float(values.max()) < limits.max + 1)
        with strict_floats():
            return values.astype(dtype)


@functools.cache
def _infinity_bits(dtype: np.dtype[Any]) -> int:
    return int.from_bytes(dtype.type("inf").tobytes(), sys.byteorder) if dtype.kind == "f" else 0


def strict_floats() -> np.errstate:
    """A table may hold levels that the image lacks, so only the image can say whether to warn."""
    return np.errstate(divide="raise", over="raise", invalid="raise")


arrays = _Arrays()


def address_of(array: Any) -> int:
    return _core.array_address(_struct_of(array))


def is_array(value: object) -> bool:
    """Not of a subclass with a meaning of its own, such as a masked array."""
    kind = type(value)
    return kind is LazyArray or kind is np.ndarray or kind is _RenderedArray


def is_lazy(value: object) -> bool:
    return isinstance(value, np.ndarray) and _core.is_lazy_array(_struct_of(value))


def labelled(value: Any) -> Any:
    """A plain array over a lazy storage, or a list of them, as the subclass."""
    if type(value) is np.ndarray:
        return _view_as(value, LazyArray) if is_lazy(value) else value
    return type(value)(map(labelled, value)) if type(value) in (list, tuple) else value


def make_real(value: Any, call: str, originals: dict[int, Any] | None = None) -> Any:
    """The break: renders the arrays in `value`, and gives it with plain ones on their memory."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind([make_real(item, call, originals) for item in value])
    if kind is dict:
        return {key: make_real(item, call, originals) for key, item in value.items()}
    if not isinstance(value, np.ndarray):
        return value
    if value.size:
        lazy_arrays.render(address_of(value), call)
    if kind is not LazyArray and kind is not _RenderedArray:
        return value
    if value.size:
        value.__class__ = _RenderedArray
    plain = _view_as(value, np.ndarray)
    if originals is not None:
        originals[id(plain)] = value
    return plain


def _call_on_real(function: Any, call: str, args: Any, kwargs: dict[str, Any]) -> Any:
    originals: dict[int, Any] = {}
    args, kwargs = make_real((args, kwargs), call, originals)
    result = function(*args, **kwargs)
    return originals.get(id(result), result)


def _recorded(record: _Record | None, args: Any, kwargs: dict[str, Any]) -> Any:
    return NotImplemented if record is None else recorder.attempt(record, *args, **kwargs)


class LazyArray(
    _core.with_export_hook(np.ndarray),  # type: ignore[misc]
    metaclass=lazy_arrays.standing_for(np.ndarray),  # type: ignore[metaclass]
):
    """Whatever passes these hooks by faults on the storage's pages, which is a break too."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        result = _recorded(UFUNCS.get(ufunc) if method == "__call__" else None, args, kwargs)
        if result is not NotImplemented:
            return result
        return _call_on_real(getattr(ufunc, method), f"numpy.{ufunc.__name__}", args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not all(issubclass(kind, np.ndarray) for kind in types):
            return NotImplemented
        result = _recorded(FUNCTIONS.get(function), args, kwargs)
        if result is not NotImplemented:
            return result

        def run(*args: Any, **kwargs: Any) -> Any:
            return np.ndarray.__array_function__(self, function, types, args, kwargs)

        if function in PASSING:
            return labelled(run(*args, **kwargs))
        return _call_on_real(run, f"numpy.{function.__name__}", args, kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # squeeze() passes its view through this.
        return array[()] if return_scalar else labelled(array)

    @property
    def base(self) -> Any:
        base = super().base
        return None if type(base) is _core.LazyStorage else base

    def view(self, *args: Any, **kwargs: Any) -> Any:
        view = _view_as(self, *args, **kwargs)
        return view if type(view) is LazyArray else make_real(view, "ndarray.view")

    def __getitem__(self, index: Any) -> Any:
        return _get_item(self, index) if _core.gives_view(index) else _get_any(self, index)

    def __iter__(self) -> Iterator[Any]:
        """ndarray's own ends with an index that is out of range, which is a break."""
        if self.ndim < 2:
            return np.ndarray.__iter__(self)
        return map(self.__getitem__, range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        is_copy = _core.gives_view(index) and is_array(value)
        if not is_copy or recorder.attempt(_copy_into, _get_item(self, index), value) is not True:
            _set_any(self, index, value)

    def _before_export(self) -> None:
        """A system call does not fault, so whoever asks for the address gets real memory."""
        make_real(self, "the buffer protocol")


def _copy_into(to: Any, source: Any) -> bool:
    return _core.assign_array(_struct_of(to), _struct_of(source))


def _hooked_method(name: str) -> Callable[..., Any]:
    plain, call = getattr(np.ndarray, name), f"ndarray.{name}"

    def method(*args: Any, **kwargs: Any) -> Any:
        result = _recorded(METHODS.get(name), args, kwargs)
        return _call_on_real(plain, call, args, kwargs) if result is NotImplemented else result

    return functools.wraps(plain)(method)


def _hooked_property(name: str) -> property:
    plain, call = getattr(np.ndarray, name), f"ndarray.{name}"
    return property(
        lambda self: plain.__get__(make_real(self, call)),
        lambda self, value: plain.__set__(make_real(self, call), value),
    )


# These give views, or change the array object itself, or only call ufuncs.
_NATIVE_METHODS = {"clip", "resize", "setflags", "squeeze", "swapaxes", "transpose", "view"}
_SPECIAL_METHODS = "copy deepcopy reduce reduce_ex repr str dlpack"
_get_any, _set_any = map(_hooked_method, ("__getitem__", "__setitem__"))

for _name, _member in vars(np.ndarray).items():
    _is_public = not _name.startswith("_") and _name not in _NATIVE_METHODS
    if callable(_member) and (_is_public or _name.strip("_") in _SPECIAL_METHODS.split()):
        setattr(LazyArray, _name, _hooked_method(_name))
for _name in ("__array_interface__", "__array_struct__", "ctypes", "data", "flat"):
    setattr(LazyArray, _name, _hooked_property(_name))


class _RenderedArray(LazyArray):
    """An array cannot become a plain one, but a loop over its elements can be as fast."""

    __slots__ = ()
    __getitem__ = np.ndarray.__getitem__
    __setitem__ = np.ndarray.__setitem__


def _planes(view: View) -> View:
    """From (height, width) or (height, width, channels)."""
    address, itemsize, shape, strides = view
    channels, step = (shape[2], strides[2]) if len(shape) == 3 else (1, 0)
    return View(address, itemsize, (channels, *shape[:2]), (step, *strides[:2]))


def levels_of(array: Any) -> Levels | None:
    """Of a lazy image as it is now, where it is one picture through a table."""
    if not is_lazy(array) or array.ndim not in (2, 3):
        return None
    levels = lazy_arrays.read_levels(_planes(arrays.view(array)))
    if levels is not None and levels[1] is None and array.dtype != _UINT8:
        return levels[0], bytes(range(256)) * levels[0].channels
    return levels


def picture_of(array: Any) -> _core.LazyPicture | None:
    return _core.array_picture(_struct_of(array)) if is_array(array) else None


def write_picture(to: Any, picture: _core.LazyPicture) -> None:
    """Into a lazy uint8 image of its size."""
    require(_core.assign_picture(_struct_of(to), picture))


def array_of(
    picture: _core.LazyPicture,
    table: bytes | None = None,
    dtype: Any = _UINT8,
    keeps_axis: bool = False,
) -> Any:
    """In C order. A grey picture has an axis of channels only if `keeps_axis`."""
    (width, height), channels = picture.size, picture.channels
    shape = (height, width, channels) if keeps_axis or channels > 1 else (height, width)
    if table is None and dtype is _UINT8:
        array = LazyArray(shape, _UINT8, _core.LazyStorage(height * width * channels, 1))
        write_picture(array, picture)
    else:
        array, view = arrays.new(np.dtype(dtype), shape)
        lazy_arrays.write_levels(_planes(view), (picture, table))
    return array


def assign(to: Any, source: Any) -> bool:
    """to[...] = source, for a lazy `to`. False if nothing was written."""
    return recorder.attempt(METHODS["__setitem__"], to, ..., source) is not NotImplemented


def copy(array: Any) -> Any:
    """Of a lazy array, in C order."""
    require(is_array(array) and is_lazy(array))
    result = LazyArray(array.shape, array.dtype, _core.LazyStorage(array.size, array.itemsize))
    require(_copy_into(result, array))
    return result


def interleaved(planes: Sequence[Any]) -> Any:
    """As np.stack(planes, -1), for lazy arrays of one shape and type. In C order."""
    first, count = planes[0], len(planes)
    storage = _core.LazyStorage(first.size * count, first.itemsize)
    result = LazyArray((*first.shape, count), first.dtype, storage)
    for number, plane in enumerate(planes):
        require(is_array(plane) and (plane.shape, plane.dtype) == (first.shape, first.dtype))
        require(_copy_into(_get_item(result, (..., number)), plane))
    return result


def elementwise(call: Callable[..., Any], *operands: Any) -> Any:
    """Runs `call` on tables, which have one dimension, in the place of the arrays. In C order."""
    return arrays.elementwise(call, operands, in_c_order=True)


def _lazy_source(value: Any) -> Any:
    """What NumPy would make an array from, as a lazy array. None if it is not lazy."""
    kind = type(value)
    if kind is LazyArray:
        return value
    if kind is list or kind is tuple:
        if not value or type(value[0]) in (int, float) or _lazy_source(value[0]) is None:
            return None
        items = [plain_array(x) if (lazy := _lazy_source(x)) is None else lazy for x in value]
        return copy(np.stack(items))
    if (face := sys.modules.get("pinfeed.offload.torch_face")) and kind is face.LazyTensor:
        return value.numpy()
    if (face := sys.modules.get("pinfeed.offload.pillow_face")) and hasattr(kind, "getpixel"):
        if (picture := face.picture_of(value)) is None:
            return None
        array = array_of(picture)
        array.flags.writeable = False
        return array
    return None


def _converting(original: Callable[..., Any]) -> _Record:
    def record(value: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(value) is np.ndarray or (source := _lazy_source(value)) is None:
            return NotImplemented
        if original is _CONTIGUOUS and source.ndim and not (args or kwargs):
            return source if source.flags.c_contiguous and is_lazy(source) else copy(source)
        return arrays.converted(source, lambda ghost: original(ghost, *args, **kwargs))

    return record


def _requiring(original: Callable[..., Any]) -> _Record:
    convert = _converting(original)

    def record(value: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A ghost is writeable.
        require(type(value) is LazyArray and value.flags.writeable)
        return convert(value, *args, **kwargs)

    return record


def _filling(original: Callable[..., Any]) -> _Record:
    def record(shape: Any, *args: Any, **kwargs: Any) -> Any:
        is_large = type(shape) in (tuple, list) and math.prod(shape) >= lazy_arrays.SMALLEST_FILL
        if not (is_large and recorder.is_on):
            return NotImplemented
        sizes = tuple(map(operator.index, shape))
        if not lazy_arrays.is_canvas(sizes):
            return NotImplemented
        caller = sys._getframe(2)
        line = canvas_lines.line_at(caller.f_code.co_filename, caller.f_lineno)
        # Approximate pixels must not depend on a worker's earlier samples.
        if not (line.pays() or recorder.is_approximate):
            return NotImplemented
        array = new(sizes, args, kwargs)
        line.last = _base_of(array)
        return array

    def new(sizes: Sizes, args: Any, kwargs: dict[str, Any]) -> Any:
        # The value may differ by channel.
        like = original((2,) * (len(sizes) - 1) + (min(sizes[-1], 4),), *args, **kwargs)
        require(like.flags.c_contiguous)
        require(original is not _FULL or np.ndim((*args, kwargs.get("fill_value", 0))[0]) < 2)
        if original is _EMPTY:
            return arrays.new(like.dtype, sizes)[0]
        row = like.reshape(-1, like.shape[-1])[0]
        return arrays.full(row[:1] if row.tobytes() == row[:1].tobytes() * len(row) else row, sizes)

    return record


_EMPTY, _FULL, _CONTIGUOUS = np.empty, np.full, np.ascontiguousarray


def _note_fault(pictures: int) -> None:
    recorder.note_break("native code", pictures)


def start_worker() -> None:
    _core.guard_lazy_pages(_note_fault)


def _then_guarding(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        finally:
            start_worker()

    return hook


def install() -> None:
    start_worker()
    for name in ("enable", "disable"):
        hooks.replace(faulthandler, name, _then_guarding(getattr(faulthandler, name)))
    for names, recording in (
        ("array asarray asanyarray ascontiguousarray asfortranarray", _converting),
        ("require", _requiring),
        ("zeros ones empty full", _filling),
    ):
        for name in names.split():
            original = getattr(np, name)
            hooks.replace(np, name, recorder.hooked(original, recording(original)))
