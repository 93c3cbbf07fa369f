"""A whole transform of torchvision, timm or open_clip as a Transform, or the reason why not."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NoReturn

import torch

from pinfeed import _core
from pinfeed._arguments import dtype_name
from pinfeed.vision import steps as _steps
from pinfeed.vision.foreign_steps import (
    Unmatched,
    has_native_form,
    name_of,
    name_of_kind,
    native_form,
)
from pinfeed.vision.transform import Transform


class NoNativePath(ValueError):
    pass


def refuse(reason: str) -> NoReturn:
    raise NoNativePath(f"the native path cannot be taken: {reason.removesuffix('.')}.")


def translate_transform(transform: Any, exact: bool = True) -> Transform:
    """Raises NoNativePath. Without `exact`, steps whose result is not specified pass too."""
    chain = _Chain(exact)
    steps = chain.read(transform)
    if chain.form is _Form.PILLOW:
        refuse("the transform must make a tensor. End it with ToTensor()")
    native = Transform(steps, chain.dtype, as_torchvision_v2=chain.scales_as_v2)
    try:
        _core.ImagePipeline([native._native()], False, 0)
    except _core.Error as error:
        if "different sizes" in str(error):
            refuse("the transform must give every image one size. Add a crop, or a Resize((h, w))")
        refuse(str(error))
    return native


class _Form(Enum):
    """What the image is at some place in the chain."""

    PILLOW = auto()
    BYTES = auto()
    FLOATS = auto()
    # From here on, the core works on floats too.
    ERASED = auto()
    NORMALISED = auto()
    ROUNDED = auto()


def _both(*names: str) -> set[str]:
    return {f"{version}.{name}" for name in names for version in ("v1", "v2")}


_TO_FLOATS = _both("ToTensor") | {"timm.MaybeToTensor", "open_clip.MaybeToTensor"}
_TO_BYTES = _both("PILToTensor") | {"v2.ToImage", "timm.MaybePILToTensor"}
_TO_RGB = {"v2.RGB", "open_clip.MaybeConvertMode", "open_clip._convert_to_rgb"}
_TO_DTYPE = _both("ConvertImageDtype") | {"v2.ToDtype"}

_ERASING = _steps.RandomErasing | _steps.TimmRandomErasing
# These give the same on a tensor as on a Pillow image, which tests hold them to.
_MOVING = (
    _steps.CenterCrop
    | _steps.Pad
    | _steps.RandomCrop
    | _steps.RandomHorizontalFlip
    | _steps.RandomVerticalFlip
)
_EXACT_ON_BYTES = (
    _steps.RandomEqualize | _steps.RandomInvert | _steps.RandomPosterize | _steps.RandomSolarize
)

_NEAREST = {
    "AugMix": "TrivialAugmentWide",
    "AugMixAugment": 'auto_augment="rand-m9"',
    "AutoAugment": 'auto_augment="rand-m9", or torchvision\'s AutoAugment',
    "CenterCropOrPad": "CenterCrop",
    "ElasticTransform": "RandomAffine",
    "FiveCrop": "CenterCrop",
    "RandomCropOrPad": "RandomCrop with pad_if_needed",
    "RandomOrder": "Compose",
    "RandomPerspective": "RandomAffine",
    "RandomPhotometricDistort": "ColorJitter",
    "RandomShortestSize": "RandomResize",
    "RandomZoomOut": "RandomAffine with a scale",
    "ResizeKeepRatio": "Resize, with max_size for the long side",
    "ScaleJitter": "RandomResize",
    "TenCrop": "CenterCrop",
    "ToNumpy": "PILToTensor",
    "ToTensor": "torchvision's ToTensor",
}


def _flatten(transform: Any) -> Iterator[Any]:
    name = name_of(transform)
    if name in _both("Compose") or type(transform) is torch.nn.Sequential:
        for step in getattr(transform, "transforms", transform):
            yield from _flatten(step)
    elif name == "v1.ImageClassification":
        yield from _steps_of_weights(transform)
    elif transform is not None and type(transform) is not torch.nn.Identity:
        yield transform


def _steps_of_weights(preset: Any) -> list[Any]:
    from torchvision import transforms  # type: ignore[import-untyped,unused-ignore]

    return [
        transforms.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias),
        transforms.CenterCrop(preset.crop_size),
        transforms.ToTensor(),
        transforms.Normalize(preset.mean, preset.std),
    ]


def _describe(step: object) -> str:
    kind = getattr(step, "__qualname__", type(step).__name__)
    text = repr(step)
    return textwrap.shorten(text, 120, placeholder=" ...)") if text.startswith(kind) else kind


def _nearest(step: object) -> str:
    if name := name_of(step):
        if nearest := _NEAREST.get(name.partition(".")[2]):
            return f"The nearest that has one is {nearest}"
    else:
        for parent in type(step).__mro__[1:]:
            if has_native_form(name := name_of_kind(parent)) or name in _TO_FLOATS | _both(
                "Compose"
            ):
                return f"A subclass may do anything, so use {parent.__name__} itself"
    return "Apply it to the batch in your loop, or use the steps of pinfeed.vision"


class _Chain:
    def __init__(self, exact: bool) -> None:
        self.form = _Form.PILLOW
        self.dtype: Any = "uint8"
        self.scales_as_v2 = False
        self._exact = exact
        self._is_grey = False
        self._depth = 0

    def read(self, transform: Any) -> tuple[_steps.Step, ...]:
        steps: list[_steps.Step] = []
        for step in _flatten(transform):
            try:
                steps += self._read_step(step)
            except NoNativePath:
                raise
            except (ValueError, TypeError) as error:
                refuse(f"{_describe(step)} has no native form here: {error}")
        return tuple(steps)

    def _read_step(self, step: Any) -> list[_steps.Step]:
        name = name_of(step)
        if name in ("v2.ToPureTensor", "v2.Identity"):
            return []
        if self.form is _Form.ROUNDED:
            raise Unmatched(f"it works on {self.dtype}. Convert to that last")
        if name in _both("RandomApply", "RandomChoice"):
            return [self._container(step, name)]
        if name in _TO_FLOATS | _TO_BYTES | _TO_DTYPE:
            before = self.form
            self._convert(step, name)
            if self._depth and self.form is not before:
                raise Unmatched("it cannot be left to chance. Move it out of its container")
            return []
        if name in _TO_RGB:
            return self._to_rgb(step, name)
        if not has_native_form(name):
            refuse(f"{_describe(step)} has no native form. {_nearest(step)}")
        return self._place(native_form(step), name)

    def _container(self, step: Any, name: str) -> _steps.Step:
        self._depth += 1
        runs = [self.read(each) for each in step.transforms]
        self._depth -= 1
        if name.endswith("RandomApply"):
            return _steps.RandomApply(sum(runs, ()), step.p)
        choices = tuple(run[0] if len(run) == 1 else _steps.RandomApply(run, 1) for run in runs)
        is_even = step.p is None or len(set(step.p)) == 1 and step.p[0] > 0
        return _steps.RandomChoice(choices, None if is_even else tuple(step.p))

    def _to_rgb(self, step: Any, name: str) -> list[_steps.Step]:
        if getattr(step, "mode", "RGB") != "RGB":
            raise Unmatched('only the mode "RGB" has one. For "L", use Grayscale')
        if not self._is_grey:
            return []
        if self.form is not _Form.PILLOW:
            raise Unmatched("it gets a grey tensor. Use Grayscale(3)")
        return self._place(_steps.Grayscale(3), name)

    def _convert(self, step: Any, name: str) -> None:
        if name in _TO_DTYPE:
            self._change_dtype(step, name)
        elif self.form is _Form.PILLOW:
            self.form = _Form.FLOATS if name in _TO_FLOATS else _Form.BYTES
            self.dtype = "float32" if name in _TO_FLOATS else "uint8"
        elif name != "v2.ToImage":
            raise Unmatched("the image is a tensor already. Leave it out")

    def _change_dtype(self, step: Any, name: str) -> None:
        if not isinstance(step.dtype, torch.dtype):
            raise Unmatched("its dtype depends on the type. Give the image's alone")
        dtype = dtype_name(step.dtype)
        if self.form is _Form.PILLOW:
            if name != "v2.ToDtype":
                raise Unmatched("it needs a tensor. Put PILToTensor() before it")
        elif dtype == self.dtype:
            pass
        elif self.form is _Form.BYTES:
            if dtype != "float32" or not getattr(step, "scale", True):
                raise Unmatched("use ToDtype(torch.float32, scale=True), and any other type last")
            self.form, self.dtype, self.scales_as_v2 = _Form.FLOATS, dtype, name.startswith("v2.")
        elif dtype in ("float16", "bfloat16"):
            self.form, self.dtype = _Form.ROUNDED, dtype
        else:
            raise Unmatched("float32 can only become float16 or bfloat16")

    def _place(self, step: _steps.Step, name: str) -> list[_steps.Step]:
        """Checks that the step means at this place what it means to the core."""
        if isinstance(step, _steps.Normalize):
            if self.form not in (_Form.FLOATS, _Form.ERASED) or self._depth:
                raise Unmatched("it must come once, after ToTensor(), and in no container")
            self.form = _Form.NORMALISED
            return [step]
        if isinstance(step, _ERASING):
            return self._place_erasing(step, name)
        if self.form in (_Form.ERASED, _Form.NORMALISED):
            raise Unmatched("only erasing may follow Normalize or erasing. Move it before them")
        if isinstance(step, _steps.Grayscale):
            self._is_grey = step.num_output_channels == 1
        if self.form is not _Form.PILLOW:
            return [self._on_tensor(step, name)]
        if isinstance(step, _steps.GaussianBlur):
            self._approximate("its last bit depends on torch's back end")
        return [step]

    def _place_erasing(self, step: _steps.Step, name: str) -> list[_steps.Step]:
        if self.form is _Form.NORMALISED:
            return [step]
        if self.form in (_Form.FLOATS, _Form.ERASED):
            if self._depth:
                raise Unmatched("move its container after Normalize, or use its own probability")
            self.form = _Form.ERASED
            return [step]
        if self.form is _Form.PILLOW and name != "v2.RandomErasing":
            raise Unmatched("it needs a tensor. Move it after ToTensor()")
        if getattr(step, "value", 0) == "random" or getattr(step, "mode", "const") != "const":
            raise Unmatched("noise needs floats. Move it after Normalize")
        # The core takes erasing that ends a chain for floats. A step that does nothing ends it.
        return [step] if self._depth else [step, _steps.Pad(0)]

    def _on_tensor(self, step: Any, name: str) -> _steps.Step:
        if name == "timm.RandAugment":
            raise Unmatched("it needs a Pillow image. Move it before ToTensor()")
        if getattr(step, "antialias", True) is not True:
            raise Unmatched("it does not antialias on a tensor. Move it before ToTensor()")
        if self.form is _Form.FLOATS:
            if isinstance(step, _steps.RandomSolarize):
                step = dataclasses.replace(step, threshold=step.threshold * 255)
            fill = getattr(step, "fill", None)
            if fill is not None and any(torch.tensor(fill).flatten()):
                raise Unmatched("its fill is a float on a tensor. Move it before ToTensor()")
        is_exact = isinstance(step, _MOVING) or (
            self.form is _Form.BYTES and isinstance(step, _EXACT_ON_BYTES)
        )
        if not is_exact:
            self._approximate(
                "it gives other bytes on a tensor. Move it before ToTensor() or ToImage()"
                if not isinstance(step, _steps.GaussianBlur)
                else "its last bit depends on torch's back end"
            )
        native: _steps.Step = step
        return native

    def _approximate(self, reason: str) -> None:
        if self._exact:
            raise Unmatched(f'{reason}. native="approximate", or exact=False in defer, allows it')
