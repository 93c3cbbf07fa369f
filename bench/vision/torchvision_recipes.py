"""PyTorch's CPU time for a photo, to set beside vision_bench's recipes/: SCRIPT CLASS_FOLDERS"""

import random
import sys
import time

import timm.data
import torch
from PIL import ImageFilter
from torchvision import datasets
from torchvision import transforms as t

FINISH = [t.ToTensor(), t.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]


def blur(image):
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def dino_view(size, scale, blur_probability, *more):
    crop = t.RandomResizedCrop(size, scale, interpolation=t.InterpolationMode.BICUBIC)
    colour = [t.RandomApply([t.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), t.RandomGrayscale(0.2)]
    blurring = t.RandomApply([blur], blur_probability)
    return t.Compose([crop, t.RandomHorizontalFlip(), *colour, blurring, *more, *FINISH])


def recipes():
    crop = [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]
    views = [
        dino_view(224, (0.4, 1), 1),
        dino_view(224, (0.4, 1), 0.1, t.RandomSolarize(128, 0.2)),
        *[dino_view(96, (0.05, 0.4), 0.5)] * 8,
    ]
    return {
        "randaugment": t.Compose([*crop, t.RandAugment(), *FINISH, t.RandomErasing(0.25)]),
        "timm": timm.data.create_transform(
            224,
            is_training=True,
            auto_augment="rand-m9-mstd0.5-inc1",
            interpolation="bicubic",
            re_prob=0.25,
            re_mode="pixel",
        ),
        "dino": lambda image: [view(image) for view in views],
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, transform in recipes().items():
        photos = datasets.ImageFolder(sys.argv[1], transform)
        loader = torch.utils.data.DataLoader(photos, 50, shuffle=True)
        next(iter(loader))
        start = time.process_time()
        count = sum(len(labels) for _ in range(2) for _, labels in loader)
        print(f"{name}: {(time.process_time() - start) / count * 1e3:.2f} ms")
