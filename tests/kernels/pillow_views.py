"""Applies the view plans in FOLDER/plans with Pillow, and writes the RGB bytes to FOLDER/views."""

import sys
from pathlib import Path

from PIL import Image

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
KERNELS = [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC]
GREY_BEFORE_RESIZE, GREY_AFTER_RESIZE = 1, 2


def cut(image, x, y, width, height):
    return image.crop((x, y, x + width, y + height))


def view(image, orientation, kernel, grey, flip_x, flip_y, *geometry):
    if orientation in TURNS:
        image = image.transpose(TURNS[orientation])
    if grey == GREY_BEFORE_RESIZE:
        image = image.convert("L")
    image = cut(image, *geometry[:4]).resize(geometry[4:6], KERNELS[kernel])
    image = cut(image, *geometry[6:])
    if grey == GREY_AFTER_RESIZE:
        image = image.convert("L")
    if flip_x:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    if flip_y:
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return image.convert("RGB")


folder = Path(sys.argv[1])
with open(folder / "views", "wb") as views:
    for line in (folder / "plans").read_text().splitlines():
        row, *plan = map(int, line.split())
        with Image.open(folder / f"{row}.jpg") as file:
            views.write(view(file.convert("RGB"), *plan).tobytes())
