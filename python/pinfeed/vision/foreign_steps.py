"""One of torchvision's, timm's or open_clip's random or resizing steps as one of ours."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from pinfeed._versions import require
from pinfeed.vision import steps as _steps
from pinfeed.vision.step_arguments import plain

# The longest prefix comes first.
_LIBRARIES = {
    "torchvision.transforms.v2.": "v2",
    "torchvision.transforms.": "v1",
    "timm.data.": "timm",
    "open_clip.transform.": "open_clip",
}
_OLDEST = {"torchvision": "0.21", "timm": "0.9", "PIL": "9.4"}


class Unmatched(ValueError):
    """Why a step has no native form, and what has one."""


def name_of(step: object) -> str:
    """Such as "v2.Resize". Empty for what is not a library's own, such as a subclass."""
    return name_of_kind(step if isinstance(step, FunctionType) else type(step))


def name_of_kind(kind: type | FunctionType) -> str:
    if getattr(sys.modules.get(kind.__module__), kind.__qualname__, None) is not kind:
        return ""
    for prefix, library in _LIBRARIES.items():
        if f"{kind.__module__}.".startswith(prefix):
            return f"{library}.{kind.__qualname__}"
    return ""


def has_native_form(name: str) -> bool:
    return name in _READERS


def check_versions(step: object) -> None:
    """Of a library's step. Raises ImportError."""
    for library in _OLDEST.keys() & {step.__module__.partition(".")[0], "PIL"}:
        require(sys.modules[library], _OLDEST[library], "it")


def for_kind(setting: Any, kind: type) -> Any:
    """v2 takes a fill or a dtype for each type of input, as a dict."""
    return setting.get(kind, setting.get("others")) if isinstance(setting, dict) else setting


def native_form(step: Any) -> _steps.Step:
    """What the step does to a Pillow image. Raises ValueError or TypeError."""
    return _READERS[name_of(step)](step)


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise Unmatched(reason)


def _is_v2(step: object) -> bool:
    return name_of(step).startswith("v2.")


def _frozen(value: Any) -> Any:
    """A copy that compares by value, so that a transform that was edited is seen to differ."""
    value = plain(value)
    return tuple(_frozen(part) for part in value) if isinstance(value, list | tuple) else value


def _namesake(kind: type[Any], step: Any, **changed: Any) -> _steps.Step:
    """Our steps' arguments are the names of torchvision's attributes."""
    given = {"as_torchvision_v2": _is_v2(step)} | changed
    arguments = {
        field.name: given[field.name] if field.name in given else getattr(step, field.name)
        for field in dataclasses.fields(kind)
        if field.name in given or hasattr(step, field.name)
    }
    made: _steps.Step = kind(**{name: _frozen(value) for name, value in arguments.items()})
    return made


def _resize(step: Any) -> _steps.Step:
    _require(step.size is not None, "it has no size. Give the short side, and max_size too")
    return _namesake(_steps.Resize, step)


def _random_crop(step: Any) -> _steps.Step:
    if not _is_v2(step) or step.padding is None:
        return _namesake(_steps.RandomCrop, step)
    _require(
        not step.pad_if_needed or step.padding_mode in ("constant", "edge"),
        "v2 mirrors padding and pad_if_needed as one border. Put a Pad before it, or use v1's",
    )
    left, right, top, bottom = step.padding
    return _namesake(_steps.RandomCrop, step, padding=(left, top, right, bottom))


def _auto_augment(step: Any) -> _steps.Step:
    pairs = step._policies if _is_v2(step) else step.policies
    usual = type(step)(step.policy)
    _require(
        pairs == (usual._policies if _is_v2(step) else usual.policies),
        "its policy has been edited. Use one of the three of AutoAugmentPolicy",
    )
    return _namesake(_steps.AutoAugment, step)


def _random_erasing(step: Any) -> _steps.Step:
    return _namesake(
        _steps.RandomErasing, step, value="random" if step.value is None else step.value
    )


def _normalize(step: Any) -> _steps.Step:
    mean, std = (np.ravel(_frozen(values)) for values in (step.mean, step.std))
    return _steps.Normalize(_frozen(mean), _frozen(std))


def _timm_crop(step: Any) -> _steps.Step:
    crop = partial(_namesake, _steps.RandomResizedCrop, step)
    if not isinstance(step.interpolation, list | tuple):
        return crop()
    return _steps.RandomChoice(tuple(crop(interpolation=each) for each in step.interpolation))


