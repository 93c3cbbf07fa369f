"""Clips a second from pinfeed and from torchcodec in PyTorch's loader, at equal workers.

python video.py cut FOLDER VIDEO...     makes 200 files in five sizes from the videos
python video.py clips FOLDER            16 frames at stride 4, cropped and flipped to 224
python video.py jitter VIDEO            single frames with ColorJitter, through offload
"""

import argparse
import itertools
import time
from collections.abc import Iterable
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


def report(name: str, batches: Iterable[Any], options: argparse.Namespace) -> None:
    """The first third of the time is not counted."""
    stream, rate = iter(batches), 0.0
    for seconds in (options.seconds / 2, options.seconds):
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            batch = next(stream)
            (batch["video"] if isinstance(batch, dict) else batch).to(options.device)
            count += options.batch_size
        rate = count / (time.perf_counter() - start)
    print(f"{name:12} {rate:9.1f} a second", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=["cut", "clips", "jitter"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--files", type=int, default=200)
    parser.add_argument("--workers", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=6)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    path, size = options.paths[0], options.batch_size
    if options.work == "cut":
        return cut(path, options.paths[1:], options.files)

    dataset = Clips(path) if options.work == "clips" else Jittered(path)
    both = {"sampler": RandomSampler(dataset, True, 1 << 24), "num_workers": options.workers}
    report("torchcodec", DataLoader(dataset, size, **both), options)
    offload: Any = options.work == "clips" or "approximate"
    report(
        "offload",
        pinfeed.DataLoader(dataset, size, device=options.device, offload=offload, **both),
        options,
    )
    if options.work == "clips":
        files = pinfeed.FileList.scan_flat(path, [".mp4"])
        steps = vision.train_transform(224, "bfloat16")
        clips = pinfeed.video.VideoFolder(
            files, steps, frames=FRAMES, stride=STRIDE, clips_per_video=1 << 16
        )
        with pinfeed.Loader(
            clips, size, shuffle=True, num_workers=options.workers, device=options.device
        ) as loader:
            report("VideoFolder", loader, options)


if __name__ == "__main__":
    main()
