"""The torch calls that have kernels: resizes, convolutions, and arithmetic on floats."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from pinfeed import _core
from pinfeed.offload import float_planes, lazy_arrays, probes, recorder, torch_face
from pinfeed.offload.float_planes import Plane, operand, planes_of
from pinfeed.offload.layouts import Sizes, View, c_strides
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.torch_face import tensors
from pinfeed.offload.torch_tables import functions_named, is_in_place, writable_view

_NEAREST = ("nearest", "nearest-exact")
_SMOOTH = ("bilinear", "bicubic")
# The rows to read, and the size to make. The first two tell torch's two nearest-exact loops apart.
_PROBED_SIZES = ((2, (41, 87)), (2, (41, 88)), (62, (23, 141)), (62, (150, 37)))
# In levels.
_MOST_MEAN_ERROR = 0.05

_ON_PLANES: dict[str, Callable[..., list[Plane]]] = {
    "add __add__ __radd__ __iadd__": partial(float_planes.arithmetic, "add"),
    "sub subtract __sub__ __isub__": partial(float_planes.arithmetic, "sub"),
    "rsub __rsub__": partial(float_planes.arithmetic, "rsub"),
    "mul multiply __mul__ __rmul__ __imul__": partial(float_planes.arithmetic, "mul"),
    "div divide true_divide __truediv__ __itruediv__ __idiv__": partial(
        float_planes.arithmetic, "div"
    ),
    "neg negative __neg__": partial(float_planes.arithmetic, "sub", 0.0),
    "clamp clip": float_planes.clamped,
    "round": float_planes.rounded,
}


def if_approximate(result: Any, source: Tensor, call: str) -> Any:
    """Otherwise the call breaks."""
    if recorder.is_approximate:
        return result
    torch_face.make_real(source, f'{call} (offload="approximate" would record it)')
    return NotImplemented


def noise_pair(dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """One image for a probe: lazy, and real."""
    real = torch.tensor(probes.noise(62, 94, 3)).permute(2, 0, 1)[None]
    picture = _core.LazyPicture.from_pixels(real.data_ptr(), 94, 62, 3, (3 * 94, 3, 1))
    lazy = torch_face.tensor_of([(picture, None)], real.shape, channels_last=True)
    if dtype is torch.uint8:
        return lazy, real
    return torch_face.call(torch.div, lazy, 255), real / 255


def is_near(ours: Tensor, theirs: Tensor) -> bool:
    torch_face.make_real(ours, "")
    levels = 255 if theirs.is_floating_point() else 1
    error = (ours.float() - theirs.float()).abs().mean().item() * levels
    return (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and error < _MOST_MEAN_ERROR


def _is_like_channels_last(view: View) -> bool:
    """torch's rule, by which a resize or a convolution keeps that order."""
    least = view.strides[1]
    for axis in (1, 3, 2, 0):
        if not 0 < least <= view.strides[axis] or (axis == 0 and least == view.strides[1]):
            return False
        least = view.strides[axis] * view.shape[axis]
    return True


def _result_layout(view: View, size: Sizes) -> tuple[Sizes, Sizes]:
    shape = (*view.shape[:2], *size)
    if not _is_like_channels_last(view):
        return shape, c_strides(shape)
    return shape, (math.prod(shape[1:]), 1, shape[1] * size[1], shape[1])


def _resize_exactly(tensor: Tensor, size: Sizes, mode: str, antialias: bool) -> Any:
    view = tensors.lazy_view(tensor)
    result, to = tensors.new(tensor.dtype, *_result_layout(view, size))
    images = torch_face.images_in if view.shape[1] == 3 else float_planes.single_planes
    for source, image in zip(images(view), images(to), strict=True):
        if (levels := lazy_arrays.read_levels(source)) is None:
            return NotImplemented
        picture = _core.torch_resize(levels[0], size[0], size[1], mode, antialias)
        lazy_arrays.write_levels(image, (picture, levels[1]))
    return result