def _timm_erasing(step: Any) -> _steps.Step:
    least, most = (math.exp(bound) for bound in step.log_aspect_ratio)
    mode = "pixel" if step.per_pixel else "rand" if step.rand_color else "const"
    return _namesake(_steps.TimmRandomErasing, step, min_aspect=least, max_aspect=most, mode=mode)


# The sections of a configuration that choose timm's operations: their names, and their weights.
# A plus stands for "Increasing".
_TIMM_CHOICES: dict[str, tuple[str, list[float]]] = {
    "inc0": (
        "AutoContrast Equalize Invert Rotate Posterize Solarize SolarizeAdd Color Contrast "
        "Brightness Sharpness ShearX ShearY TranslateXRel TranslateYRel",
        [],
    ),
    "inc1": (
        "AutoContrast Equalize Invert Rotate Posterize+ Solarize+ SolarizeAdd Color+ Contrast+ "
        "Brightness+ Sharpness+ ShearX ShearY TranslateXRel TranslateYRel",
        [],
    ),
    "t3a": ("Solarize+ Desaturate GaussianBlur", []),
    "t3aw": (
        "Solarize+ Desaturate GaussianBlur Rotate ShearX ShearY Posterize+ AutoContrast Color+ "
        "Sharpness+ Contrast+ Brightness+ Equalize Invert",
        [6, 6, 6, 3, 2, 2, *[1] * 8],
    ),
    "tweights": (
        "Rotate ShearX ShearY TranslateXRel TranslateYRel Color+ Sharpness+ AutoContrast "
        "Solarize+ SolarizeAdd Contrast+ Brightness+ Equalize Posterize+ Invert",
        [3, 2, 2, 1, 1] + [0.25] * 3 + [0.05] * 7,
    ),
}


def _timm_choices(step: Any) -> str:
    names = " ".join(op.name.replace("Increasing", "+") for op in step.ops)
    given = [] if step.choice_weights is None else step.choice_weights
    for section, (known, weights) in _TIMM_CHOICES.items():
        shares = [weight / sum(weights) for weight in weights]
        if names == known and len(given) == len(shares) and np.allclose(given, shares):
            return section
    raise Unmatched("it has operations of its own choice. Use those of a configuration string")


def _timm_rand_augment(step: Any) -> _steps.Step:
    settings = [
        (op.magnitude, op.magnitude_std, op.magnitude_max, op.prob, op.kwargs, op.hparams)
        for op in step.ops
        if name_of(op) == "timm.AugmentOp"
    ]
    _require(
        settings and settings == settings[:1] * len(step.ops),
        "its operations differ in their settings. Make it with rand_augment_transform",
    )
    magnitude, deviation, most, probability, options, hparams = settings[0]
    numbers = {
        "m": magnitude,
        "mstd": 101 if math.isinf(deviation) else deviation,
        "mmax": most or 10,
        "n": step.num_layers,
        "p": probability,
    }
    _require(math.isinf(deviation) or deviation <= 100, "give a magnitude_std of 100 at most")
    sections = [key + np.format_float_positional(value, trim="-") for key, value in numbers.items()]
    interpolation, fill = _frozen(options["resample"]), _frozen(options["fillcolor"])
    # Pillow reads a single number as a packed colour.
    _require(isinstance(fill, tuple) and len(fill) == 3, "give its img_mean three levels")
    if isinstance(interpolation, tuple):
        _require(interpolation == (2, 3), "give it one interpolation, or bilinear and bicubic")
        interpolation = None
    config = "-".join(["rand", *sections, _timm_choices(step)])
    return _steps.TimmRandAugment(config, interpolation, fill, hparams.get("translate_pct", 0.45))


_TORCHVISION: dict[str, Callable[[Any], _steps.Step]] = {
    kind.__name__: partial(_namesake, kind)
    for kind in _steps.Step.__subclasses__()
    if kind.__module__ == _steps.__name__
} | {
    "AutoAugment": _auto_augment,
    "Normalize": _normalize,
    "RandomCrop": _random_crop,
    "RandomErasing": _random_erasing,
    "Resize": _resize,
}

_READERS: dict[str, Callable[[Any], _steps.Step]] = {
    f"{version}.{name}": read for name, read in _TORCHVISION.items() for version in ("v1", "v2")
} | {
    "timm.RandAugment": _timm_rand_augment,
    "timm.RandomErasing": _timm_erasing,
    "timm.RandomResizedCropAndInterpolation": _timm_crop,
    "open_clip.color_jitter": lambda step: _steps.RandomApply((native_form(step.transf),), step.p),
    "open_clip.gray_scale": lambda step: _steps.RandomGrayscale(step.p),
}
