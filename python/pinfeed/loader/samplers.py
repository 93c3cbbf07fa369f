"""The core's samplers as PyTorch's."""

from __future__ import annotations

import os
from collections.abc import Iterator

import torch
from torch.utils.data import Sampler

from pinfeed import _core


class NativeSampler(Sampler[int]):
    """Draws each epoch's seed as RandomSampler does, until set_epoch() makes all ranks agree."""

    def __init__(
        self, sampler: _core.Sampler, size: int, batch_size: int, generator: torch.Generator | None
    ) -> None:
        self._order = sampler, size, batch_size
        self._length = len(_core.order_of(*self._order, 0, 0))
        self.generator = generator
        self.epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        if self.epoch is None:
            device = "cpu" if self.generator is None else self.generator.device
            drawn = torch.empty((), dtype=torch.int64, device=device)
            seed = int(drawn.random_(generator=self.generator))
        elif self.generator is None:
            # Lightning's seed_everything leaves it there.
            seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        else:
            seed = self.generator.initial_seed()
        yield from _core.order_of(*self._order, seed, self.epoch or 0)
