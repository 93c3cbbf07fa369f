"""Image data sets. Each step gives the bytes of its torchvision namesake on a Pillow image."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pinfeed import _core
from pinfeed._datasets import _absolute, _one_or_many
from pinfeed.vision import steps
from pinfeed.vision.buckets import AspectBucketSampler, aspect_buckets
from pinfeed.vision.mixing import with_mixing
from pinfeed.vision.padding import pad_batch
from pinfeed.vision.pillow_version import choosing
from pinfeed.vision.steps import *  # noqa: F403
from pinfeed.vision.steps import Step, require
from pinfeed.vision.transform import DType as _DType
from pinfeed.vision.transform import Layout as _Layout
from pinfeed.vision.transform import Transform

__all__ = [
    "AspectBucketSampler",
    "ImageFolder",
    "ImageShards",
    "Transform",
    "aspect_buckets",
    "defer",
    "eval_transform",
    "image_sizes",
    "pad_batch",
    "train_transform",
    "with_mixing",
]
__all__ += vars(steps)["__all__"]


def train_transform(
    size: int = 224, dtype: _DType = "float32", layout: _Layout = "nchw"
) -> Transform:
    """RandomResizedCrop, RandomHorizontalFlip, Normalize."""
    chain = steps.RandomResizedCrop(size), steps.RandomHorizontalFlip(), steps.Normalize()
    return Transform(chain, dtype, layout)


def eval_transform(
    size: int = 224, dtype: _DType = "float32", layout: _Layout = "nchw"
) -> Transform:
    """Resize to size / 0.875, CenterCrop, Normalize."""
    chain = steps.Resize(round(size / 0.875)), steps.CenterCrop(size), steps.Normalize()
    return Transform(chain, dtype, layout)


def defer(
    transform: Any, exact: bool = True, *, exif_orientation: bool = False, verify: bool = True
) -> Callable[[Any], Any]:
    """`transform` as a function of an image file, which a DataLoader then decodes on its GPU.

    `transform` is what `native=True` takes, or the steps of pinfeed.vision. A list of transforms
    gives a list of views of one decode. Raises ValueError if a step cannot be matched exactly, or
    with `exact=False` not even nearly. Later edits of the transform take effect at the next call.
    Images may differ in size: then return a list from your collate_fn, or use `pad_batch`.

    The function takes a path, bytes, a file object, a Pillow image, a uint8 array or Hugging Face's
    {"bytes", "path"}, and works on it as on Image.open(path).convert("RGB"). Inside a
    pinfeed.DataLoader with a GPU it returns a handle, which becomes a GPU tensor in the batch.
    Anywhere else it returns the finished tensor. Its draws are seeded from torch's generator.

    For a damaged file it raises a SampleError that is also Pillow's UnidentifiedImageError.
    `verify=False` skips a check of each file, so that the loader may raise for the batch instead.
    `exif_orientation` turns images upright by their EXIF tag. Hugging Face's values are always
    turned.
    """
    # Only now, since it needs PyTorch.
    from pinfeed.vision.deferred import DeferredTransform

    return DeferredTransform(transform, exact, exif_orientation, verify)


def _remake(
    kind: type[Any], base: type[Any], arguments: Any, options: Any, pillow: int | None = None
) -> Any:
    """A subclass may take other arguments, so only the base's __init__ runs."""
    dataset = _core.Images.__new__(kind)
    with choosing(pillow):
        base.__init__(dataset, *arguments, **options)
    return dataset


