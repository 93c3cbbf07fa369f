"""The trials of the GPU decoders, the bus, and the other loaders that may be installed."""

from __future__ import annotations

import itertools
import json
import math
import random
from collections.abc import Iterator
from typing import Any

import files
import pytorch
import timing
import torch
import torchvision
from setting import (
    IMAGE_SIZE,
    LARGE_ROW_BATCH,
    LARGE_ROW_BYTES,
    MEAN,
    STD,
    WAVES,
    Figures,
    Setting,
    Unavailable,
    output_of,
)

NVJPEG_HARDWARE = "hardware/threads:(1|2)/batch:128|hardware/threads:2/batch:512"
NVJPEG_HYBRID = "gpu_hybrid/threads:(4|8)/"
_best_nvjpeg: dict[str, str] = {}
#: Of a batch, for the hardware engines. DALI's default is 0.65.
DALI_HARDWARE_SHARES = (0.65, 0.8, 1.0)
_best_dali: dict[tuple[bool, bool], list[tuple[int, float]]] = {}


def nvjpeg(setting: Setting, candidates: str) -> Figures:
    """The best of the `candidates`, which later rounds then run alone."""
    setting.require_gpu()
    program = setting.programs / "nvjpeg_bench"
    if not program.exists():
        raise Unavailable("nvjpeg_bench is not built")
    rows = json.loads(
        output_of(
            [
                program,
                setting.scratch / "originals",
                "--benchmark_format=json",
                "--benchmark_filter=" + _best_nvjpeg.get(candidates, candidates),
            ]
        )
    )["benchmarks"]
    rates = {row["name"]: row["items_per_second"] for row in rows if "items_per_second" in row}
    if not rates:
        raise Unavailable(rows[0].get("error_message", "it gave no figure"))
    best = _best_nvjpeg[candidates] = max(rates, key=rates.__getitem__)
    return {"rate": rates[best], "details": rates}


def torchvision_decode(setting: Setting) -> Figures:
    photos = files.photos_in(setting.scratch / "originals")[: setting.batch_size]
    encoded = [
        torch.frombuffer(bytearray(photo.read_bytes()), dtype=torch.uint8) for photo in photos
    ]
    setting.require_gpu()

    def batches() -> Iterator[object]:
        while True:
            yield torchvision.io.decode_jpeg(
                encoded, torchvision.io.ImageReadMode.RGB, device="cuda"
            )

    return timing.time_batches(setting, batches, len(encoded), 3, 8, 0.6)


def pinned_copy(setting: Setting) -> Figures:
    setting.require_gpu()
    source = torch.ones(LARGE_ROW_BATCH * LARGE_ROW_BYTES, dtype=torch.uint8).pin_memory()
    target = torch.empty_like(source, device="cuda")
    figures = timing.time_batches(
        setting,
        lambda: itertools.repeat(source),
        source.numel(),
        8,
        8,
        0.3,
        lambda batch: target.copy_(batch, non_blocking=True),
    )
    return {"gigabytes_per_second": figures["rate"] / 1e9}


def some_photos(setting: Setting, batches: int) -> list[tuple[str, int]]:
    return random.choices(
        pytorch.image_folder(setting.scratch / "photos").samples, k=batches * setting.batch_size
    )


def random_crop_filter() -> str:
    """For FFmpeg, which alone knows the image's size: a crop too large for it is cut to fit."""
    area, ratio = random.uniform(0.08, 1), math.exp(random.uniform(-1, 1) * math.log(4 / 3))
    return (
        f"crop='min(iw,sqrt(iw*ih*{area * ratio}))':'min(ih,sqrt(iw*ih*{area / ratio}))':"
        f"(iw-ow)*{random.random()}:(ih-oh)*{random.random()},"
        f"scale={IMAGE_SIZE}:{IMAGE_SIZE}:flags=bilinear,{'hflip,' * random.randrange(2)}"
        "format=rgb24"
    )


