"""Pillow's hooks. Images stay Pillow's own objects, and only their cores become lazy."""

from __future__ import annotations

import functools
import io
import sys
from collections.abc import Callable
from importlib import import_module
from types import CodeType
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps, _imaging

from pinfeed._core import LazyPicture, list_png_chunks
from pinfeed.offload import hooks, recorder
from pinfeed.offload.pillow_core import MODES, LazyCore, LazyPen, colour_of, lifted, real_of
from pinfeed.offload.pillow_probes import agrees, require
from pinfeed.offload.recorder import Unknown, attempt, hooked

# These call only methods of a core, or hand it to one of our hooks. Any other caller may pass it to
# C, and so gets the real one.
_LAZY_METHODS = (
    *("load", "_copy", "copy", "convert", "crop", "filter", "getchannel", "point", "reduce"),
    *("resize", "split", "thumbnail", "transpose"),
)
# These hand one core to another, which must then be ours too.
_JOINING_METHODS = ("paste", "_Image__transformer")
# By the id of a function's code: whether it joins cores.
_trusted: dict[int, bool] = {}

_LAZY_FORMATS = {
    "PIL.JpegImagePlugin.JpegImageFile": "JPEG",
    "PIL.MpoImagePlugin.MpoImageFile": "JPEG",
    "PIL.PngImagePlugin.PngImageFile": "PNG",
}
_MOST_FILE_BYTES = 256 << 20
# Copying larger ones would take too much memory, and recording smaller arrays too much time.
_MOST_LIFTED_PIXELS = 1 << 26
_FEWEST_LIFTED_LEVELS = 3 * 128 * 128
_real_fromarray, _real_load = Image.fromarray, ImageFile.ImageFile.load


def image_of(picture: LazyPicture, mode: str = "") -> Image.Image:
    return _with_core(LazyCore(picture, mode or MODES[picture.channels]))


def picture_of(image: Image.Image) -> LazyPicture | None:
    """The pixels of an RGB or grey image as they are now, if they are lazy."""
    if type(image) is not Image.Image or image.palette:
        try:
            image.load()
        except Exception as error:
            recorder.let_pass(error)
            raise
    core = _lazy_core(image)
    if core is None or core.mode not in ("RGB", "L"):
        return None
    return core.picture if (core.mode, core.size) == (image.mode, image.size) else None


def _with_core(core: Any) -> Image.Image:
    return Image.Image()._new(core)


def _lazy_core(image: Any) -> LazyCore | None:
    core = image._im
    if type(core) is _ArrayCore:
        core.refresh()
    return core if isinstance(core, LazyCore) else None


class _ArrayCore(LazyCore):
    """Of a grey image that shares an array's memory, and so shows what is written there later."""

    __slots__ = ("array",)
    array: Any

    def refresh(self) -> None:
        if self.picture is not None:
            self.picture = _picture_of_array(self.array)

    def real(self, call: str) -> Any:
        if self._real is None:
            self._real, self.picture = _real_fromarray(self.array).im, None
        return self._real


class _AlphaCore(LazyCore):
    """Of a PNG with alpha, of which only the RGB has been asked for. Any other use decodes it."""

    __slots__ = ("data", "rgb")

    def __init__(self, rgb: LazyPicture, mode: str, data: bytes) -> None:
        super().__init__(rgb, mode)
        self.picture, self.bands, self.rgb, self.data = None, len(mode), rgb, data

    def real(self, call: str) -> Any:
        if self._real is None:
            image = Image.open(io.BytesIO(self.data))
            _real_load(image)
            self._real = image.im
        return self._real


def _picture_of_array(array: object) -> LazyPicture | None:
    face = sys.modules.get(f"{__package__}.numpy_face")
    return None if face is None else face.picture_of(array)


def _getter(original: Callable[[Image.Image], Any]) -> Callable[[Image.Image], Any]:
    def im(image: Any) -> Any:
        core, caller = image._im, sys._getframe(1).f_code
        joins = _trusted.get(id(caller))
        if type(core) is not LazyCore and type(core) is not _AlphaCore:
            if type(core) is not _ArrayCore:
                return LazyCore.around(original(image)) if joins else original(image)
            core.refresh()
        if joins is None or core.picture is None:
            image._im = core.real(getattr(caller, "co_qualname", caller.co_name))
            return core if joins else image._im
        return core

    return im


def _trust(function: Any, joins: bool = False) -> None:
    code = function.__code__
    # Before Python 3.12 a comprehension has code of its own.
    for each in (code, *(part for part in code.co_consts if isinstance(part, CodeType))):
        _trusted[id(each)] = joins


def _lazy_format(image: Any) -> str | None:
    kind = type(image)
    return _LAZY_FORMATS.get(f"{kind.__module__}.{kind.__name__}")


