"""OpenCV's calls that change each pixel on its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from pinfeed import _core
from pinfeed._core import LazyPicture
from pinfeed.offload import numpy_face, opencv_geometry, recorder
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.opencv_arguments import (
    LEVELS,
    UINT8,
    deliver,
    image_of,
    levels_of,
    number,
    originals,
    picture_of,
    whole,
)
from pinfeed.offload.opencv_probes import Array, variant_of

# By code: the kind of conversion, and whether its colour side is BGR.
_CONVERSIONS = {
    cv2.COLOR_BGR2GRAY: ("to_grey", True),
    cv2.COLOR_RGB2GRAY: ("to_grey", False),
    cv2.COLOR_BGR2HSV: ("to_hsv", True),
    cv2.COLOR_RGB2HSV: ("to_hsv", False),
    cv2.COLOR_HSV2BGR: ("from_hsv", True),
    cv2.COLOR_HSV2RGB: ("from_hsv", False),
    cv2.COLOR_BGR2LAB: ("to_lab", True),
    cv2.COLOR_RGB2LAB: ("to_lab", False),
    cv2.COLOR_LAB2BGR: ("from_lab", True),
    cv2.COLOR_LAB2RGB: ("from_lab", False),
}


def _convert(src: Any, code: Any, dst: Any = None, dstCn: Any = 0) -> Any:
    require(whole(dstCn) == 0)
    if (code := whole(code)) in _CONVERSIONS:
        kind, is_bgr = _CONVERSIONS[code]
        picture, lanes = picture_of(src), variant_of(kind, 3)
        converted = getattr(_core, f"cv_{kind}")(picture, is_bgr, *[lanes] * (kind == "from_hsv"))
        return deliver(converted, dst, src)
    image = image_of(src)
    require(image.dtype.char in "BHf")
    if code == cv2.COLOR_BGR2RGB and image.ndim == 3:
        return deliver(numpy_face.copy(image[..., ::-1]), dst, src)
    require(code == cv2.COLOR_GRAY2BGR and image.ndim == 2)
    return opencv_geometry.merge([image] * 3, dst)


def _add_weighted(src1: Any, alpha: Any, src2: Any, beta: Any, gamma: Any, dst: Any = None) -> Any:
    first, second = picture_of(src1), picture_of(src2)
    variant_of("add_weighted", first.channels)
    tail_bytes = 0
    if number(gamma):
        # OpenCV's scalar loop adds it in another order. It takes the ends of the rows, unless all
        # arrays are contiguous, and from OpenCV 5 on only rows that are shorter than a vector.
        is_one_row = all(a is None or a.flags.c_contiguous for a in (src1, src2, dst))
        row_bytes = src1.size if is_one_row else src1.size // len(src1)
        tail_bytes = row_bytes % 16 if cv2.getVersionMajor() < 5 else 0
        require(row_bytes >= 32 and (is_one_row or not tail_bytes) and src1.shape == src2.shape)
    summed = _core.cv_add_weighted(
        first, number(alpha), second, number(beta), number(gamma), tail_bytes
    )
    return deliver(summed, dst, src1, src2)


def _through_table(src: Any, call: Callable[[Array], Array]) -> Any:
    """For a call that takes each level of each channel to one value. It runs on those levels."""
    picture, table = levels_of(src)
    channels = picture.channels
    levels = (
        LEVELS[..., :channels]
        if table is None
        else np.frombuffer(table, src.dtype).reshape(channels, 1, 256).transpose(1, 2, 0)
    )
    values = call(levels.copy())
    require(values.size == 256 * channels)
    return numpy_face.array_of(picture, values.reshape(256, channels).T.tobytes(), values.dtype)


def _through_own_table(plane: Any, call: Callable[[Array], Array]) -> Any:
    """The result still reads the plane's picture, so it can meet that without a table of pairs."""
    return numpy_face.elementwise(lambda row: call(row.reshape(1, 256, 1)).ravel(), image_of(plane))


def _look_up(src: Any, lut: Any, dst: Any = None) -> Any:
    is_bytes = type(lut) is np.ndarray and lut.dtype is UINT8
    if is_bytes and lut.shape in ((256,), (1, 256, *src.shape[2:])) and src.dtype is UINT8:
        return deliver(picture_of(src).look_up(lut.T.tobytes()), dst, src)
    return deliver(_through_table(src, lambda levels: originals["LUT"](levels, lut)), dst, src)


