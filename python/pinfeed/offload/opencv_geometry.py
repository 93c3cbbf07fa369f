"""OpenCV's calls that move pixels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from pinfeed import _core
from pinfeed.offload import kept_values, numpy_face, opencv_probes, recorder
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.opencv_arguments import (
    UINT8,
    colour_of,
    deliver,
    image_of,
    levels_of,
    number,
    originals,
    pair,
    picture_of,
    whole,
)
from pinfeed.offload.opencv_probes import Array, variant_of

# The CPU shrinks a larger photo at once, or it would do so for each mosaic that shows it.
_SMALL_PIXELS = 1 << 20


def _resize(
    src: Any,
    dsize: Any,
    dst: Any = None,
    fx: Any = 0,
    fy: Any = 0,
    interpolation: Any = cv2.INTER_LINEAR,
) -> Any:
    how, fx, fy = whole(interpolation), number(fx), number(fy)
    height, width = src.shape[:2]
    size = (0, 0) if dsize is None else pair(dsize)
    if size == (0, 0):
        size = round(width * fx), round(height * fy)
    else:
        fx = fy = 0
    if src.dtype is UINT8:
        picture, table = picture_of(src), None
    elif size == (width, height):
        # OpenCV copies it, and version 4 narrows some types.
        like = originals["resize"](np.ones((2, 2), src.dtype), (2, 2), interpolation=how)
        require(numpy_face.is_lazy(src) and src.shape[2:] in ((), (3,)))
        return deliver(numpy_face.copy(src.astype(like.dtype, copy=False)), dst, src)
    else:
        picture, table = levels_of(src)
        if how not in (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT):
            require(how in (cv2.INTER_LINEAR, cv2.INTER_AREA) and _is_evenly_spaced(table, src))
            if not recorder.is_approximate:
                raise opencv_probes.Inexact
    variant_of("resize", picture.channels, how)
    resized = opencv_probes.resize(picture, size, how, fx, fy)
    if not recorder.is_for_gpu and width * height > max(_SMALL_PIXELS, 4 * size[0] * size[1]):
        resized = kept_values.flattened(resized)
    return deliver(numpy_face.array_of(resized, table, src.dtype), dst, src)


def _is_evenly_spaced(table: bytes | None, image: Array) -> bool:
    """Whether a mean of an image's floats is within a level of that of their levels."""
    if table is None or image.dtype.kind != "f":
        return False
    steps = np.diff(np.frombuffer(table, image.dtype).reshape(-1, 256))
    return bool(np.allclose(steps, steps[:, :1], 1e-3, 0))


def _warp(
    rows: int,
    src: Any,
    M: Any,
    dsize: Any,
    dst: Any = None,
    flags: Any = cv2.INTER_LINEAR,
    borderMode: Any = cv2.BORDER_CONSTANT,
    borderValue: Any = 0,
) -> Any:
    picture, flags, border = picture_of(src), whole(flags), whole(borderMode)
    require(type(M) is np.ndarray and M.shape == (rows, 3) and M.dtype in (np.float64, np.float32))
    how = flags & ~cv2.WARP_INVERSE_MAP
    lanes = variant_of("warp", picture.channels, rows, how, border)
    fill = colour_of(borderValue, picture.channels)
    return deliver(
        _core.cv_warp(picture, pair(dsize), M.ravel().tolist(), flags, border, fill, lanes),
        dst,
        src,
    )


def _add_border(
    src: Any,
    top: Any,
    bottom: Any,
    left: Any,
    right: Any,
    borderType: Any,
    dst: Any = None,
    value: Any = 0,
) -> Any:
    top, bottom, left, right, border = map(whole, (top, bottom, left, right, borderType))
    image = image_of(src)
    if border == cv2.BORDER_CONSTANT and image.dtype != np.uint8:
        shape = (1, 1, *image.shape[2:])
        colour = originals["copyMakeBorder"](
            np.ones(shape, image.dtype), 1, 0, 0, 0, border, None, value
        )[0].ravel()
        require(colour.tobytes() == colour[:1].tobytes() * colour.size)
        padded = np.pad(
            image, [(top, bottom), (left, right), (0, 0)][: image.ndim], constant_values=colour[0]
        )
        return deliver(numpy_face.copy(padded), dst, src)
    picture, table = levels_of(image)
    picture = _core.cv_add_border(
        picture, top, bottom, left, right, border, colour_of(value, picture.channels)
    )
    return deliver(numpy_face.array_of(picture, table, image.dtype), dst, src)


