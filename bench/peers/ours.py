"""pinfeed's trials: through the command, and through the Python package where PyTorch trains."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterator
from typing import Any

import files
import timing
import torch
from setting import (
    CACHE_BYTES,
    IMAGE_SIZE,
    LARGE_ROW_BATCH,
    LARGE_ROW_BYTES,
    SMALL_ROW_BATCH,
    SYNC_POINTS_BYTES,
    Figures,
    Setting,
    output_of,
)


def image_flags(setting: Setting) -> list[Any]:
    return [
        "--shuffle",
        "--device",
        setting.device,
        "--dtype",
        "bfloat16" if setting.has_gpu else "float32",
    ]


def bench(setting: Setting, data: str, *flags: Any) -> Figures:
    result = json.loads(
        output_of(
            [
                setting.programs / "pinfeed",
                "bench",
                setting.scratch / data,
                "--json",
                "--seconds",
                0.8,
                "--warm-up",
                0.25,
                *flags,
            ]
        )
    )
    return {
        "rate": result["samples_per_second"],
        "seconds": result["seconds"],
        "first_batch_seconds": result["first_batch_seconds"],
        "details": result,
    }


def photos(setting: Setting, *flags: Any, data: str = "photos", batch_size: int = 0) -> Figures:
    rows = batch_size or setting.batch_size
    return bench(setting, data, *image_flags(setting), "--batch-size", rows, *flags)


def segmentation(setting: Setting) -> Figures:
    return photos(setting, "--transform", "segmentation", "--masks", setting.scratch / "masks")


def cached_photos(setting: Setting, first_epoch_seconds: float, data: str = "photos") -> Figures:
    flags = ("--cache-bytes", CACHE_BYTES, "--warm-up", first_epoch_seconds)
    figures = photos(setting, *flags, data=data)
    if figures["details"]["memory_cache_hits"] < 0.95 * figures["details"]["samples"]:
        raise RuntimeError("the warm-up ended before the cache was full")
    return figures


def cold_photos(setting: Setting) -> Figures:
    """From Python, so that one clock counts the construction of this loader and of PyTorch's."""
    batches = native_loader(setting, None, "cold")
    files.evict(setting.scratch / "cold")
    return timing.time_batches(setting, batches, setting.batch_size, 0, files.COLD_BATCHES)


def later_epochs(setting: Setting) -> Figures:
    """The warm-up outlasts the first epoch at any rate over 44,000 images/s."""
    setting.require_gpu()
    return photos(setting, "--sync-points-bytes", SYNC_POINTS_BYTES, "--warm-up", 1.5)


def small_rows(setting: Setting) -> Figures:
    return bench(
        setting, "small.npy", "--batch-size", SMALL_ROW_BATCH, "--shuffle", "--device", "cpu"
    )


def large_rows(setting: Setting) -> Figures:
    setting.require_gpu()
    figures = bench(
        setting, "large.npy", "--batch-size", LARGE_ROW_BATCH, "--shuffle", "--device", "cuda"
    )
    return figures | {"gigabytes_per_second": figures["rate"] * LARGE_ROW_BYTES / 1e9}


def tune(setting: Setting) -> Figures:
    cores = len(setting.cpus)
    workers = sorted({cores, *(2**power for power in range(cores.bit_length()))})
    result = json.loads(
        output_of(
            [
                setting.programs / "pinfeed",
                "tune",
                setting.scratch / "photos",
                *image_flags(setting),
                "--json",
                "--batch-size",
                setting.batch_size,
                "--workers",
                ",".join(map(str, workers)),
                "--html",
                setting.output.with_suffix(".html"),
            ]
        )
    )
    for row in result["rows"]:
        row["verdicts"] = [trial["verdict"] for trial in row["trials"]]
        row["trials"] = [trial["samples_per_second"] for trial in row["trials"]]
    return {
        "automatic": result["rows"][0]["samples_per_second"],
        "best": result["fastest"]["samples_per_second"],
        "rows": result["rows"],
    }


def timm_steps() -> list[Any]:
    from pinfeed import vision

    return [
        vision.RandomResizedCrop(IMAGE_SIZE, interpolation="bicubic"),
        vision.RandomHorizontalFlip(),
        vision.TimmRandAugment("rand-m9-mstd0.5-inc1", "bicubic", (124, 116, 104)),
        vision.Normalize(),
        vision.TimmRandomErasing(0.25, mode="pixel"),
    ]


def native_loader(
    setting: Setting,
    workers: int | None,
    data: str = "photos",
    as_timm: bool = False,
) -> Callable[[], Iterator[Any]]:
    """Scans the folder, and returns a function that makes a loader and yields its tensors."""
    import pinfeed

    transform = pinfeed.vision.train_transform(
        IMAGE_SIZE, dtype="bfloat16" if setting.has_gpu else "float32", layout="nhwc"
    )
    if as_timm:
        transform = dataclasses.replace(transform, steps=timm_steps())
    dataset: Any = pinfeed.vision.ImageFolder(setting.scratch / data, transform)
    if as_timm:
        dataset = pinfeed.vision.with_mixing(
            dataset, 0.8, 1.0, classes=1000, label_smoothing=0.1, pairing="timm"
        )

    def batches() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        loader = pinfeed.Loader(
            dataset,
            batch_size=setting.batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=workers,
            device=setting.device,
        )
        with loader:
            while True:
                for batch in loader:
                    yield batch["image"].permute(0, 3, 1, 2), batch["label"]

    return batches


def photos_in_python(
    setting: Setting,
    workers: int | None = None,
    model: str | None = None,
    seconds: float = 1.3,
    as_timm: bool = False,
) -> Figures:
    step = timing.training_step(setting, model) if model else None
    # The warm-up uses up the 6 batches that are made ahead while the first step runs.
    return timing.time_batches(
        setting,
        native_loader(setting, workers, as_timm=as_timm),
        setting.batch_size,
        warm_up=8,
        least=24,
        seconds=seconds,
        step=step,
    )
