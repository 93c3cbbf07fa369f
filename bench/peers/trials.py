"""Every trial by name, in the order of a round: each of ours beside its peers."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import libtorch
import memory
import others
import ours
import own_code
import pytorch
import pytorch_recipes
import timing
import torch
import videos
from setting import MEMORY_WORKERS, Figures, Setting


@dataclass(frozen=True)
class Trial:
    run: Callable[[Setting], Figures]
    #: Slow trials whose outcome is not close run fewer rounds.
    most_rounds: int | None = None
    on_two_cores: bool = False
    #: In a process that has run nothing else, and so holds no cached memory.
    needs_fresh_process: bool = False
    limit_seconds: float = 45


def training_trials(model: str, cores: int) -> dict[str, Trial]:
    def trial(run: Callable[..., Figures], most_rounds: int | None = None, **options: int) -> Trial:
        return Trial(partial(run, model=model, **options), most_rounds)

    return {
        f"{model}-alone": trial(timing.step_alone),
        f"{model}-pinfeed": trial(ours.photos_in_python),
        f"{model}-pinfeed-timm": trial(ours.photos_in_python, workers=2, as_timm=True),
        f"{model}-pytorch": trial(pytorch.photos, 1, workers=cores),
    }


def memory_trials() -> dict[str, Trial]:
    def command(setting: Setting) -> Figures:
        flags = ("--num-workers", MEMORY_WORKERS, "--seconds")
        return memory.of_program(lambda seconds: ours.photos(setting, *flags, seconds))

    def package(setting: Setting) -> Figures:
        return memory.of_loader(
            lambda seconds: ours.photos_in_python(setting, MEMORY_WORKERS, seconds=seconds)
        )

    def peer(setting: Setting) -> Figures:
        return memory.of_loader(lambda _: pytorch.photos(setting, MEMORY_WORKERS))

    return {
        "memory-command": Trial(command, 1),
        "memory-pinfeed": Trial(package, 1, needs_fresh_process=True),
        "memory-pytorch": Trial(peer, 1, needs_fresh_process=True),
    }


def png_trials(cores: int) -> dict[str, Trial]:
    def on_pngs(run: Callable[..., Figures], *given: object, **options: object) -> Trial:
        return Trial(lambda s: run(replace(s, scratch=s.scratch / "png"), *given, **options))

    large = {"data": "large-photos", "batch_size": 16}
    return {
        "pinfeed-png": on_pngs(ours.photos),
        "pinfeed-png-2-cores": replace(on_pngs(ours.photos), on_two_cores=True),
        "pinfeed-png-cpu": on_pngs(ours.photos, "--decode", "cpu", "--num-workers", cores),
        "pytorch-png": on_pngs(pytorch.in_small_batches, "photos", 32),
        "dali-png": on_pngs(others.dali, reads_png=True),
        "pinfeed-large-png": on_pngs(ours.photos, "--image-size", 768, **large),
        "pytorch-large-png": on_pngs(pytorch.in_small_batches, "large-photos", 4, 768),
        "resnet50-png": on_pngs(ours.photos_in_python, 2, "resnet50"),
    }


def video_trials() -> dict[str, Trial]:
    def peer(run: Callable[..., Figures], **options: object) -> Trial:
        """Each brings an FFmpeg of its own."""
        return Trial(partial(run, **options), needs_fresh_process=True, limit_seconds=25)

    return {
        "pinfeed-clips": Trial(videos.command),
        "pinfeed-clips-2-cores": Trial(videos.command, on_two_cores=True),
        "pinfeed-clips-cpu": Trial(lambda s: videos.command(replace(s, device="cpu"))),
        "nvdec-clips": Trial(videos.ceiling),
        "pinfeed-frames": Trial(partial(videos.command, data="h264")),
        "nvdec-frames": Trial(partial(videos.ceiling, data="h264")),
        "torchcodec-clips": Trial(partial(videos.torchcodec, data="clips")),
        "offload-clips": Trial(partial(videos.torchcodec, data="clips", offload=True)),
        "torchcodec-av1": Trial(partial(videos.torchcodec, data="av1")),
        "offload-av1": Trial(partial(videos.torchcodec, data="av1", offload="approximate")),
        "pynvvideocodec": peer(videos.pynvvideocodec),
        "dali-clips": peer(videos.dali, is_experimental=False),
        "dali-clips-experimental": peer(videos.dali, is_experimental=True),
    }


def all_trials(cores: int) -> dict[str, Trial]:
    def command(*flags: object, data: str = "photos") -> Callable[[Setting], Figures]:
        return lambda setting: ours.photos(setting, *flags, data=data)

    return {
        "pinfeed-2-cores": Trial(command(), on_two_cores=True),
        "pinfeed-cached-2-cores": Trial(
            partial(ours.cached_photos, first_epoch_seconds=12), 2, on_two_cores=True
        ),
        "pinfeed": Trial(command()),
        "pinfeed-pillow-13": Trial(command("--pillow", 13)),
        **{f"pinfeed-{rows}": Trial(partial(ours.photos, batch_size=rows)) for rows in (32, 8)},
        **{
            f"pinfeed-{recipe}": Trial(command("--transform", recipe))
            for recipe in ("randaugment", "timm", "dino")
        },
        "pinfeed-segmentation": Trial(ours.segmentation),
        **{
            f"pytorch-{recipe}": Trial(partial(pytorch_recipes.photos, recipe=recipe), 2)
            for recipe in pytorch_recipes.ROWS
        },
        **{
            f"{way}-{name}": Trial(partial(own_code.randaugment, way=way, workers=workers))
            for way in ("offload", "defer")
            for name, workers in (("all", cores), ("2", 2))
        },
        "pinfeed-cached-progressive": Trial(
            partial(ours.cached_photos, first_epoch_seconds=8, data="progressive")
        ),
        "pinfeed-remembered": Trial(ours.later_epochs),
        "nvjpeg-hardware": Trial(partial(others.nvjpeg, candidates=others.NVJPEG_HARDWARE)),
        "pinfeed-cpu": Trial(command("--decode", "cpu", "--num-workers", cores)),
        "pytorch": Trial(partial(pytorch.photos, workers=cores)),
        "pytorch-uint8": Trial(partial(pytorch.uint8_photos, workers=cores), 2),
        "pytorch-more-workers": Trial(partial(pytorch.photos, workers=cores + (cores + 1) // 2), 1),
        "pinfeed-python": Trial(partial(ours.photos_in_python, seconds=0.8)),
        **training_trials("resnet50", cores),
        "resnet50-timm-offload": Trial(partial(own_code.timm_training, offloads=True)),
        "resnet50-timm-pytorch": Trial(partial(own_code.timm_training, offloads=False), 1),
        **training_trials("resnet18", cores),
        "pinfeed-large-rows": Trial(ours.large_rows),
        "pinned-copy": Trial(others.pinned_copy),
        "pinfeed-small-rows": Trial(ours.small_rows),
        "pytorch-small-rows": Trial(partial(pytorch.small_rows, workers=cores)),
        "pytorch-small-rows-fewer": Trial(
            partial(pytorch.small_rows, workers=max(cores // 2, 1)), 1
        ),
        "pytorch-small-rows-none": Trial(partial(pytorch.small_rows, workers=0), 1),
        "pytorch-small-rows-by-batch": Trial(pytorch.small_rows_by_batch),
        "libtorch-small-rows": Trial(libtorch.small_rows),
        **memory_trials(),
        "tune": Trial(ours.tune, 1, limit_seconds=120),
        "pinfeed-large-photos": Trial(
            lambda setting: ours.photos(
                setting, "--warm-up", 0.5, data="large-photos", batch_size=32
            )
        ),
        "pytorch-large-photos": Trial(
            partial(pytorch.in_small_batches, data="large-photos", rows=8), 1
        ),
        **png_trials(cores),
        **video_trials(),
        "pinfeed-cold": Trial(ours.cold_photos),
        "pytorch-cold": Trial(pytorch.cold_photos),
        "torchvision-cuda": Trial(others.torchvision_decode),
        "nvjpeg-hybrid": Trial(partial(others.nvjpeg, candidates=others.NVJPEG_HYBRID)),
        "dali": Trial(others.dali),
        "dali-randaugment": Trial(partial(others.dali, augments=True)),
        "spdl": Trial(others.spdl, 2),
        "mlx-data": Trial(others.mlx_data, 2),
    }


def run_trial(trial: Trial, setting: Setting) -> Figures:
    """In a session's process. The threads and processes that the trial starts inherit its cores."""
    torch.set_num_threads(1)
    if setting.has_gpu:
        torch.ones(1, device="cuda").bfloat16().cpu()
    os.sched_setaffinity(0, setting.cpus[:2] if trial.on_two_cores else setting.cpus)
    return trial.run(setting)