def _in_both_loops(call: Callable[[Array], Array], levels: Array) -> Array:
    """Refuses a call that OpenCV's vector loop and its scalar loop round differently."""
    values = call(levels)
    # Rows with gaps between them each get a tail.
    apart = levels.repeat(6, 1).reshape(256, 6, -1)[:, :5]
    require(call(apart).tobytes() == values.repeat(5, 1).tobytes())
    return values


@functools.cache
def _pair_table(original: Callable[..., Array]) -> bytes:
    return original(*np.indices((256, 256), np.uint8)).tobytes()


def _on_floats(name: str, first: Array, second: Array) -> Any:
    """Each of these rounds once, as NumPy's does."""
    require(name in ("add", "subtract", "multiply") and first.size > 4)
    require((first.shape, first.dtype) == (second.shape, second.dtype))
    return numpy_face.elementwise(getattr(np, name), first, second)


def _arithmetic(
    original: Callable[..., Array], src1: Any, src2: Any, dst: Any = None, *, dtype: Any = None
) -> Any:
    more = {} if dtype is None else {"dtype": dtype}
    if numpy_face.is_lazy(src2) and src2.dtype == np.float32:
        require(dtype in (None, cv2.CV_32F))
        return deliver(
            _on_floats(original.__name__, image_of(src1), image_of(src2)), dst, src1, src2
        )
    if numpy_face.is_lazy(src2):
        first, second = picture_of(src1), picture_of(src2)
        require(first.channels == second.channels and src1.size > 4 and not more)
        # A quotient's rounding may depend on the loop that makes it.
        require(original.__name__ != "divide")
        return deliver(first.look_up_pair(second, _pair_table(original)), dst, src1, src2)
    # OpenCV takes up to four values for a scalar, unless the image is as small.
    require(np.size(src2) <= 4 < len(src1) * src1.shape[1])
    # OpenCV 5.1 broadcasts a matrix over a narrow image.
    require(np.ndim(src2) == 0 or type(src2) is tuple or min(src1.shape[:2]) > 4)
    call = functools.partial(_in_both_loops, lambda levels: original(levels, src2, **more))
    result = recorder.attempt(_through_own_table, src1, call) if src1.ndim == 2 else NotImplemented
    return deliver(_through_table(src1, call) if result is NotImplemented else result, dst, src1)


def _scale_abs(
    original: Callable[..., Array], src: Any, dst: Any = None, alpha: Any = 1, beta: Any = 0
) -> Any:
    call = functools.partial(_in_both_loops, lambda levels: original(levels, None, alpha, beta))
    return deliver(_through_table(src, call), dst, src)


@functools.cache
def _masking_tables() -> tuple[bytes, bytes]:
    """For a level and a mask's: it where that is set, and where it is not."""
    level, mask = np.indices((256, 256), np.uint8)
    return (level * (mask > 0)).tobytes(), (level * (mask == 0)).tobytes()


def _copy_masked(src: Any, mask: Any, dst: Any) -> Any:
    """Only the box around the mask's pixels goes to the device."""
    new, old = picture_of(src), picture_of(dst)
    mask = numpy_face.make_real(mask, "cv2.copyTo")
    require(type(mask) is np.ndarray and mask.dtype is UINT8)
    require(src.shape == dst.shape and mask.shape == src.shape[:2])
    x, y, width, height = cv2.boundingRect(mask)
    if width:
        part = mask[y:, x:]
        shape = LazyPicture.from_pixels(part.ctypes.data, width, height, 1, (*part.strides, 0))
        inside, outside = (
            picture.crop(x, y, width, height).look_up_pair(shape, table)
            for picture, table in zip((new, old), _masking_tables(), strict=True)
        )
        old = old.paste(inside.look_up_pair(outside, _pair_table(originals["add"])), x, y)
    return deliver(old, dst, src)


RECORDERS: dict[str, Callable[..., Any]] = {
    "cvtColor": _convert,
    "addWeighted": _add_weighted,
    "LUT": _look_up,
    "copyTo": _copy_masked,
    "convertScaleAbs": functools.partial(_scale_abs, cv2.convertScaleAbs),
    **{
        name: functools.partial(_arithmetic, getattr(cv2, name))
        for name in ("add", "subtract", "multiply", "divide", "absdiff")
    },
}
