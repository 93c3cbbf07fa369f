"""torchvision's conversions and normalisation as one step each, where their calls would be dozens.

Each works level by level, so its result for a ramp of all levels is remembered as a table.
"""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from pinfeed.offload import lazy_arrays, pillow_face, recorder, torch_face, torch_tables
from pinfeed.offload.layouts import Sizes, View, ghost_layout, strides_like
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.torch_face import tensors

_RAMP = 16, 16
_LEVELS = bytes(range(256))
_MOST_REMEMBERED = 256
# A stack of smaller images is cheaper as a whole.
_FEWEST_STACKED_PIXELS = 1024


class _Result(NamedTuple):
    table: bytes
    dtype: torch.dtype
    shape: Sizes
    strides: Sizes
    is_input: bool = False

    def new(self, shape: Sizes) -> tuple[Any, View]:
        return tensors.new(self.dtype, shape, strides_like(self.shape, self.strides, shape))


def _result_of(made: Tensor, is_input: bool = False) -> _Result:
    require(not made.isnan().any())
    first = made[(0,) * (made.ndim - 3)].reshape(-1)
    table = first.view(torch.uint8).numpy().tobytes()
    return _Result(table, made.dtype, *tensors.view(made)[2:], is_input)


def from_image(original: Callable[[Any], Tensor]) -> Callable[..., Any]:
    @functools.cache
    def on_ramp(mode: str, _default: torch.dtype) -> _Result:
        with recorder.paused():
            return _result_of(original(Image.frombytes("L", _RAMP, _LEVELS).convert(mode)))

    def record(pic: Any) -> Any:
        picture = pillow_face.picture_of(pic) if isinstance(pic, Image.Image) else None
        if picture is None or 1 in picture.size or torch._C._is_tracing():
            return NotImplemented
        result = on_ramp(pic.mode, torch.get_default_dtype())
        tensor, view = result.new((picture.channels, picture.height, picture.width))
        lazy_arrays.write_levels(view, (picture, result.table))
        return tensor

    return record


def _key_of(argument: Any) -> object:
    """Unlike equality, marshal tells 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(argument, Tensor):
        require(type(argument) is Tensor and argument.ndim < 2 and not argument.requires_grad)
        return argument.dtype, marshal.dumps(argument.tolist(), 2)
    return argument if type(argument) is torch.dtype else marshal.dumps(argument, 2)


def to_floats(original: Callable[..., Tensor]) -> Callable[..., Any]:
    """For a function of a tensor of images, and of numbers for each channel."""
    remembered: dict[object, _Result] = {}

    def on_ramp(
        table: bytes, dtype: Any, layout: Any, channels: int, /, *args: Any, **kwargs: Any
    ) -> _Result:
        shape = (*layout[0][:-3], channels, *_RAMP)
        ramp = torch.empty_strided(shape, strides_like(*layout, shape), dtype=dtype, device="cpu")
        ramp.copy_(tensors.flat(bytearray(table), dtype).view(channels, *_RAMP))
        made = original(ramp, *args, **kwargs)
        require(made.shape == shape and (made is ramp or made.is_floating_point()))
        return _result_of(made, made is ramp)

    def record(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(tensor) is not torch_face.LazyTensor or torch._C._is_tracing():
            return NotImplemented
        with torch_face.without_hooks():
            view, dtype = tensors.lazy_view(tensor), tensor.dtype
            channels, height, width = view.shape[-3:]
            is_small = len(view.shape) > 3 and height * width < _FEWEST_STACKED_PIXELS
            require(height > 1 and width > 1 and 0 not in view.strides and not is_small)
            images = [lazy_arrays.read_levels(image) for image in torch_face.images_in(view)]
            tables = {levels[1] for levels in images if levels}
            require(None not in images and len(tables) == 1)
            table = tables.pop() or _LEVELS * channels

            layout = ghost_layout(view.shape, view.strides)
            arguments = (*kwargs, *map(_key_of, (*args, *kwargs.values())))
            key = table, dtype, layout, arguments, torch.get_default_dtype()
            if (result := remembered.get(key)) is None:
                if len(remembered) >= _MOST_REMEMBERED:
                    remembered.clear()
                result = remembered[key] = on_ramp(table, dtype, layout, channels, *args, **kwargs)
            if result.is_input and result.table == table:
                return tensor
            made, to = result.new(view.shape)
            for target, levels in zip(torch_face.images_in(to), filter(None, images), strict=True):
                lazy_arrays.write_levels(target, (levels[0], result.table))
            if not result.is_input:
                return made
            lazy_arrays.write(torch_tables.writable_view(tensor), to)
            return tensor

    return record
