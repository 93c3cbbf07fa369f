"""What NumPy's and torch's calls do to lazy storages. Each raises Unknown where it cannot.

The library decides all but the elements: it runs a call on ghosts, which are tiny arrays of the
same kind, for the result's type and strides, and on tables for its values.
"""

from __future__ import annotations

import copyreg
import math
import operator
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from pinfeed import _core
from pinfeed.offload import recorder
from pinfeed.offload.layouts import (
    Sizes,
    View,
    c_strides,
    ghost_layout,
    is_c_order,
    replaced,
    strides_like,
)
from pinfeed.offload.recorder import Unknown

# A picture, and 256 elements for each of its channels. None stands for the levels themselves.
Levels = tuple[_core.LazyPicture, bytes | None]
Border = Literal["edge", "reflect", "symmetric"]

SMALLEST_FILL = 1 << 12
_SMALLEST_FILLS = {2: 1 << 14, 3: SMALLEST_FILL}
_MOST_TAKEN_SLICES = 4096
# Other libraries, such as h5py, hand their new arrays to system calls, which do not fault.
_IMAGE_LIBRARIES = {
    *("albucore", "albumentations", "detectron2", "diffusers", "kornia", "mmcv", "mmdet"),
    *("mmengine", "mmpretrain", "mmseg", "open_clip", "timm", "torchvision", "transformers"),
    "ultralytics",
}


def require(condition: object) -> None:
    if not condition:
        raise Unknown


def render(address: int, call: str) -> None:
    """The break, if the memory there is lazy. A storage of mere fills becomes real in silence."""
    if pictures := _core.render_at(address):
        recorder.note_break(call, pictures)


def write(to: View, source: View) -> None:
    if 0 not in to.shape and not _core.assign_view(to, source):
        raise Unknown


def read_levels(view: View) -> Levels | None:
    """For a view of the shape (channels, height, width)."""
    levels = _core.levels_of(view)
    return None if levels is None else (levels[0], levels[1] or None)


def write_levels(to: View, levels: Levels) -> None:
    require(_core.assign_levels(to, levels[0], levels[1] or b""))


def is_large(shape: Sequence[int]) -> bool:
    """Whether a new array of fills is worth a lazy storage."""
    return math.prod(shape) >= _SMALLEST_FILLS.get(min(len(shape), 3), math.inf)


def is_canvas(shape: Sequence[int]) -> bool:
    """Whether a new array may be one that images are copied into. For a hook's own record."""
    if not is_large(shape):
        return False
    caller = sys._getframe(3)
    package = str(caller.f_globals.get("__name__")).partition(".")[0]
    is_users = package != "pinfeed" and "-packages/" not in caller.f_code.co_filename
    return is_users or package in _IMAGE_LIBRARIES


def standing_for(real: type) -> type:
    """A metaclass for its lazy subclass, since libraries look up type(x) in dictionaries."""

    class StandIn(type(real)):  # type: ignore[misc]
        def __init__(cls, *args: Any) -> None:
            super().__init__(*args)
            # Collate functions often tell an array by these.
            cls.__module__, cls.__name__ = real.__module__, real.__name__
            cls.__qualname__ = real.__qualname__

        def __eq__(cls, other: object) -> bool:
            return other is real or type(other) is StandIn

        def __ne__(cls, other: object) -> bool:
            return not cls == other

        def __hash__(cls) -> int:
            return hash(real)

    copyreg.pickle(StandIn, lambda _: (operator.getitem, ((real,), 0)))
    return StandIn


def _is_negative_zero(value: Any) -> bool:
    return value is not None and value == 0 and math.copysign(1, value) < 0


