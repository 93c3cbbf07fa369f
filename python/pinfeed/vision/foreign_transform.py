"""A whole transform of torchvision, timm or open_clip as a Transform, or the reason why not."""

from __future__ import annotations

import copy
import dataclasses
import sys
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

import torch

from pinfeed import _core
from pinfeed._arguments import dtype_name
from pinfeed.vision import foreign_resizes
from pinfeed.vision import foreign_steps as foreign
from pinfeed.vision import steps as _steps
from pinfeed.vision.foreign_steps import Unmatched, for_kind, name_of
from pinfeed.vision.transform import Transform

OR_OFFLOAD = "\n  Or give the DataLoader offload=True instead, which runs any code as it is."


class NoNativePath(ValueError):
    pass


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
_PASSING = {"v2.ToPureTensor", "v2.Identity", "v2.ClampBoundingBoxes"}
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
    "RandomIoUCrop": "RandomResizedCrop",
    "RandomOrder": "Compose",
    "RandomPerspective": "RandomAffine",
    "RandomPhotometricDistort": "ColorJitter",
    "RandomZoomOut": "RandomAffine with a scale",
    "ResizeKeepRatio": "Resize, with max_size for the long side",
    "TenCrop": "CenterCrop",
    "ToNumpy": "PILToTensor",
    "ToTensor": "torchvision's ToTensor",
}

# For the classes that self-supervised recipes write themselves, by a part of their names.
_NEAREST_OWN = {"blur": "PillowGaussianBlur", "solar": "RandomSolarize", "gray": "RandomGrayscale"}


def _is_altered(step: object) -> bool:
    attributes = getattr(step, "__dict__", {})
    return any(map(attributes.get, ("forward", "_forward_hooks", "_forward_pre_hooks")))


def _flatten(transform: Any) -> Iterator[Any]:
    name = name_of(transform)
    if _is_altered(transform):
        yield transform
    elif name in _both("Compose") or type(transform) is torch.nn.Sequential:
        for step in getattr(transform, "transforms", transform):
            yield from _flatten(step)
    elif name == "v1.ImageClassification":
        v1 = sys.modules["torchvision.transforms"]
        yield v1.Resize(transform.resize_size, transform.interpolation)
        yield from (v1.CenterCrop(transform.crop_size), v1.PILToTensor())
        yield from (
            v1.ConvertImageDtype(torch.float32),
            v1.Normalize(transform.mean, transform.std),
        )
    elif transform is not None and type(transform) is not torch.nn.Identity:
        yield transform


def _full_name(step: Any) -> str:
    kind = step if hasattr(step, "__qualname__") else type(step)
    return f"{kind.__module__}.{kind.__qualname__}"


def _remedy(step: object, caller: str, ends_on_tensor: bool) -> str:
    name, own_name = name_of(step), _full_name(step).rpartition(".")[2].lower()
    if nearest := _NEAREST.get(name.partition(".")[2]):
        return f"The nearest step that it knows is {nearest}"
    for parent in () if name else type(step).__mro__[1:]:
        known = foreign.name_of_kind(parent)
        if foreign.has_native_form(known) or known in _TO_FLOATS | _both("Compose"):
            return f"A subclass may do anything, so use {parent.__name__} itself"
    if nearest := next((step for part, step in _NEAREST_OWN.items() if part in own_name), None):
        return f"If pinfeed.vision.{nearest} does the same, put that in its place"
    if ends_on_tensor:
        return "Take it out, and apply it to the batch's images in your loop"
    return (
        'If it only converts to "RGB", take it out. Otherwise put steps of pinfeed.vision in its '
        f"place, or do without {caller}"
    )


