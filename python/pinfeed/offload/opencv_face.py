"""OpenCV's calls on lazy arrays.

Each recorder takes the arguments of its namesake, under the same names, and returns the lazy
result. It raises for anything else, and OpenCV then makes the result or its own error.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from pinfeed import _core
from pinfeed._core import LazyPicture
from pinfeed.offload import hooks, numpy_face, opencv_files, opencv_probes, recorder
from pinfeed.offload.opencv_probes import Array, variant_of
from pinfeed.offload.recorder import Unknown

_real = {name: getattr(cv2, name) for name in ("add", "copyMakeBorder", "LUT", "resize")}

# Those that every release keeps as they are.
_DTYPES = {np.dtype(code) for code in "BbHhifd"}
_LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
_UINT8 = np.dtype(np.uint8)
# Common in augmentations. A hook gives their breaks a name, and spares a new mask its page fault.
_UNKNOWN = "calcHist drawContours fillPoly imencode remap transform"


def _require(holds: object) -> None:
    if not holds:
        raise Unknown


def _whole(value: Any) -> int:
    _require(type(value) is int or isinstance(value, np.integer))
    return int(value)


def _number(value: Any) -> float:
    _require(type(value) in (int, float, np.float64, np.float32, np.int64, np.int32))
    return float(value)


def _pair(value: Any) -> tuple[int, int]:
    _require(isinstance(value, tuple | list | np.ndarray))
    first, second = value
    return _whole(first), _whole(second)


def _colour(value: Any, channels: int) -> int:
    parts = value if type(value) is tuple else (value,)
    is_plain = {int, float}.issuperset(map(type, parts))
    return (_remembered_colour if is_plain else _painted_colour)(value, channels)


def _painted_colour(value: Any, channels: int) -> int:
    """OpenCV has its own rules for a short, fractional or single value, so it paints a pixel."""
    pixel = _real["copyMakeBorder"](
        _LEVELS[:, :1, :channels].copy(), 1, 0, 0, 0, cv2.BORDER_CONSTANT, None, value
    )
    return int.from_bytes(pixel.tobytes()[:channels], "little")


_remembered_colour = functools.lru_cache(maxsize=64)(_painted_colour)


def _image(src: Any) -> Array:
    """A lazy image, without an axis of one channel, which OpenCV's results do not have."""
    _require(numpy_face.is_lazy(src) and src.dtype in _DTYPES and src.size)
    _require(src.ndim == 2 or src.shape[2:] in ((1,), (3,)))
    return src[..., 0] if src.shape[2:] == (1,) else src  # type: ignore[no-any-return]


def _picture(src: Any) -> LazyPicture:
    if (picture := numpy_face.picture_of(src)) is None:
        raise Unknown
    return picture


def _levels(src: Any) -> tuple[LazyPicture, bytes | None]:
    if (levels := numpy_face.levels_of(_image(src))) is None:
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


def _deliver(result: Array | LazyPicture, dst: Any, *sources: Array) -> Any:
    """What a call with this `dst` returns."""
    if dst is None:
        return numpy_face.array_of(result) if isinstance(result, LazyPicture) else result
    target = _image(dst)
    _require(_has_opencv_layout(target))
    for source in sources:
        # Where the two overlap only in part, OpenCV reads some of what it has written.
        _require(source is dst or not np.may_share_memory(_plain(source), _plain(dst)))
    if isinstance(result, LazyPicture):
        numpy_face.write_picture(target, result)
    else:
        _require((target.shape, target.dtype) == (result.shape, result.dtype))
        _require(numpy_face.assign(target, result))
    return dst


