"""Albumentations' look-up tables, which it applies through StringZilla and not through OpenCV."""

from __future__ import annotations

from typing import Any

import numpy as np
from albucore import functions

from pinfeed.offload import hooks, numpy_face, recorder


def _look_up(img: Any, lut: Any, inplace: bool = True) -> Any:
    is_table = (
        type(lut) is np.ndarray
        and lut.dtype == np.uint8
        and lut.shape in ((256,), (1, 256))
        and lut.flags.c_contiguous
    )
    if not (is_table and (picture := numpy_face.picture_of(img))):
        return NotImplemented
    result = numpy_face.array_of(picture.look_up(lut.tobytes()), keeps_axis=img.ndim == 3)
    # It copies an image that is not contiguous, even if it is to work in place.
    if not (inplace and img.flags.c_contiguous):
        return result
    return img if img.flags.writeable and numpy_face.assign(img, result) else NotImplemented


def install() -> None:
    hooks.replace(functions, "sz_lut", recorder.hooked(functions.sz_lut, _look_up))
