"""The states of the generators that an epoch's order may come from, as text."""

from __future__ import annotations

import base64
import json
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

GLOBAL_NAMES = ("torch", "numpy", "python")


def global_part(states: Mapping[str, str]) -> dict[str, str]:
    return {name: state for name, state in states.items() if name in GLOBAL_NAMES}


class Generators:
    def __init__(self, owners: Mapping[str, object]) -> None:
        """`owners` may each have a torch.Generator in the attribute `generator`."""
        self._torch = {"torch": torch.default_generator}
        for name, owner in owners.items():
            generator = getattr(owner, "generator", None)
            if isinstance(generator, torch.Generator) and generator not in self._torch.values():
                self._torch[name] = generator

    def save(self) -> dict[str, str]:
        states = {
            name: base64.b64encode(generator.get_state().numpy().tobytes()).decode()
            for name, generator in self._torch.items()
        }
        states["numpy"] = json.dumps(np.random.get_state(legacy=False), default=np.ndarray.tolist)
        states["python"] = json.dumps(random.getstate())
        return states

    def knows(self, name: str) -> bool:
        return name in self._torch or name in GLOBAL_NAMES

    def restore(self, states: Mapping[str, str]) -> None:
        for name, text in states.items():
            if name == "numpy":
                np.random.set_state(json.loads(text))
            elif name == "python":
                version, words, gauss = json.loads(text)
                random.setstate((version, tuple(words), gauss))
            else:
                raw = bytearray(base64.b64decode(text))
                self._torch[name].set_state(torch.frombuffer(raw, dtype=torch.uint8))

    @contextmanager
    def repeatable(self, records: dict[str, Any], name: str) -> Iterator[None]:
        """Records where the generators stood that the block draws from, or puts them back there."""
        if name in records:
            self.restore(records[name])
            yield
            return
        before = self.save()
        try:
            yield
        finally:
            after = self.save()
            records[name] = {key: state for key, state in before.items() if state != after[key]}
