"""What the tests of defer share."""

import io

import numpy as np
import torch
from PIL import Image
from support import assert_same
from torch.utils._pytree import tree_map_only
from torchvision import transforms

import pinfeed
from pinfeed import vision

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FIXED = transforms.Compose(
    [
        transforms.Resize(40),
        transforms.CenterCrop((32, 24)),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
)
RANDOM = [vision.RandomResizedCrop(24), vision.RandomHorizontalFlip(), vision.Normalize()]


def randaugment(size):
    before = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    after = [transforms.Normalize(MEAN, STD), transforms.RandomErasing(0.5)]
    return transforms.Compose([*before, transforms.RandAugment(), transforms.ToTensor(), *after])


def with_pillow(path, transform=FIXED):
    with Image.open(path) as image:
        return transform(image.convert("RGB"))


def jpeg(seed, **options):
    file = io.BytesIO()
    pixels = np.random.default_rng(seed).integers(0, 256, (64, 80, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file, "JPEG", **options)
    return file.getvalue()


def with_marker(file, marker):
    """In the middle of the scan, where only decoding finds it."""
    at = len(file) * 2 // 3
    return file[:at] + marker + file[at + 2 :]


def mendable_jpeg(seed):
    """Pillow decodes it, and the kernels send it back."""
    return with_marker(jpeg(seed), b"\xff\xd3")


def broken_jpeg(seed):
    return with_marker(jpeg(seed), b"\xff\xd8")


def jpeg_of_many_scans():
    file = jpeg(0, progressive=True)
    return file[:-2] + file[file.rindex(b"\xff\xda") : -2] * 300


def on_host(batches):
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, batches)


def load(dataset, batch_size=4, **options):
    """One epoch, and the loader's statistics."""
    torch.manual_seed(5)
    loader = pinfeed.DataLoader(dataset, batch_size, **{"num_workers": 2} | options)
    batches = list(loader)
    stats = loader.stats()
    loader.close()
    return batches, stats


def assert_as_on_the_cpu(dataset, batch_size=4, **options):
    """Returns the statistics of the loader on the GPU."""
    batches, stats = load(dataset, batch_size, device="cuda", **options)
    assert batches
    assert_same(on_host(batches), load(dataset, batch_size, **options)[0])
    return stats


def decoded(stats):
    counts = {name: count for name, count in stats.items() if name.startswith("decoded_")}
    return {name.removeprefix("decoded_"): count for name, count in counts.items() if count}


FILES = [jpeg(seed) for seed in range(16)]
fixed, augment = vision.defer(FIXED), vision.defer(RANDOM)
