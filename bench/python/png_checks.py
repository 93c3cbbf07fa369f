"""Times PNGs under offload, with and without a `try` that makes a worker inflate each file once."""

import argparse
import io
import time
from pathlib import Path

import torch
from PIL import Image
from torchvision import transforms

import pinfeed

STEPS = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)


class Pngs(torch.utils.data.Dataset[torch.Tensor]):
    def __init__(self, files: list[bytes], size: int) -> None:
        self.files, self.size = files, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> torch.Tensor:
        # Bytes after a PNG's end are ignored, and make each file a new one.
        file = self.files[index % len(self.files)] + b"%d" % index
        image: torch.Tensor = STEPS(Image.open(io.BytesIO(file)).convert("RGB"))
        return image


class ForgivingPngs(Pngs):
    def __getitem__(self, index: int) -> torch.Tensor:
        try:
            return super().__getitem__(index)
        except OSError:
            return torch.zeros(3, 224, 224)


def as_png(photo: Path) -> bytes:
    Image.open(photo).convert("RGB").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def epoch_rate(loader: torch.utils.data.DataLoader[torch.Tensor]) -> float:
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
    files = [as_png(photo) for photo in sorted(options.photos.glob("*/*"))[:100]]

    def ours(dataset: Pngs) -> torch.utils.data.DataLoader[torch.Tensor]:
        return pinfeed.DataLoader(
            dataset, 64, True, num_workers=options.workers, device="auto", offload=True
        )

    epoch_rate(ours(Pngs(files, 256)))
    theirs = torch.utils.data.DataLoader(
        Pngs(files, options.size // 8),
        64,
        True,
        num_workers=options.workers,
        pin_memory=torch.cuda.is_available(),
    )
    forgiving = ours(ForgivingPngs(files, options.size))
    loaders = {
        "PyTorch": theirs,
        "offload": ours(Pngs(files, options.size)),
        "with a try, first epoch": forgiving,
        "with a try, second epoch": forgiving,
    }
    for name, loader in loaders.items():
        print(f"{name:26}{epoch_rate(loader):8,.0f} images/s")


if __name__ == "__main__":
    main()
