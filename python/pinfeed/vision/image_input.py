"""Whatever a deferred transform is called with, as the bytes of an image file."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from pinfeed import _core

if TYPE_CHECKING:
    from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
else:
    try:
        from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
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
    # The Pillow image that the file was made from, before it became RGB.
    image: Any = None
    # It was given as a Pillow image, so what only Pillow can read is not refused.
    is_opened_png: bool = False


def read_input(image: Any, turns_upright: bool) -> ImageInput:
    if isinstance(image, str | os.PathLike):
        path = os.fsencode(image)
        return ImageInput(_read_path(path), path, False, turns_upright)
    if isinstance(image, bytes | bytearray | memoryview):
        return ImageInput(bytes(image), b"", False, turns_upright)
    if isinstance(image, Mapping) and (image.get("bytes") is not None or image.get("path")):
        # Hugging Face's own decoding turns the image upright.
        if image.get("bytes") is None:
            return _read_stored(image["path"])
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


def read_refused(given: ImageInput, error: _core.SampleError) -> ImageInput:
    """Pillow's pixels of a format that the core lacks, or of damage that Pillow is to accept."""
    is_unsupported = Image is not None and isinstance(error, _core.UnsupportedImage)
    if is_lenient() or is_unsupported or given.is_opened_png:
        with suppress(UnreadableImageError):
            return read_with_pillow(given)
    raise UnreadableImageError(*error.args) from None


def read_with_pillow(given: ImageInput) -> ImageInput:
    return _as_rgb(load_pillow(given.file, given.name, given.turns_upright), given.name, False)


def is_lenient() -> bool:
    return Image is not None and ImageFile.LOAD_TRUNCATED_IMAGES


def before_rgb(given: ImageInput) -> Any | None:
    """The image as Pillow opens it, unless steps do the same to it before and after RGB."""
    image = given.image
    if image is None and not _core.is_plain_jpeg(given.file):
        image = Image.open(io.BytesIO(given.file))
    if image is None or image.mode in ("RGB", "L"):
        return None
    return load_pillow(image, given.name, given.turns_upright)


def load_pillow(image: Any, name: bytes, turns_upright: bool) -> Any:
    """Of a file's bytes or an opened image."""
    try:
        if isinstance(image, bytes):
            _core.check_jpeg_scans(image, b"")
            image = Image.open(io.BytesIO(image))
        image.load()
    except (
        _core.SampleError,
        OSError,
        SyntaxError,
        ValueError,
        Image.DecompressionBombError,
    ) as error:
        raise UnreadableImageError(f"{_shown(name)}: {error}") from error
    return ImageOps.exif_transpose(image) if turns_upright else image


def _shown(name: bytes) -> str:
    return repr(os.fsdecode(name))[1:-1] or "the image"


def _read_stored(path: Any) -> ImageInput:
    """A stream's path may lead into an archive or to the Hub, and only `datasets` can open it."""
    if "://" not in os.fspath(path):
        return read_input(path, True)
    with import_module("datasets.utils.file_utils").xopen(path, "rb") as file:
        # The rest may hold a signature.
        name = os.path.basename(path.partition("::")[0].partition("?")[0])
        return ImageInput(file.read(), os.fsencode(name), False, True)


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
    is_for_gpu = is_unloaded and image.format in ("JPEG", "MPO", "PNG")
    if is_for_gpu and not image.decoderconfig and image.tell() == 0:
        file = _read_whole(image.fp)
        return ImageInput(file, name, False, turns_upright, is_opened_png=image.format == "PNG")
    return _as_rgb(load_pillow(image, name, turns_upright), name, not is_unloaded)


def _as_rgb(image: Any, name: bytes, was_decoded: bool) -> ImageInput:
    if image.mode.startswith(("I", "F")):
        # No OSError, or a handler for damaged files would skip every image of such a data set.
        raise _core.SampleError(
            f"{_shown(name)}: it is grey of 16 bits or more (mode {image.mode}), which Pillow's "
            'convert("RGB") clips to white.\n  Scale it to 8 bits in your data set, and give '
            "defer() that uint8 array."
        )
    pixels = (image if image.mode == "RGB" else image.convert("RGB")).tobytes()
    file = _as_pnm(b"P6", image.width, image.height, pixels)
    return ImageInput(file, name, was_decoded, False, image)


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
