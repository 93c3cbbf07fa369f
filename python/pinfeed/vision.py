"""Image data sets. Each step gives the bytes of its torchvision namesake on a Pillow image."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pinfeed import _core
from pinfeed._defer import defer
from pinfeed._mixing import with_mixing
from pinfeed._steps import (
    AutoAugment,
    CenterCrop,
    ColorJitter,
    GaussianBlur,
    Grayscale,
    Normalize,
    Pad,
    PillowGaussianBlur,
    RandAugment,
    RandomAdjustSharpness,
    RandomAffine,
    RandomApply,
    RandomAutocontrast,
    RandomChoice,
    RandomCrop,
    RandomEqualize,
    RandomErasing,
    RandomGrayscale,
    RandomHorizontalFlip,
    RandomInvert,
    RandomPosterize,
    RandomResize,
    RandomResizedCrop,
    RandomRotation,
    RandomSolarize,
    RandomVerticalFlip,
    Resize,
    Step,
    TimmRandAugment,
    TimmRandomErasing,
    TrivialAugmentWide,
    natives,
    require,
)

__all__ = [
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "ImageFolder",
    "ImageShards",
    "Normalize",
    "Pad",
    "PillowGaussianBlur",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "Step",
    "TimmRandAugment",
    "TimmRandomErasing",
    "Transform",
    "TrivialAugmentWide",
    "defer",
    "eval_transform",
    "train_transform",
    "with_mixing",
]

_DType = Literal["uint8", "float32", "float16", "bfloat16"]
_Layout = Literal["nchw", "nhwc"]


@dataclass(frozen=True)
class Transform:
    """How a decoded image becomes one field. The steps must leave every image the same size.

    Floats hold x / 255. uint8 keeps the pixels, and skips Normalize. `record_geometry` adds the
    fields FIELD_crop and FIELD_flip. `as_torchvision_v2` multiplies by 1 / 255 as v2's ToDtype
    does, where ToTensor divides.
    """

    steps: Sequence[Step] = ()
    dtype: _DType = "float32"
    layout: _Layout = "nchw"
    field: str = "image"
    record_geometry: bool = False
    as_torchvision_v2: bool = False

    def _native(self) -> _core.Transform:
        options = self.field, self.record_geometry, self.as_torchvision_v2
        return _core.Transform(natives(self.steps), self.dtype, self.layout, *options)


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


def _pipeline(
    transform: Transform | Sequence[Step] | Sequence[Transform],
    exif_orientation: bool,
    sync_points_bytes: int,
) -> _core.ImagePipeline:
    views: Sequence[Any] = transform if isinstance(transform, Sequence) else [transform]
    if not any(isinstance(view, Transform) for view in views):
        views = [Transform(views)]
    for view in views:
        require(view, Transform)
    if operator.index(sync_points_bytes) < 0:
        raise ValueError(f"sync_points_bytes is {sync_points_bytes}. Use 0 or more.")
    return _core.ImagePipeline(
        [view._native() for view in views], exif_orientation, sync_points_bytes
    )


def _remake(kind: type[Any], base: type[Any], arguments: Any, options: dict[str, Any]) -> Any:
    """A subclass may take other arguments, so only the base's __init__ runs."""
    dataset = _core.Dataset.__new__(kind)
    base.__init__(dataset, *arguments, **options)
    return dataset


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
        options = {"exif_orientation": exif_orientation, "sync_points_bytes": sync_points_bytes}
        self.__call = (files, copy.deepcopy(transform)), options

    def __reduce__(self) -> Any:
        return _remake, (type(self), ImageFolder, *self.__call), vars(self)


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
        options = {"exif_orientation": exif_orientation, "sync_points_bytes": sync_points_bytes}
        place = os.fspath(pattern)
        place = place if "://" in place else os.path.abspath(place)
        self.__call = (place, copy.deepcopy(transform)), options | {"image": image, "label": label}

    def __reduce__(self) -> Any:
        return _remake, (type(self), ImageShards, *self.__call), vars(self)
