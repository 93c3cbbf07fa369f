"""A torchvision ImageFolder as a native data set with the same bytes, or the reason why not."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import torch
from torch.utils.data import DataLoader, Subset, default_collate

from pinfeed import _core, vision


class NoNativePath(ValueError):
    pass


def _refuse(reason: str) -> NoReturn:
    raise NoNativePath(f"the native path cannot be taken: {reason}.")


@dataclass(frozen=True)
class NativeFolder:
    samples: list[tuple[Any, int]]
    transform: vision.Transform

    def build(self) -> _core.Dataset:
        paths = [os.fspath(path) for path, _ in self.samples]
        files = _core.FileList.from_paths(paths, [label for _, label in self.samples])
        return vision.ImageFolder(files, self.transform)


def check_native_arguments(loader: DataLoader[Any]) -> None:
    if loader.batch_size is None:
        _refuse("it needs a batch_size, and no batch_sampler")
    if loader.collate_fn is not default_collate:
        _refuse("it runs no collate_fn. Do that work on the batch, in your loop")
    if loader.worker_init_fn is not None:
        _refuse("its workers run no Python, so leave worker_init_fn out")
    if not isinstance(loader.sampler, Sized):
        _refuse("it needs a sampler that has a len()")


def translate(loader: DataLoader[Any]) -> NativeFolder:
    """Raises NoNativePath."""
    folder: Any = loader.dataset
    subsets = []
    while type(folder) is Subset:
        subsets.append(folder.indices)
        folder = folder.dataset
    _check_folder(folder)
    check_native_arguments(loader)
    transform = translate_transform(folder.transform)
    samples = list(folder.samples)
    for indices in reversed(subsets):
        samples = [samples[index] for index in indices]
    if not all(type(label) is int for _, label in samples):
        _refuse("the labels in samples must be of type int")
    return NativeFolder(samples, transform)


def _check_folder(folder: Any) -> None:
    torchvision = sys.modules.get("torchvision")
    kind = type(folder)
    if torchvision is None or not isinstance(folder, torchvision.datasets.ImageFolder):
        _refuse(f"the data set is a {kind.__name__}, not torchvision's ImageFolder")
    module = torchvision.datasets.folder
    for name in ("__getitem__", "__getitems__", "__len__"):
        if getattr(kind, name, None) is not getattr(module.ImageFolder, name, None):
            _refuse(f"{kind.__name__} has a {name} of its own")
    is_default = folder.loader is module.default_loader and torchvision.get_image_backend() == "PIL"
    if not is_default and folder.loader is not module.pil_loader:
        _refuse(f"the data set reads its files with {folder.loader!r}, not with Pillow")
    if folder.target_transform is not None:
        _refuse(f"it runs no target_transform, such as {folder.target_transform!r}")


def _name(step: object) -> str:
    """Empty for what is not torchvision's own, such as a subclass."""
    kind = type(step)
    return kind.__name__ if kind.__module__.startswith("torchvision.transforms.") else ""


def _flatten(transform: Any) -> Iterator[Any]:
    if _name(transform) == "Compose":
        for step in transform.transforms:
            yield from _flatten(step)
    elif transform is not None and _name(transform) != "Identity":
        yield transform


def _require(holds: object, step: object, reason: str) -> None:
    if not holds:
        _refuse(f"{step!r} cannot be matched exactly, since {reason}")


def translate_transform(transform: Any, exact: bool = True) -> vision.Transform:
    """Raises NoNativePath. Without `exact`, steps that differ in their last bits pass too."""
    steps: list[vision.Step] = []
    stage = "pillow"
    for step in _flatten(transform):
        name = _name(step)
        if name in _PILLOW_STEPS:
            _require(stage == "pillow", step, "it gives other bytes on a tensor. Move it forward")
            steps.append(_PILLOW_STEPS[name](step))
        elif name == "Normalize" and stage == "float":
            steps.append(vision.Normalize(_floats(step.mean), _floats(step.std)))
            stage = "normalized"
        else:
            stage = _convert(stage, name, step)
    if stage == "pillow":
        _refuse("the transform must make a tensor. End it with ToTensor()")
    native = vision.Transform(tuple(steps), "uint8" if stage == "uint8" else "float32")
    if not any(_fixes_size(step) for step in steps):
        _refuse("the transform must give every image one size. Add a crop, or a Resize((h, w))")
    return native


def _convert(stage: str, name: str, step: Any) -> str:
    if stage == "pillow" and name in ("ToTensor", "PILToTensor", "ToImage"):
        return "float" if name == "ToTensor" else "uint8"
    is_v2 = ".v2." in type(step).__module__
    if stage == "uint8" and name == "ConvertImageDtype" and not is_v2:
        _require(step.dtype is torch.float32, step, "only float32 is")
        return "float"
    _require(name not in ("ToDtype", "ConvertImageDtype"), step, "v2 scales pixels differently")
    _refuse(f"there is no native form of {step!r} at its place in the transform")


def _fixes_size(step: vision.Step) -> bool:
    if isinstance(step, vision.Resize):
        return isinstance(step.size, tuple)
    return isinstance(step, vision.CenterCrop | vision.RandomCrop | vision.RandomResizedCrop)


def _floats(values: Any) -> tuple[float, ...]:
    return tuple(torch.as_tensor(values, dtype=torch.float32).flatten().tolist())


def _numbers(value: Any) -> list[int]:
    return [value] if isinstance(value, int) else [int(number) for number in value]


def _sides(step: Any) -> tuple[int, int]:
    sides = _numbers(step.size)
    return sides[0], sides[-1]


def _interpolation(step: Any) -> Literal["bilinear", "bicubic"]:
    mode = getattr(step.interpolation, "value", step.interpolation)
    # The numbers are Pillow's.
    _require(mode in ("bilinear", "bicubic", 2, 3), step, "only bilinear and bicubic are native")
    return "bilinear" if mode in ("bilinear", 2) else "bicubic"


def _has_pillow_13() -> bool:
    return int(sys.modules["PIL"].__version__.partition(".")[0]) >= 13


def _resize(step: Any) -> vision.Step:
    _require(step.size is not None, step, "it has no size")
    sides = _numbers(step.size)
    size = sides[0] if len(sides) == 1 else _sides(step)
    return vision.Resize(size, _interpolation(step), step.max_size, _has_pillow_13())


def _random_resized_crop(step: Any) -> vision.Step:
    scale, ratio = (step.scale[0], step.scale[1]), (step.ratio[0], step.ratio[1])
    return vision.RandomResizedCrop(
        _sides(step), scale, ratio, _interpolation(step), _has_pillow_13()
    )


def _random_crop(step: Any) -> vision.Step:
    paddings = set(_numbers(step.padding or 0))
    is_black = step.padding_mode == "constant" and step.fill in (0, (0, 0, 0), None)
    _require(len(paddings) == 1, step, "its padding differs between the sides")
    _require(is_black or (paddings == {0} and not step.pad_if_needed), step, "only black pads")
    return vision.RandomCrop(_sides(step), paddings.pop(), step.pad_if_needed)


_PILLOW_STEPS: dict[str, Callable[[Any], vision.Step]] = {
    "Resize": _resize,
    "CenterCrop": lambda step: vision.CenterCrop(_sides(step)),
    "RandomResizedCrop": _random_resized_crop,
    "RandomCrop": _random_crop,
    "RandomHorizontalFlip": lambda step: vision.RandomHorizontalFlip(step.p),
    "RandomVerticalFlip": lambda step: vision.RandomVerticalFlip(step.p),
    "Grayscale": lambda step: vision.Grayscale(step.num_output_channels),
}
