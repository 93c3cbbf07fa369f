"""Stands in for the C object that holds a Pillow image's pixels."""

from __future__ import annotations

import functools
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from PIL import Image, _imaging

from pinfeed._core import LazyPicture
from pinfeed.offload import recorder
from pinfeed.offload.pillow_probes import AS_PILLOW_13, draw_rectangle, require, unsharp_mask
from pinfeed.offload.recorder import Unknown

MODES = {1: "L", 3: "RGB"}

_Box = tuple[int, int, int, int]
# By Image.Transpose: whether to swap the axes, and then to flip horizontally and vertically.
_TURNS = {
    0: (False, True, False),
    1: (False, False, True),
    2: (True, False, True),
    3: (False, True, True),
    4: (True, True, False),
    5: (True, False, False),
    6: (True, True, True),
}
_CONVERSIONS: dict[tuple[str, str], Callable[[LazyPicture], LazyPicture]] = {
    ("L", "RGB"): lambda picture: picture.as_channels(3),
    ("RGB", "L"): LazyPicture.to_grey,
    ("RGB", "HSV"): LazyPicture.to_hsv,
    ("HSV", "RGB"): LazyPicture.from_hsv,
}
_WARPS: dict[int, Callable[..., LazyPicture]] = {
    Image.Transform.AFFINE: LazyPicture.warp,
    Image.Transform.PERSPECTIVE: LazyPicture.warp_in_perspective,
}


def colour_of(mode: str, ink: object) -> int:
    """Pillow reads the ink, so that every spelling and every error is its own."""
    levels: Any = _imaging.fill(mode, (1, 1), ink).getpixel((0, 0))
    return int.from_bytes(bytes(levels), "little") if mode != "L" else int(levels)


def real_of(value: Any, call: str) -> Any:
    return value.real(call) if isinstance(value, LazyCore) else value


def lifted(core: Any) -> LazyPicture:
    """A copy of a real core's pixels."""
    data = Image.Image()._new(core).tobytes()
    return LazyPicture.from_bytes(data, core.size[0], core.size[1], core.bands)


def _recorded(record: Callable[..., Any]) -> Callable[..., Any]:
    """A method that is Pillow's own once the pixels are real, or if `record` raises."""
    name, call = record.__name__, f"Image.{record.__name__}"

    @functools.wraps(record)
    def method(self: LazyCore, *args: Any) -> Any:
        if self.picture is not None:
            try:
                return record(self, self.picture, *args)
            except Exception as error:
                recorder.note_failure(error)
        return getattr(self.real(call), name)(*[real_of(each, call) for each in args])

    return method