def _read_file(image: Any) -> bytes | None:
    """Of a JPEG or PNG, if all of it is to be decoded as it is stored."""
    form = _lazy_format(image)
    # draft() and seek() change what loading gives.
    if form is None or image._im is not None or image.decoderconfig or image.tell() != 0:
        return None
    image.fp.seek(0, io.SEEK_END)
    if (size_bytes := image.fp.tell()) > _MOST_FILE_BYTES:
        return None
    image.fp.seek(0)
    return bytes(image.fp.read(size_bytes))


def _open_lazily(image: Any, data: bytes, drops_alpha: bool) -> LazyCore:
    is_png = image.format == "PNG"
    (tile,) = image.tile
    # A caller may have changed these, to decode a part or in another way.
    is_as_opened = tile[1] == (0, 0, *image.size) and tile[3] in (image.mode, (image.mode, ""))
    if not is_as_opened or not agrees("files", "PNG" if is_png else "JPEG"):
        recorder.note_content(lambda: data)
        raise Unknown
    picture = recorder.open_file(data, image.filename or getattr(image.fp, "name", ""), drops_alpha)
    mode = "RGB" if drops_alpha else image.mode
    if picture is None or (picture.size, MODES[picture.channels]) != (image.size, mode):
        raise Unknown
    if is_png:
        # As if the decoder had just read the last chunk of pixels.
        image.fp.seek(
            next(at + size for name, at, size in list_png_chunks(data) if name == b"IDAT")
        )
        image._PngImageFile__idat = 0
    return _AlphaCore(picture, image.mode, data) if drops_alpha else LazyCore(picture, image.mode)


def _lift(image: Any) -> None:
    """An image that Pillow has decoded can still have the rest of its work recorded."""
    is_liftable = image.mode in ("RGB", "L") and not image.readonly and _lazy_core(image) is None
    if recorder.is_on and is_liftable and image.width * image.height <= _MOST_LIFTED_PIXELS:
        image._im = LazyCore(lifted(image.im), image.mode)
        recorder.note_image()


