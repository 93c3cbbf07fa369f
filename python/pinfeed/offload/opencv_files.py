"""cv2.imread and imdecode.

Plain JPEGs and PNGs stay encoded. OpenCV itself decodes the rest, by its own rules for CMYK, alpha,
palettes, depth and the grey of a colour file, and only the calls that follow are recorded.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from pinfeed._core import LazyPicture, list_png_chunks
from pinfeed.offload import hooks, numpy_face, recorder
from pinfeed.offload.lazy_arrays import require
from pinfeed.offload.probes import noise, probe

_imread: Callable[..., Any] = cv2.imread
_imdecode: Callable[..., Any] = cv2.imdecode

_AS_RGB = getattr(cv2, "IMREAD_COLOR_RGB", cv2.IMREAD_COLOR)
# The channels that each flag gives, by the file's. A depth of 8 bits is all that we read.
_ORDERS: dict[int, dict[int, list[int]]] = {
    _AS_RGB: {1: [0, 0, 0], 3: [0, 1, 2]},
    cv2.IMREAD_COLOR: {1: [0, 0, 0], 3: [2, 1, 0]},
    cv2.IMREAD_GRAYSCALE: {1: [0]},
    cv2.IMREAD_ANYCOLOR: {1: [0], 3: [2, 1, 0]},
}
_APP1, _SCAN = 0xE1, 0xDA
# OpenCV has rules of its own for others: it turns the image, adds alpha, or refuses the file.
_PLAIN_CHUNKS = set(b"IHDR PLTE IEND cHRM gAMA iCCP pHYs sBIT sRGB tIME iTXt tEXt zTXt".split())
_MOST_CHUNK_BYTES = 1 << 20
# By the file's colour type.
_BACKGROUND_BYTES = {0: 2, 2: 6, 3: 1, 4: 2, 6: 6}


def _app1_segments(jpeg: bytes) -> bytes:
    found, at = b"", 2
    while jpeg[at + 1] != _SCAN:
        if jpeg[at] != 0xFF or not 0xC0 <= jpeg[at + 1] < 0xFF or 0xD0 <= jpeg[at + 1] <= 0xD9:
            raise recorder.Unknown
        end = at + 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
        if jpeg[at + 1] == _APP1:
            found += jpeg[at:end]
        at = end
    return found


@functools.cache
def _marked_jpeg() -> bytes:
    """Three pixels by two, whose brightest is the top left one."""
    pixels = np.array([[250, 0, 0], [0, 0, 0]], np.uint8)
    return bytes(cv2.imencode(".jpg", pixels)[1])


def _upright(picture: LazyPicture, data: bytes) -> LazyPicture:
    """Readers differ on odd tags, so OpenCV is asked, with a tiny JPEG that has this one's."""
    if not (segments := _app1_segments(data)):
        return picture
    marked = _marked_jpeg()
    turned = _imdecode(
        np.frombuffer(marked[:2] + segments + marked[2:], np.uint8), cv2.IMREAD_GRAYSCALE
    )
    row, column = divmod(int(turned.argmax()), turned.shape[1])
    return (picture.transpose() if len(turned) == 3 else picture).flip(column > 0, row > 0)


def _check_png(png: bytes) -> None:
    for name, at, length in list_png_chunks(png):
        if name == b"bKGD":
            require(length == _BACKGROUND_BYTES[png[25]])
        elif name != b"IDAT":
            require(name in _PLAIN_CHUNKS and length <= _MOST_CHUNK_BYTES)
            # A text may hold EXIF.
            require(not png.startswith(b"Raw profile", at))


def _as_opencv_reads(picture: LazyPicture, data: bytes, flags: int) -> LazyPicture:
    if flags == cv2.IMREAD_UNCHANGED:
        flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    orders = _ORDERS.get(flags & ~(cv2.IMREAD_IGNORE_ORIENTATION | cv2.IMREAD_ANYDEPTH), {})
    # OpenCV has a limit on the sides of a file, and libpng a lower one.
    if picture.channels not in orders or max(picture.size) > 65500:
        raise recorder.Unknown
    if data.startswith(b"\x89PNG"):
        _check_png(data)
    elif not flags & cv2.IMREAD_IGNORE_ORIENTATION:
        picture = _upright(picture, data)
    return picture.choose_channels(orders[picture.channels])


@probe
def _reads_alike(flags: int, channels: int, is_png: bool) -> bool:
    if any(name.startswith("OPENCV_IO_MAX_IMAGE") for name in os.environ):
        return False
    factors = (0x221111, 0x211111, 0x111111) if channels == 3 and not is_png else ()
    for options in [[cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor] for factor in factors] or [[]]:
        file = cv2.imencode(".png" if is_png else ".jpg", noise(37, 51, channels), options)[1]
        picture = LazyPicture.from_file(data := file.tobytes(), b"")
        if (
            not picture
            or _as_opencv_reads(picture, data, flags).to_bytes() != _imdecode(file, flags).tobytes()
        ):
            return False
    return True


def _lazy(picture: LazyPicture, data: bytes, flags: int) -> Any:
    if not _reads_alike(flags, picture.channels, data.startswith(b"\x89PNG")):
        raise recorder.Unknown
    return numpy_face.array_of(_as_opencv_reads(picture, data, flags))


def _opened(data: bytes, name: object, flags: int, decode: Callable[[], Any]) -> Any:
    colours = flags & ~(cv2.IMREAD_IGNORE_ORIENTATION | cv2.IMREAD_ANYDEPTH)
    picture = recorder.open_file(data, name, colours in (cv2.IMREAD_COLOR, _AS_RGB))
    if picture and (array := recorder.attempt(_lazy, picture, data, flags)) is not NotImplemented:
        return array
    pixels = decode()
    if (
        pixels is None
        or not recorder.is_on
        or pixels.dtype != np.uint8
        or pixels.shape[2:] not in ((), (3,))
    ):
        return pixels
    height, width = pixels.shape[:2]
    lifted = LazyPicture.from_pixels(
        pixels.ctypes.data, width, height, pixels[0, 0].size, (*pixels.strides, 1)[:3]
    )
    if not picture:
        recorder.note_image()
    return numpy_face.array_of(lifted)


def _record_imread(filename: Any, flags: Any = cv2.IMREAD_COLOR) -> Any:
    # A pipe could be read only once.
    if not (
        recorder.opens_files
        and type(flags) is int
        and isinstance(os.fspath(filename), str)
        and os.path.isfile(filename)
    ):
        return NotImplemented
    with open(filename, "rb", buffering=0) as file:
        data = file.read()
    return _opened(data, filename, flags, lambda: _imread(filename, flags))


def _record_imdecode(buf: Any, flags: Any) -> Any:
    is_bytes = (
        type(buf) is np.ndarray
        and buf.dtype == np.uint8
        and buf.size in buf.shape[:2]
        and buf.ndim <= 2
    )
    if not (recorder.opens_files and type(flags) is int and is_bytes and buf.flags.c_contiguous):
        return NotImplemented
    return _opened(buf.tobytes(), "", flags, lambda: _imdecode(buf, flags))


def install() -> None:
    hooks.replace(cv2, "imread", recorder.hooked(_imread, _record_imread))
    hooks.replace(cv2, "imdecode", recorder.hooked(_imdecode, _record_imdecode))
