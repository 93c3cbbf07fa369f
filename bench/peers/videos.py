"""The trials on video: clips as Kinetics is loaded, and single frames as robots' cameras are."""

from __future__ import annotations

import itertools
import queue
import random
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ours
import timing
import torch
from setting import IMAGE_SIZE, Figures, Setting, Unavailable, output_of
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms import v2

FRAMES, STRIDE = 16, 4
#: By a data set's name: the frames of a sample, their stride, and the batch size.
WORK = {"clips": (FRAMES, STRIDE, 16), "h264": (1, 1, 256)}
#: It outlasts the making of NVDEC's decoders.
WARM_UP_SECONDS = 2
SECONDS = 2


def paths_of(setting: Setting, data: str) -> list[Path]:
    paths = sorted((setting.scratch / "videos" / data).glob("*.mp4"))
    if not paths:
        raise Unavailable(f"--videos has no {data}/*.mp4")
    return paths


def command(setting: Setting, data: str = "clips") -> Figures:
    frames, stride, rows = WORK[data]
    folder = paths_of(setting, data)[0].parent
    clips = ("--frames", frames, "--frame-stride", stride, "--clips-per-video", 4096)
    times = ("--warm-up", WARM_UP_SECONDS, "--seconds", SECONDS)
    return ours.photos(setting, *clips, *times, data=str(folder), batch_size=rows)


def ceiling(setting: Setting, data: str = "clips") -> Figures:
    setting.require_gpu()
    folder = paths_of(setting, data)[0].parent
    said = output_of([setting.programs / "video_bench", "cuda", "ceiling", folder, *WORK[data], 1])
    return {"rate": max(map(float, re.findall(r"([\d.]+) clips/s", said)))}


class Clips(Dataset[torch.Tensor]):
    """They stay uint8, which spares the workers the conversion."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self.steps = v2.Compose([v2.RandomResizedCrop(IMAGE_SIZE), v2.RandomHorizontalFlip()])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        from torchcodec.decoders import VideoDecoder

        decoder = VideoDecoder(self.paths[index], seek_mode="approximate")
        start = int(torch.randint(len(decoder) - (FRAMES - 1) * STRIDE, ()))
        return self.steps(decoder[start : start + FRAMES * STRIDE : STRIDE])


class Jittered(Dataset[torch.Tensor]):
    """As LeRobot loads a camera's frame, with a decoder that each worker keeps."""

    def __init__(self, paths: list[Path]) -> None:
        from torchcodec.decoders import VideoDecoder

        self.open = lambda: VideoDecoder(paths[0], seek_mode="approximate")
        self.count = len(self.open())
        self.decoder: Any = None
        self.jitter = v2.ColorJitter(0.2, 0.2, 0.5, 0.05)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        decoder = self.decoder = self.decoder or self.open()
        return self.jitter(decoder.get_frames_at([index]).data[0].type(torch.float32) / 255)


def torchcodec(setting: Setting, data: str, offload: Any = False) -> Figures:
    """In PyTorch's loader, or with `offload` in ours."""
    import torchcodec.decoders  # noqa: F401 (once, for all workers)

    import pinfeed

    dataset = (Clips if data == "clips" else Jittered)(paths_of(setting, data))
    # Workers deliver in waves, which small batches keep short.
    rows, workers = 2 if data == "clips" else 8, len(setting.cpus)
    both = {"sampler": RandomSampler(dataset, True, 1 << 20), "num_workers": workers}

    def waves() -> Iterator[None]:
        loader = (
            pinfeed.DataLoader(dataset, rows, device=setting.device, offload=offload, **both)
            if offload
            else DataLoader(dataset, rows, pin_memory=setting.has_gpu, **both)
        )
        for number, batch in enumerate(loader, 1):
            batch.to(setting.device, non_blocking=True)
            if number % workers == 0:
                yield None

    return timing.time_batches(setting, waves, rows * workers, 3, 6, 1.5) | {"workers": workers}


def pynvvideocodec(setting: Setting) -> Figures:
    """Seven threads that only decode, and keep a decoder for each size."""
    setting.require_gpu()
    import PyNvVideoCodec

    paths = [str(path) for path in paths_of(setting, "clips")]
    done: queue.Queue[None] = queue.Queue()
    is_over = threading.Event()

    def decode() -> None:
        decoder = PyNvVideoCodec.SimpleDecoder(
            paths[0], max_width=512, max_height=512, decoder_cache_size=5
        )
        while not is_over.is_set():
            decoder.reconfigure_decoder(random.choice(paths))
            start = random.randrange(len(decoder) - (FRAMES - 1) * STRIDE)
            decoder.get_batch_frames_by_index(range(start, start + FRAMES * STRIDE, STRIDE))
            done.put(None)

    threads = [threading.Thread(target=decode) for _ in range(7)]
    for thread in threads:
        thread.start()
    try:
        clips = (done.get(timeout=10) for _ in itertools.count())
        return timing.time_batches(setting, lambda: clips, 1, 150, 100, SECONDS)
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def dali(setting: Setting, is_experimental: bool) -> Figures:
    setting.require_gpu()
    from nvidia.dali import Pipeline, fn, types

    rows = WORK["clips"][2]
    pipeline = Pipeline(rows, len(setting.cpus), 0)
    with pipeline:
        clips = (fn.experimental if is_experimental else fn).readers.video(
            device="gpu",
            filenames=[str(path) for path in paths_of(setting, "clips")],
            sequence_length=FRAMES,
            stride=STRIDE,
            random_shuffle=True,
            initial_fill=rows,
        )
        pipeline.set_outputs(
            fn.crop_mirror_normalize(
                fn.random_resized_crop(clips, size=IMAGE_SIZE),
                mirror=fn.random.coin_flip(),
                dtype=types.FLOAT16,
                output_layout="FCHW",
            )
        )
    batches = (pipeline.run() for _ in itertools.count())
    return timing.time_batches(setting, lambda: batches, rows, 2, 3, SECONDS)
