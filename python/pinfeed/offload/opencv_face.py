"""OpenCV's calls on lazy arrays.

Each recorder takes the arguments of its namesake, under the same names, and returns the lazy
result. It raises for anything else, and OpenCV then makes the result or its own error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from pinfeed.offload import (
    hooks,
    numpy_face,
    opencv_colours,
    opencv_files,
    opencv_filters,
    opencv_geometry,
    opencv_probes,
    recorder,
)
from pinfeed.offload.recorder import Unknown

# Common in augmentations. A hook gives their breaks a name, and spares a new mask its page fault.
_UNKNOWN = "calcHist drawContours fillPoly imencode remap transform"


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
    recorders = opencv_geometry.RECORDERS | opencv_colours.RECORDERS | opencv_filters.RECORDERS
    for name, record in (dict.fromkeys(_UNKNOWN.split(), _refuse) | recorders).items():
        _hook(cv2, name, record)
    _hook(cv2.CLAHE, "apply", opencv_filters.apply_clahe)
    opencv_files.install()
