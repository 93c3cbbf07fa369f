"""pinfeed.DataLoader on the very data sets that PyTorch's trials load."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import pytorch
import pytorch_recipes
import timing
import torch
from setting import IMAGE_SIZE, MEAN, STD, Figures, Setting
from torch.utils.data import DataLoader, RandomSampler

TIMM_WORKERS = 8
MOST_BATCHES = 100_000


def randaugment(setting: Setting, way: str, workers: int) -> Figures:
    """`way` is "offload", or "defer", for which the data set passes on the path."""
    import pinfeed

    dataset: Any = copy.copy(pytorch.image_folder(setting.scratch / "photos"))
    dataset.transform = pytorch_recipes.randaugment()
    if way == "defer":
        dataset.transform, dataset.loader = pinfeed.vision.defer(dataset.transform), str
    rows = setting.batch_size

    def batches() -> Iterator[object]:
        order = RandomSampler(dataset, True, MOST_BATCHES * rows)
        options = {"num_workers": workers, "device": setting.device, "offload": way == "offload"}
        for images, labels in pinfeed.DataLoader(dataset, rows, sampler=order, **options):
            yield images.bfloat16(), labels

    # The ring has its full size once each of its slots has been used twice.
    return timing.time_batches(setting, batches, rows, 6 * workers, 6 * workers, 1.5)


def timm_training(setting: Setting, offloads: bool) -> Figures:
    """The data set and collate function of timm's train.py, which normalises on the GPU."""
    from timm.data import create_transform
    from timm.data.loader import fast_collate

    import pinfeed

    setting.require_gpu()
    dataset: Any = copy.copy(pytorch.image_folder(setting.scratch / "photos"))
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "random"}
    dataset.transform = create_transform(IMAGE_SIZE, True, use_prefetcher=True, **options)
    mean, std = (255 * torch.tensor(each, device="cuda").view(3, 1, 1) for each in (MEAN, STD))
    rows, warm_up, timed = (
        setting.batch_size,
        (2 if offloads else 1) * TIMM_WORKERS,
        3 * TIMM_WORKERS,
    )
    more = {"device": "cuda", "offload": True} if offloads else {"pin_memory": True}

    def batches() -> Iterator[object]:
        order = RandomSampler(dataset, True, (warm_up + timed + 3 * TIMM_WORKERS * offloads) * rows)
        for images, labels in (pinfeed.DataLoader if offloads else DataLoader)(
            dataset, rows, sampler=order, num_workers=TIMM_WORKERS, collate_fn=fast_collate, **more
        ):
            halves = images.cuda(non_blocking=True).bfloat16()
            yield halves.sub_(mean).div_(std), labels.cuda(non_blocking=True)

    step = timing.training_step(setting, "resnet50")
    return timing.time_batches(setting, batches, rows, warm_up, timed, step=step)
