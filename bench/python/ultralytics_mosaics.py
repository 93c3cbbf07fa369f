"""Samples per second of Ultralytics' own data set: in PyTorch's loader, with offload, and natively.

Every row makes mosaics of four photos, with new colours and a flip, as uint8 batches on the device.
Ultralytics resizes each photo, and then warps the mosaic. The native step does both in one resize,
and its colours are ColorJitter's. The start of the workers is not timed.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from PIL import Image

import pinfeed
from pinfeed import vision
from pinfeed.annotated import AnnotatedImages

BATCH_SIZE = 16
BOXES = [(0.3, 0.3, 0.4, 0.4), (0.6, 0.5, 0.3, 0.6), (0.5, 0.8, 0.2, 0.2)]


def annotate(photos: list[Path], root: Path) -> None:
    """Copies the photos, since Ultralytics may rewrite them, and writes boxes in both formats."""
    (root / "images").mkdir()
    (root / "labels").mkdir()
    images, objects = [], []
    for number, photo in enumerate(photos):
        shutil.copyfile(photo, root / f"images/{number}.jpg")
        (root / f"labels/{number}.txt").write_text(
            "".join(f"0 {x} {y} {w} {h}\n" for x, y, w, h in BOXES)
        )
        images.append({"id": number, "file_name": f"{number}.jpg"})
        with Image.open(photo) as image:
            width, height = image.size
        for x, y, w, h in BOXES:
            box = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
            objects.append({"image_id": number, "category_id": 0, "bbox": box})
    (root / "coco.json").write_text(json.dumps({"images": images, "annotations": objects}))


def keep_ultralytics_offline(root: Path) -> None:
    """Before it is imported. It would download a font that it does not find."""
    (root / "Ultralytics").mkdir()
    (root / "Ultralytics/Arial.ttf").touch()
    os.environ.update(
        YOLO_OFFLINE="1",
        YOLO_AUTOINSTALL="0",
        NO_ALBUMENTATIONS_UPDATE="1",
        YOLO_CONFIG_DIR=str(root),
    )


def ultralytics_dataset(root: Path, size: int) -> Any:
    keep_ultralytics_offline(root)
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    settings: Any = get_cfg(overrides={"imgsz": size})
    classes = {"names": {0: "thing"}, "nc": 1, "channels": 3}
    return build_yolo_dataset(settings, str(root / "images"), BATCH_SIZE, classes)


def rate(batches: Iterable[Any], field: str, device: str, workers: int, seconds: float) -> float:
    """Over whole rounds, in which each worker makes one batch."""
    start, samples = None, 0
    for number, batch in enumerate(batches, 1):
        samples += len(batch[field].to(device, non_blocking=True))
        if number % workers or number < 4 * workers:
            continue
        if device == "cuda":
            torch.cuda.synchronize()
        if start is None:
            start, samples = time.perf_counter(), 0
        elif (elapsed := time.perf_counter() - start) > seconds:
            return samples / elapsed
    raise RuntimeError("the epoch ended before the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with folders of JPEGs")
    parser.add_argument("--workers", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--seconds", type=float, default=3)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        annotate(sorted(options.photos.glob("*/*")), root)
        theirs = ultralytics_dataset(root, options.size)
        steps = [
            vision.Mosaic(options.size),
            vision.ColorJitter(0.4, 0, 0.7, 0.015),
            vision.RandomHorizontalFlip(),
        ]
        ours = AnnotatedImages(
            root / "images",
            vision.Transform(steps, dtype="uint8"),
            coco=root / "coco.json",
            exif_orientation=True,
        )
        print("workers  PyTorch  offload   native")
        for workers in options.workers:
            order = torch.utils.data.RandomSampler(theirs, True, 1 << 22)
            same: dict[str, Any] = {
                "sampler": order,
                "num_workers": workers,
                "collate_fn": theirs.collate_fn,
            }
            plain = torch.utils.data.DataLoader(
                theirs, BATCH_SIZE, pin_memory=device == "cuda", **same
            )
            rates = [rate(plain, "img", device, workers, options.seconds)]
            recorded = pinfeed.DataLoader(theirs, BATCH_SIZE, device=device, offload=True, **same)
            rates.append(rate(recorded, "img", device, workers, options.seconds))
            recorded.close()
            many = pinfeed.concatenate([ours] * 2000)
            with pinfeed.Loader(
                many, 4 * BATCH_SIZE, shuffle=True, num_workers=workers, device=device
            ) as native:
                rates.append(rate(native, "image", device, workers, options.seconds))
            print(f"{workers:7}", *(f"{each:8,.0f}" for each in rates), flush=True)


if __name__ == "__main__":
    main()
