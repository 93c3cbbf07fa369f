"""grid_sample of an affine grid, as torchvision and LeRobot call it. The grid is never made."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pinfeed import _core
from pinfeed.offload import float_planes, torch_face
from pinfeed.offload.layouts import c_strides
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.torch_calls import is_near, noise_pair

# torch multiplies a smaller grid out by other code, which may round otherwise.
_FEWEST_PIXELS = 128
# It puts many pixels halfway between two sources, where only the rounding decides.
_PROBED_THETA = [[0.9, 0.3, 0.2], [-0.1, 0.7, 1.5]]


class Grid(NamedTuple):
    """`theta` has 2 x 3 numbers, and maps pixels that are counted from the images' centres."""

    theta: Tensor
    w: int
    h: int
    ow: int
    oh: int


def _warp_levels(images: Tensor, grid: _core.AffineGrid, fills: list[float]) -> Any:
    require(all(fill in range(256) for fill in fills))
    colour = int.from_bytes(bytes(map(int, (fills * 3)[:3])), "little")
    pictures = [picture for picture, _ in torch_face.levels_of(images) or ()]
    return [(_core.torch_warp(picture, grid, colour), None) for picture in pictures]


def warped(images: Tensor, grid: Grid, mode: str, fill: Any, is_fused: bool) -> Any:
    """In C order. Only for use inside without_hooks()."""
    channels, shape = images.shape[-3], (*images.shape[:-2], grid.oh, grid.ow)
    require(mode in ("nearest", "bilinear") and grid.theta.dtype is torch.float32)
    require(grid.ow * grid.oh >= _FEWEST_PIXELS and not grid.theta.requires_grad)
    require(not torch.is_autocast_enabled("cpu"))
    halves = torch.tensor([[grid.w / 2], [grid.h / 2]], dtype=torch.float32)
    numbers = (grid.theta.reshape(2, 3) / halves).flatten().tolist()
    fills = list(fill) if isinstance(fill, list | tuple) else [fill]
    require(len(fills) in (1, channels) and math.isfinite(sum(numbers)))
    ours = _core.AffineGrid(grid.oh, grid.ow, numbers, is_fused)

    is_uint8 = images.dtype is torch.uint8
    if is_uint8 and mode == "nearest" and channels in (1, 3):
        return torch_face.tensor_of(_warp_levels(images, ours, [x or 0 for x in fills]), shape)
    floats = torch_face.CALLS[Tensor.float](images) if is_uint8 else images
    planes = [
        _core.plane_warp(plane, ours, mode == "bilinear", fills[number % len(fills)])
        for number, plane in enumerate(float_planes.planes_of(floats))
    ]
    if is_uint8:
        planes = [_core.plane_map(plane, "round", 0, 0) for plane in planes]
    return float_planes.tensor_of(planes, shape, c_strides(shape), images.dtype)


def agrees(theirs: Callable[[Tensor, Grid, str, Any], Tensor], is_fused: bool) -> bool:
    """For a probe. The nearest filter must take the very same pixels."""
    lazy, real = noise_pair(torch.float32)
    for mode, fill in (("nearest", None), ("bilinear", [0.25, 0.5, 1.0])):
        grid = Grid(torch.tensor([_PROBED_THETA]), *(real.shape[:-3:-1] * 2))
        ours = warped(lazy, grid, mode, fill, is_fused)
        expected = theirs(real, grid, mode, fill)
        if not is_near(ours, expected) or (ours - expected).abs().max() > 0.5 / 255:
            return False
    return True


def is_blas_fused(probe: Callable[[bool], bool]) -> bool:
    """Raises Unknown if the library rounds in neither of our two ways."""
    require(probe(True) or probe(False))
    return probe(True)
