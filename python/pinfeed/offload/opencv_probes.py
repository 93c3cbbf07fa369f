"""Finds which arithmetic the installed OpenCV has. It depends on the release, the CPU and IPP."""

from __future__ import annotations

import functools
import itertools
import platform
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from pinfeed import _core
from pinfeed._core import LazyPicture
from pinfeed.offload import recorder
from pinfeed.offload.probes import noise, probe

Array = np.ndarray[Any, Any]
# Our result and OpenCV's, for some calls on the pixels that are given in both forms.
Trial = Callable[..., Iterator[tuple[LazyPicture, Array]]]

# Elsewhere compilers fuse products, which changes too few bytes for a probe to be sure of.
_IS_X86 = platform.machine() == "x86_64"
# Odd, so that every vector loop leaves a tail. Enough for a difference in 0.005% of the bytes.
_HEIGHT, _WIDTH = 381, 447


class Inexact(recorder.Unknown):
    """Our result is within a level of OpenCV's, so offload="approximate" would record the call."""


def resize(picture: LazyPicture, size: Any, how: int, fx: float, fy: float) -> LazyPicture:
    # OpenCV 5 has Pillow's filter under this name.
    if how == cv2.INTER_NEAREST_EXACT and cv2.getVersionMajor() >= 5:
        if fx:
            raise recorder.Unknown
        return picture.resize(size, 0, (0, 0, *picture.size), False)
    return _core.cv_resize(picture, size, how, fx, fy)


def _resizes(picture: LazyPicture, pixels: Array, _: int, how: int) -> Iterator[Any]:
    for size in (301, 263), (502, 411), (149, 127), (470, 100), (298, 254), (26, 9):
        yield resize(picture, size, how, 0, 0), cv2.resize(pixels, size, interpolation=how)
    # Halves have a rule of their own, and the other size has sources half-way between two pixels.
    for size in (48, 40), (36, 56):
        theirs = cv2.resize(pixels[:80, :96], size, interpolation=how)
        yield resize(picture.crop(0, 0, 96, 80), size, how, 0, 0), theirs


def _warps(
    picture: LazyPicture, pixels: Array, lanes: int, rows: int, how: int, border: int
) -> Iterator[Any]:
    warp = cv2.warpAffine if rows == 2 else cv2.warpPerspective
    turn = [[0.93, 0.31, -41.7], [-0.29, 1.07, 50.3], [2e-4, -1e-4, 1]]
    # Half-way points, which each way of rounding takes to another pixel.
    halves = [[2, 0, 1], [0, 1, 0.5], [0, 0, 1]]
    for values, size in (turn, (_WIDTH, _HEIGHT)), (halves, (47, 20)):
        matrix = np.array(values[:rows])
        ours = _core.cv_warp(picture, size, matrix.ravel().tolist(), how, border, 0x030201, lanes)
        yield ours, warp(pixels, matrix, size, flags=how, borderMode=border, borderValue=(1, 2, 3))


