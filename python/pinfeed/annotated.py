"""Images with masks, boxes and keypoints."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pinfeed import _core
from pinfeed._arguments import as_list
from pinfeed.vision import Step, Transform, _Images

__all__ = ["AnnotatedImages", "defer_annotated"]


def _absolute(path: str | os.PathLike[str]) -> str:
    """For a copy that is unpickled in another working directory. A URL stays, to be refused."""
    return os.fspath(path) if "://" in os.fspath(path) else os.path.abspath(path)


class AnnotatedImages(_Images):
    """The images below a folder, or those of a FileList, with annotations that follow them.

    `masks` is a folder of PNG files of class numbers, named as their images. It gives the
    field `mask`, which holds `mask_fill` where the image is padded.

    `coco` is a JSON file in COCO's format, which also chooses the images. It gives `boxes`,
    `labels`, `image_id` and, if it has any, `keypoints`. Crowds are dropped, unless `crowd` asks
    for them and for a field of that name. `categories` has the name of each label. If the images'
    ids are text, `text_ids` has the one of each `image_id`. `dropped_objects` counts the objects
    that mark nothing. With `collate="list"`, each field of the objects is a list of rows.

    A flip swaps the keypoints that the file names left and right. `flip_indices` gives the index of
    each keypoint's mirror image instead. Unless `exif_orientation` is True or False, an image with
    an EXIF turn is used as its annotated size shows, and refused if that shows nothing.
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
        collate: Literal["pad", "pack", "list"] = "pad",
        flip_indices: Sequence[int] = (),
        exif_orientation: bool | None = None,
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
            "flip_indices": as_list(flip_indices),
        }
        ignores = exif_orientation is not None
        made = _core.annotated_images(files, root, pipeline, ignore_exif=ignores, **options)
        dataset, self.files, self.categories, self.text_ids, self.dropped_objects = made
        super().__init__(dataset)
        self._made_by = AnnotatedImages, root or files, options


def defer_annotated(
    transform: Any,
    exact: bool = True,
    *,
    mask_fill: int | None = None,
    flip_indices: Sequence[int] = (),
    exif_orientation: bool = False,
    verify: bool = True,
) -> Callable[..., Any]:
    """As `vision.defer`, but the function also takes annotations, and returns a dict for each view.

    Beside the image, it takes any of these, and returns those that it was given:

    - `mask`: classes from 0 to 255, in any form that an image may have, or as a tv_tensors.Mask;
    - `boxes`: [objects, 4], as left, top, right and bottom;
    - `labels`: [objects, ...], such as classes or instance numbers;
    - `keypoints`: [objects, points, 2], or 3 with the visibility.

    An object is dropped if its box ends up empty and none of its keypoints is visible. A mask is
    padded with `mask_fill`, or else as v2's steps pad it, or else with 255. To flip several
    keypoints, `flip_indices` must give the index of each one's mirror image.
    """
    # Only now, since it needs PyTorch.
    from pinfeed.vision.deferred_annotated import AnnotatedTransform

    arguments = transform, exact, exif_orientation, verify
    return AnnotatedTransform(*arguments, mask_fill=mask_fill, flip_indices=flip_indices)
