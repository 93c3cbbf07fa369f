"""torchvision's blur, colour steps and warps on tensors, whose last bits depend on the machine."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from pinfeed import _core
from pinfeed.offload import float_planes, lazy_arrays, probes, recorder, torch_face, torch_warps
from pinfeed.offload.float_planes import Plane
from pinfeed.offload.layouts import Sizes, strides_like
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.torch_calls import if_approximate, is_near, noise_pair
from pinfeed.offload.torch_face import tensors
from pinfeed.offload.torchvision_face import hook_function

_Picture = _core.LazyPicture
# A step takes one image, whether it follows v2, and the kernel's other arguments by their names.
# An image is one uint8 picture, or a list of float planes.
_Image = Any


def _number(value: Any, least: float = 0, most: float = 1e6) -> float:
    require(isinstance(value, int | float) and least <= value <= most)
    return float(value)


def _across_and_down(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * 2 if len(values) == 1 else values


def _grey_plane(planes: list[Plane]) -> Plane:
    if len(planes) == 1:
        return planes[0]
    red, green, blue = planes
    return _core.plane_sum(_core.plane_sum(red, 0.2989, green, 0.587), 1, blue, 0.114)


def _blended(planes: list[Plane], others: list[Plane], factor: float) -> list[Plane]:
    pairs = zip(planes, others, strict=False)
    sums = (_core.plane_sum(plane, factor, other, 1 - factor) for plane, other in pairs)
    return [_core.plane_map(plane, "clamp", 0, 1) for plane in sums]


def _blur(image: _Image, is_v2: bool, kernel_size: Any, sigma: Any = None) -> _Image:
    require(isinstance(kernel_size, int) or len(kernel_size) == 2)
    sizes = _across_and_down(kernel_size)
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else _across_and_down(sigma)
    sigmas = list(map(_number, sigmas))
    if isinstance(image, _Picture):
        return _core.torch_blur(image, sizes, sigmas, False)
    return [_core.torch_blur(plane, sizes, sigmas, True) for plane in image]


def _grey(image: _Image, is_v2: bool, num_output_channels: int = 1) -> _Image:
    require(num_output_channels in (1, 3))
    return _core.torch_grey(image, is_v2) if isinstance(image, _Picture) else [_grey_plane(image)]


def _saturation(image: _Image, is_v2: bool, saturation_factor: float) -> _Image:
    if isinstance(image, _Picture):
        return _core.torch_saturation(image, _number(saturation_factor), is_v2)
    return _blended(image, [_grey_plane(image)] * 3, _number(saturation_factor))


def _contrast(image: _Image, is_v2: bool, contrast_factor: float) -> _Image:
    if isinstance(image, _Picture):
        return _core.torch_contrast(image, _number(contrast_factor), is_v2)
    mean = _core.plane_average(_grey_plane(image), 1, 1)
    return _blended(image, [mean] * 3, _number(contrast_factor))


def _sharpness(image: _Image, is_v2: bool, sharpness_factor: float) -> _Image:
    if isinstance(image, _Picture):
        return _core.torch_sharpness(image, _number(sharpness_factor), is_v2)
    return _blended(image, list(map(_core.plane_smooth, image)), _number(sharpness_factor))


def _hue(image: _Image, is_v2: bool, hue_factor: float) -> _Image:
    turns = _number(hue_factor, -0.5, 0.5)
    if isinstance(image, _Picture):
        return _core.torch_hue(image, turns)
    red, green, blue = image
    return _core.plane_hue(red, green, blue, turns)


def _brightness(image: _Image, is_v2: bool, brightness_factor: float) -> _Image:
    scaled = (_core.plane_map(plane, "linear", _number(brightness_factor), 0) for plane in image)
    return [_core.plane_map(plane, "clamp", 0, 1) for plane in scaled]


def _solarize(image: _Image, is_v2: bool, threshold: float) -> _Image:
    return [_core.plane_map(plane, "solarize", _number(threshold, 0, 1), 0) for plane in image]


# By v1's name: the step, the module of v2's kernel, the channels that need the step, and a probe's
# arguments.
_STEPS: dict[str, tuple[Callable[..., _Image], str, Sizes, tuple[Any, ...]]] = {
    "gaussian_blur": (_blur, "_misc", (1, 3), ([5, 3], [1.3, 0.6])),
    "rgb_to_grayscale": (_grey, "_color", (3,), ()),
    "adjust_saturation": (_saturation, "_color", (3,), (1.37,)),
    "adjust_contrast": (_contrast, "_color", (1, 3), (0.61,)),
    "adjust_sharpness": (_sharpness, "_color", (1, 3), (1.73,)),
    "adjust_hue": (_hue, "_color", (3,), (-0.13,)),
    "adjust_brightness": (_brightness, "_color", (1, 3), (1.21,)),
    "solarize": (_solarize, "_color", (1, 3), (0.5,)),
}
# On a picture these are tables, and so exact.
_ONLY_ON_PLANES = ("adjust_brightness", "solarize")
# By v1's name, and whether it is v2's.
_originals: dict[tuple[str, bool], Callable[..., Tensor]] = {}


@lru_cache(maxsize=256)
def _small_result(
    name: str, is_v2: bool, dtype: torch.dtype, shape: Sizes, strides: Sizes
) -> Tensor:
    """torchvision tells which shapes it takes, and how it lays its result out."""
    small = tensors.ones(dtype, (1,), (1,)).repeat(math.prod(shape))
    with recorder.paused():
        return _originals[name, is_v2](small.as_strided(shape, strides), *_STEPS[name][3])


def _images_of(tensor: Tensor) -> Iterator[_Image]:
    if tensor.dtype is torch.uint8:
        yield from (picture for picture, _ in torch_face.levels_of(tensor) or ())
    else:
        planes, channels = float_planes.planes_of(tensor), tensor.shape[-3]
        yield from (planes[at : at + channels] for at in range(0, len(planes), channels))


def _apply(name: str, is_v2: bool, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    view, step = tensors.lazy_view(tensor), _STEPS[name][0]
    require(view.shape[-3] in _STEPS[name][2] and min(view.shape[-2:]) > 2)
    images = [step(image, is_v2, *args, **kwargs) for image in _images_of(tensor)]
    require(len(images) == math.prod(view.shape[:-3]))

    small = (*view.shape[:-2], 5, 5)
    like = _small_result(
        name, is_v2, tensor.dtype, small, strides_like(view.shape, view.strides, small)
    )
    shape = (*like.shape[:-2], *view.shape[-2:])
    result, to = tensors.new(tensor.dtype, shape, tensors.strides_as(like, shape))
    if tensor.dtype is torch.uint8:
        for target, picture in zip(torch_face.images_in(to), images, strict=True):
            lazy_arrays.write_levels(target, (picture, None))
    else:
        float_planes.write_planes(to, tensor.dtype, [plane for image in images for plane in image])
    is_repeated = step is _grey and 3 in (*args, *kwargs.values())
    return torch_face.labelled(result.expand(view.shape)) if is_repeated else result


@probes.probe
def _step_is_near(name: str, is_v2: bool, is_uint8: bool) -> bool:
    lazy, real = noise_pair(torch.uint8 if is_uint8 else torch.float32)
    arguments = _STEPS[name][3]
    return is_near(_apply(name, is_v2, lazy, *arguments), _originals[name, is_v2](real, *arguments))


def _record(name: str, is_v2: bool, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
    if type(tensor) is not torch_face.LazyTensor:
        return NotImplemented
    with torch_face.without_hooks():
        float_planes.require_pictures(tensor)
        if name in _ONLY_ON_PLANES:
            require(recorder.is_approximate and tensor.dtype is torch.float32)
            require(torch_face.levels_of(tensor) is None)
        require(_step_is_near(name, is_v2, tensor.dtype is torch.uint8))
        result = _apply(name, is_v2, tensor, *args, **kwargs)
        return if_approximate(result, tensor, f"torchvision.{name}")


def _recording(name: str, is_v2: bool, original: Callable[..., Tensor]) -> Callable[..., Any]:
    _originals[name, is_v2] = original
    return partial(_record, name, is_v2)


def _warp_module(is_v2: bool) -> tuple[ModuleType, str]:
    """With the name of its function that makes an affine grid."""
    path = "v2.functional._geometry" if is_v2 else "_functional_tensor"
    grid_maker = "_affine_grid" if is_v2 else "_gen_affine_grid"
    return import_module(f"torchvision.transforms.{path}"), grid_maker


@probes.probe
def _warp_agrees(is_v2: bool, is_fused: bool) -> bool:
    module, grid_maker = _warp_module(is_v2)

    def theirs(images: Tensor, grid: torch_warps.Grid, mode: str, fill: Any) -> Any:
        return module._apply_grid_transform(images, getattr(module, grid_maker)(*grid), mode, fill)

    return torch_warps.agrees(theirs, is_fused)


def _apply_grid(is_v2: bool, img: Tensor, grid: torch_warps.Grid, mode: str, fill: Any) -> Any:
    with torch_face.without_hooks():
        float_planes.require_pictures(img)
        require(is_v2 or img.ndim <= 4)
        is_fused = torch_warps.is_blas_fused(partial(_warp_agrees, is_v2))
        result = torch_warps.warped(img, grid, mode, fill, is_fused)
        require(if_approximate(result, img, "torchvision.affine") is result)
        return result


def _warping(is_v2: bool, original: Any) -> Callable[..., Any]:
    """torchvision's own code checks the arguments and finds the map, and then calls ours."""
    names = original.__globals__ | {
        _warp_module(is_v2)[1]: torch_warps.Grid,
        "_apply_grid_transform": partial(_apply_grid, is_v2),
    }
    without_grid = FunctionType(original.__code__, names, None, original.__defaults__)

    def record(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_lazy = type(tensor) is torch_face.LazyTensor
        return without_grid(tensor, *args, **kwargs) if is_lazy else NotImplemented

    return record


def install() -> None:
    for name, (_, v2_module, _, _) in _STEPS.items():
        for path, attribute, is_v2 in (
            ("_functional_tensor", name, False),
            (f"v2.functional.{v2_module}", f"{name}_image", True),
        ):
            module = import_module(f"torchvision.transforms.{path}")
            hook_function(module, attribute, partial(_recording, name, is_v2))
    for is_v2, suffix in ((False, ""), (True, "_image")):
        for name in ("affine", "rotate"):
            hook_function(_warp_module(is_v2)[0], name + suffix, partial(_warping, is_v2))