class LazyCore:
    """Holds a picture, and after a break the real core that every other call goes to."""

    __slots__ = ("_real", "bands", "is_blank", "mode", "picture", "size")
    readonly = 0

    def __init__(self, picture: LazyPicture, mode: str, is_blank: bool = False) -> None:
        self.picture: LazyPicture | None = picture
        self.mode, self.size, self.bands = mode, picture.size, picture.channels
        # Nothing from a file is in it, so making it real is no break.
        self.is_blank = is_blank
        self._real: Any = None

    @classmethod
    def around(cls, real: Any) -> LazyCore:
        """For a real core that may be handed a lazy one."""
        core = object.__new__(LazyCore)
        core.picture, core._real, core.is_blank = None, real, False
        core.mode, core.size, core.bands = real.mode, real.size, real.bands
        return core

    def real(self, call: str) -> Any:
        if (picture := self.picture) is not None:
            if (colour := picture.plain_colour) is not None:
                levels = colour & 255 if self.bands == 1 else tuple(colour.to_bytes(3, "little"))
                real = _imaging.fill(self.mode, self.size, levels)
            else:
                image = Image.Image()._new(real := _imaging.new(self.mode, self.size))
                image.frombytes(picture.to_bytes())
            if not self.is_blank:
                recorder.note_break(call)
            # Another thread may have been quicker, and have drawn on its core since.
            if self.picture is not None:
                self._real, self.picture = real, None
        return self._real

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.real(f"Image.{name}"), name)

    def _next(self, picture: LazyPicture, mode: str = "") -> LazyCore:
        return LazyCore(picture, mode or self.mode, self.is_blank)

    def pixel_access(self, readonly: int) -> Any:
        return LazyAccess(self, readonly)

    @_recorded
    def copy(self, picture: LazyPicture) -> LazyCore:
        return self._next(picture)

    @_recorded
    def convert(self, picture: LazyPicture, mode: str, dither: int = 0) -> LazyCore:
        if (convert := _CONVERSIONS.get((self.mode, mode))) is None:
            raise Unknown
        require("hsv" if "HSV" in (self.mode, mode) else "grey")
        return self._next(convert(picture), mode)

    @_recorded
    def crop(self, picture: LazyPicture, box: _Box) -> LazyCore:
        left, top, right, bottom = box
        return self._next(picture.crop(left, top, right - left, bottom - top))

    @_recorded
    def transpose(self, picture: LazyPicture, method: int) -> LazyCore:
        swaps, *flips = _TURNS[method]
        return self._next((picture.transpose() if swaps else picture).flip(*flips))

    @_recorded
    def resize(
        self, picture: LazyPicture, size: tuple[int, int], resample: int, box: Sequence[float]
    ) -> LazyCore:
        width, height = self.size
        # Pillow 12 takes two calls for so tall an image, and Pillow 11 rounds it differently.
        is_sliver = height > 100 * width and size[1] < height and not AS_PILLOW_13
        if is_sliver and (size[0], box[0], box[2]) != (width, 0, width):
            raise Unknown
        require("resize", int(resample))
        return self._next(picture.resize(size, resample, box, AS_PILLOW_13))

    @_recorded
    def reduce(self, picture: LazyPicture, block: tuple[int, int], box: _Box) -> LazyCore:
        left, top, right, bottom = box
        if min(left, top, self.size[0] - right, self.size[1] - bottom) < 0:
            raise Unknown
        require("reduce")
        return self._next(picture.crop(left, top, right - left, bottom - top).reduce(block))

    @_recorded
    def point(self, picture: LazyPicture, table: list[int], mode: str | None) -> LazyCore:
        if mode not in (None, self.mode) or len(table) != 256 * self.bands:
            raise Unknown
        try:
            levels = bytes(table)
        except ValueError:
            # Pillow clips what an int can hold.
            levels = bytes(min(max(level, 0), 255) for level in array("i", table))
        return self._next(picture.look_up(levels))

    @_recorded
    def getband(self, picture: LazyPicture, band: int) -> LazyCore:
        return self._next(picture.choose_channels([band]), "L")

    @_recorded
    def split(self, picture: LazyPicture) -> tuple[LazyCore, ...]:
        return tuple(self._next(picture.choose_channels([c]), "L") for c in range(self.bands))

    @_recorded
    def filter(
        self, picture: LazyPicture, size: Any, divisor: float, offset: float, weights: Any
    ) -> LazyCore:
        if (*size, len(weights)) not in ((3, 3, 9), (5, 5, 25)):
            raise Unknown
        require("kernel")
        return self._next(picture.convolve(weights, divisor, offset))

    @_recorded
    def unsharp_mask(
        self, picture: LazyPicture, radius: float, percent: int, threshold: int
    ) -> LazyCore:
        require("unsharp")
        return self._next(unsharp_mask(picture, radius, percent, threshold))

    @_recorded
    def gaussian_blur(self, picture: LazyPicture, radii: Sequence[float]) -> LazyCore:
        require("blur")
        return self._next(picture.gaussian_blur(*radii))

    @_recorded
    def box_blur(self, picture: LazyPicture, radii: Sequence[float]) -> LazyCore:
        require("blur")
        return self._next(picture.box_blur(*radii))

    @_recorded
    def paste(self, picture: LazyPicture, source: Any, box: _Box) -> None:
        left, top, right, bottom = box
        size = right - left, bottom - top
        if not isinstance(source, LazyCore):
            if self.is_blank:
                raise Unknown
            self.picture = picture.fill(left, top, *size, colour_of(self.mode, source))
            return
        # Pillow pastes an image onto itself row by row.
        if (source.mode, source.size) != (self.mode, size) or source is self:
            raise Unknown
        if self.is_blank and (source.picture is None or source.is_blank):
            raise Unknown
        self.picture = picture.paste(source.picture or lifted(source._real), left, top)
        self.is_blank = False

    @_recorded
    def transform(
        self,
        picture: LazyPicture,
        box: _Box,
        source: LazyCore,
        method: int,
        data: Sequence[float],
        resample: int,
        fills: bool,
    ) -> None:
        colour = picture.plain_colour
        is_whole = box == (0, 0, *self.size) and source.mode == self.mode
        if method not in _WARPS or not is_whole or colour is None or source.picture is None:
            raise Unknown
        require("warp", int(resample))
        fill = 0 if fills else colour
        self.picture = _WARPS[method](source.picture, self.size, data, resample, fill)
        self.is_blank = source.is_blank


class LazyAccess:
    """What load() returns. Hardly any caller uses it."""

    __slots__ = ("_access", "_core", "_readonly")

    def __init__(self, core: LazyCore, readonly: int) -> None:
        self._core, self._readonly = core, readonly
        self._access: Any = None

    def _real(self) -> Any:
        self._access = self._core.real("Image.load()[x, y]").pixel_access(self._readonly)
        return self._access

    def __getitem__(self, place: tuple[int, int]) -> Any:
        return (self._access or self._real())[place]

    def __setitem__(self, place: tuple[int, int], colour: object) -> None:
        (self._access or self._real())[place] = colour


class LazyPen:
    """What ImageDraw draws with. It records filled rectangles, as Cutout draws them."""

    def __init__(self, core: LazyCore, blends: int, real_pen: Callable[..., Any]) -> None:
        self._core, self._blends, self._real_pen = core, blends, real_pen
        self.draw_ink = real_pen(_imaging.new(core.mode, (1, 1)), blends).draw_ink

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._real_pen(self._core.real(f"ImageDraw.{name}"), self._blends), name)

    def draw_rectangle(self, *args: Any) -> None:
        if recorder.attempt(self._fill, *args) is NotImplemented:
            self.__getattr__("draw_rectangle")(*args)

    def _fill(self, corners: Any, ink: int, is_filled: int) -> None:
        core = self._core
        if core.picture is None or core.is_blank or self._blends or not is_filled:
            raise Unknown
        require("rectangle")
        core.picture = draw_rectangle(core.picture, corners, ink)