def _flip(src: Any, flipCode: Any, dst: Any = None) -> Any:
    code = whole(flipCode)
    return deliver(
        numpy_face.copy(image_of(src)[:: -1 if code <= 0 else 1, :: -1 if code else 1]), dst, src
    )


def _transpose(src: Any, dst: Any = None) -> Any:
    return deliver(numpy_face.copy(image_of(src).swapaxes(0, 1)), dst, src)


def _rotate(src: Any, rotateCode: Any, dst: Any = None) -> Any:
    turned = image_of(src).swapaxes(0, 1)
    views = {0: turned[:, ::-1], 1: image_of(src)[::-1, ::-1], 2: turned[::-1]}
    return deliver(numpy_face.copy(views[whole(rotateCode)]), dst, src)


def _split(m: Any) -> Any:
    image = image_of(m)
    planes = [image[..., c] for c in range(3)] if image.ndim == 3 else [image]
    return tuple(map(numpy_face.copy, planes))


def _images_of(parts: Any) -> list[Array]:
    require(isinstance(parts, list | tuple))
    return [image_of(part) for part in parts]


def merge(mv: Any, dst: Any = None) -> Any:
    planes = _images_of(mv)
    require(len(planes) == 3 and planes[0].ndim == 2)
    return deliver(numpy_face.interleaved(planes), dst, *mv)


def _concatenate(axis: int, src: Any, dst: Any = None) -> Any:
    images = _images_of(src)
    require(len({image.dtype for image in images}) == 1)
    joined = np.concatenate(images, axis)
    return deliver(joined if joined.flags.c_contiguous else numpy_face.copy(joined), dst, *src)


def _mix_channels(src: Any, dst: Any, fromTo: Any) -> Any:
    (image,), (target,) = src, dst
    require(type(src) is type(dst) is list and image_of(image).ndim == 3)
    numbers = list(map(whole, fromTo))
    require(sorted(numbers[1::2]) == [0, 1, 2] and min(numbers) == 0 and len(numbers) == 6)
    sources = dict(zip(numbers[1::2], numbers[::2], strict=True))
    # It would read channels that it has written.
    require(target is not image)
    return (deliver(image[..., [sources[c] for c in range(3)]], target, image),)


def _rectangle(
    img: Any, pt1: Any, pt2: Any, color: Any, thickness: Any = 1, lineType: Any = cv2.LINE_8
) -> Any:
    picture, (xs, ys) = picture_of(img), zip(pair(pt1), pair(pt2), strict=True)
    require(whole(thickness) < 0 and whole(lineType) in (cv2.LINE_4, cv2.LINE_8))
    require(color is not None and max(map(abs, xs + ys)) < 1 << 15)
    left, top = min(xs), min(ys)
    colour = colour_of(color, picture.channels)
    return deliver(picture.fill(left, top, max(xs) + 1 - left, max(ys) + 1 - top, colour), img)


RECORDERS: dict[str, Callable[..., Any]] = {
    "resize": _resize,
    "warpAffine": functools.partial(_warp, 2),
    "warpPerspective": functools.partial(_warp, 3),
    "copyMakeBorder": _add_border,
    "flip": _flip,
    "transpose": _transpose,
    "rotate": _rotate,
    "split": _split,
    "merge": merge,
    "vconcat": functools.partial(_concatenate, 0),
    "hconcat": functools.partial(_concatenate, 1),
    "mixChannels": _mix_channels,
    "rectangle": _rectangle,
}
