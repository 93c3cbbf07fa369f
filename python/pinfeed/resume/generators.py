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

from pinfeed.resume.seeding import numpy_state

GLOBAL_NAMES = ("torch", "numpy", "python")


def global_part(states: Mapping[str, str]) -> dict[str, str]:
    return {name: state for name, state in states.items() if name in GLOBAL_NAMES}


class _Captured(Mapping[str, str]):
    """Makes the texts only when they are asked for."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw

    def __getitem__(self, name: str) -> str:
        if name in ("numpy", "python"):
            return json.dumps(self.raw[name], default=np.ndarray.tolist)
        return base64.b64encode(self.raw[name].tobytes()).decode()

    def __iter__(self) -> Iterator[str]:
        return iter(self.raw)

    def __len__(self) -> int:
        return len(self.raw)


def _parse(name: str, text: str) -> Any:
    if name == "numpy":
        return json.loads(text)
    if name == "python":
        version, words, gauss = json.loads(text)
        return version, tuple(words), gauss
    return np.frombuffer(base64.b64decode(text), np.uint8)


class Generators:
    def __init__(self, owners: Mapping[str, object]) -> None:
        """`owners` may each have a torch.Generator in the attribute `generator`."""
        self._torch = {"torch": torch.default_generator}
        for name, owner in owners.items():
            generator = getattr(owner, "generator", None)
            if isinstance(generator, torch.Generator) and generator not in self._torch.values():
                self._torch[name] = generator

    def capture(self) -> Mapping[str, str]:
        """As save(), but quick enough for every batch."""
        states: dict[str, Any] = {
            name: each.get_state().numpy() for name, each in self._torch.items()
        }
        return _Captured(states | {"numpy": numpy_state(), "python": random.getstate()})

    def save(self) -> dict[str, str]:
        return dict(self.capture())

    def knows(self, name: str) -> bool:
        return name in self._torch or name in GLOBAL_NAMES

    def restore(self, states: Mapping[str, str]) -> None:
        for name in states:
            state = (
                states.raw[name] if isinstance(states, _Captured) else _parse(name, states[name])
            )
            if name == "numpy":
                np.random.set_state(state)
            elif name == "python":
                random.setstate(state)
            else:
                self._torch[name].set_state(torch.from_numpy(state.copy()))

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


GLOBAL_GENERATORS = Generators({})
