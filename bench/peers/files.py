"""Makes the data sets that the trials read, each in a folder or file named after it."""

from __future__ import annotations

import ctypes
import itertools
import mmap
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import setting
from setting import Unavailable

EPOCH_FILES = 65_536
COLD_BATCHES = 16
LARGE_PHOTO_SIZE = (4000, 3000)
LARGE_PNG_SIZE = (1800, 1350)


def photos_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))


def repeat(
    photos: list[Path], folder: Path, count: int, place: Callable[[Path, str], object]
) -> None:
    for label in {photo.parent.name for photo in photos[:count]}:
        (folder / label).mkdir(parents=True)
    for number, photo in zip(range(count), itertools.cycle(photos)):
        place(photo, f"{folder}/{photo.parent.name}/{number}.jpg")


def write_mosaics(photos: list[Path], folder: Path, size: tuple[int, int], count: int) -> None:
    """Photos side by side, since one that is scaled up has far less detail than a camera's."""
    from PIL import Image

    width, height = size
    tiles = itertools.cycle(photos)
    (folder / "mosaic").mkdir(parents=True)
    for number in range(count):
        mosaic = Image.new("RGB", size)
        for corner in itertools.product(range(0, width, 400), range(0, height, 300)):
            with Image.open(next(tiles)) as tile:
                mosaic.paste(tile.convert("RGB"), corner)
        mosaic.save(folder / "mosaic" / f"{number}.jpg", quality=90, subsampling="4:2:0")


def write_mask(photo: Path, path: str) -> None:
    """A palette PNG with regions like a real mask's: the photo, much simplified."""
    from PIL import Image

    with Image.open(photo) as image:
        coarse = image.convert("RGB").reduce(min(24, *image.size))
        coarse.resize(image.size, Image.Resampling.BICUBIC).quantize(6).save(path, "PNG")


def repeat_as_png(photos: list[Path], folder: Path, count: int) -> None:
    from PIL import Image

    def save(photo: Path) -> None:
        with Image.open(photo) as image:
            image.convert("RGB").save(photo.with_suffix(".lossless"), "PNG")

    def link(photo: Path, path: str) -> None:
        os.link(photo.with_suffix(".lossless"), Path(path).with_suffix(".png"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(save, photos))
    repeat(photos, folder, count, link)


def write_every_tenth_progressive(photo: Path, path: str) -> None:
    from PIL import Image

    if int(Path(path).stem) % 10 != 0:
        os.link(photo, path)
        return
    with Image.open(photo) as image:
        image.save(path, "JPEG", quality="keep", progressive=True)


def write_rows(path: Path, count: int, row_bytes: int) -> None:
    import numpy as np

    np.save(path, np.ones((count, row_bytes // 4), np.float32))


def make(names: set[str], source: Path, scratch: Path, batch_size: int) -> None:
    originals = photos_in(source)[:EPOCH_FILES]
    if not originals:
        raise ValueError(f"{source} has no CLASS/FILE.jpg. Give a folder with one folder a class.")
    repeat(originals, scratch / "originals", len(originals), shutil.copyfile)
    photos = photos_in(scratch / "originals")
    if "masks" in names:
        masks = {photo: str(photo.with_suffix(".png")) for photo in photos}
        for photo, mask in masks.items():
            write_mask(photo, mask)

        def link_mask(photo: Path, path: str) -> None:
            os.link(masks[photo], Path(path).with_suffix(".png"))

        repeat(photos, scratch / "masks", EPOCH_FILES, link_mask)
    if "progressive" in names:
        repeat(photos, scratch / "mixed", len(photos), write_every_tenth_progressive)
        repeat(photos_in(scratch / "mixed"), scratch / "progressive", EPOCH_FILES, os.link)
    if names & {"photos", "masks", "progressive"}:
        repeat(photos, scratch / "photos", EPOCH_FILES, os.link)
    if "cold" in names:
        # Links would share their pages, so that only the first of them came from the disk.
        repeat(photos, scratch / "cold", COLD_BATCHES * batch_size, shutil.copyfile)
    if "large-photos" in names:
        write_mosaics(photos, scratch / "mosaics", LARGE_PHOTO_SIZE, 3)
        repeat(photos_in(scratch / "mosaics"), scratch / "large-photos", 4096, os.link)
    if "png" in names:
        repeat_as_png(photos, scratch / "png/photos", EPOCH_FILES // 4)
        write_mosaics(photos, scratch / "png/mosaics", LARGE_PNG_SIZE, 8)
        repeat_as_png(photos_in(scratch / "png/mosaics"), scratch / "png/large-photos", 4096)
    if "small.npy" in names:
        write_rows(scratch / "small.npy", setting.SMALL_ROW_COUNT, setting.SMALL_ROW_BYTES)
    if "large.npy" in names:
        write_rows(scratch / "large.npy", 512, setting.LARGE_ROW_BYTES)


def is_cached(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapped:
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
        resident = ctypes.c_ubyte(1)
        ctypes.CDLL(None).mincore(start, ctypes.c_size_t(1), ctypes.byref(resident))
        return bool(resident.value & 1)


def flush(folder: Path) -> None:
    """Unwritten pages cannot be evicted, and writing them later would disturb a trial."""
    descriptor = os.open(folder, os.O_RDONLY)
    ctypes.CDLL(None).syncfs(descriptor)
    os.close(descriptor)


def evict(folder: Path) -> None:
    """Drops the folder's files, and no others, from the page cache."""
    photos = photos_in(folder)
    for photo in photos:
        with photo.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if any(is_cached(photo) for photo in photos[::64]):
        raise Unavailable("the files stay in memory; give --scratch a folder on a disk")