class _Images(_core.Images):
    """The base of the image data sets, which pickle as the call that made them."""

    # The class whose __init__ has run, its first argument, and its own options.
    _made_by: tuple[type[Any], object, dict[str, Any]]

    def _views(
        self, transform: Transform | Sequence[Step] | Sequence[Transform]
    ) -> list[_core.Transform]:
        views: Sequence[Any] = transform if isinstance(transform, Sequence) else [transform]
        if not any(isinstance(view, Transform) for view in views):
            views = [Transform(views)]
        for view in views:
            require(view, Transform)
        with choosing(None) as choice:
            natives = [view._native() for view in views]
        self._pillow, self.__transform = choice.followed, copy.deepcopy(transform)
        self.__options: dict[str, Any] = {}
        return natives

    def _pipeline(
        self,
        transform: Transform | Sequence[Step] | Sequence[Transform],
        exif_orientation: bool | None,
        sync_points_bytes: int,
    ) -> _core.ImagePipeline:
        natives = self._views(transform)
        if operator.index(sync_points_bytes) < 0:
            raise ValueError(f"sync_points_bytes is {sync_points_bytes}. Use 0 or more.")
        self.__options = {
            "exif_orientation": exif_orientation,
            "sync_points_bytes": sync_points_bytes,
        }
        return _core.ImagePipeline(natives, bool(exif_orientation), sync_points_bytes, False)

    def __reduce__(self) -> Any:
        base, source, options = self._made_by
        call = type(self), base, (source, self.__transform), options | self.__options
        return _remake, (*call, self._pillow), vars(self)

    def _remade(self, pillow: int) -> Any:
        kind, base, arguments, options, _ = _Images.__reduce__(self)[1]
        dataset = _remake(kind, base, arguments, options, pillow)
        vars(dataset).update(vars(self), _pillow=pillow)
        return dataset


class ImageFolder(_Images):
    """The images in a folder of class folders, or in a FileList, as fields `image` and `label`.

    A list of steps is one Transform. Several transforms, each with a field of its own, are several
    views of one decode.

    `classes` lists a folder's class names in the order of their labels, such as the training set's.
    The attribute `classes` has the name of each label, and `files` is the FileList.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | _core.FileList,
        transform: Transform | Sequence[Step] | Sequence[Transform],
        *,
        classes: Iterable[str] = (),
        exif_orientation: bool = False,
        sync_points_bytes: int = 0,
    ) -> None:
        pipeline = self._pipeline(transform, exif_orientation, sync_points_bytes)
        names = list(classes)
        if not isinstance(source, _core.FileList):
            files = _core.FileList.scan_classes(source, classes=names)
        elif names and names != source.classes:
            raise ValueError("pass classes to the call that makes the FileList")
        else:
            files = source
        super().__init__(_core.image_folder(files, pipeline))
        self.files = files
        self.classes = files.classes
        self._made_by = ImageFolder, files, {}


class ImageShards(_Images):
    """The images in WebDataset shards, such as "train-{000..146}.tar".

    It takes one pattern or several, or a file from `pinfeed index`.
    `image` and `label` name the members by extension, as in "jpg;png". The usual ones are found.
    """

    def __init__(
        self,
        pattern: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        transform: Transform | Sequence[Step] | Sequence[Transform],
        *,
        image: str | None = None,
        label: str = "",
        exif_orientation: bool = False,
        sync_points_bytes: int = 0,
    ) -> None:
        pipeline = self._pipeline(transform, exif_orientation, sync_points_bytes)
        patterns = _one_or_many(pattern)
        super().__init__(_core.image_shards(patterns, pipeline, image, label))
        sources = [_absolute(each) for each in patterns]
        self._made_by = ImageShards, sources, {"image": image, "label": label}


def image_sizes(
    images: _core.Dataset | _core.FileList | Iterable[str | os.PathLike[str]],
) -> list[tuple[int, int]]:
    """The height and width of each image before its transform, from the files' headers.

    It takes an ImageFolder, ImageShards or AnnotatedImages, a FileList, or the files' paths. A file
    that cannot be read gets (0, 0), and its error is left to the loader, unless no file can.
    """
    if isinstance(images, _core.FileList):
        images = ImageFolder(images, [])
    elif not isinstance(images, _core.Dataset):
        if isinstance(images, str | bytes | os.PathLike) or hasattr(images, "transform"):
            raise TypeError(
                f"image_sizes() cannot take a {type(images).__name__}. Give it a list with each "
                "sample's path, or a data set of pinfeed.vision."
            )
        images = ImageFolder(_core.FileList.from_paths([os.fspath(path) for path in images]), [])
    if not isinstance(images, _core.Images):
        raise TypeError(
            "image_sizes() cannot look into a subset or another wrapper. Call it on the image data "
            "set inside, and pick from its result."
        )
    sizes = images._sizes()
    if sizes and not any(map(any, sizes)):
        raise _core.SampleError(
            f"none of the {len(sizes)} images can be read. Check their paths, or load one to see "
            "the cause."
        )
    return sizes
