"""The function that pinfeed.annotated.defer_annotated returns."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pinfeed.vision.deferred import DeferredTransform, draw_seed
from pinfeed.vision.foreign_transform import Translation
from pinfeed.vision.image_input import before_rgb, load_pillow, read_input

_Array = np.ndarray[Any, Any]


def _read_masks(mask: Any) -> tuple[_Array, bytes]:
    """With the shape (height, width) or (masks, height, width), and a name if it has one."""
    name = os.fsencode(getattr(mask, "filename", ""))
    if hasattr(mask, "getbands"):
        mask = load_pillow(mask, name, False)
    elif not isinstance(mask, np.ndarray | torch.Tensor | list | tuple):
        given = read_input(mask, False)
        mask, name = load_pillow(given.file, given.name, given.turns_upright), given.name
    classes = np.asarray(mask)
    is_stack = isinstance(mask, torch.Tensor) and classes.ndim == 3
    if not is_stack and classes.ndim == 3 and 0 < classes.shape[2] <= 4:
        colours = 1 if classes.shape[2] < 3 else 3
        is_grey = (classes[..., :colours] == classes[..., :1]).all()
        classes = classes[..., 0] if is_grey and (classes[..., colours:] == 255).all() else classes
    if (classes.ndim != 2 and not is_stack) or classes.dtype.kind not in "biuf":
        raise ValueError(
            f"mask is {classes.dtype} of shape {classes.shape}. Give class numbers of shape "
            "(height, width), not colours, or a tensor of (masks, height, width)."
        )
    levels = np.ascontiguousarray(classes, np.uint8)
    if not np.array_equal(levels, classes):
        raise ValueError(f"mask holds {classes.min()} to {classes.max()}. Use whole 0 to 255.")
    return levels, name


def _read_boxes(boxes: Any) -> _Array:
    if (layout := getattr(getattr(boxes, "format", None), "name", "XYXY")) != "XYXY":
        raise ValueError(f"boxes have the format {layout}. Convert them to XYXY.")
    edges = np.asarray(boxes, np.float32)
    if edges.shape[1:] != (4,) and edges.shape != (0,):
        raise ValueError(f"boxes have the shape {edges.shape}. Give (objects, 4).")
    return edges.reshape(-1, 4)


def _read_keypoints(keypoints: Any) -> _Array:
    points = np.asarray(keypoints, np.float32)
    if points.shape == (0,):
        return points.reshape(0, 0, 3)
    if points.shape[2:] not in ((2,), (3,)):
        raise ValueError(
            f"keypoints have the shape {points.shape}. Give (objects, points, 2 or 3)."
        )
    return points


class AnnotatedTransform(DeferredTransform):
    _name = "defer_annotated"

    def __init__(self, *arguments: Any, mask_fill: int | None, flip_indices: Sequence[int]) -> None:
        if not 0 <= operator.index(mask_fill or 0) <= 255:
            raise ValueError(f"mask_fill is {mask_fill}, and must be 0 to 255.")
        super().__init__(*arguments)
        self._mask_fill, self._flip_indices = mask_fill, [operator.index(i) for i in flip_indices]

    def __call__(
        self,
        image: Any,
        *,
        mask: Any = None,
        boxes: Any = None,
        labels: Any = None,
        keypoints: Any = None,
    ) -> Any:
        lists = {"boxes": boxes, "labels": labels, "keypoints": keypoints}
        counts = {name: len(values) for name, values in lists.items() if values is not None}
        count = max(counts.values(), default=0)
        edges = _read_boxes(np.zeros((count, 4)) if boxes is None else boxes)
        points = _read_keypoints(np.zeros((count, 0, 3)) if keypoints is None else keypoints)
        if len(set(counts.values())) > 1:
            raise ValueError(f"the numbers of objects differ: {counts}.")
        classes, mask_name = (None, b"") if mask is None else _read_masks(mask)

        views = self._current_views()
        seed = draw_seed()
        images, given = self._transform(views, image, seed)
        if views.converts_late and (original := before_rgb(given)) is not None:
            self._check_early_steps(False, original)
        recipe, results = views.recipes[given.turns_upright], []
        self._check_pairs(points.shape[1] if count else 0, recipe.may_flip())
        for number, (view, pixels) in enumerate(zip(views.each, images, strict=True)):
            place, result = (given.file, given.name, seed, number), {"image": pixels}
            new_edges, new_points, kept = self._move_objects(recipe, place, view, edges, points)
            rows: Any = slice(None) if boxes is None else kept
            if classes is not None:
                size = pixels.shape[1:] if view.transform.layout == "nchw" else pixels.shape[:2]
                moved = np.empty((*classes.shape[:-2], *size), np.uint8)
                for at in np.ndindex(classes.shape[:-2]):
                    recipe.move_mask(
                        *place, classes[at], mask_name, *self._sampling(view), moved[at]
                    )
                # A mask for each object goes with its object, but (1, h, w) may hold classes.
                is_each = moved.shape[:-2] == (count,) and (count > 1 or view.size_limits)
                masks = torch.from_numpy(moved[rows] if is_each else moved)
                result["mask"] = masks.to(mask.dtype) if type(mask).__name__ == "Mask" else masks
            if boxes is not None:
                result["boxes"] = torch.from_numpy(new_edges[rows])
                if view.box_format != "xyxy":
                    convert = sys.modules["torchvision.ops"].box_convert
                    result["boxes"] = convert(result["boxes"], "xyxy", view.box_format)
            if labels is not None:
                # An empty list would become floats.
                dtype = torch.int64 if isinstance(labels, Sequence) and not labels else None
                result["labels"] = torch.as_tensor(labels, dtype=dtype, device="cpu")[rows]
            if keypoints is not None:
                result["keypoints"] = torch.from_numpy(new_points[rows].copy())
            results.append(
                result
                | {key: result[key].to(view.dtypes[key]) for key in result.keys() & view.dtypes}
            )
        return results if views.is_list else results[0]

    def _check_pairs(self, points: int, may_flip: bool) -> None:
        if points > 1 and (may_flip or self._flip_indices) and len(self._flip_indices) != points:
            raise ValueError(
                f"a flip must swap left and right keypoints. Give flip_indices with {points} "
                "numbers: the index of each keypoint's mirror image."
            )

    def _move_objects(
        self, recipe: Any, place: Any, view: Translation, edges: _Array, points: _Array
    ) -> tuple[_Array, _Array, _Array]:
        """The new boxes and keypoints, and which objects to keep."""
        if not view.size_limits and (edges[:, :2] > edges[:, 2:]).any():
            raise ValueError("a box ends before it begins. Give left, top, right and bottom.")
        boxes, triples = edges.copy(), np.ones((*points.shape[:2], 3), np.float32)
        triples[..., : points.shape[2]] = points
        steps = len(view.transform.steps)
        kept = np.array(
            recipe.move_objects(*place, steps, boxes, triples, self._flip_indices), bool
        )
        for steps, min_size, min_area in view.size_limits:
            early = edges.copy()
            kept &= np.array(recipe.move_objects(*place, steps, early, triples[:, :0], []), bool)
            sides = early[:, 2:] - early[:, :2]
            kept &= (sides.min(1) >= min_size) & (sides.prod(1) >= min_area)
        return boxes, triples[..., : points.shape[2]], kept

    def _sampling(self, view: Translation) -> tuple[int, bool, int]:
        """The fill, whether to resize as torch does, and the fill of a CenterCrop."""
        as_torch = view.is_v2 or view.transform.as_torchvision_v2
        if self._mask_fill is not None or not view.is_v2:
            fill = 255 if self._mask_fill is None else self._mask_fill
            return fill, as_torch, fill
        fills = view.mask_fills or {255}
        if len(fills) > 1 or not fills <= set(range(256)):
            raise ValueError(
                f"the steps fill a mask with {sorted(fills)}. Give them one fill from 0 to 255 for "
                "tv_tensors.Mask, or set mask_fill."
            )
        return int(min(fills)), as_torch, 0
