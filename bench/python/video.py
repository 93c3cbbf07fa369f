"""Clips a second from pinfeed and its peers. The loaders have equal workers.

python video.py cut FOLDER VIDEO...     makes 200 files in five sizes from the videos
python video.py clips FOLDER            16 frames at stride 4, cropped and flipped to 224
python video.py jitter VIDEO            single frames with ColorJitter, through offload
"""

import argparse
import importlib
import itertools
import queue
import random
import threading
import time
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms import v2

import pinfeed
from pinfeed import vision

SIZES = (340, 256), (454, 256), (320, 240), (256, 340), (426, 240)
FRAMES, STRIDE = 16, 4


def cut(folder: Path, videos: list[Path], count: int) -> None:
    """Each size of each video is encoded once, and the files are copies of those."""
    import av

    folder.mkdir(parents=True, exist_ok=True)
    kinds = list(itertools.product(videos, SIZES))
    for number in range(count):
        path = folder / f"{number:03}.mp4"
        if number >= len(kinds):
            path.write_bytes((folder / f"{number % len(kinds):03}.mp4").read_bytes())
            continue
        video, (width, height) = kinds[number]
        with av.open(str(video)) as source, av.open(str(path), "w") as file:
            stream = file.add_stream("libx264", 30, {"preset": "veryfast"})
            stream.codec_context.width, stream.codec_context.height = width, height
            for at, frame in enumerate(source.decode(video=0)):
                small = frame.reformat(width, height)
                small.pts, small.time_base, small.pict_type = at, 1 / stream.average_rate, 0
                file.mux(stream.encode(small))
            file.mux(stream.encode())


class Clips(Dataset[torch.Tensor]):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(folder.glob("*.mp4"))
        self.steps = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        from torchcodec.decoders import VideoDecoder

        decoder = VideoDecoder(self.paths[index], seek_mode="approximate")
        start = int(torch.randint(len(decoder) - (FRAMES - 1) * STRIDE, ()))
        # It stays uint8, which spares the peer's workers the conversion.
        return self.steps(decoder[start : start + FRAMES * STRIDE : STRIDE])


class Jittered(Dataset[torch.Tensor]):
    """As LeRobot loads a camera's frame."""

    def __init__(self, video: Path) -> None:
        from torchcodec.decoders import VideoDecoder

        self.open = partial(VideoDecoder, video, seek_mode="approximate")
        self.count = len(self.open())
        self.decoder: Any = None
        self.jitter = v2.ColorJitter(0.2, 0.2, 0.5, 0.05)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Any:
        decoder = self.decoder = self.decoder or self.open()
        return self.jitter(decoder.get_frames_at([index]).data[0].type(torch.float32) / 255)


# Each of these yields the size of every batch that has reached the device.
Sizes = Generator[int, None, None]


def python_dataset(path: Path, options: argparse.Namespace, offloads: bool) -> Sizes:
    dataset = Clips(path) if options.work == "clips" else Jittered(path)
    both = {"sampler": RandomSampler(dataset, True, 1 << 24), "num_workers": options.workers}
    # Workers deliver in rounds, which small batches keep short.
    size = 4 if options.work == "clips" else options.batch_size
    mode: Any = options.work == "clips" or "approximate"
    loader: Any = (
        pinfeed.DataLoader(dataset, size, device=options.device, offload=mode, **both)
        if offloads
        else DataLoader(dataset, size, pin_memory=options.device != "cpu", **both)
    )
    batches = iter(loader)
    while True:
        rounds = itertools.islice(batches, options.workers)
        yield sum(len(batch.to(options.device, non_blocking=True)) for batch in rounds)


def video_folder(folder: Path, options: argparse.Namespace) -> Sizes:
    files = pinfeed.FileList.scan_flat(folder, [".mp4"])
    steps = vision.train_transform(224, "bfloat16")
    clips = pinfeed.video.VideoFolder(
        files, steps, frames=FRAMES, stride=STRIDE, clips_per_video=1 << 12
    )
    with pinfeed.Loader(
        clips, options.batch_size, shuffle=True, num_workers=options.workers, device=options.device
    ) as loader:
        for batch in loader:
            yield len(batch["video"])


def pynvvideocodec(folder: Path, options: argparse.Namespace) -> Sizes:
    """Seven threads, which keep a decoder for each size. They only decode."""
    nvidia = importlib.import_module("PyNvVideoCodec")
    paths = [str(path) for path in folder.glob("*.mp4")]
    done: queue.Queue[int] = queue.Queue()
    is_over = threading.Event()

    def decode() -> None:
        side = max(map(max, SIZES)) + 64
        decoder = nvidia.SimpleDecoder(
            paths[0], max_width=side, max_height=side, decoder_cache_size=len(SIZES)
        )
        while not is_over.is_set():
            decoder.reconfigure_decoder(random.choice(paths))
            start = random.randrange(len(decoder) - (FRAMES - 1) * STRIDE)
            decoder.get_batch_frames_by_index(range(start, start + FRAMES * STRIDE, STRIDE))
            done.put(1)

    threads = [threading.Thread(target=decode) for _ in range(7)]
    for thread in threads:
        thread.start()
    try:
        while True:
            yield done.get(timeout=10)
    finally:
        is_over.set()
        for thread in threads:
            thread.join()


def dali(folder: Path, options: argparse.Namespace, is_experimental: bool) -> Sizes:
    library = importlib.import_module("nvidia.dali")
    fn = library.fn
    pipeline = library.Pipeline(options.batch_size, options.workers, 0)
    with pipeline:
        clips = (fn.experimental if is_experimental else fn).readers.video(
            device="gpu",
            filenames=[str(path) for path in folder.glob("*.mp4")],
            sequence_length=FRAMES,
            stride=STRIDE,
            random_shuffle=True,
            initial_fill=options.batch_size,
        )
        crops = fn.random_resized_crop(clips, size=224)
        flips = fn.random.coin_flip()
        pipeline.set_outputs(
            fn.crop_mirror_normalize(
                crops, mirror=flips, dtype=library.types.FLOAT16, output_layout="FCHW"
            )
        )
    while True:
        pipeline.run()
        yield options.batch_size


LOADERS: dict[str, Callable[[Path, argparse.Namespace], Sizes]] = {
    "torchcodec": partial(python_dataset, offloads=False),
    "offload": partial(python_dataset, offloads=True),
    "VideoFolder": video_folder,
    "PyNvVideoCodec": pynvvideocodec,
    "DALI": partial(dali, is_experimental=False),
    "DALI-experimental": partial(dali, is_experimental=True),
}


def rate(sizes: Sizes, seconds: float) -> float:
    """After a warm-up of the same length."""
    next(sizes)
    for _ in range(2):
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            count += next(sizes)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
    sizes.close()
    return count / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["cut", "clips", "jitter"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--loaders", nargs="+", choices=LOADERS)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    if options.work == "cut":
        return cut(options.paths[0], options.paths[1:], options.files)
    for name in options.loaders or list(LOADERS)[: 3 if options.work == "clips" else 2]:
        figure = rate(LOADERS[name](options.paths[0], options), options.seconds)
        print(f"{name:18} {figure:9.1f} a second", flush=True)


if __name__ == "__main__":
    main()
