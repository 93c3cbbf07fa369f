"""Image data sets. Each step gives the bytes of its torchvision namesake on a Pillow image."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

from pinfeed import _core
from pinfeed._arguments import as_list
from pinfeed._defer import defer
from pinfeed._mixing import with_mixing

__all__ = [
    "CenterCrop",
    "Grayscale",
    "ImageFolder",
    "ImageShards",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "Step",
    "Transform",
    "defer",
    "eval_transform",
    "train_transform",
    "with_mixing",
]

_Size = int | Sequence[int]
_Interpolation = Literal["bilinear", "bicubic"] | Enum | int
_DType = Literal["uint8", "float32", "float16", "bfloat16"]
_Layout = Literal["nchw", "nhwc"]


def _numbers(size: Any) -> list[int]:
    is_many = isinstance(size, Sequence) or getattr(size, "ndim", 0) > 0
    try:
        numbers = [operator.index(side) for side in (size if is_many else [size])]
    except TypeError:
        numbers = []
    if len(numbers) not in (1, 2) or min(numbers) < 0:
        raise ValueError(f"size is {size!r}. Give one positive integer, or height and width.")
    return numbers


def _sides(size: _Size) -> tuple[int, int]:
    numbers = _numbers(size)
    return numbers[0], numbers[-1]


def _filter_name(interpolation: _Interpolation) -> str:
    """Also takes torchvision's InterpolationMode and Pillow's numbers."""
    value: Any = interpolation.value if isinstance(interpolation, Enum) else interpolation
    return {2: "bilinear", 3: "bicubic"}.get(value, str(value))


class Step:
    """The base of the steps in this module. Others cannot be added from Python."""

    def _native(self) -> _core.Step:
        raise NotImplementedError


@dataclass(frozen=True)
class Resize(Step):
    """One number is the short side, and keeps the aspect ratio. Two are height and width.

    Pillow 13 rounds many tall images differently from earlier ones, and `as_pillow_13` follows it.
    """

    size: _Size
    interpolation: _Interpolation = "bilinear"
    max_size: int | None = None
    as_pillow_13: bool = False

    def _native(self) -> _core.Step:
        size = _numbers(self.size)
        rest = {
            "interpolation": _filter_name(self.interpolation),
            "as_pillow_13": self.as_pillow_13,
        }
        if len(size) == 1:
            return _core.Step(
                "Resize", short_side=size[0], max_long_side=self.max_size or 0, **rest
            )
        if self.max_size is not None:
            raise ValueError("Resize takes max_size only with a size of one number.")
        return _core.Step("ResizeTo", size=size, **rest)


@dataclass(frozen=True)
class CenterCrop(Step):
    size: _Size

    def _native(self) -> _core.Step:
        return _core.Step("CenterCrop", size=_sides(self.size))


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    size: _Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: _Interpolation = "bilinear"
    as_pillow_13: bool = False

    def _native(self) -> _core.Step:
        size, name = _sides(self.size), _filter_name(self.interpolation)
        return _core.Step("RandomResizedCrop", **vars(self) | {"size": size, "interpolation": name})


@dataclass(frozen=True)
class RandomCrop(Step):
    """`padding` adds black pixels to each side first."""

    size: _Size
    padding: int = 0
    pad_if_needed: bool = False

    def _native(self) -> _core.Step:
        return _core.Step("RandomCrop", **vars(self) | {"size": _sides(self.size)})


@dataclass(frozen=True)
class RandomHorizontalFlip(Step):
    p: float = 0.5

    def _native(self) -> _core.Step:
        return _core.Step("RandomHorizontalFlip", probability=self.p)


@dataclass(frozen=True)
class RandomVerticalFlip(Step):
    p: float = 0.5

    def _native(self) -> _core.Step:
        return _core.Step("RandomVerticalFlip", probability=self.p)


@dataclass(frozen=True)
class Grayscale(Step):
    num_output_channels: int = 1

    def _native(self) -> _core.Step:
        return _core.Step("Grayscale", channels=self.num_output_channels)


@dataclass(frozen=True)
class Normalize(Step):
    """(x / 255 - mean) / std, as the last step. The defaults are ImageNet's."""

    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)

    def _native(self) -> _core.Step:
        return _core.Step("Normalize", mean=as_list(self.mean), std=as_list(self.std))