def _resize_floats(
    tensor: Tensor, size: Sizes, scales: list[float], mode: str, aligns: bool, antialias: bool
) -> Any:
    view = tensors.lazy_view(tensor)

    def resize(plane: Plane) -> Plane:
        if mode in _NEAREST:
            return _core.torch_resize(plane, size[0], size[1], mode, False)
        if mode == "area":
            return _core.plane_average(plane, *size)
        for vertical, old, new, scale in zip(
            (True, False), view.shape[2:], size, scales, strict=True
        ):
            if old != new:
                step = ((old - 1) / (new - 1) if new > 1 else 0) if aligns else scale
                shift = 0 if aligns else (step - 1) / 2
                plane = _core.plane_resize(
                    plane, vertical, new, step, shift, mode == "bicubic", antialias
                )
        return plane

    return float_planes.tensor_of(list(map(resize, planes_of(tensor))), *_result_layout(view, size))


@probes.probe
def _resize_agrees(mode: str, antialias: bool, is_uint8: bool) -> bool:
    lazy, real = noise_pair(torch.uint8 if is_uint8 else torch.float32)
    for rows, size in _PROBED_SIZES:
        ours = torch_face.make_real(_resize_exactly(lazy[:, :, :rows], size, mode, antialias), "")
        for layout in (real[:, :, :rows], real[:, :, :rows].contiguous()):
            if not torch.equal(ours, interpolate(layout, size, mode=mode, antialias=antialias)):
                return False
    return True


@probes.probe
def _float_resize_is_near(mode: str, aligns: bool, antialias: bool) -> bool:
    (lazy, real), size = noise_pair(torch.float32), _PROBED_SIZES[-1][1]
    scales = [old / new for old, new in zip(real.shape[2:], size, strict=True)]
    theirs = interpolate(real, size, None, mode, aligns or None, antialias=antialias)
    return is_near(_resize_floats(lazy, size, scales, mode, aligns, antialias), theirs)


def _both_axes(value: Any) -> tuple[Any, Any]:
    height, width = value if isinstance(value, list | tuple) else (value, value)
    return height, width


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    view, dtype, aligns = tensors.lazy_view(input), input.dtype, bool(align_corners)
    require(len(view.shape) == 4 and (size is None) != (scale_factor is None))
    require(mode in _SMOOTH or (mode in (*_NEAREST, "area") and align_corners is None))
    require(antialias is False or (antialias is True and mode in _SMOOTH and not aligns))
    old = view.shape[2:]
    if size is None:
        factors = _both_axes(scale_factor)
        require(all(isinstance(factor, int | float) for factor in factors))
        size = tuple(int(side * factor) for side, factor in zip(old, factors, strict=True))
    else:
        require(
            not recompute_scale_factor and not any(type(side) is bool for side in _both_axes(size))
        )
        size = tuple(map(operator.index, _both_axes(size)))
    scales = fitting = [before / after for before, after in zip(old, size, strict=True)]
    if scale_factor is not None and not recompute_scale_factor:
        scales = [1 / factor for factor in factors]
        require(all(s == 1 or a != b for s, a, b in zip(scales, old, size, strict=True)))
    # torch takes other loops for these, and its plain uint8 loop gets a single column wrong.
    require(mode != "nearest-exact" or view.shape[1] <= 3 or view.strides[1] != 1)
    require(size[1] > 1 and (scales == fitting or mode not in _NEAREST))

    is_uint8 = dtype is torch.uint8
    if is_uint8 or (mode in _NEAREST and dtype is torch.float32):
        require(mode != "area" and scales == fitting and not aligns)
        require(_resize_agrees(mode, antialias, is_uint8))
        result = _resize_exactly(input, size, mode, antialias)
        if result is not NotImplemented:
            return result
    float_planes.require_pictures(input)
    require(_float_resize_is_near(mode, aligns, antialias))
    result = _resize_floats(input, size, scales, mode, aligns, antialias)
    return if_approximate(result, input, "torch.interpolate")


