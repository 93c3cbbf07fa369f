"""Times two epochs of PNGs with offload and defer, which inflate each file in the first."""

import argparse
import io
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torchvision import transforms

import pinfeed
from pinfeed.vision import defer

Steps = Callable[[bytes], torch.Tensor]
Loader = torch.utils.data.DataLoader[torch.Tensor]

STEPS = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)


def with_pillow(file: bytes) -> torch.Tensor:
    image: torch.Tensor = STEPS(Image.open(io.BytesIO(file)).convert("RGB"))
    return image


class Pngs(torch.utils.data.Dataset[torch.Tensor]):
    _numbers = itertools.count()

    def __init__(self, files: list[bytes], size: int, steps: Steps) -> None:
        self.files, self.size, self.steps, self.number = files, size, steps, next(self._numbers)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> torch.Tensor:
        # Bytes after a PNG's end are ignored, and make each file a new one.
        return self.steps(self.files[index % len(self.files)] + b"%d %d" % (self.number, index))


def as_png(photo: Path) -> bytes:
    Image.open(photo).convert("RGB").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def epoch_rate(loader: Loader) -> float:
    """Images a second, with the start of the workers."""
    start = time.perf_counter()
    images = sum(len(batch) for batch in loader)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return images / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of class folders")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--size", type=int, default=16384, help="images in an epoch")
    options = parser.parse_args()
    workers, size = options.workers, options.size
    files = [as_png(photo) for photo in sorted(options.photos.glob("*/*"))[:100]]

    def loader_of(size: int, steps: Steps, **more: Any) -> Loader:
        dataset = Pngs(files, size, steps)
        return pinfeed.DataLoader(dataset, 64, True, num_workers=workers, device="auto", **more)

    epoch_rate(loader_of(256, with_pillow, offload=True))
    theirs = torch.utils.data.DataLoader(
        Pngs(files, size // 8, with_pillow),
        64,
        True,
        num_workers=workers,
        pin_memory=torch.cuda.is_available(),
    )
    loaders = {
        "PyTorch": theirs,
        "offload": loader_of(size, with_pillow, offload=True),
        "defer": loader_of(size, defer(STEPS)),
        "defer, verify=False": loader_of(size, defer(STEPS, verify=False)),
    }
    for name, loader in loaders.items():
        print(f"{name:20}", *(f"{epoch_rate(loader):8,.0f}" for _ in range(2)), "images/s")


if __name__ == "__main__":
    main()