@dataclass(frozen=True)
class Transform:
    """How a decoded image becomes one field. The steps must leave every image the same size.

    Floats hold x / 255. uint8 keeps the pixels, and skips Normalize. `record_geometry` adds the
    fields FIELD_crop and FIELD_flip.
    """

    steps: Sequence[Step] = ()
    dtype: _DType = "float32"
    layout: _Layout = "nchw"
    field: str = "image"
    record_geometry: bool = False

    def _native(self) -> _core.Transform:
        steps = []
        for step in self.steps:
            _require(step, Step)
            steps.append(step._native())
        return _core.Transform(steps, self.dtype, self.layout, self.field, self.record_geometry)


def train_transform(
    size: int = 224, dtype: _DType = "float32", layout: _Layout = "nchw"
) -> Transform:
    """RandomResizedCrop, RandomHorizontalFlip, Normalize."""
    return Transform((RandomResizedCrop(size), RandomHorizontalFlip(), Normalize()), dtype, layout)


def eval_transform(
    size: int = 224, dtype: _DType = "float32", layout: _Layout = "nchw"
) -> Transform:
    """Resize to size / 0.875, CenterCrop, Normalize."""
    return Transform((Resize(round(size / 0.875)), CenterCrop(size), Normalize()), dtype, layout)


def _require(value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(
            f"{value!r} is no pinfeed.vision.{kind.__name__}. To keep torchvision's transforms, "
            "give its ImageFolder to pinfeed.DataLoader."
        )


def _pipeline(
    transform: Transform | Sequence[Step] | Sequence[Transform],
    exif_orientation: bool,
    sync_points_bytes: int,
) -> _core.ImagePipeline:
    views: Sequence[Any] = transform if isinstance(transform, Sequence) else [transform]
    if not any(isinstance(view, Transform) for view in views):
        views = [Transform(views)]
    for view in views:
        _require(view, Transform)
    if operator.index(sync_points_bytes) < 0:
        raise ValueError(f"sync_points_bytes is {sync_points_bytes}. Use 0 or more.")
    return _core.ImagePipeline(
        [view._native() for view in views], exif_orientation, sync_points_bytes
    )


class ImageFolder(_core.Dataset):
    """The images in ROOT/CLASS/**/, or those of a FileList, as the fields `image` and `label`.

    A list of steps is one Transform. Several transforms, each with a field of its own, are several
    views of one decode.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | _core.FileList,
        transform: Transform | Sequence[Step] | Sequence[Transform],
        *,
        exif_orientation: bool = False,
        sync_points_bytes: int = 0,
    ) -> None:
        pipeline = _pipeline(transform, exif_orientation, sync_points_bytes)
        files = (
            source if isinstance(source, _core.FileList) else _core.FileList.scan_classes(source)
        )
        super().__init__(_core.image_folder(files, pipeline))
        self.files = files
        self.classes = files.classes


class ImageShards(_core.Dataset):
    """The images in WebDataset shards, such as "train-{000..146}.tar".

    `image` and `label` name the members by extension, as in "jpg;png". The usual ones are found.
    """

    def __init__(
        self,
        pattern: str | os.PathLike[str],
        transform: Transform | Sequence[Step] | Sequence[Transform],
        *,
        image: str | None = None,
        label: str = "",
        exif_orientation: bool = False,
        sync_points_bytes: int = 0,
    ) -> None:
        pipeline = _pipeline(transform, exif_orientation, sync_points_bytes)
        super().__init__(_core.image_shards(pattern, pipeline, image, label))