def _convolve(batch: Tensor, weight: Tensor, bias: Tensor | None, padding: Sizes) -> Any:
    view, (top, left) = tensors.lazy_view(batch), padding
    _, channels, height, width = view.shape
    kernels, biases = weight[:, 0].tolist(), [0.0] * channels if bias is None else bias.tolist()
    planes = [
        float_planes.convolved(
            plane.crop(-left, -top, width + 2 * left, height + 2 * top),
            kernels[number % channels],
            biases[number % channels],
        )
        for number, plane in enumerate(planes_of(batch))
    ]
    size = planes[0].height, planes[0].width
    return float_planes.tensor_of(planes, *_result_layout(view, size))


@probes.probe
def _convolution_is_near() -> bool:
    lazy, real = noise_pair(torch.float32)
    weight = real[0, :, None, :4, :3].contiguous() / 6
    theirs = torch.conv2d(real, weight, padding=(1, 2), groups=3)
    return is_near(_convolve(lazy, weight, None, (1, 2)), theirs)


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Of each channel on its own, as a blur is."""
    float_planes.require_pictures(input)
    require(input.ndim == weight.ndim == 4 and weight.shape[:2] == (input.shape[1], 1))
    require(groups == input.shape[1] and _both_axes(stride) == _both_axes(dilation) == (1, 1))
    require(bias is None or bias.shape == (groups,))
    for given in (weight,) if bias is None else (weight, bias):
        require(given.dtype is torch.float32 and given.is_cpu)
        require(not (given.requires_grad and torch.is_grad_enabled()))
    if padding == "same":
        require(all(side % 2 for side in weight.shape[2:]))
        padding = [side // 2 for side in weight.shape[2:]]
    padding = _both_axes(0 if padding == "valid" else padding)
    require(min(padding) >= 0 and not torch.is_autocast_enabled("cpu") and _convolution_is_near())
    return if_approximate(_convolve(input, weight, bias, padding), input, "torch.conv2d")


def _or_on_planes(name: str, function: Any, on_planes: Callable[..., list[Plane]]) -> Any:
    """For an elementwise call that no table can hold."""
    exactly = torch_face.CALLS[function]

    def ghost(value: Any) -> Any:
        return tensors.ghost(value, tensors.view(value)) if isinstance(value, Tensor) else value

    def record(*args: Any, **kwargs: Any) -> Any:
        try:
            return exactly(*args, **kwargs)
        except recorder.Unknown:
            require(recorder.is_approximate)
        float_planes.require_pictures(*args)
        if is_in_place(name) and (whole := float_planes.unflattened(*args)) is not None:
            record(whole, *args[1:], **kwargs)
            return args[0]
        shape = tuple(next(filter(torch_face.is_lazy, args)).shape)
        planes = on_planes(
            *(operand(value, shape) for value in args),
            **{key: operand(value, shape) for key, value in kwargs.items()},
        )
        if is_in_place(name):
            result, to = args[0], writable_view(args[0])
        else:
            like = function(*map(ghost, args), **{key: ghost(x) for key, x in kwargs.items()})
            result, to = tensors.new(like.dtype, shape, tensors.strides_as(like, shape))
        require(result.dtype is torch.float32)
        float_planes.write_result(to, torch.float32, planes)
        return result

    return record


def _cast_planes(to: View, dtype: torch.dtype, source: Tensor) -> None:
    require(recorder.is_approximate)
    float_planes.require_pictures(source)
    planes = planes_of(operand(source.broadcast_to(to.shape), to.shape))
    float_planes.write_result(to, dtype, planes)


def install() -> None:
    calls = torch_face.CALLS
    calls.update({interpolate: _interpolate, torch.conv2d: _conv2d})
    tensors.cast_without_table = _cast_planes
    for names, on_planes in _ON_PLANES.items():
        for name, function in functions_named(names, ("", "_")):
            calls[function] = _or_on_planes(name, function, on_planes)
