"""For each kind of Pillow's arithmetic, a comparison with ours."""

from __future__ import annotations

import functools
import io
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import PIL
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps, _imaging

from pinfeed._core import LazyPicture
from pinfeed.offload.probes import noise, probe
from pinfeed.offload.recorder import Unknown

AS_PILLOW_13 = int(PIL.__version__.partition(".")[0]) >= 13

# Our result, and Pillow's.
_Pairs = Iterator[tuple[LazyPicture | None, Image.Image]]


def _files(_: LazyPicture, image: Image.Image, kind: str) -> _Pairs:
    image = image.crop((0, 0, 67, 45))
    for mode, subsampling in (("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0)):
        image.convert(mode).save(file := io.BytesIO(), kind, subsampling=subsampling)
        yield LazyPicture.from_file(file.getvalue(), b""), Image.open(file)


def _grey(picture: LazyPicture, image: Image.Image) -> _Pairs:
    yield picture.to_grey(), image.convert("L")


def _hsv(picture: LazyPicture, image: Image.Image) -> _Pairs:
    yield picture.to_hsv(), image.convert("HSV")
    yield picture.from_hsv(), Image.merge("HSV", image.split()).convert("RGB")


def _resize(picture: LazyPicture, image: Image.Image, resample: int) -> _Pairs:
    # The last loses far more rows than columns, for which Pillow 13 has another order.
    for size in ((97, 113), (283, 211), (181, 59)):
        for box in ((0, 0, *image.size), (3.3, 7.5, 190.25, 160)):
            yield (
                picture.resize(size, resample, box, AS_PILLOW_13),
                image.resize(size, resample, box),
            )


def _reduce(picture: LazyPicture, image: Image.Image) -> _Pairs:
    for block in ((2, 2), (3, 3), (4, 4), (5, 5), (1, 3), (3, 1), (6, 7)):
        yield picture.reduce(block), image.reduce(block)


def _warp(picture: LazyPicture, image: Image.Image, resample: Any) -> _Pairs:
    for data in ((0.83, 0.41, -20.3, -0.37, 1.09, 31.7), (1.3, 0, -7.25, 0, 0.7, 3.5)):
        theirs = image.transform((160, 120), Image.Transform.AFFINE, data, resample)
        yield picture.warp(theirs.size, data, resample, 0), theirs
    tilt = (0.9, 0.2, -9.5, -0.1, 1.1, 4.25, 0.0013, -0.0007)
    theirs = image.transform((160, 120), Image.Transform.PERSPECTIVE, tilt, resample)
    yield picture.warp_in_perspective(theirs.size, tilt, resample, 0), theirs


def _kernel(picture: LazyPicture, image: Image.Image) -> _Pairs:
    for kernel in (ImageFilter.SMOOTH, ImageFilter.DETAIL, ImageFilter.SMOOTH_MORE):
        _, divisor, offset, weights = kernel.filterargs
        yield picture.convolve(weights, divisor, offset), image.filter(kernel)


@functools.lru_cache(16, typed=True)
def _unsharp_levels(percent: int, threshold: int) -> bytes:
    """By a level and its blurred one."""
    if max(abs(operator.index(percent)), abs(operator.index(threshold))) > 1 << 20:
        raise Unknown
    level = np.arange(256)[:, None]
    excess = level - level.T
    sharp = (level + (excess * percent / 100).astype(int)).clip(0, 255)
    return bytes(np.where(abs(excess) > threshold, sharp, level).astype(np.uint8).tobytes())


def unsharp_mask(picture: LazyPicture, radius: float, percent: int, threshold: int) -> LazyPicture:
    blurred = picture.gaussian_blur(radius, radius)
    return picture.look_up_pair(blurred, _unsharp_levels(percent, threshold))


def _unsharp(picture: LazyPicture, image: Image.Image) -> _Pairs:
    yield unsharp_mask(picture, 1.7, 133, 9), image.filter(ImageFilter.UnsharpMask(1.7, 133, 9))


def draw_rectangle(picture: LazyPicture, corners: Any, ink: int) -> LazyPicture:
    edges = _imaging.path(corners).tolist(True)
    if edges[2] < edges[0] or edges[3] < edges[1] or max(map(abs, edges)) > 1 << 20:
        raise Unknown
    left, top, right, bottom = map(int, edges)
    return picture.fill(left, top, right + 1 - left, bottom + 1 - top, ink & 0xFFFFFF)


def _rectangle(picture: LazyPicture, image: Image.Image) -> _Pairs:
    for corners in ((-9, -0.5, 20.9, 30.5), (50.7, 60, 50.8, 999), (70, 80, 90, 80)):
        ImageDraw.Draw(image).rectangle(corners, (1, 2, 3))
        picture = draw_rectangle(picture, corners, 0x030201)
    yield picture, image


def _blur(picture: LazyPicture, image: Image.Image) -> _Pairs:
    yield picture.gaussian_blur(0.37, 2.9), image.filter(ImageFilter.GaussianBlur((0.37, 2.9)))
    yield picture.box_blur(1.3, 4), image.filter(ImageFilter.BoxBlur((1.3, 4)))


def _blend(picture: LazyPicture, image: Image.Image) -> _Pairs:
    for factor in (0.3, 1.7):
        yield (
            picture.flip(True, False).blend(picture, factor),
            (Image.blend(ImageOps.mirror(image), image, factor)),
        )


def _levels(picture: LazyPicture, image: Image.Image) -> _Pairs:
    table = bytes(20 + level * level // 333 for level in range(256))
    picture, image = picture.look_up(table), image.point(list(table) * 3)
    yield picture.autocontrast(), ImageOps.autocontrast(image)
    yield picture.equalize(), ImageOps.equalize(image)
    yield picture.mean_grey(), ImageEnhance.Contrast(image).degenerate


_KINDS: dict[str, Callable[..., _Pairs]] = {
    compare.__name__[1:]: compare
    for compare in (
        *(_files, _grey, _hsv, _resize, _reduce, _warp),
        *(_kernel, _unsharp, _rectangle, _blur, _blend, _levels),
    )
}


@probe
def agrees(kind: str, *options: object) -> bool:
    width, height = 199, 173
    data = noise(height, width, 3).tobytes()
    picture = LazyPicture.from_bytes(data, width, height, 3)
    pairs = _KINDS[kind](picture, Image.frombytes("RGB", (width, height), data), *options)
    return all(ours is not None and ours.to_bytes() == theirs.tobytes() for ours, theirs in pairs)


def require(*kind: object) -> None:
    if not agrees(*kind):
        raise Unknown