class LazyArrays(ABC):
    """One library's. An array is what that library has: an ndarray or a tensor."""

    array_type: type

    @abstractmethod
    def view(self, array: Any) -> View:
        """Raises Unknown for any that is not plain numbers in this process's memory."""

    @abstractmethod
    def over(self, memory: Any, dtype: Any, shape: Sizes, strides: Sizes) -> Any:
        """An array of the lazy subclass."""

    @abstractmethod
    def flat(self, memory: bytearray, dtype: Any) -> Any:
        """A plain array with one dimension."""

    @abstractmethod
    def ones(self, dtype: Any, shape: Sizes, strides: Sizes) -> Any:
        """A ghost."""

    @abstractmethod
    def infinity(self, dtype: Any) -> int:
        """Its bits, or 0 for a type that has none."""

    @abstractmethod
    def cast(self, values: Any, dtype: Any) -> Any:
        """Raises Unknown if any is out of range, since the result may then depend on its place."""

    def __init__(self) -> None:
        self._ghosts = lru_cache(maxsize=256)(self.ones)

    def lazy_view(self, array: Any) -> View:
        view = self.view(array)
        require(_core.is_lazy_at(view.address))
        return view

    def ghost(self, array: Any, view: View) -> Any:
        return self._ghosts(array.dtype, *ghost_layout(view.shape, view.strides))

    def strides_as(self, ghost: Any, shape: Sizes) -> Sizes:
        view = self.view(ghost)
        return strides_like(view.shape, view.strides, shape)

    def new(self, dtype: Any, shape: Sizes, strides: Sizes | None = None) -> tuple[Any, View]:
        """Lazy zeros. The strides are dense."""
        strides = c_strides(shape) if strides is None else strides
        require(shape and min(shape) > 0)
        storage = _core.LazyStorage(math.prod(shape), dtype.itemsize)
        array = self.over(storage, dtype, shape, strides)
        return array, View(storage.address, dtype.itemsize, shape, strides)

    def full(self, value: Any, shape: Sizes, strides: Sizes | None = None) -> Any:
        """`value` is an array that broadcasts to the shape."""
        source = self.view(value)
        result, to = self.new(value.dtype, shape, strides)
        write(to, source)
        return result

    def assign(self, to: View, dtype: Any, source: Any) -> None:
        if source.dtype == dtype:
            return write(to, self.view(source))
        if not _core.is_lazy_at(self.view(source).address):
            source = self.cast(source, dtype)
            return write(to, self.view(source))
        require(source.ndim)
        self.elementwise_into(to, dtype, lambda values: self.cast(values, dtype), [source])

    def converted(self, array: Any, convert: Callable[[Any], Any]) -> Any:
        """For a call that gives the array itself, or a copy with another type or other strides."""
        view = self.lazy_view(array)
        ghost = self.ghost(array, view)
        like = convert(ghost)
        if like is ghost:
            return array
        made = self.view(like)
        require(like.ndim == len(view.shape) and made.address != self.view(ghost).address)
        strides = strides_like(made.shape, made.strides, view.shape)
        result, to = self.new(like.dtype, view.shape, strides)
        self.assign(to, like.dtype, array)
        return result

    def copy(self, array: Any) -> Any:
        """In C order."""
        return self.full(array, self.lazy_view(array).shape)

    def elementwise(
        self,
        call: Callable[..., Any],
        operands: Sequence[Any],
        is_ordering: bool = False,
        in_c_order: bool = False,
    ) -> Any:
        """`call` takes the operands, with tables for the arrays among them."""
        views = self._operand_views(operands)
        arrays = list(views.values())
        shape = arrays[0].shape
        if any(view.shape != shape for view in arrays):
            shape = np.broadcast_shapes(*[view.shape for view in arrays])
        strides = c_strides(shape)
        if not (in_c_order or all(map(is_c_order, arrays))):
            ghosts = [self.ghost(x, views[i]) if i in views else x for i, x in enumerate(operands)]
            strides = self.strides_as(call(*ghosts), shape)
        table, values = self._run_on_tables(call, operands, views, shape, strides, is_ordering)
        result, to = self.new(values.dtype, shape, strides)
        require(table.write(to, self.view(values).address, self.infinity(values.dtype)))
        return result

    def elementwise_into(
        self,
        to: View,
        dtype: Any,
        call: Callable[..., Any],
        operands: Sequence[Any],
        is_ordering: bool = False,
    ) -> None:
        require(_core.is_lazy_at(to.address))
        views = self._operand_views(operands)
        table, values = self._run_on_tables(call, operands, views, *to[2:], is_ordering)
        require(values.dtype == dtype)
        require(table.write(to, self.view(values).address, self.infinity(dtype)))

    def _operand_views(self, operands: Sequence[Any]) -> dict[int, View]:
        """By position. Arrays without dimensions stay as they are, since they promote otherwise."""
        views = {}
        for i, operand in enumerate(operands):
            if isinstance(operand, self.array_type):
                if (view := self.view(operand)).shape:
                    views[i] = view
            elif not isinstance(operand, (int, float, np.number, np.bool_)):
                require(operand is None)
        require(any(_core.is_lazy_at(view.address) for view in views.values()))
        return views

    def _run_on_tables(
        self,
        call: Callable[..., Any],
        operands: Sequence[Any],
        views: dict[int, View],
        shape: Sizes,
        strides: Sizes,
        is_ordering: bool,
    ) -> tuple[_core.ElementMap, Any]:
        table = _core.ElementMap.of(list(views.values()), shape, strides)
        if table is None:
            raise Unknown
        if is_ordering:
            scalars = [x for i, x in enumerate(operands) if i not in views]
            require(not table.has_negative_zero() and not any(map(_is_negative_zero, scalars)))
        tables = list(operands)
        for number, i in enumerate(views):
            tables[i] = self.flat(table.values(number), operands[i].dtype)
        values = call(*tables)
        made = self.view(values)
        require(made.shape == (table.size,) and (made.strides == (1,) or table.size == 1))
        return table, values

    def joined(
        self,
        arrays: Sequence[Any],
        axis: int,
        join: Callable[[list[Any]], Any],
        is_stack: bool = False,
        out: Any = None,
    ) -> Any:
        """`join` is the library's call, for the ghosts."""
        views = [self.view(array) for array in arrays]
        require(any(_core.is_lazy_at(view.address) for view in views))
        dtype, first = arrays[0].dtype, views[0].shape
        like = None
        if any(array.dtype != dtype for array in arrays) or not (
            out is not None or all(map(is_c_order, views))
        ):
            like = join([self.ghost(*pair) for pair in zip(arrays, views, strict=True)])
            dtype = like.dtype
        axis = range(len(first) + is_stack)[axis]
        if is_stack:
            require(all(view.shape == first for view in views))
            shape = (*first[:axis], len(views), *first[axis:])
        else:
            others = replaced(first, axis)
            require(all(len(v.shape) == len(first) for v in views))
            require(all(replaced(view.shape, axis) == others for view in views))
            shape = replaced(first, axis, sum(view.shape[axis] for view in views))

        result, to = self.new(dtype, shape, None if like is None else self.strides_as(like, shape))
        address, itemsize, _, strides = to
        step = strides[axis] * itemsize
        strides = replaced(strides, axis) if is_stack else strides
        parts = []
        for array, view in zip(arrays, views, strict=True):
            parts.append((array, view, View(address, itemsize, view.shape, strides)))
            address += step if is_stack else step * view.shape[axis]
        # A storage that has no picture yet refuses a second write of other data.
        if not _core.has_pictures_at(views[0].address):
            parts.sort(key=lambda part: not _core.has_pictures_at(part[1].address))
        for array, view, part in parts:
            if array.dtype == dtype:
                write(part, view)
            else:
                self.assign(part, dtype, array)
        if out is None:
            return result
        require(out.dtype == dtype and tuple(out.shape) == shape)
        write(self.view(out), to)
        return out

    def taken(self, array: Any, axis: int, indices: list[int], like: Any) -> Any:
        """The slices at these indices, with the strides of the ghost `like`."""
        view = self.lazy_view(array)
        require(len(indices) <= _MOST_TAKEN_SLICES)
        shape = replaced(view.shape, axis, len(indices))
        result, to = self.new(array.dtype, shape, self.strides_as(like, shape))
        for at, index in enumerate(indices):
            write(to.along(axis, at, 1), view.along(axis, range(view.shape[axis])[index], 1))
        return result

    def repeated(self, array: Any, counts: Sequence[int], is_interleaved: bool) -> Any:
        """In C order: each element that often along each axis, or else the whole array."""
        address, itemsize, shape, strides = self.lazy_view(array)
        sizes: Sizes = ()
        steps: Sizes = ()
        for size, stride, count in zip(shape, strides, counts, strict=True):
            sizes += (size, count) if is_interleaved else (count, size)
            steps += (stride, 0) if is_interleaved else (0, stride)
        result, to = self.new(array.dtype, tuple(map(math.prod, zip(shape, counts, strict=True))))
        source = View(address, itemsize, sizes, steps)
        write(View(to.address, itemsize, sizes, c_strides(sizes)), source)
        return result

    def padded(
        self,
        array: Any,
        widths: Sequence[Sequence[int]],
        border: Border | Sequence[Sequence[Any]],
        like: Any,
    ) -> Any:
        """`border` may hold an array of one value for each side. Later axes own the corners."""
        view = self.lazy_view(array)
        shape = tuple([size + sum(sides) for size, sides in zip(view.shape, widths, strict=True)])
        require(min(map(min, widths)) >= 0 and like.dtype == array.dtype)
        result, whole = self.new(array.dtype, shape, self.strides_as(like, shape))
        # Each grows by one axis's sides.
        spans = [whole]
        for axis in reversed(range(len(shape))):
            spans.insert(0, spans[0].along(axis, widths[axis][0], view.shape[axis]))
        is_uniform = not isinstance(border, str) and all(
            value is border[0][0] for values in border for value in values
        )
        if is_uniform:
            write(whole, self.view(border[0][0]))
        write(spans[0], view)
        for axis, (before, after) in enumerate([] if is_uniform else widths):
            inner, outer, size = spans[axis], spans[axis + 1], view.shape[axis]
            sides = outer.along(axis, 0, before), outer.along(axis, before + size, after)
            if isinstance(border, str):
                sources = _border_sources(inner, axis, before, after, border)
            else:
                sources = [self.view(value) for value in border[axis]]
            for side, source in zip(sides, sources, strict=True):
                write(side, source)
        return result


def _border_sources(inner: View, axis: int, before: int, after: int, border: str) -> list[View]:
    last = inner.shape[axis] - 1
    if border == "edge":
        return [inner.along(axis, 0, 1), inner.along(axis, last, 1)]
    skipped = border == "reflect"
    require(max(before, after) + skipped <= last + 1)
    return [
        inner.along(axis, before - 1 + skipped, before, -1),
        inner.along(axis, last - skipped, after, -1),
    ]


def split_index(index: Any, dimensions: int) -> tuple[tuple[Any, ...], int, list[int]]:
    """For slices and one list of numbers: the slices alone, the list's axis, and its numbers."""
    items = index if type(index) is tuple else (index,)
    (at,) = [i for i, item in enumerate(items) if type(item) is not slice and item is not ...]
    numbers = items[at] if isinstance(items[at], list | tuple) else items[at].tolist()
    require(numbers and all(type(number) is int for number in numbers))
    axis = dimensions - len(items) + at if any(item is ... for item in items[:at]) else at
    return (*items[:at], slice(None), *items[at + 1 :]), axis, list(numbers)
