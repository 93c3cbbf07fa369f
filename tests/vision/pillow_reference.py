"""What Pillow makes of files, with torchvision's arithmetic for the transforms.

    pillow_reference.py JOBS RESULTS

Each line of JOBS is a JSON object. For each, RESULTS gets the width, the height and the number of
bytes as int32, the geometry as six doubles, and then the bytes. A refused file has no bytes.
"""

import json
import math
import struct
import sys
import warnings

import numpy as np
from PIL import Image, ImageOps
from reference_rng import Rng

FILTERS = [Image.BILINEAR, Image.BICUBIC]


class Chain:
    """Runs steps one by one, each on the whole result of the last."""

    def __init__(self, image, rng):
        self.image = image
        self.rng = rng
        # Where the image's left, top, right and bottom edges were at first.
        self.edges = [0, 0, image.width, image.height]

    def geometry(self):
        left, top, right, bottom = self.edges
        box = min(left, right), min(top, bottom), abs(right - left), abs(bottom - top)
        return *box, left > right, top > bottom

    def crop(self, x, y, width, height):
        left, top, right, bottom = self.edges
        across, down = (right - left) / self.image.width, (bottom - top) / self.image.height
        self.edges = [left + x * across, top + y * down]
        self.edges += [left + (x + width) * across, top + (y + height) * down]
        self.image = self.image.crop((x, y, x + width, y + height))

    def pad(self, left, top, right, bottom):
        self.crop(-left, -top, self.image.width + left + right, self.image.height + top + bottom)

    def resize_to(self, height, width, kernel):
        """One axis at a time, so that any Pillow gives 12's order, or from kernel 2 on, 13's."""
        as_13, kernel = divmod(kernel, 2)
        rows_lost, columns_lost = self.image.height - height, self.image.width - width
        tall = rows_lost > 2 * columns_lost if as_13 else self.image.height > 100 * self.image.width
        first = (self.image.width, height) if tall and rows_lost > 0 else (width, self.image.height)
        self.image = self.image.resize(first, FILTERS[kernel])
        self.image = self.image.resize((width, height), FILTERS[kernel])

    def resize(self, short, kernel, limit):
        width, height = self.image.size
        long = int(short * max(width, height) / min(width, height))
        if limit and long > limit:
            short, long = max(int(limit * short / long), 1), limit
        self.resize_to(*((long, short) if width <= height else (short, long)), kernel)

    def center_crop(self, height, width):
        x, y = max(width - self.image.width, 0), max(height - self.image.height, 0)
        self.pad(x // 2, y // 2, (x + 1) // 2, (y + 1) // 2)
        left, top = round((self.image.width - width) / 2), round((self.image.height - height) / 2)
        self.crop(left, top, width, height)

    def crop_anywhere(self, width, height):
        top = self.rng.up_to(self.image.height - height)
        self.crop(self.rng.up_to(self.image.width - width), top, width, height)

    def random_crop(self, height, width, padding):
        self.pad(padding, padding, padding, padding)
        x, y = max(width - self.image.width, 0), max(height - self.image.height, 0)
        self.pad(x, y, x, y)
        self.crop_anywhere(width, height)

    def random_resized_crop(self, height, width, kernel, scale, ratio):
        whole_width, whole_height = self.image.size
        for _ in range(10):
            area = whole_width * whole_height * self.rng.uniform(*scale)
            aspect = math.exp(self.rng.uniform(*map(math.log, ratio)))
            w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < w <= whole_width and 0 < h <= whole_height:
                self.crop_anywhere(w, h)
                break
        else:
            w, h = whole_width, whole_height
            if w / h < ratio[0]:
                h = round(w / ratio[0])
            elif w / h > ratio[1]:
                w = round(h * ratio[1])
            self.crop((whole_width - w) // 2, (whole_height - h) // 2, w, h)
        self.resize_to(height, width, kernel)

    def flip(self, axis, probability):
        if self.rng.chance(probability):
            self.image = (ImageOps.mirror, ImageOps.flip)[axis](self.image)
            self.edges[axis], self.edges[axis + 2] = self.edges[axis + 2], self.edges[axis]

    def grey(self, channels):
        self.image = self.image.convert("L").convert("L" if channels == 1 else "RGB")

    def invert(self):
        self.rng.bits()
        self.image = ImageOps.invert(self.image)


def open_rgb(path, exif):
    image = Image.open(path)
    image.load()
    if exif and image.format != "TIFF":  # which is upright already
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def to_field(image, job):
    x = np.asarray(image).reshape(image.height, image.width, -1)
    dtype = job.get("dtype", "uint8")
    if dtype != "uint8":
        x = (x.astype(np.float32) / np.float32(255) - np.float32(job["mean"])) / np.float32(
            job["std"]
        )
    if dtype == "bfloat16":
        bits = x.view(np.uint32)
        x = (bits + 0x7FFF + (bits >> 16 & 1) >> 16).astype(np.uint16)
    elif dtype == "float16":
        x = x.astype(np.float16)
    return (x.transpose(2, 0, 1) if job.get("planar") else x).tobytes()


def run(job):
    try:
        image = open_rgb(job["path"], job["exif"])
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return struct.pack("=3i6d", *[0] * 9)
    chain = Chain(image, Rng(job.get("seed", 0)).fork(job.get("view", 0)))
    for name, *arguments in job.get("steps", []):
        getattr(chain, name)(*arguments)
    field = to_field(chain.image, job)
    return struct.pack("=3i6d", *chain.image.size, len(field), *chain.geometry()) + field


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with open(sys.argv[1], encoding="utf-8") as jobs, open(sys.argv[2], "wb") as results:
        for line in jobs:
            results.write(run(json.loads(line)))
