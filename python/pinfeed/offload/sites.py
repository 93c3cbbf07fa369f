"""Finds the line of the user's code that a break is blamed on."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LOADER = _PACKAGE + "loader" + os.sep
_STANDARD = sysconfig.get_path("stdlib") + os.sep
_PIXEL_LIBRARIES = ("PIL", "numpy", "torch", "torchvision", "cv2")

# The most telling first.
_USER, _OTHER_PACKAGE, _PIXEL_LIBRARY, _PLUMBING = range(4)


@functools.cache
def _kind_of(file: str) -> int:
    if file.startswith((_PACKAGE, "<frozen ")):
        return _PLUMBING
    _, is_installed, inside = file.rpartition("-packages" + os.sep)
    if is_installed:
        return _PIXEL_LIBRARY if inside.partition(os.sep)[0] in _PIXEL_LIBRARIES else _OTHER_PACKAGE
    return _PLUMBING if file.startswith(_STANDARD) else _USER


def user_site() -> str:
    """The innermost line in the user's own files, or else in the nearest package."""
    frame: FrameType | None = sys._getframe(1)
    best, site = _PLUMBING, "<the finished batch>:0"
    # Below the loader's frames, a forked worker still has those of the program that started it.
    while frame is not None and not (file := frame.f_code.co_filename).startswith(_LOADER):
        if (kind := _kind_of(file)) < best:
            best, site = kind, f"{file}:{frame.f_lineno}"
        frame = None if kind == _USER else frame.f_back
    return site