def _resize(
    src: Any,
    dsize: Any,
    dst: Any = None,
    fx: Any = 0,
    fy: Any = 0,
    interpolation: Any = cv2.INTER_LINEAR,
) -> Any:
    how, fx, fy = _whole(interpolation), _number(fx), _number(fy)
    height, width = src.shape[:2]
    size = (0, 0) if dsize is None else _pair(dsize)
    if size == (0, 0):
        size = round(width * fx), round(height * fy)
    else:
        fx = fy = 0
    if src.dtype is _UINT8:
        picture, table = _picture(src), None
    elif size == (width, height):
        # OpenCV copies it, and version 4 narrows some types.
        like = _real["resize"](np.ones((2, 2), src.dtype), (2, 2), interpolation=how)
        _require(numpy_face.is_lazy(src) and src.shape[2:] in ((), (3,)))
        return _deliver(numpy_face.copy(src.astype(like.dtype, copy=False)), dst, src)
    else:
        picture, table = _levels(src)
        if how not in (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT):
            _require(how in (cv2.INTER_LINEAR, cv2.INTER_AREA) and _is_evenly_spaced(table, src))
            if not recorder.is_approximate:
                raise opencv_probes.Inexact
    variant_of("resize", picture.channels, how)
    resized = opencv_probes.resize(picture, size, how, fx, fy)
    return _deliver(numpy_face.array_of(resized, table, src.dtype), dst, src)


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
    picture, flags, border = _picture(src), _whole(flags), _whole(borderMode)
    _require(type(M) is np.ndarray and M.shape == (rows, 3) and M.dtype in (np.float64, np.float32))
    how = flags & ~cv2.WARP_INVERSE_MAP
    lanes = variant_of("warp", picture.channels, rows, how, border)
    fill = _colour(borderValue, picture.channels)
    return _deliver(
        _core.cv_warp(picture, _pair(dsize), M.ravel().tolist(), flags, border, fill, lanes),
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
    top, bottom, left, right, border = map(_whole, (top, bottom, left, right, borderType))
    image = _image(src)
    if border == cv2.BORDER_CONSTANT and image.dtype != np.uint8:
        shape = (1, 1, *image.shape[2:])
        colour = _real["copyMakeBorder"](
            np.ones(shape, image.dtype), 1, 0, 0, 0, border, None, value
        )[0].ravel()
        _require(colour.tobytes() == colour[:1].tobytes() * colour.size)
        padded = np.pad(
            image, [(top, bottom), (left, right), (0, 0)][: image.ndim], constant_values=colour[0]
        )
        return _deliver(numpy_face.copy(padded), dst, src)
    picture, table = _levels(image)
    picture = _core.cv_add_border(
        picture, top, bottom, left, right, border, _colour(value, picture.channels)
    )
    return _deliver(numpy_face.array_of(picture, table, image.dtype), dst, src)


def _blur(
    src: Any,
    ksize: Any,
    dst: Any = None,
    anchor: Any = (-1, -1),
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture, taps = _picture(src), _pair(ksize)
    _require(_pair(anchor) == (-1, -1))
    blurred = _core.cv_box_blur(picture, taps, _whole(borderType))
    variant_of("box_blur", picture.channels, *taps)
    return _deliver(blurred, dst, src)


def _gaussian_blur(
    src: Any,
    ksize: Any,
    sigmaX: Any,
    dst: Any = None,
    sigmaY: Any = 0,
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture = _picture(src)
    variant_of("gaussian_blur", picture.channels)
    return _deliver(
        _core.cv_gaussian_blur(
            picture, _pair(ksize), _number(sigmaX), _number(sigmaY), _whole(borderType)
        ),
        dst,
        src,
    )


def _median_blur(src: Any, ksize: Any, dst: Any = None) -> Any:
    return _deliver(_core.cv_median_blur(_picture(src), _whole(ksize)), dst, src)


def _weights(kernel: Any) -> Array:
    _require(type(kernel) is np.ndarray and kernel.dtype in (np.float32, np.float64))
    return kernel  # type: ignore[no-any-return]


def _require_plain_filter(ddepth: Any, anchor: Any, delta: Any) -> None:
    _require(_whole(ddepth) in (-1, cv2.CV_8U) and _pair(anchor) == (-1, -1) and not _number(delta))


def _filter(
    src: Any,
    ddepth: Any,
    kernel: Any,
    dst: Any = None,
    anchor: Any = (-1, -1),
    delta: Any = 0,
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture, (height, width) = _picture(src), _weights(kernel).shape
    _require_plain_filter(ddepth, anchor, delta)
    filtered = _core.cv_filter(
        picture, (width, height), kernel.ravel().tolist(), _whole(borderType)
    )
    variant_of("filter", picture.channels, width, height)
    return _deliver(filtered, dst, src)


def _separable_filter(
    src: Any,
    ddepth: Any,
    kernelX: Any,
    kernelY: Any,
    dst: Any = None,
    anchor: Any = (-1, -1),
    delta: Any = 0,
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture = _picture(src)
    _require_plain_filter(ddepth, anchor, delta)
    _require(all(k.ndim <= 2 and k.size in k.shape for k in map(_weights, (kernelX, kernelY))))
    _require(kernelX.dtype == kernelY.dtype)
    across, down = kernelX.ravel().tolist(), kernelY.ravel().tolist()
    # OpenCV has other loops for whole 256ths, and for rows that it can subtract in pairs.
    _require(any(abs(math.remainder(256 * w, 1)) > 2e-6 for w in across + down))
    _require(down != [-weight for weight in reversed(down)])
    is_symmetric = len(down) % 2 == 1 and down == down[::-1]
    filtered = _core.cv_separable_filter(picture, across, down, is_symmetric, _whole(borderType))
    variant_of("separable_filter", picture.channels)
    return _deliver(filtered, dst, src)


def _equalize(src: Any, dst: Any = None) -> Any:
    equalized = _core.cv_equalize(_picture(src))
    variant_of("equalize", 1)
    return _deliver(equalized, dst, src)


def _apply_clahe(clahe: Any, src: Any, dst: Any = None) -> Any:
    _require(not getattr(clahe, "getBitShift", int)())
    equalized = _core.cv_clahe(_picture(src), clahe.getClipLimit(), clahe.getTilesGridSize())
    variant_of("clahe", 1)
    return _deliver(equalized, dst, src)


def _add_weighted(src1: Any, alpha: Any, src2: Any, beta: Any, gamma: Any, dst: Any = None) -> Any:
    first, second = _picture(src1), _picture(src2)
    variant_of("add_weighted", first.channels)
    tail_bytes = 0
    if _number(gamma):
        # OpenCV's scalar loop adds it in another order. It takes the ends of the rows, unless all
        # arrays are contiguous, and from OpenCV 5 on only rows that are shorter than a vector.
        is_one_row = all(a is None or a.flags.c_contiguous for a in (src1, src2, dst))
        row_bytes = src1.size if is_one_row else src1.size // len(src1)
        tail_bytes = row_bytes % 16 if cv2.getVersionMajor() < 5 else 0
        _require(row_bytes >= 32 and (is_one_row or not tail_bytes) and src1.shape == src2.shape)
    summed = _core.cv_add_weighted(
        first, _number(alpha), second, _number(beta), _number(gamma), tail_bytes
    )
    return _deliver(summed, dst, src1, src2)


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
    _require(_whole(dstCn) == 0)
    if (code := _whole(code)) in _CONVERSIONS:
        kind, is_bgr = _CONVERSIONS[code]
        picture, lanes = _picture(src), variant_of(kind, 3)
        converted = getattr(_core, f"cv_{kind}")(picture, is_bgr, *[lanes] * (kind == "from_hsv"))
        return _deliver(converted, dst, src)
    image = _image(src)
    _require(image.dtype.char in "BHf")
    if code == cv2.COLOR_BGR2RGB and image.ndim == 3:
        return _deliver(numpy_face.copy(image[..., ::-1]), dst, src)
    _require(code == cv2.COLOR_GRAY2BGR and image.ndim == 2)
    return _merge([image] * 3, dst)


def _flip(src: Any, flipCode: Any, dst: Any = None) -> Any:
    code = _whole(flipCode)
    return _deliver(
        numpy_face.copy(_image(src)[:: -1 if code <= 0 else 1, :: -1 if code else 1]), dst, src
    )


def _transpose(src: Any, dst: Any = None) -> Any:
    return _deliver(numpy_face.copy(_image(src).swapaxes(0, 1)), dst, src)


def _rotate(src: Any, rotateCode: Any, dst: Any = None) -> Any:
    turned = _image(src).swapaxes(0, 1)
    views = {0: turned[:, ::-1], 1: _image(src)[::-1, ::-1], 2: turned[::-1]}
    return _deliver(numpy_face.copy(views[_whole(rotateCode)]), dst, src)


def _split(m: Any) -> Any:
    image = _image(m)
    planes = [image[..., c] for c in range(3)] if image.ndim == 3 else [image]
    return tuple(map(numpy_face.copy, planes))


def _join(join: Callable[[list[Array]], Array], parts: Sequence[Any], dst: Any) -> Any:
    _require(isinstance(parts, list | tuple))
    images = [_image(part) for part in parts]
    _require(len({image.dtype for image in images}) == 1)
    joined = join(images)
    return _deliver(joined if joined.flags.c_contiguous else numpy_face.copy(joined), dst, *parts)


def _merge(mv: Any, dst: Any = None) -> Any:
    _require(len(mv) == 3 and _image(mv[0]).ndim == 2)
    return _join(lambda planes: np.stack(planes, -1), mv, dst)


def _concatenate(axis: int, src: Any, dst: Any = None) -> Any:
    return _join(lambda images: np.concatenate(images, axis), src, dst)


def _mix_channels(src: Any, dst: Any, fromTo: Any) -> Any:
    (image,), (target,) = src, dst
    _require(type(src) is type(dst) is list and _image(image).ndim == 3)
    numbers = list(map(_whole, fromTo))
    _require(sorted(numbers[1::2]) == [0, 1, 2] and min(numbers) == 0 and len(numbers) == 6)
    sources = dict(zip(numbers[1::2], numbers[::2], strict=True))
    # It would read channels that it has written.
    _require(target is not image)
    return (_deliver(image[..., [sources[c] for c in range(3)]], target, image),)


@functools.cache
def _masking_tables() -> tuple[bytes, bytes]:
    """For a level and a mask's: it where that is set, and where it is not."""
    level, mask = np.indices((256, 256), np.uint8)
    return (level * (mask > 0)).tobytes(), (level * (mask == 0)).tobytes()


def _copy_masked(src: Any, mask: Any, dst: Any) -> Any:
    """Only the box around the mask's pixels goes to the device."""
    new, old = _picture(src), _picture(dst)
    mask = numpy_face.make_real(mask, "cv2.copyTo")
    _require(type(mask) is np.ndarray and mask.dtype is _UINT8)
    _require(src.shape == dst.shape and mask.shape == src.shape[:2])
    x, y, width, height = box = cv2.boundingRect(mask)
    if width:
        part = mask[y:, x:]
        shape = LazyPicture.from_pixels(part.ctypes.data, width, height, 1, (*part.strides, 0))
        inside, outside = (
            picture.crop(*box).look_up_pair(shape, table)
            for picture, table in zip((new, old), _masking_tables(), strict=True)
        )
        old = old.paste(inside.look_up_pair(outside, _pair_table(_real["add"])), x, y)
    return _deliver(old, dst, src)


def _rectangle(
    img: Any, pt1: Any, pt2: Any, color: Any, thickness: Any = 1, lineType: Any = cv2.LINE_8
) -> Any:
    picture, (xs, ys) = _picture(img), zip(_pair(pt1), _pair(pt2), strict=True)
    _require(_whole(thickness) < 0 and _whole(lineType) in (cv2.LINE_4, cv2.LINE_8))
    _require(color is not None and max(map(abs, xs + ys)) < 1 << 15)
    left, top = min(xs), min(ys)
    colour = _colour(color, picture.channels)
    return _deliver(picture.fill(left, top, max(xs) + 1 - left, max(ys) + 1 - top, colour), img)


def _through_table(src: Any, call: Callable[[Array], Array]) -> Any:
    """For a call that takes each level of each channel to one value. It runs on those levels."""
    picture, table = _levels(src)
    channels = picture.channels
    levels = (
        _LEVELS[..., :channels]
        if table is None
        else np.frombuffer(table, src.dtype).reshape(channels, 1, 256).transpose(1, 2, 0)
    )
    values = call(levels.copy())
    _require(values.size == 256 * channels)
    return numpy_face.array_of(picture, values.reshape(256, channels).T.tobytes(), values.dtype)


def _look_up(src: Any, lut: Any, dst: Any = None) -> Any:
    is_bytes = type(lut) is np.ndarray and lut.dtype is _UINT8
    if is_bytes and lut.shape in ((256,), (1, 256, *src.shape[2:])) and src.dtype is _UINT8:
        return _deliver(_picture(src).look_up(lut.T.tobytes()), dst, src)
    return _deliver(_through_table(src, lambda levels: _real["LUT"](levels, lut)), dst, src)


def _in_both_loops(call: Callable[[Array], Array], levels: Array) -> Array:
    """Refuses a call that OpenCV's vector loop and its scalar loop round differently."""
    values = call(levels)
    apart = levels.repeat(2, 1).reshape(256, 2, -1)[:, :1]
    _require(call(apart).tobytes() == values.tobytes())
    return values


@functools.cache
def _pair_table(original: Callable[..., Array]) -> bytes:
    return original(*np.indices((256, 256), np.uint8)).tobytes()


def _arithmetic(
    original: Callable[..., Array], src1: Any, src2: Any, dst: Any = None, *, dtype: Any = None
) -> Any:
    more = {} if dtype is None else {"dtype": dtype}
    if numpy_face.is_lazy(src2) and src2.dtype == np.float32:
        first, second = _image(src1), _image(src2)
        _require((first.shape, first.dtype) == (second.shape, second.dtype) and first.size > 4)
        _require(dtype in (None, cv2.CV_32F))
        _require(original.__name__ in ("add", "subtract", "multiply"))
        values = numpy_face.elementwise(getattr(np, original.__name__), first, second)
        return _deliver(values, dst, src1, src2)
    if numpy_face.is_lazy(src2):
        first, second = _picture(src1), _picture(src2)
        _require(first.channels == second.channels and src1.size > 4 and not more)
        # A quotient's rounding may depend on the loop that makes it.
        _require(original.__name__ != "divide")
        return _deliver(first.look_up_pair(second, _pair_table(original)), dst, src1, src2)
    # OpenCV takes up to four values for a scalar, unless the image is as small.
    _require(np.size(src2) <= 4 < len(src1) * src1.shape[1])
    call = functools.partial(_in_both_loops, lambda levels: original(levels, src2, **more))
    return _deliver(_through_table(src1, call), dst, src1)


def _scale_abs(
    original: Callable[..., Array], src: Any, dst: Any = None, alpha: Any = 1, beta: Any = 0
) -> Any:
    call = functools.partial(_in_both_loops, lambda levels: original(levels, None, alpha, beta))
    return _deliver(_through_table(src, call), dst, src)


def _hook(owner: Any, name: str, record: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    source, call = (0, f"cv2.{name}") if owner is cv2 else (1, f"cv2.{owner.__name__}.{name}")

    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        first = args[source] if len(args) > source else None
        if type(first) is np.ndarray and not numpy_face.is_lazy(first):
            return original(*args, **kwargs)
        remedy = ""
        try:
            return record(*args, **kwargs)
        except opencv_probes.Inexact:
            remedy = ', which offload="approximate" would record'
        except Exception as error:
            recorder.note_failure(error)
        numpy_face.make_real((args, kwargs), call + remedy)
        return original(*args, **kwargs)

    hooks.replace(owner, name, hook)


def _refuse(*args: Any, **kwargs: Any) -> Any:
    raise Unknown


def install() -> None:
    recorders: dict[str, Callable[..., Any]] = {
        "resize": _resize,
        "warpAffine": functools.partial(_warp, 2),
        "warpPerspective": functools.partial(_warp, 3),
        "copyMakeBorder": _add_border,
        "blur": _blur,
        "GaussianBlur": _gaussian_blur,
        "medianBlur": _median_blur,
        "filter2D": _filter,
        "sepFilter2D": _separable_filter,
        "equalizeHist": _equalize,
        "addWeighted": _add_weighted,
        "cvtColor": _convert,
        "flip": _flip,
        "transpose": _transpose,
        "rotate": _rotate,
        "split": _split,
        "merge": _merge,
        "vconcat": functools.partial(_concatenate, 0),
        "hconcat": functools.partial(_concatenate, 1),
        "mixChannels": _mix_channels,
        "copyTo": _copy_masked,
        "rectangle": _rectangle,
        "LUT": _look_up,
        "convertScaleAbs": functools.partial(_scale_abs, cv2.convertScaleAbs),
    }
    for name in "add", "subtract", "multiply", "divide", "absdiff":
        recorders[name] = functools.partial(_arithmetic, getattr(cv2, name))
    for name in _UNKNOWN.split():
        recorders[name] = _refuse
    for name, record in recorders.items():
        _hook(cv2, name, record)
    _hook(cv2.CLAHE, "apply", _apply_clahe)
    opencv_files.install()
