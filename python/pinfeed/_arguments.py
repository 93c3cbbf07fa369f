"""The core's functions that take many numbers, for tensors and arrays of them too."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pinfeed import _core


def as_list(numbers: Iterable[Any]) -> list[Any]:
    return list(numbers.tolist() if hasattr(numbers, "tolist") else numbers)


def subset(dataset: _core.Dataset, indices: Iterable[int]) -> _core.Dataset:
    """The samples at `indices`, in that order."""
    return _core.subset(dataset, as_list(indices))


def weighted_sampler(
    weights: Iterable[float], count: int = 0, replacement: bool = True
) -> _core.Sampler:
    """Draws `count` samples an epoch (0: one per weight), each in proportion to its weight."""
    return _core.weighted_sampler(as_list(weights), count, replacement)


def bucketed_sampler(lengths: Iterable[int], window_batches: int = 100) -> _core.Sampler:
    """Shuffles so that a batch's lengths are alike."""
    return _core.bucketed_sampler(as_list(lengths), window_batches)
