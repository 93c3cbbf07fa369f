"""torchvision's transforms, written with Pillow alone."""

import numpy as np
from PIL import Image

SMALL = ("--image-size", 16, "--dtype", "uint8", "--layout", "nhwc", "--transform", "eval")


def files_in(root):
    return sorted(root.glob("*/*"))


def eval_pixels(file, size):
    image = Image.open(file).convert("RGB")
    short, long = round(size / 0.875), max(image.size)
    long = int(short * long / min(image.size))
    width, height = (short, long) if image.width <= image.height else (long, short)
    left, top = round((width - size) / 2), round((height - size) / 2)
    image = image.resize((width, height), Image.BILINEAR)
    return np.asarray(image.crop((left, top, left + size, top + size)))


def train_pixels(file, size, crop, flip):
    left, top, width, height = (int(number) for number in crop)
    image = Image.open(file).convert("RGB").crop((left, top, left + width, top + height))
    pixels = np.asarray(image.resize((size, size), Image.BILINEAR))
    return pixels[:, ::-1] if flip else pixels


def assert_same(got, expected):
    """Two dumps have the same fields, types, shapes and bytes."""
    assert got.keys() == expected.keys()
    for name, array in expected.items():
        assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
        is_equal = got[name].tobytes() == array.tobytes()
        assert is_equal, name
