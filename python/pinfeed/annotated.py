"""Images with masks, boxes and keypoints."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, Literal

from pinfeed import _core
from pinfeed.vision import Step, Transform, _Images

__all__ = ["AnnotatedImages", "defer_annotated"]


def _absolute(path: str | os.PathLike[str]) -> str:
    """For a copy that is unpickled in another working directory. A URL stays, to be refused."""
    return os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)


class AnnotatedImages(_Images):
    """The images below a folder, or those of a FileList, with annotations that follow them.

    `masks` is a folder of palette or 8-bit grey PNG files, named as their images. It gives the
    field `mask`, which holds `mask_fill` where the image is padded.

    `coco` is a JSON file in COCO's format, which also chooses the images. It gives `boxes`,
    `labels`, `image_id` and, if it has any, `keypoints`. Crowds are dropped, unless `crowd` asks
    for them and for a field of that name. `categories` has the name of each label.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | _core.FileList,
        transform: Transform | Sequence[Step] | Sequence[Transform],
        *,
        masks: str | os.PathLike[str] | None = None,
        coco: str | os.PathLike[str] | None = None,
        mask_fill: int = 255,
        crowd: bool = False,
        collate: Literal["pad", "pack"] = "pad",
        exif_orientation: bool = False,
        sync_points_bytes: int = 0,
    ) -> None:
        pipeline = self._pipeline(transform, exif_orientation, sync_points_bytes)
        files, root = (
            (source, "") if isinstance(source, _core.FileList) else (None, _absolute(source))
        )
        options: dict[str, Any] = {
            "masks": _absolute(masks) if masks else "",
            "coco": _absolute(coco) if coco else "",
            "mask_fill": mask_fill,
            "crowd": crowd,
            "collate": collate,
        }
        dataset, self.files, self.categories = _core.annotated_images(
            files, root, pipeline, **options
        )
        super().__init__(dataset)
        self._made_by = AnnotatedImages, root or files, options


def defer_annotated(
    transform: Any,
    exact: bool = True,
    *,
    mask_fill: int = 255,
    exif_orientation: bool = False,
    verify: bool = False,
) -> Callable[..., Any]:
    """As `vision.defer`, but the function also takes annotations, and returns a dict for each view.

    Beside the image, it takes any of these, and returns those that it was given:

    - `mask`: a PNG file's path or bytes, a Pillow image or an array of classes from 0 to 255;
    - `boxes`: [objects, 4], as left, top, right and bottom;
    - `labels`: [objects, ...], such as classes or instance numbers;
    - `keypoints`: [objects, points, 2], or 3 with the visibility.

    An object whose box ends up empty is dropped from the last three.
    """
    views, is_list = import_module("pinfeed.vision.deferred").views_of(transform, exact)
    kind = import_module("pinfeed.vision.deferred_annotated").AnnotatedTransform
    function: Callable[..., Any] = kind(views, is_list, exif_orientation, verify, mask_fill)
    return function
