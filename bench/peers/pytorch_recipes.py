"""PyTorch's DataLoader on the recipes that do more than crop and flip."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytorch
import timing
import torch
from PIL import Image, ImageFilter
from setting import IMAGE_SIZE, MEAN, STD, WAVES, Figures, Setting
from torch.utils.data import Dataset
from torchvision import transforms as T
from torchvision import tv_tensors
from torchvision.transforms import v2

#: Small batches cost it nothing at these rates, and keep a wave short.
ROWS = {"randaugment": 64, "dino": 16, "segmentation": 32}


def randaugment() -> Callable[[Image.Image], Any]:
    geometry = [T.RandomResizedCrop(IMAGE_SIZE), T.RandomHorizontalFlip(), T.RandAugment()]
    return T.Compose([*geometry, T.ToTensor(), T.Normalize(MEAN, STD), T.RandomErasing(0.25)])


def dino() -> Callable[[Image.Image], Any]:
    def blur(image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def view(size: int, scale: tuple[float, float], blurs: float, solarises: float = 0) -> Any:
        return T.Compose(
            [
                T.RandomResizedCrop(size, scale, interpolation=T.InterpolationMode.BICUBIC),
                T.RandomHorizontalFlip(),
                T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                T.RandomGrayscale(0.2),
                T.RandomApply([blur], blurs),
                T.RandomSolarize(128, solarises),
                T.ToTensor(),
                T.Normalize(MEAN, STD),
            ]
        )

    large = [view(IMAGE_SIZE, (0.4, 1), 1), view(IMAGE_SIZE, (0.4, 1), 0.1, 0.2)]
    views = large + [view(96, (0.05, 0.4), 0.5)] * 8
    return lambda image: [make(image) for make in views]


class MaskedPhotos(Dataset[Any]):
    def __init__(self, scratch: Path) -> None:
        self.paths = [Path(path) for path, _ in pytorch.image_folder(scratch / "photos").samples]
        self.masks = scratch / "masks"
        self.transform = v2.Compose(
            [
                v2.RandomResize(260, 1040),
                v2.RandomHorizontalFlip(),
                v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
                v2.ToImage(),
                v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
                v2.Normalize(MEAN, STD),
                v2.ToPureTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        path = self.paths[index]
        mask = tv_tensors.Mask(Image.open(self.masks / path.parent.name / f"{path.stem}.png"))
        return self.transform(Image.open(path).convert("RGB"), mask)


def photos(setting: Setting, recipe: str) -> Figures:
    dataset: Any = copy.copy(pytorch.image_folder(setting.scratch / "photos"))
    if recipe == "segmentation":
        dataset = MaskedPhotos(setting.scratch)
    else:
        dataset.transform = {"randaugment": randaugment, "dino": dino}[recipe]()
    workers, rows = len(setting.cpus), ROWS[recipe]

    def batches() -> Iterator[object]:
        loader = pytorch.loader_of(dataset, rows, (1 + WAVES) * workers, workers, setting.has_gpu)
        for images, targets in loader:
            views = images if isinstance(images, list) else [images]
            if setting.has_gpu:
                views = [view.cuda(non_blocking=True).bfloat16() for view in views]
                targets = targets.cuda(non_blocking=True)
            yield views, targets

    figures = timing.time_batches(setting, batches, rows, workers, WAVES * workers)
    return figures | {"workers": workers}
