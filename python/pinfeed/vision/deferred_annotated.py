"""The function that pinfeed.annotated.defer_annotated returns."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pinfeed import _core, vision
from pinfeed.vision.deferred import DeferredTransform
from pinfeed.vision.truncated import load_leniently, pillow_reads_truncated_files


def _read_mask(mask: Any) -> tuple[_core.Mask, bytes]:
    """With its name, if it has one."""
    if isinstance(mask, str | os.PathLike | bytes | bytearray | memoryview):
        return _read_mask_file(mask)
    classes = np.asarray(mask)
    if classes.ndim != 2 or classes.dtype.kind not in "biu":
        raise ValueError(
            f"mask is {classes.dtype} of shape {classes.shape}. Give whole class numbers of shape "
            "(height, width)."
        )
    levels = classes.astype(np.uint8)
    if not np.array_equal(levels, classes):
        raise ValueError(f"mask holds {classes.min()} to {classes.max()}. Use 0 to 255.")
    return _core.Mask(levels.tobytes(), *levels.shape), os.fsencode(getattr(mask, "filename", ""))


def _read_mask_file(file: Any) -> tuple[_core.Mask, bytes]:
    is_path = isinstance(file, str | os.PathLike)
    name = os.fsencode(file) if is_path else b""
    try:
        return _core.read_mask(file) if is_path else _core.decode_mask(bytes(file)), name
    except _core.SampleError:
        if not pillow_reads_truncated_files():
            raise
        image = load_leniently(_core.read_image_file(name) if is_path else bytes(file))
        if image is None or image.format != "PNG" or image.mode not in ("L", "P"):
            raise
    return _read_mask(image)[0], name


def _read_boxes(boxes: Any) -> np.ndarray[Any, Any]:
    if (layout := getattr(getattr(boxes, "format", None), "name", "XYXY")) != "XYXY":
        raise ValueError(f"boxes have the format {layout}. Convert them to XYXY.")
    edges = np.asarray(boxes, np.float32)
    if edges.shape[1:] != (4,) and edges.shape != (0,):
        raise ValueError(f"boxes have the shape {edges.shape}. Give (objects, 4).")
    return edges.reshape(-1, 4)


def _read_keypoints(keypoints: Any) -> np.ndarray[Any, Any]:
    points = np.asarray(keypoints, np.float32)
    if points.shape == (0,):
        return points.reshape(0, 0, 3)
    if points.shape[2:] not in ((2,), (3,)):
        raise ValueError(
            f"keypoints have the shape {points.shape}. Give (objects, points, 2 or 3)."
        )
    return points


class AnnotatedTransform(DeferredTransform):
    def __init__(
        self,
        views: Sequence[vision.Transform],
        is_list: bool,
        turns_upright: bool,
        verifies: bool,
        mask_fill: int,
    ) -> None:
        if not 0 <= operator.index(mask_fill) <= 255:
            raise ValueError(f"mask_fill is {mask_fill}, and must be 0 to 255.")
        super().__init__(views, is_list, turns_upright, verifies)
        self._mask_fill = mask_fill
        natives = self._native_views()
        self._followers = [_core.AnnotationFollower(natives, turns) for turns in (False, True)]
        self._sizes = [
            shape[1:] if view.layout == "nchw" else shape[:2]
            for view, (shape, _) in zip(views, self._outputs, strict=True)
        ]

    def __reduce__(self) -> Any:
        kind, arguments = super().__reduce__()
        return kind, (*arguments, self._mask_fill)

    def __repr__(self) -> str:
        return super().__repr__().replace("defer", "defer_annotated", 1)

    def __call__(
        self,
        image: Any,
        *,
        mask: Any = None,
        boxes: Any = None,
        labels: Any = None,
        keypoints: Any = None,
    ) -> Any:
        edges = _read_boxes([] if boxes is None else boxes)
        points = _read_keypoints([] if keypoints is None else keypoints)
        lists = {"boxes": boxes, "labels": labels, "keypoints": keypoints}
        counts = {name: len(values) for name, values in lists.items() if values is not None}
        if len(set(counts.values())) > 1:
            raise ValueError(f"the numbers of objects differ: {counts}.")
        triples = np.ones((points.shape[0] * points.shape[1], 3), np.float32)
        triples[:, : points.shape[2]] = points.reshape(-1, points.shape[2])
        classes, mask_name = (None, b"") if mask is None else _read_mask(mask)

        images, given, seed = self._transform(image)
        results = [{"image": view} for view in images]
        for result, size in zip(results, self._sizes, strict=True):
            if mask is not None:
                result["mask"] = torch.empty(size, dtype=torch.uint8, device="cpu")
        moved = self._followers[given.turns_upright].follow(
            given.file,
            given.name,
            seed,
            classes,
            mask_name,
            self._mask_fill,
            [result["mask"].data_ptr() for result in results if "mask" in result],
            edges.tolist(),
            triples.tolist(),
        )
        for result, (new_boxes, new_points) in zip(results, moved, strict=True):
            kept: Any = slice(None)
            if boxes is not None:
                kept = [i for i, box in enumerate(new_boxes) if box is not None]
                result["boxes"] = _floats([new_boxes[i] for i in kept]).reshape(-1, 4)
            if labels is not None:
                # An empty list would become floats.
                dtype = torch.int64 if isinstance(labels, Sequence) and not labels else None
                result["labels"] = torch.as_tensor(labels, dtype=dtype, device="cpu")[kept]
            if keypoints is not None:
                all_points = _floats(new_points).reshape(*points.shape[:2], 3)
                result["keypoints"] = all_points[kept][..., : points.shape[2]].contiguous()
        return results if self._is_list else results[0]


def _floats(numbers: Any) -> torch.Tensor:
    return torch.tensor(numbers, dtype=torch.float32, device="cpu")
