"""Notices that a transform has been edited, cheaply enough to look before every image."""

from __future__ import annotations

from enum import Enum
from typing import Any

import numpy as np
import torch

# Of the many private containers in a Module, only these can change what a step does.
_PRIVATE = {"_modules", "_forward_hooks", "_forward_pre_hooks", "_fill", "_policies"}


class Snapshot:
    """Holds each list and dict below the transform beside a shallow copy, so one == covers all."""

    def __init__(self, transform: object) -> None:
        self._containers: list[Any] = []
        self._arrays: list[Any] = []
        self._add(transform, set())
        self._copies = [container.copy() for container in self._containers]
        self._numbers = [array.tolist() for array in self._arrays]
        self._default_dtype = torch.get_default_dtype()

    def is_current(self) -> bool:
        if self._arrays and self._numbers != [array.tolist() for array in self._arrays]:
            return False
        try:
            return (
                self._containers == self._copies
                and self._default_dtype is torch.get_default_dtype()
            )
        except (RuntimeError, ValueError):
            # An array has been replaced, and == of arrays is no truth value.
            return False

    def _add(self, value: Any, seen: set[int]) -> None:
        if id(value) in seen or isinstance(value, Enum | type):
            return
        seen.add(id(value))
        if isinstance(value, np.ndarray | torch.Tensor):
            return self._arrays.append(value)
        value = getattr(value, "__dict__", value) if not isinstance(value, dict) else value
        if isinstance(value, list | dict):
            self._containers.append(value)
        if isinstance(value, dict):
            value = [x for key, x in value.items() if key in _PRIVATE or str(key)[:1] != "_"]
        for part in value if isinstance(value, list | tuple) else ():
            self._add(part, seen)