class Translation:
    """Raises NoNativePath. Without `exact`, steps whose result is not specified pass too."""

    def __init__(self, source: Any, exact: bool = True, caller: str = "native=True") -> None:
        self.source, self._exact, self._caller = source, exact, caller
        # Whether `source` can be called, and whether it works on an image before that is RGB.
        self.is_callable, self.converts_late = True, False
        # What v2's steps do to annotations. Each size limit has the number of steps before it.
        self.is_v2 = False
        self.mask_fills: set[float] = set()
        self.size_limits: list[tuple[int, float, float]] = []
        self.dtypes: dict[str, torch.dtype] = {}
        self.box_format = "xyxy"

        self._form, self._kind = _Form.PILLOW, getattr(sys.modules.get("PIL.Image"), "Image", type)
        self._dtype: Any = "uint8"
        self._scales_as_v2 = self._is_grey = self._has_steps = False
        self._depth = 0
        self.transform = source if isinstance(source, Transform) else self._translate()
        try:
            _core.ImagePipeline([self.transform._native()], False, 0, False)
        except _core.StepError as error:
            place = f"{error.step} here" if error.step else "this transform"
            raise NoNativePath(f"{caller} cannot run {place}: {error.cause}") from None

    def _translate(self) -> Transform:
        steps = self._read(self.source)
        if self._form is _Form.PILLOW:
            raise NoNativePath(f"{self._caller} needs a tensor. End the transform with ToTensor().")
        return Transform(steps, self._dtype, as_torchvision_v2=self._scales_as_v2)

    def _read(self, transform: Any) -> tuple[_steps.Step, ...]:
        steps: list[_steps.Step] = []
        given = list(_flatten(transform))
        for number, step in enumerate(given, 1):
            try:
                steps += self._read_step(step, len(steps), number == len(given))
            except NoNativePath:
                raise
            except (ValueError, TypeError, ImportError) as error:
                text = f"{self._caller} cannot run {_full_name(step)} here: {error}"
                raise NoNativePath(text.removesuffix(".") + ".") from None
            self._has_steps = self._has_steps or bool(steps) or self._form is not _Form.PILLOW
        return tuple(steps)

    def _read_step(self, step: Any, steps_before: int, is_last: bool) -> list[_steps.Step]:
        if isinstance(step, _steps.Step):
            return self._own(step)
        if _is_altered(step):
            raise Unmatched("it has a hook, or a forward of its own. Remove that")
        if name := name_of(step):
            foreign.check_versions(step)
        if name == "v2.ToPureTensor" and self._form is not _Form.PILLOW:
            self._kind = torch.Tensor
        if name == "v2.SanitizeBoundingBoxes" and not self._depth:
            self.size_limits.append((steps_before, step.min_size, step.min_area))
            return []
        if name == "v2.ConvertBoundingBoxFormat" and not self._depth:
            self.box_format = getattr(step.format, "name", step.format).lower()
            return []
        if name in _PASSING:
            return []
        if self._form is _Form.ROUNDED:
            raise Unmatched(f"it works on {self._dtype}. Convert to that last")
        if name in _both("RandomApply", "RandomChoice"):
            return [self._container(step, name)]
        if name in _TO_FLOATS | _TO_BYTES | _TO_DTYPE:
            before = self._form
            self._convert(step, name)
            if self._depth and self._form is not before:
                raise Unmatched("it cannot be left to chance. Move it out of its container")
            return []
        if name in _TO_RGB:
            return self._to_rgb(step, name)
        if not foreign.has_native_form(name):
            ends_on_tensor = is_last and not self._depth and self._form is not _Form.PILLOW
            remedy = _remedy(step, self._caller, ends_on_tensor)
            raise NoNativePath(f"{self._caller} does not know {_full_name(step)}. {remedy}.")
        if name.startswith("v2."):
            step = self._for_image(step, name)
        return self._place(foreign.native_form(step), name)

    def _own(self, step: _steps.Step) -> list[_steps.Step]:
        self.is_callable = False
        if isinstance(step, _steps.Normalize) and self._form is _Form.PILLOW:
            self._form, self._dtype = _Form.FLOATS, "float32"
        if not isinstance(step, _steps.Normalize | _ERASING) and self._form is not _Form.PILLOW:
            raise Unmatched("it works on a Pillow image. Move it before ToTensor()")
        return [step] if isinstance(step, _steps.GaussianBlur) else self._place(step, "")

    def _for_image(self, step: Any, name: str) -> Any:
        """The step with the image's fill alone. Notes that of a mask, if the step can pad one."""
        self.is_v2 = True
        if not hasattr(step, "_fill"):
            return step
        fill = for_kind(step._fill, sys.modules["torchvision.tv_tensors"].Mask)
        pads = name != "v2.RandomCrop" or step.padding or step.pad_if_needed
        is_constant = getattr(step, "padding_mode", "constant") == "constant"
        if pads and is_constant and "Augment" not in name and not isinstance(fill, list):
            self.mask_fills.add(fill or 0)
        step = copy.copy(step)
        step.fill = for_kind(step._fill, self._kind)
        return step

    def _container(self, step: Any, name: str) -> _steps.Step:
        self._depth += 1
        runs = [self._read(each) for each in step.transforms]
        self._depth -= 1
        if name.endswith("RandomApply"):
            return _steps.RandomApply(sum(runs, ()), step.p)
        choices = tuple(run[0] if len(run) == 1 else _steps.RandomApply(run, 1) for run in runs)
        is_even = step.p is None or len(set(step.p)) == 1 and step.p[0] > 0
        return _steps.RandomChoice(choices, None if is_even else tuple(step.p))

    def _to_rgb(self, step: Any, name: str) -> list[_steps.Step]:
        if getattr(step, "mode", "RGB") != "RGB":
            raise Unmatched('only the mode "RGB" has one. For "L", use Grayscale')
        self.converts_late = self.converts_late or self._has_steps or self._depth > 0
        if not self._is_grey:
            return []
        if self._form is not _Form.PILLOW:
            raise Unmatched("it gets a grey tensor. Use Grayscale(3)")
        return self._place(_steps.Grayscale(3), name)

    def _convert(self, step: Any, name: str) -> None:
        if name in _TO_DTYPE:
            return self._change_dtype(step, name)
        if self._form is not _Form.PILLOW and name != "v2.ToImage":
            raise Unmatched("the image is a tensor already. Leave it out")
        if name in _TO_FLOATS and torch.get_default_dtype() is not torch.float32:
            raise Unmatched(
                f"it gives torch's default dtype, which is {torch.get_default_dtype()}. Use "
                "PILToTensor() and ConvertImageDtype(torch.float32), and convert the batch"
            )
        if self._form is _Form.PILLOW:
            self._form = _Form.FLOATS if name in _TO_FLOATS else _Form.BYTES
            self._dtype = "float32" if name in _TO_FLOATS else "uint8"
        kinds = sys.modules.get("torchvision.tv_tensors")
        self._kind = kinds.Image if kinds and name == "v2.ToImage" else torch.Tensor

    def _change_dtype(self, step: Any, name: str) -> None:
        if isinstance(step.dtype, dict):
            if self._depth:
                raise Unmatched("it cannot be left to chance. Move it out of its container")
            kinds = {"mask": "Mask", "boxes": "BoundingBoxes", "keypoints": "KeyPoints"}
            for field, kind in kinds.items():
                wrapper = getattr(sys.modules["torchvision.tv_tensors"], kind, type)
                if wanted := for_kind(step.dtype, wrapper):
                    self.dtypes[field] = wanted
        dtype = dtype_name(for_kind(step.dtype, self._kind) or self._dtype)
        if self._form is _Form.PILLOW:
            if name != "v2.ToDtype":
                raise Unmatched("it needs a tensor. Put PILToTensor() before it")
        elif dtype == self._dtype:
            pass
        elif self._form is _Form.BYTES:
            if dtype != "float32" or not getattr(step, "scale", True):
                raise Unmatched("use ToDtype(torch.float32, scale=True), and any other type last")
            self._form, self._dtype, self._scales_as_v2 = (
                _Form.FLOATS,
                dtype,
                name.startswith("v2."),
            )
        elif dtype in ("float16", "bfloat16"):
            self._form, self._dtype = _Form.ROUNDED, dtype
        else:
            raise Unmatched("float32 can only become float16 or bfloat16")

    def _place(self, step: _steps.Step, name: str) -> list[_steps.Step]:
        """Checks that the step means at this place what it means to the core."""
        if isinstance(step, _steps.Normalize):
            if self._form not in (_Form.FLOATS, _Form.ERASED) or self._depth:
                raise Unmatched("it must come once, after ToTensor(), and in no container")
            self._form = _Form.NORMALISED
            return [step]
        if isinstance(step, _ERASING):
            return self._place_erasing(step, name)
        if self._form in (_Form.ERASED, _Form.NORMALISED):
            raise Unmatched("only erasing may follow Normalize or erasing. Move it before them")
        if isinstance(step, _steps.Grayscale):
            self._is_grey = step.num_output_channels == 1
        if self._form is not _Form.PILLOW:
            return [self._on_tensor(step, name)]
        if isinstance(step, _steps.GaussianBlur):
            self._approximate("its last bit depends on torch's back end")
        return [step]

    def _place_erasing(self, step: _steps.Step, name: str) -> list[_steps.Step]:
        if self._form is _Form.NORMALISED:
            return [step]
        if self._form in (_Form.FLOATS, _Form.ERASED):
            if self._depth:
                raise Unmatched("move its container after Normalize, or use its own probability")
            self._form = _Form.ERASED
            return [step]
        if self._form is _Form.PILLOW and name != "v2.RandomErasing":
            raise Unmatched("it needs a tensor. Move it after ToTensor()")
        if getattr(step, "value", 0) == "random" or getattr(step, "mode", "const") != "const":
            raise Unmatched("noise needs floats. Move it after Normalize")
        # The core takes erasing that ends a chain for floats. A step that does nothing ends it.
        return [step] if self._depth else [step, _steps.Pad(0)]

    def _on_tensor(self, step: Any, name: str) -> _steps.Step:
        if name == "timm.RandAugment":
            raise Unmatched("it needs a Pillow image. Move it before ToTensor()")
        resize = foreign_resizes.on_tensor(step)
        # The core would apply nearest-exact to masks too, which torchvision mostly does not.
        if resize and not (resize.filter == "nearest-exact" and "annotated" in self._caller):
            if not resize.is_exact(name.startswith("v2.") and self._form is _Form.BYTES):
                self._approximate(
                    "its result is specified only for v2's steps on uint8, with AVX2. Move it "
                    "before ToTensor() or ToImage()"
                )
            return resize
        if self._form is _Form.FLOATS:
            if isinstance(step, _steps.RandomSolarize):
                step = dataclasses.replace(step, threshold=step.threshold * 255)
            fill = getattr(step, "fill", None)
            if fill is not None and any(torch.tensor(fill).flatten()):
                raise Unmatched("its fill is a float on a tensor. Move it before ToTensor()")
        is_exact = isinstance(step, _MOVING) or (
            self._form is _Form.BYTES and isinstance(step, _EXACT_ON_BYTES)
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
            option = 'native="approximate"' if self._caller == "native=True" else "exact=False"
            raise Unmatched(f"{reason}. {option} allows it")
