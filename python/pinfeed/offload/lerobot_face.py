"""LeRobot's own colour steps and warp, which spell torchvision's out in up to 50 calls each.

They take frames of the shape (samples, frames, channels, height, width), and each sample's numbers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from lerobot.transforms import transforms
from torch import Tensor
from torchvision.transforms.v2 import functional

from pinfeed.offload import float_planes, hooks, probes, recorder, torch_face, torch_warps
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.torch_calls import if_approximate, is_near, noise_pair

_jitter_of_theirs = transforms.BatchedColorJitter.transform
_sharpness_of_theirs = transforms.adjust_sharpness_batched
_warp_of_theirs = transforms.warp_batched
_PROBED_FACTORS = {"brightness": 1.2, "contrast": 0.7, "saturation": 1.4, "hue": -0.1}


def _stacked(samples: Iterable[Tensor]) -> Tensor:
    first, *others = samples
    return (torch.stack((first, *others)) if others else first[None]).contiguous()


def _jitter(self: Any, frames: Tensor, params: dict[str, Tensor]) -> Tensor:
    def of_sample(number: int) -> Tensor:
        clip = frames[number]
        for index in params["order"][number].tolist():
            name = self.components[index][0]
            clip = getattr(functional, f"adjust_{name}")(clip, params[name][number].item())
        return clip

    require(frames.shape[-3] == 3)
    return _stacked(map(of_sample, range(len(frames))))


def _sharpness(frames: Tensor, factor: Tensor) -> Tensor:
    pairs = zip(frames, factor.tolist(), strict=True)
    return _stacked(functional.adjust_sharpness(*pair) for pair in pairs)


def _warp(frames: Tensor, theta: Tensor, interpolation: str, fill: Any) -> Tensor:
    is_fused, sides = torch_warps.is_blas_fused(_warp_agrees), frames.shape[:-3:-1] * 2
    with torch_face.without_hooks():
        samples = [
            torch_warps.warped(clip, torch_warps.Grid(own, *sides), interpolation, fill, is_fused)
            for clip, own in zip(frames, theta, strict=True)
        ]
    return _stacked(samples)


@probes.probe
def _warp_agrees(is_fused: bool) -> bool:
    def theirs(images: Tensor, grid: torch_warps.Grid, mode: str, fill: Any) -> Any:
        return _warp_of_theirs(images[None], grid.theta, mode, fill)[0]

    with torch_face.without_hooks():
        return torch_warps.agrees(theirs, is_fused)


@probes.probe
def _colours_are_near() -> bool:
    with torch_face.without_hooks():
        lazy, real = noise_pair(torch.float32)
    jitter = transforms.BatchedColorJitter(0.1, 0.1, 0.1, 0.1)
    params = {name: torch.tensor([factor]) for name, factor in _PROBED_FACTORS.items()}
    params["order"], factor = torch.tensor([[2, 0, 3, 1]]), torch.tensor([1.6])
    ours = _sharpness(_jitter(jitter, lazy[None], params), factor)
    return is_near(
        ours, _sharpness_of_theirs(_jitter_of_theirs(jitter, real[None], params), factor)
    )


def _record(step: Callable[..., Tensor], at: int, /, *args: Any, **kwargs: Any) -> Any:
    """The frames are argument number `at`."""
    if type(frames := args[at]) is not torch_face.LazyTensor:
        return NotImplemented
    require(frames.ndim == 5 and frames.dtype is torch.float32)
    with torch_face.without_hooks():
        float_planes.require_pictures(frames)
    # Brightness alone is a table, and so exact.
    require(step is not _jitter or args[0].ranges.keys() - {"brightness"})
    if not recorder.is_approximate:
        return if_approximate(None, frames, f"lerobot.{step.__name__[1:]}")
    require(step is _warp or _colours_are_near())
    return step(*args, **kwargs)


def install() -> None:
    for owner, name, step, at in (
        (transforms.BatchedColorJitter, "transform", _jitter, 1),
        (transforms, "adjust_sharpness_batched", _sharpness, 0),
        (transforms, "warp_batched", _warp, 0),
    ):
        hooks.replace(
            owner, name, recorder.hooked(getattr(owner, name), partial(_record, step, at))
        )
