"""OpenCV's calls that read the pixels around each one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from pinfeed import _core
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.opencv_arguments import (
    deliver,
    number,
    pair,
    picture_of,
    whole,
)
from pinfeed.offload.opencv_probes import Array, variant_of


def _blur(
    src: Any,
    ksize: Any,
    dst: Any = None,
    anchor: Any = (-1, -1),
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture, taps = picture_of(src), pair(ksize)
    require(pair(anchor) == (-1, -1))
    blurred = _core.cv_box_blur(picture, taps, whole(borderType))
    variant_of("box_blur", picture.channels, *taps)
    return deliver(blurred, dst, src)


def _gaussian_blur(
    src: Any,
    ksize: Any,
    sigmaX: Any,
    dst: Any = None,
    sigmaY: Any = 0,
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture = picture_of(src)
    variant_of("gaussian_blur", picture.channels)
    return deliver(
        _core.cv_gaussian_blur(
            picture, pair(ksize), number(sigmaX), number(sigmaY), whole(borderType)
        ),
        dst,
        src,
    )


def _median_blur(src: Any, ksize: Any, dst: Any = None) -> Any:
    return deliver(_core.cv_median_blur(picture_of(src), whole(ksize)), dst, src)


def _weights(kernel: Any) -> Array:
    require(type(kernel) is np.ndarray and kernel.dtype in (np.float32, np.float64))
    return kernel  # type: ignore[no-any-return]


def _require_plain_filter(ddepth: Any, anchor: Any, delta: Any) -> None:
    require(whole(ddepth) in (-1, cv2.CV_8U) and pair(anchor) == (-1, -1) and not number(delta))


def _filter(
    src: Any,
    ddepth: Any,
    kernel: Any,
    dst: Any = None,
    anchor: Any = (-1, -1),
    delta: Any = 0,
    borderType: Any = cv2.BORDER_DEFAULT,
) -> Any:
    picture, (height, width) = picture_of(src), _weights(kernel).shape
    _require_plain_filter(ddepth, anchor, delta)
    filtered = _core.cv_filter(picture, (width, height), kernel.ravel().tolist(), whole(borderType))
    variant_of("filter", picture.channels, width, height)
    return deliver(filtered, dst, src)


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
    picture = picture_of(src)
    _require_plain_filter(ddepth, anchor, delta)
    require(all(k.ndim <= 2 and k.size in k.shape for k in map(_weights, (kernelX, kernelY))))
    require(kernelX.dtype == kernelY.dtype)
    across, down = kernelX.ravel().tolist(), kernelY.ravel().tolist()
    # OpenCV has other loops for whole 256ths, and for rows that it can subtract in pairs.
    require(any(abs(math.remainder(256 * w, 1)) > 2e-6 for w in across + down))
    require(down != [-weight for weight in reversed(down)])
    is_symmetric = len(down) % 2 == 1 and down == down[::-1]
    filtered = _core.cv_separable_filter(picture, across, down, is_symmetric, whole(borderType))
    variant_of("separable_filter", picture.channels)
    return deliver(filtered, dst, src)


def _equalize(src: Any, dst: Any = None) -> Any:
    equalized = _core.cv_equalize(picture_of(src))
    variant_of("equalize", 1)
    return deliver(equalized, dst, src)


def apply_clahe(clahe: Any, src: Any, dst: Any = None) -> Any:
    require(not getattr(clahe, "getBitShift", int)())
    equalized = _core.cv_clahe(picture_of(src), clahe.getClipLimit(), clahe.getTilesGridSize())
    variant_of("clahe", 1)
    return deliver(equalized, dst, src)


RECORDERS: dict[str, Callable[..., Any]] = {
    "blur": _blur,
    "GaussianBlur": _gaussian_blur,
    "medianBlur": _median_blur,
    "filter2D": _filter,
    "sepFilter2D": _separable_filter,
    "equalizeHist": _equalize,
}
