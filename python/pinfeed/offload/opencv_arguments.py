"""Reads the arguments of OpenCV's calls and writes their `dst`, or else raises Unknown."""

from __future__ import annotations

import functools
from typing import Any

import cv2
import numpy as np

from pinfeed._core import LazyPicture
from pinfeed.offload import numpy_face
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.opencv_probes import Array
from pinfeed.offload.recorder import Unknown

originals = {name: getattr(cv2, name) for name in ("add", "copyMakeBorder", "LUT", "resize")}
# Those that every release keeps as they are.
_DTYPES = {np.dtype(code) for code in "BbHhifd"}
LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
UINT8 = np.dtype(np.uint8)


def whole(value: Any) -> int:
    require(type(value) is int or isinstance(value, np.integer))
    return int(value)


def number(value: Any) -> float:
    require(type(value) in (int, float, np.float64, np.float32, np.int64, np.int32))
    return float(value)


def pair(value: Any) -> tuple[int, int]:
    require(isinstance(value, tuple | list | np.ndarray))
    first, second = value
    return whole(first), whole(second)


def colour_of(value: Any, channels: int) -> int:
    parts = value if type(value) is tuple else (value,)
    is_plain = {int, float}.issuperset(map(type, parts))
    return (_remembered_colour if is_plain else _painted_colour)(value, channels)


def _painted_colour(value: Any, channels: int) -> int:
    """OpenCV has its own rules for a short, fractional or single value, so it paints a pixel."""
    pixel = originals["copyMakeBorder"](
        LEVELS[:, :1, :channels].copy(), 1, 0, 0, 0, cv2.BORDER_CONSTANT, None, value
    )
    return int.from_bytes(pixel.tobytes()[:channels], "little")


_remembered_colour = functools.lru_cache(maxsize=64)(_painted_colour)


def image_of(src: Any) -> Array:
    """A lazy image, without an axis of one channel, which OpenCV's results do not have."""
    require(numpy_face.is_lazy(src) and src.dtype in _DTYPES and src.size)
    require(src.ndim == 2 or src.shape[2:] in ((1,), (3,)))
    return src[..., 0] if src.shape[2:] == (1,) else src  # type: ignore[no-any-return]


def picture_of(src: Any) -> LazyPicture:
    if (picture := numpy_face.picture_of(src)) is None:
        raise Unknown
    return picture


def levels_of(src: Any) -> tuple[LazyPicture, bytes | None]:
    if (levels := numpy_face.levels_of(image_of(src))) is None:
        raise Unknown
    return levels


def _has_opencv_layout(image: Array) -> bool:
    """Whether OpenCV can write into it."""
    pixel_bytes = image.itemsize * (3 if image.ndim == 3 else 1)
    inner = (pixel_bytes, image.itemsize)[: image.ndim - 1]
    return (
        image.flags.writeable
        and image.strides[1:] == inner
        and image.strides[0] >= pixel_bytes * image.shape[1]
    )


def _plain(array: Array) -> Array:
    return np.ndarray.view(array, np.ndarray)


def deliver(result: Array | LazyPicture, dst: Any, *sources: Array) -> Any:
    """What a call with this `dst` returns."""
    if dst is None:
        return numpy_face.array_of(result) if isinstance(result, LazyPicture) else result
    target = image_of(dst)
    require(_has_opencv_layout(target))
    for source in sources:
        # Where the two overlap only in part, OpenCV reads some of what it has written.
        require(source is dst or not np.may_share_memory(_plain(source), _plain(dst)))
    if isinstance(result, LazyPicture):
        numpy_face.write_picture(target, result)
    else:
        require((target.shape, target.dtype) == (result.shape, result.dtype))
        require(numpy_face.assign(target, result))
    return dst
