"""How far offload="approximate" is from torchvision, in levels from 0 to 255, and its CPU time.

python bench/offload/distance.py FOLDER_OF_PHOTOS [--count 50] [--device cuda]
"""

import argparse
import os
from pathlib import Path

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

import pinfeed

CROP = [v1.Resize(256), v1.CenterCrop(224)]
BICUBIC = v1.InterpolationMode.BICUBIC


def chains(t):
    """By name: the steps of one version of torchvision."""
    jitter, blur = t.ColorJitter(0.4, 0.4, 0.4, 0.1), t.GaussianBlur(23)
    steps = {
        "blur": [blur],
        "ColorJitter": [jitter],
        "grayscale": [t.Grayscale(3)],
        "sharpness": [t.RandomAdjustSharpness(1.7, 1)],
        "ColorJitter, blur, solarize": [jitter, blur, None],
    }
    for kind, convert, middle in (("uint8", v1.PILToTensor(), 128), ("floats", v1.ToTensor(), 0.5)):
        for name, chain in steps.items():
            solarize = t.RandomSolarize(middle, 1)
            yield f"{name} of {kind}", [*CROP, convert, *(step or solarize for step in chain)]
        yield f"bilinear resize of {kind}", [convert, t.RandomResizedCrop(224)]
        yield f"bicubic resize of {kind}", [convert, t.Resize((224, 224), BICUBIC)]


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, steps):
        self.paths, self.transform = paths, v1.Compose(steps)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        start = sum(os.times()[:2])
        return self.transform(Image.open(self.paths[index]).convert("RGB")), start


def load(dataset, **options):
    """The images, the worker's milliseconds for each after the first batch, and the breaks."""
    torch.manual_seed(0)
    loader = pinfeed.DataLoader(dataset, 5, num_workers=1, **options)
    images, starts = (torch.cat(parts).cpu() for parts in zip(*loader, strict=True))
    breaks = loader.stats().get("offload_breaks")
    loader.close()
    return images, 1000 * (starts[-5] - starts[5]).item() / (len(starts) - 10), breaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=50, help="a multiple of 5, from 15")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    paths = sorted(path for path in options.photos.rglob("*") if path.is_file())[: options.count]
    print("| steps | mean | largest | ms without offload | with |\n" + "| --- " * 5 + "|")
    for version, library in (("v1", v1), ("v2", v2)):
        for name, steps in chains(library):
            dataset = Photos(paths, steps)
            theirs, their_ms, _ = load(dataset)
            ours, our_ms, breaks = load(dataset, offload="approximate", device=options.device)
            assert not breaks, breaks
            errors = (ours.float() - theirs.float()).abs() * (
                255 if ours.is_floating_point() else 1
            )
            print(
                f"| {version} {name} | {errors.mean():.5f} | {errors.max():.3g} | "
                f"{their_ms:.1f} | {our_ms:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