def _greys(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    yield _core.cv_to_grey(picture, True), cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def _hues(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    yield _core.cv_to_hsv(picture, True), cv2.cvtColor(pixels, cv2.COLOR_BGR2HSV)


def _colours(picture: LazyPicture, pixels: Array, lanes: int) -> Iterator[Any]:
    yield _core.cv_from_hsv(picture, True, lanes), cv2.cvtColor(pixels, cv2.COLOR_HSV2BGR)


def _labs(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    yield _core.cv_to_lab(picture, True), cv2.cvtColor(pixels, cv2.COLOR_BGR2LAB)


def _colours_of_labs(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    yield _core.cv_from_lab(picture, True), cv2.cvtColor(pixels, cv2.COLOR_LAB2BGR)


def _evened(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    yield _core.cv_equalize(picture.crop(0, 0, 30, 20)), cv2.equalizeHist(pixels[:20, :30])


def _evened_in_tiles(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    yield _core.cv_clahe(picture, 1.2, (8, 5)), cv2.createCLAHE(1.2, (8, 5)).apply(pixels)


def _narrow(picture: LazyPicture, pixels: Array) -> tuple[LazyPicture, Array]:
    """Its rows have long tails. Weights in tenths give many halves, which show any rounding."""
    return picture.crop(0, 0, 63, _HEIGHT), pixels[:, :63]


def _filters(picture: LazyPicture, pixels: Array, _: int, width: int, height: int) -> Iterator[Any]:
    picture, pixels = _narrow(picture, pixels)
    kernel = np.resize([0.3, -0.1, 0.7, -0.9, 0.1], (height, width))
    ours = _core.cv_filter(picture, (width, height), kernel.ravel().tolist(), cv2.BORDER_DEFAULT)
    yield ours, cv2.filter2D(pixels, -1, kernel)


def _separable_filters(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    picture, pixels = _narrow(picture, pixels)
    kernels = [1.0], [0.1, 0.8, 0.1], [0.1, 0.3, 0.2, 0.3, 0.1], [0.1] * 9, [0.3, 0.1, 0.4, 0.2]
    for across, down in list(itertools.product(kernels, kernels))[1:]:
        ours = _core.cv_separable_filter(
            picture, across, down, down == down[::-1], cv2.BORDER_DEFAULT
        )
        yield ours, cv2.sepFilter2D(pixels, -1, np.array(across), np.array(down))


def _sums(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    ours = _core.cv_add_weighted(picture, 0.3, picture.flip(False, True), 0.7, 0, 0)
    yield ours, cv2.addWeighted(pixels, 0.3, pixels[::-1].copy(), 0.7, 0)


def _boxes(picture: LazyPicture, pixels: Array, _: int, width: int, height: int) -> Iterator[Any]:
    yield (
        _core.cv_box_blur(picture, (width, height), cv2.BORDER_DEFAULT),
        cv2.blur(pixels, (width, height)),
    )


def _bells(picture: LazyPicture, pixels: Array, _: int) -> Iterator[Any]:
    for taps, sigma in ((3, 9), 0), ((5, 13), 0), ((0, 0), 1.3):
        ours = _core.cv_gaussian_blur(picture, taps, sigma, 0, cv2.BORDER_DEFAULT)
        yield ours, cv2.GaussianBlur(pixels, taps, sigma)


# Each kind of call, and the variants that our operation for it has.
_TRIALS: dict[str, tuple[Trial, tuple[int, ...]]] = {
    "resize": (_resizes, (0,)),
    "warp": (_warps, (0, 16)),
    "to_grey": (_greys, (0,)),
    "to_hsv": (_hues, (0,)),
    "from_hsv": (_colours, (32, 64)),
    "to_lab": (_labs, (0,)),
    "from_lab": (_colours_of_labs, (0,)),
    "equalize": (_evened, (0,)),
    "clahe": (_evened_in_tiles, (0,)),
    "filter": (_filters, (0,)),
    "separable_filter": (_separable_filters, (0,)),
    "add_weighted": (_sums, (0,)),
    "box_blur": (_boxes, (0,)),
    "gaussian_blur": (_bells, (0,)),
}


@probe
def _is_within(levels: int, kind: str, variant: int, channels: int, _: int, *details: int) -> bool:
    pixels = noise(_HEIGHT, _WIDTH, channels)
    picture = LazyPicture.from_bytes(pixels.tobytes(), _WIDTH, _HEIGHT, channels)
    for ours, theirs in _TRIALS[kind][0](picture, pixels, variant, *details):
        made = np.frombuffer(ours.to_bytes(), np.uint8).reshape(theirs.shape)
        if cv2.norm(made, theirs, cv2.NORM_INF) > levels:
            return False
    return True


def variant_of(kind: str, channels: int, *details: int) -> int:
    """The variant of our operation that gives OpenCV's bytes. Raises Unknown if there is none."""
    # A program may change these at any time, and each thread has its own.
    switches = cv2.useOptimized() + 2 * cv2.ipp.useIPP() + 4 * cv2.ipp.useIPP_NotExact()
    return _find_variant(recorder.is_approximate, kind, channels, switches, *details)


@functools.cache
def _find_variant(
    is_approximate: bool, kind: str, channels: int, switches: int, *details: int
) -> int:
    for levels in (0, 1) if _IS_X86 else (1,):
        for variant in _TRIALS[kind][1]:
            if _is_within(levels, kind, variant, channels, switches, *details):
                if levels and not is_approximate:
                    raise Inexact
                return variant
    raise recorder.Unknown
