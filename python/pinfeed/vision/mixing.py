"""Mixup and cutmix."""

from __future__ import annotations

import numbers
from typing import Any, Literal

from pinfeed import _core
from pinfeed._datasets import _call, _Dataset


def with_mixing(
    dataset: _core.Dataset,
    mixup_alpha: float = 0.0,
    cutmix_alpha: float = 0.0,
    *,
    classes: int,
    label_smoothing: float = 0.0,
    p: float = 1.0,
    switch_p: float = 0.5,
    pairing: Literal["torchvision", "timm"] = "torchvision",
    image_field: str = "image",
    label_field: str = "label",
) -> _core.Dataset:
    """Mixes each batch's images in pairs, and turns the labels into float32 [rows, classes].

    An alpha of 0 turns its kind off. A batch is mixed with the probability `p`, and where both
    kinds are on, it gets cutmix with the probability `switch_p`. `pairing` says whose bytes to
    give: those of torchvision's MixUp and CutMix, or of timm's Mixup. For clips, pass
    `image_field="video"`.
    """
    if not isinstance(dataset, _core.Dataset):
        raise TypeError(
            "with_mixing takes a native data set, such as pinfeed.vision.ImageFolder, and not a "
            f"{type(dataset).__name__}."
        )
    options: dict[str, Any] = {
        "mixup_alpha": mixup_alpha,
        "cutmix_alpha": cutmix_alpha,
        "classes": classes,
        "label_smoothing": label_smoothing,
        "p": p,
        "switch_p": switch_p,
    }
    for name, value in options.items():
        is_count = name == "classes"
        if not isinstance(value, numbers.Integral if is_count else numbers.Real):
            kind = "an integer" if is_count else "a number"
            raise TypeError(f"with_mixing: {name} is {value!r}. Give {kind}.")
    options |= {"pairing": pairing, "image_field": image_field, "label_field": label_field}
    made = _core.with_mixing(dataset, *options.values())
    return _Dataset(made, _call, with_mixing, (dataset,), options)
