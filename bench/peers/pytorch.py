"""The trials of PyTorch's DataLoader, set up as its ImageNet example does, and of libtorch's."""

from __future__ import annotations

import copy
import dataclasses
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import files
import numpy as np
import timing
import torch
from setting import IMAGE_SIZE, MEAN, SMALL_ROW_BATCH, STD, WAVES, Figures, Setting
from torch.utils.data import BatchSampler, DataLoader, Dataset, RandomSampler, TensorDataset
from torchvision import datasets, transforms

# Trying more workers than cores is deliberate.
warnings.filterwarnings("ignore", "This DataLoader will create")

WAVES_IN_TRAINING = 3


def image_folder(folder: Path, size: int = IMAGE_SIZE) -> datasets.ImageFolder:
    return scanned_once(folder, size)


@functools.cache
def scanned_once(folder: Path, size: int) -> datasets.ImageFolder:
    return datasets.ImageFolder(
        str(folder),
        transforms.Compose(
            [
                transforms.RandomResizedCrop(size),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        ),
    )


def loader_of(
    dataset: Dataset[Any], rows: int, count: int, workers: int, pin: bool
) -> DataLoader[Any]:
    """Its epoch has just `count` batches, so that no worker is left at work after the trial."""
    return DataLoader(
        dataset,
        rows,
        sampler=RandomSampler(dataset, num_samples=count * rows),
        num_workers=workers,
        pin_memory=pin,
        persistent_workers=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )


def time_images(
    setting: Setting,
    data: str,
    rows: int,
    workers: int,
    warm_up: int,
    timed: int,
    step: timing.Step | None = None,
    size: int = IMAGE_SIZE,
) -> Figures:
    dataset = image_folder(setting.scratch / data, size)

    def batches() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for images, labels in loader_of(dataset, rows, warm_up + timed, workers, setting.has_gpu):
            if setting.has_gpu:
                images = images.cuda(non_blocking=True).bfloat16()
                labels = labels.cuda(non_blocking=True)
            yield images, labels

    return timing.time_batches(setting, batches, rows, warm_up, timed, step=step) | {
        "workers": workers
    }


def photos(setting: Setting, workers: int, model: str | None = None) -> Figures:
    """Each worker makes a whole batch, so batches come in waves, and only whole waves are timed."""
    step = timing.training_step(setting, model) if model else None
    timed = (WAVES_IN_TRAINING if model else WAVES) * workers
    return time_images(setting, "photos", setting.batch_size, workers, workers, timed, step)


def uint8_photos(setting: Setting, workers: int) -> Figures:
    """With the normalisation moved to the GPU, which also leaves a quarter of the bytes to move."""
    setting.require_gpu()
    dataset = copy.copy(image_folder(setting.scratch / "photos"))
    geometry = dataset.transform.transforms[:2]
    dataset.transform = transforms.Compose([*geometry, transforms.PILToTensor()])

    def batches() -> Iterator[torch.Tensor]:
        loader = loader_of(dataset, setting.batch_size, (1 + WAVES) * workers, workers, True)
        return (images for images, _ in loader)

    return timing.time_uint8_waves(setting, batches, workers) | {"workers": workers}


def in_small_batches(setting: Setting, data: str, rows: int, size: int = IMAGE_SIZE) -> Figures:
    """Those cost it nothing with files that are slow to decode, and keep a wave short."""
    workers = len(setting.cpus)
    return time_images(setting, data, rows, workers, workers, WAVES * workers, size=size)


def cold_photos(setting: Setting) -> Figures:
    files.evict(setting.scratch / "cold")
    return time_images(
        setting, "cold", setting.batch_size, len(setting.cpus), 0, files.COLD_BATCHES
    )


def small_rows(setting: Setting, workers: int) -> Figures:
    dataset = TensorDataset(torch.from_numpy(np.load(setting.scratch / "small.npy")))
    warm_up, timed = 3 * max(workers, 1), 20 * max(workers, 1)
    batches = functools.partial(
        loader_of, dataset, SMALL_ROW_BATCH, warm_up + timed, workers, False
    )
    on_host = dataclasses.replace(setting, device="cpu")
    return timing.time_batches(on_host, batches, SMALL_ROW_BATCH, warm_up, timed) | {
        "workers": workers
    }


def small_rows_by_batch(setting: Setting) -> Figures:
    """The data set is indexed once a batch, which only one that is a tensor allows."""
    dataset = TensorDataset(torch.from_numpy(np.load(setting.scratch / "small.npy")))
    order = BatchSampler(RandomSampler(dataset), SMALL_ROW_BATCH, drop_last=True)
    on_host = dataclasses.replace(setting, device="cpu")
    return timing.time_batches(
        on_host, lambda: DataLoader(dataset, None, sampler=order), SMALL_ROW_BATCH, 8, 200
    )
