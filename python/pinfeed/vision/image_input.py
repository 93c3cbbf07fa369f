"""Whatever a deferred transform is called with, as the bytes of an image file."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from pinfeed import _core
from pinfeed.vision.truncated import load_leniently, pillow_reads_truncated_files

if TYPE_CHECKING:
    from PIL import Image, ImageOps, UnidentifiedImageError
else:
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        Image, UnidentifiedImageError = None, OSError


class UnreadableImageError(_core.SampleError, UnidentifiedImageError):
    """Also Pillow's error and an OSError, which a data set's own `except` was written for."""


class ImageInput(NamedTuple):
    file: bytes
    # The path, if there is one.
    name: bytes
    # The file only wraps pixels.
    was_decoded: bool
    turns_upright: bool


def read_input(image: Any, turns_upright: bool) -> ImageInput:
    if isinstance(image, str | os.PathLike):
        path = os.fsencode(image)
        return ImageInput(_read_path(path), path, False, turns_upright)
    if isinstance(image, bytes | bytearray | memoryview):
        return ImageInput(bytes(image), b"", False, turns_upright)
    if isinstance(image, Mapping) and (image.get("bytes") is not None or image.get("path")):
        # Hugging Face's own decoding turns the image upright.
        if image.get("bytes") is None:
            return read_input(image["path"], True)
        return ImageInput(bytes(image["bytes"]), _as_name(image.get("path")), False, True)
    if Image is not None and isinstance(image, Image.Image):
        return _read_pillow(image, turns_upright)
    if isinstance(image, np.ndarray | torch.Tensor):
        return _read_array(image, turns_upright)
    if hasattr(image, "read"):
        name = _as_name(getattr(image, "name", None))
        return ImageInput(_read_whole(image), name, False, turns_upright)
    raise TypeError(
        f"a deferred transform cannot take {image!r:.200}. Give it a path, bytes, a file object, a "
        'Pillow image, a uint8 array, or a dict with "bytes" or "path".'
    )


def read_leniently(given: ImageInput) -> ImageInput | None:
    """Pillow's pixels of a damaged file, if the program has told Pillow to accept such files."""
    if given.was_decoded or not pillow_reads_truncated_files():
        return None
    if (image := load_leniently(given.file)) is None:
        return None
    return _read_pillow(image, given.turns_upright)._replace(name=given.name, was_decoded=False)


def _as_name(path: object) -> bytes:
    return os.fsencode(path) if isinstance(path, str | bytes | os.PathLike) else b""


def _read_path(path: bytes) -> bytes:
    try:
        return _core.read_image_file(path)
    except _core.SampleError as error:
        failure = UnreadableImageError(*error.args)
    # Raises FileNotFoundError or PermissionError, as Image.open does.
    os.close(os.open(os.fsdecode(path), os.O_RDONLY | os.O_NONBLOCK))
    raise failure


def _read_whole(file: Any) -> bytes:
    """From its start, as Image.open reads it."""
    with suppress(AttributeError, io.UnsupportedOperation):
        file.seek(0)
    data = file.read()
    if isinstance(data, str):
        raise TypeError(f"{file!r} is open as text. Open it with the mode 'rb'.")
    return bytes(data)


def _read_pillow(image: Any, turns_upright: bool) -> ImageInput:
    name = _as_name(getattr(image, "filename", None))
    is_unloaded = getattr(image, "tile", None) and getattr(image, "fp", None) is not None
    # draft() and seek() change what loading gives.
    is_jpeg = is_unloaded and image.format in ("JPEG", "MPO")
    if is_jpeg and not image.decoderconfig and image.tell() == 0:
        return ImageInput(_read_whole(image.fp), name, False, turns_upright)
    try:
        image.load()
    except OSError as error:
        raise UnreadableImageError(f"{os.fsdecode(name) or 'the image'}: {error}") from error
    if turns_upright:
        image = ImageOps.exif_transpose(image)
    pixels = (image if image.mode == "RGB" else image.convert("RGB")).tobytes()
    return ImageInput(
        _as_pnm(b"P6", image.width, image.height, pixels), name, not is_unloaded, False
    )


def _read_array(array: Any, turns_upright: bool) -> ImageInput:
    is_tensor = isinstance(array, torch.Tensor)
    if array.dtype == (torch.uint8 if is_tensor else np.uint8):
        if array.ndim == 1:
            return ImageInput(np.asarray(array).tobytes(), b"", False, turns_upright)
        channels = array.shape[2:] or (1,)
        # torchvision gives other bytes for a tensor's pixels than for Pillow's.
        if not is_tensor and array.ndim > 1 and channels in ((1,), (3,), (4,)):
            kind, pixels = (b"P5", array) if channels == (1,) else (b"P6", array[..., :3])
            file = _as_pnm(kind, array.shape[1], array.shape[0], pixels.tobytes())
            return ImageInput(file, b"", True, False)
    raise TypeError(
        f"a deferred transform cannot take a {type(array).__name__} of {array.dtype} with the "
        f"shape {tuple(array.shape)}. Give it a file's bytes, or a uint8 NumPy array of height, "
        "width and 1, 3 or 4 channels."
    )


def _as_pnm(kind: bytes, width: int, height: int, pixels: bytes) -> bytes:
    """The simplest of files, so that pixels need no path of their own."""
    return b"%b %d %d 255\n" % (kind, width, height) + pixels