def _loader(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def load(image: Any, drops_alpha: bool = False) -> Any:
        if not (image.tile and recorder.opens_files):
            return original(image)
        data = attempt(_read_file, image)
        core = NotImplemented
        if isinstance(data, bytes):
            core = attempt(_open_lazily, image, data, drops_alpha)
        if core is NotImplemented:
            original(image)
            if not isinstance(data, bytes):
                attempt(recorder.note_content, image.tobytes)
            attempt(_lift, image)
            return Image.Image.load(image)
        image._im, image.map, image.tile, image.readonly = core, None, [], 0
        # It reads the chunks that follow a PNG's pixels.
        image.load_end()
        if image._exclusive_fp and image._close_exclusive_fp_after_loading:
            image.fp.close()
        image.fp = None
        return None if drops_alpha else Image.Image.load(image)

    return load


def _converter(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def convert(image: Any, *args: Any, **kwargs: Any) -> Any:
        is_png_with_alpha = image.mode in ("RGBA", "LA") and _lazy_format(image) == "PNG"
        if is_png_with_alpha and (args, kwargs) == (("RGB",), {}) and image.tile:
            ImageFile.ImageFile.load(image, True)  # type: ignore[call-arg]
            if type(image._im) is _AlphaCore:
                return image._new(LazyCore(image._im.rgb, "RGB"))
        result = original(image, *args, **kwargs)
        if recorder.is_on and image.mode not in ("RGB", "L"):
            attempt(_lift, result)
        return result

    return convert


def _filter(image: Any, filter: Any) -> Any:
    """A filter of the user's may do anything with the core, and one of ranks reads each band."""
    kind = filter if isinstance(filter, type) else type(filter)
    is_pillows = getattr(kind, "filter", kind).__module__ == ImageFilter.__name__
    if not (is_pillows and issubclass(kind, ImageFilter.MultibandFilter)):
        picture_of(image)
        image._im = real_of(image._im, "Image.filter")
    return NotImplemented


def _new(mode: str, size: Any, color: Any = 0) -> Any:
    if not recorder.is_on or mode not in ("RGB", "L") or type(size) not in (tuple, list):
        return NotImplemented
    width, height = size
    if isinstance(color, str):
        color = import_module("PIL.ImageColor").getcolor(color, mode)
    colour = 0 if color is None else colour_of(mode, color)
    return _with_core(LazyCore(LazyPicture.canvas(width, height, len(mode), colour), mode, True))


def _lift_array(array: Any) -> LazyPicture | None:
    """For photos that are stored as arrays, or that another library has decoded."""
    is_rgb = type(array) is np.ndarray and array.shape[2:] == (3,) and array.dtype == np.uint8
    if not (recorder.is_on and is_rgb and array.size >= _FEWEST_LIFTED_LEVELS):
        return None
    recorder.note_image()
    height, width, _ = array.shape
    return LazyPicture.from_pixels(array.ctypes.data, width, height, 3, array.strides)


def _fromarray(obj: Any, mode: str | None = None) -> Any:
    picture = _picture_of_array(obj) or _lift_array(obj)
    if picture is None or mode not in (None, MODES[picture.channels]):
        return NotImplemented
    if obj.ndim == 3:
        return image_of(picture) if picture.channels == 3 else NotImplemented
    if obj.flags.c_contiguous:
        core = _ArrayCore(picture, "L")
        core.array = obj
    image = _with_core(core) if obj.flags.c_contiguous else image_of(picture)
    image.readonly = 1
    return image


def _pictures(*cores: Any) -> list[LazyPicture]:
    """Real cores are lifted, if there is a lazy one that is worth it."""
    if all(getattr(core, "picture", None) is None or core.is_blank for core in cores):
        raise Unknown
    return [getattr(core, "picture", None) or lifted(real_of(core, "")) for core in cores]


def _blend(first: Any, second: Any, alpha: float) -> Any:
    if first.mode != second.mode:
        raise Unknown
    base, picture = _pictures(first, second)
    require("blend")
    return LazyCore(base.blend(picture, alpha), first.mode)


def _merge(mode: str, *bands: Any) -> Any:
    if mode not in ("RGB", "HSV") or any(band.mode != "L" for band in bands):
        raise Unknown
    return LazyCore(LazyPicture.merge(*_pictures(*bands)), mode)


def _of_real_cores(original: Callable[..., Any]) -> Callable[..., Any]:
    call = f"Image.{original.__name__}"
    return functools.wraps(original)(lambda *args: original(*[real_of(a, call) for a in args]))


def _pen(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def draw(core: Any, blends: int = 0) -> Any:
        return (
            LazyPen(core, blends, original)
            if isinstance(core, LazyCore)
            else original(core, blends)
        )

    return draw


def _levelled(image: Image.Image, change: Callable[[LazyPicture], LazyPicture]) -> LazyCore:
    """These read a histogram, so they are hooked above the core."""
    if not isinstance(image, Image.Image) or (picture := picture_of(image)) is None:
        raise Unknown
    require("levels")
    return LazyCore(change(picture), image.mode, image._im.is_blank)  # type: ignore[union-attr]


def _start_contrast(enhancer: Any, image: Image.Image) -> None:
    enhancer.degenerate = _with_core(_levelled(image, LazyPicture.mean_grey))
    enhancer.image = image


def _autocontrast(image: Any, cutoff: object = 0) -> Any:
    return image._new(_levelled(image, LazyPicture.autocontrast)) if cutoff == 0 else NotImplemented


def _equalize(image: Any) -> Any:
    return image._new(_levelled(image, LazyPicture.equalize))


def install() -> None:
    if (core_property := vars(Image.Image).get("im")) is None:
        raise Unknown("it needs Pillow 11 or later")
    for name in (*_LAZY_METHODS, *_JOINING_METHODS):
        _trust(getattr(Image.Image, name), name in _JOINING_METHODS)
    for function in (
        Image.blend,
        Image.merge,
        ImageOps.exif_transpose,
        ImageDraw.ImageDraw.__init__,
    ):
        _trust(function)
    Image.Image.im = core_property.getter(_getter(core_property.fget))  # type: ignore[method-assign]

    for name, join in (("blend", _blend), ("merge", _merge)):
        hooks.replace(_imaging, name, hooked(_of_real_cores(getattr(_imaging, name)), join))
    hooks.replace(_imaging, "draw", _pen(_imaging.draw))
    above_core: list[tuple[Any, str, Callable[..., Any]]] = [
        (Image.Image, "filter", _filter),
        (ImageEnhance.Contrast, "__init__", _start_contrast),
        (ImageOps, "autocontrast", _autocontrast),
        (ImageOps, "equalize", _equalize),
    ]
    for owner, name, record in above_core:
        hooks.replace(owner, name, hooked(getattr(owner, name), record))
    hooks.replace(Image, "new", hooked(Image.new, _new))
    hooks.replace(Image, "fromarray", hooked(Image.fromarray, _fromarray))
    hooks.replace(Image.Image, "convert", _converter(Image.Image.convert))
    hooks.replace(ImageFile.ImageFile, "load", _loader(ImageFile.ImageFile.load))
    # torchvision's own version of it.
    if hasattr(utils := sys.modules.get("torchvision.utils"), "_Image_fromarray"):
        hooks.replace(utils, "_Image_fromarray", hooked(utils._Image_fromarray, _fromarray))  # type: ignore[union-attr]