def spdl(setting: Setting) -> Figures:
    """Each thread makes a whole batch with FFmpeg, as in SPDL's ImageNet example."""
    import spdl.io
    from spdl.pipeline import PipelineBuilder

    threads = len(setting.cpus)
    paths = [path for path, _ in some_photos(setting, (1 + WAVES) * threads)]

    def load(some_paths: list[str]) -> torch.Tensor:
        frames = [
            spdl.io.decode_packets(spdl.io.demux_image(path), filter_desc=random_crop_filter())
            for path in some_paths
        ]
        images: torch.Tensor = spdl.io.to_torch(spdl.io.convert_frames(frames))
        return (images.pin_memory() if setting.has_gpu else images).permute(0, 3, 1, 2)

    def batches() -> Iterator[torch.Tensor]:
        pipeline = (
            PipelineBuilder()
            .add_source(paths)
            .aggregate(setting.batch_size)
            .pipe(load, concurrency=threads)
            .add_sink(threads)
            .build(num_threads=threads)
        )
        with pipeline.auto_stop():
            yield from pipeline

    load(paths[:1])  # the pipeline would only log that FFmpeg is missing
    return timing.time_uint8_waves(setting, batches, threads)


def mlx_data(setting: Setting) -> Figures:
    """Each thread makes a whole batch, so whole waves are timed, as for PyTorch."""
    import mlx.data

    threads = len(setting.cpus)
    photos = mlx.data.buffer_from_vector(
        [
            {"image": path.encode(), "label": label}
            for path, label in some_photos(setting, (1 + WAVES) * threads)
        ]
    )

    def batches() -> Iterator[torch.Tensor]:
        stream = (
            photos.load_image("image")
            .image_random_area_crop("image", (0.08, 1.0), (3 / 4, 4 / 3))
            .image_resize("image", IMAGE_SIZE, IMAGE_SIZE)
            .image_random_h_flip("image", 0.5)
            .batch(setting.batch_size)
            .ordered_prefetch(2 * threads, threads)
        )
        for batch in stream:
            yield torch.from_numpy(batch["image"]).permute(0, 3, 1, 2)

    return timing.time_uint8_waves(setting, batches, threads)


def dali(setting: Setting, augments: bool = False, reads_png: bool = False) -> Figures:
    """The best of several settings, which later rounds then run alone."""
    cores = len(setting.cpus)
    # DALI decodes PNG on the CPU, and slowly enough that fewer batches fill the time.
    shares, warm_up = (DALI_HARDWARE_SHARES[:1], 5) if reads_png else (DALI_HARDWARE_SHARES, 16)
    candidates = _best_dali.get((augments, reads_png)) or list(
        itertools.product((max(cores // 2, 1), cores), shares)
    )
    results = {each: dali_with(setting, *each, augments, warm_up) for each in candidates}
    best = max(results, key=lambda candidate: results[candidate]["rate"])
    _best_dali[augments, reads_png] = [best]
    details = {
        f"{threads} threads, {share}": figures["rate"]
        for (threads, share), figures in results.items()
    }
    return results[best] | {"details": details}


def dali_with(
    setting: Setting, threads: int, hardware_share: float, augments: bool, warm_up: int
) -> Figures:
    """The pipeline of DALI's ResNet-50 example, in float16 since it has no bfloat16."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug.rand_augment import rand_augment

    paths, labels = zip(*pytorch.image_folder(setting.scratch / "photos").samples, strict=True)

    @pipeline_def(
        batch_size=setting.batch_size,
        num_threads=threads,
        prefetch_queue_depth=3,
        enable_conditionals=augments,
        device_id=0 if setting.has_gpu else None,
    )
    def training() -> tuple[Any, Any]:
        encoded, label = fn.readers.file(
            files=list(paths), labels=list(labels), random_shuffle=True
        )
        image = fn.decoders.image_random_crop(
            encoded,
            device="mixed" if setting.has_gpu else "cpu",
            random_area=[0.08, 1.0],
            hw_decoder_load=hardware_share,
            preallocate_width_hint=2000,
            preallocate_height_hint=2000,
        )
        image = fn.resize(image, size=[IMAGE_SIZE] * 2, interp_type=types.INTERP_LINEAR)
        if augments:
            image = rand_augment(image, n=2, m=9, shape=[IMAGE_SIZE] * 2)
        return fn.crop_mirror_normalize(
            image,
            dtype=types.FLOAT16,
            mirror=fn.random.coin_flip(),
            mean=[255 * x for x in MEAN],
            std=[255 * x for x in STD],
        ), label

    def batches() -> Iterator[object]:
        pipeline = training()
        pipeline.build()
        while True:
            yield pipeline.run()

    return timing.time_batches(setting, batches, setting.batch_size, warm_up, 2 * warm_up, 1.0)
