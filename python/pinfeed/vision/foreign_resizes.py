"""torchvision's resizes of a tensor, which follow torch's arithmetic and not Pillow's."""

from __future__ import annotations

from typing import Any

import torch

from pinfeed import _core
from pinfeed.vision import steps as _steps
from pinfeed.vision.step_arguments import filter_name

_SMOOTH = ("bilinear", "bicubic")


class TensorResize(_steps.Step):
    interpolation: Any
    antialias: bool | None

    @property
    def filter(self) -> str:
        is_exact = getattr(self.interpolation, "value", self.interpolation) == "nearest-exact"
        return "nearest-exact" if is_exact else filter_name(self.interpolation)

    def is_exact(self, is_v2_on_bytes: bool) -> bool:
        """All others are resized in floats. Without these vector units, torch rounds otherwise."""
        if self.filter == "nearest":
            return True
        has_vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        return has_vectors and (is_v2_on_bytes or self.filter not in _SMOOTH)

    def _make(self, kind: str = "", /, **changed: object) -> _core.Step:
        arithmetic = "torch" if self.antialias else "torch_without_antialias"
        own = {"interpolation": self.filter, "arithmetic": arithmetic, "as_pillow_13": False}
        return super()._make(kind, **changed | own)


# Each step that resizes, as a TensorResize.
_KINDS = {
    kind: type(f"_{kind.__name__}", (TensorResize, kind), {})
    for kind in _steps.Step.__subclasses__()
    if hasattr(kind, "antialias")
}


def on_tensor(step: Any) -> TensorResize | None:
    """None for a step that does not resize, or not with one of torch's filters."""
    if type(step) not in _KINDS or filter_name(step.interpolation) not in (*_SMOOTH, "nearest"):
        return None
    resize: TensorResize = _KINDS[type(step)](**vars(step))
    return resize
