"""Comparisons of our arithmetic with that of the installed libraries."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pinfeed.offload import recorder

Verdicts = dict[tuple[str, tuple[Hashable, ...]], bool]

# A worker sends its new ones to the loader's process, from which later workers inherit them.
verdicts: Verdicts = {}
_unsent: Verdicts = {}


def probe(compare: Callable[..., object]) -> Callable[..., bool]:
    """Runs `compare` once for each list of arguments, with the recorder paused."""
    name = f"{compare.__module__}.{compare.__qualname__}"

    @functools.wraps(compare)
    def verdict(*key: Hashable) -> bool:
        if (known := verdicts.get((name, key))) is None:
            with recorder.paused():
                result = recorder.attempt(compare, *key)
            known = verdicts[name, key] = result is not NotImplemented and bool(result)
            # Anything else may not be picklable.
            if all(type(part) in (str, int, bool, float, type(None)) for part in key):
                _unsent[name, key] = known
        return known

    return verdict


def take_new_verdicts() -> Verdicts:
    return {key: _unsent.pop(key) for key in list(_unsent)}


def noise(height: int, width: int, channels: int) -> np.ndarray[Any, np.dtype[np.uint8]]:
    """The same levels at each call."""
    return np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
