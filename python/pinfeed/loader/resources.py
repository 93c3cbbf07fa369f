"""What a DataLoader keeps between its passes, and lends to each."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

import torch

from pinfeed import _core
from pinfeed.loader.delivery import device_name
from pinfeed.loader.reading import Stopwatch
from pinfeed.resume.own_state import StateLoader
from pinfeed.resume.progress import Progress


class Resources:
    def __init__(self, device: object) -> None:
        self.device = device
        self.states = StateLoader()
        self.has_loaded_sampler = False
        # Whether all ranks are to read the same stream, of which each keeps a share.
        self.is_stream_shared = False
        # For a trainer that reads ahead: the progress, and a stream's draws, before recent batches.
        self.history: deque[tuple[Progress, Mapping[str, str] | None]] = deque(maxlen=0)
        # The figures of stats() that the core does not count.
        self.watch = Stopwatch()
        self.inline_stats: defaultdict[str, float] = defaultdict(int)
        self.core: _core.Workers | _core.Loader | None = None
        # The ring between epochs, with the settings that it was made for.
        self._spare: tuple[object, Any] | None = None

    def take_spare(self, key: object) -> Any:
        spare, self._spare, self.core = self._spare, None, None
        if spare is not None and spare[0] == key:
            return spare[1]
        self.end_workers()
        return None

    def keep_spare(self, key: object, value: Any) -> None:
        self._spare = key, value

    def end_workers(self) -> None:
        self._spare = self.core = None
        self.watch, self.inline_stats = Stopwatch(), defaultdict(int)

    def stats(self) -> dict[str, float]:
        if isinstance(self.core, _core.Loader):
            return self.core.stats()
        if self.core is not None:
            return self.core.stats() | vars(self.watch)
        if not self.inline_stats:
            return {}
        stats = _core.empty_stats() | self.inline_stats | vars(self.watch)
        stats["worker_seconds"] = stats["wait_seconds"]
        stats["wait_fraction"] = stats["wait_seconds"] / (stats["elapsed_seconds"] or 1)
        return stats

    def __getstate__(self) -> dict[str, Any]:
        own = {"states": copy.copy(self.states), "has_loaded_sampler": self.has_loaded_sampler}
        return vars(Resources(self.device)) | own

    def placement(self, pin_memory: object) -> tuple[str, bool]:
        """The device, and whether to pin."""
        device = device_name(self.device)
        if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
            raise _core.CudaError(
                f"the device is {device!r}, but PyTorch finds no such GPU. Use 'cpu' or 'auto', "
                "and see what pinfeed doctor says."
            )
        if pin_memory and not torch.cuda.is_available():
            warnings.warn("pin_memory has no effect, since there is no GPU", stacklevel=2)
        return device, bool(pin_memory) and torch.cuda.is_available()
