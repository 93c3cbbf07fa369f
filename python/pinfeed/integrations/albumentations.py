"""Seeds the generators that each transform of Albumentations keeps for itself.

A transform may be a global, sit in a closure or be made on the spot, so they cannot be listed.
Their classes get two descriptors instead, which change nothing outside the making of a batch.
"""

from __future__ import annotations

import random
import sys
from typing import Any

import numpy as np

from pinfeed.resume.seeding import number_of

# NumPy gives an unseeded generator 128 bits of entropy, and people give it fewer.
_LARGEST_CHOSEN_SEED = 1 << 96

# Of the batch that is being made: its seed, and by id each transform that it has met with its
# generators, which are None if the data set has just seeded them itself.
_batch: tuple[object, dict[int, tuple[Any, Any]]] | None = None
_is_installed = False


class _SeededGenerator:
    def __init__(self, name: str, index: int) -> None:
        self._name, self._index = name, index

    def __get__(self, transform: Any, owner: type | None = None) -> Any:
        if transform is None or self._name not in vars(transform):
            raise AttributeError(self._name)
        if _batch is not None:
            seed, met = _batch
            if id(transform) not in met:
                met[id(transform)] = transform, _generators(seed, getattr(transform, "seed", None))
            if (generators := met[id(transform)][1]) is not None:
                return generators[self._index]
        return vars(transform)[self._name]

    def __set__(self, transform: Any, generator: Any) -> None:
        vars(transform)[self._name] = generator
        if _batch is not None and isinstance(generator, np.random.Generator):
            entropy = getattr(generator.bit_generator._seed_seq, "entropy", 0)  # type: ignore[attr-defined,unused-ignore]
            if isinstance(entropy, int) and entropy > _LARGEST_CHOSEN_SEED:
                _batch[1].pop(id(transform), None)
            else:
                _batch[1][id(transform)] = transform, None


def _generators(batch_seed: object, own_seed: int | None) -> tuple[Any, Any]:
    if own_seed is None:
        bits = np.random.get_bit_generator()  # type: ignore[attr-defined,unused-ignore]
        return np.random.Generator(bits), random.random.__self__  # type: ignore[attr-defined]
    # Two transforms with one seed draw alike, which is how people augment pairs.
    seed = number_of(batch_seed, int(own_seed))
    return np.random.default_rng(seed), random.Random(seed)


def begin_batch(seed: object) -> None:
    """Call end_batch() afterwards."""
    global _batch, _is_installed
    if (library := sys.modules.get("albumentations")) is None:
        return
    if not _is_installed:
        _is_installed = True
        for kind in (library.BasicTransform, library.BaseCompose):
            for index, name in enumerate(("random_generator", "py_random")):
                if not hasattr(kind, name):
                    setattr(kind, name, _SeededGenerator(name, index))
    _batch = seed, {}


def end_batch() -> None:
    global _batch
    _batch = None
