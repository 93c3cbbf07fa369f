"""What a native ImageFolder leaves to Python, which runs in the caller's process."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils.data import default_collate
from torch.utils.data._utils.pin_memory import pin_memory

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.loader.packing import move_tensors
from pinfeed.resume import seeding
from pinfeed.resume.progress import Progress
from pinfeed.vision.native_folder import NativeFolder


class PythonParts:
    def __init__(
        self, source: NativeFolder, progress: Progress, device: torch.device, pins: bool
    ) -> None:
        self._source = source
        self._progress = progress
        self._device = device
        self._pins = pins
        self._generators = seeding.BorrowedGenerators()
        self._has_warned = False

    def targets(self, keys: Sequence[Any], labels: torch.Tensor) -> Any:
        """Reads the labels from the samples, since `labels` may be on a GPU that is busy."""
        transform, samples = self._source.target_transform, self._source.samples
        if transform is None:
            return labels
        return self._collate(keys, lambda key: transform(samples[operator.index(key)][1]))

    def load_with_pillow(self, dataset: Any, keys: Sequence[Any], error: Exception) -> Any:
        """The batch that holds a file which the core refuses."""
        for key in keys:
            path = os.fsencode(self._source.samples[operator.index(key)][0])
            # Pillow has no limit on scans.
            _core.check_jpeg_scans(_core.read_image_file(path), path)
        batch = self._collate(keys, dataset.__getitem__)
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "LOAD_TRUNCATED_IMAGES is set, so Pillow loads each batch that holds a damaged "
                "file, which is slow. The first of this epoch: %s",
                error,
            )
        return batch

    def _collate(self, keys: Sequence[Any], make: Callable[[Any], Any]) -> Any:
        progress = self._progress
        seed = seeding.batch_seed(progress.base_seed, progress.seed_epoch(), progress.batches, keys)
        with self._generators:
            seeding.seed_generators(seed)
            batch = default_collate([make(key) for key in keys])
        if self._device.type != "cpu":
            return move_tensors(batch, self._device)
        return pin_memory(batch) if self._pins else batch  # type: ignore[no-untyped-call,unused-ignore]
