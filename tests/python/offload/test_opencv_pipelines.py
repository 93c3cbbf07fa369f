"""Albumentations and Ultralytics under offload, and data sets that keep images."""

import os
import shutil

import cv2
import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, encoded, load, photo
from opencv_calls import HAS_IPP_WARPS
from support import Made

from pinfeed import _core

os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")


def assert_served(stats, images):
    assert stats["recorded_images"] >= images
    assert HAS_IPP_WARPS or stats["offload_breaks"] == {}


def test_albumentations_moves_images_and_masks_without_a_break(photo_jpegs, tmp_path, any_device):
    import albumentations as A

    paths = [str(path) for path in photo_jpegs[:6]]
    for number, path in enumerate(paths):
        cv2.imwrite(str(tmp_path / f"{number}.png"), cv2.imread(path)[..., 0] // 32)
    steps = A.Compose(
        [
            A.OneOf(
                [
                    A.SmallestMaxSize(128),
                    A.LongestMaxSize(150, interpolation=cv2.INTER_AREA),
                    A.RandomResizedCrop((99, 120)),
                ],
                p=1,
            ),
            A.PadIfNeeded(128, 128, fill=7, fill_mask=255),
            A.D4(),
            A.Affine(
                (0.9, 1.1), (-0.06, 0.06), rotate=(-45, 45), border_mode=cv2.BORDER_REFLECT_101
            ),
            A.Perspective(),
            A.RandomCrop(96, 96),
            A.HueSaturationValue(p=0.8),
            A.RandomBrightnessContrast(),
            A.RandomGamma(),
            A.RGBShift(),
            A.Blur(),
            A.ToGray(p=0.2),
            A.CoarseDropout(),
            A.Normalize(),
            A.ToTensorV2(),
        ]
    )

    def sample(index):
        image = cv2.cvtColor(cv2.imread(paths[index % 6]), cv2.COLOR_BGR2RGB)
        done = steps(
            image=image, mask=cv2.imread(str(tmp_path / f"{index % 6}.png"), cv2.IMREAD_GRAYSCALE)
        )
        return done["image"], done["mask"].long()

    assert_served(assert_as_without_offload(Made(24, sample), 8, any_device), 48)


@pytest.mark.parametrize(
    "settings",
    [{}, {"mixup": 1.0, "degrees": 10, "perspective": 2e-4, "flipud": 0.5}, {"mosaic": 0.0}],
    ids=str,
)
def test_ultralytics_makes_its_mosaics_from_a_lazy_buffer(
    photo_jpegs, tmp_path, monkeypatch, settings, any_device
):
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    pytest.importorskip("ultralytics")
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    for name in "images", "labels":
        (tmp_path / name).mkdir()
    for number in range(12):
        shutil.copyfile(photo_jpegs[number % 6], tmp_path / f"images/{number}.jpg")
        (tmp_path / f"labels/{number}.txt").write_text("0 0.5 0.4 0.3 0.6\n")
    config = get_cfg(overrides={"imgsz": 160, **settings})
    data = build_yolo_dataset(
        config, str(tmp_path / "images"), 4, {"names": {0: "a"}, "nc": 1, "channels": 3}
    )
    assert_served(assert_as_without_offload(data, 4, any_device, collate_fn=data.collate_fn), 12)


def test_samples_that_break_at_the_start_of_a_batch_leave_the_others_lazy(any_device):
    file = np.frombuffer(encoded(photo(0)), np.uint8)

    def sample(index):
        image = cv2.imdecode(file, cv2.IMREAD_COLOR)
        return torch.from_numpy(np.sort(image, 0) if index < 3 else image)

    stats = assert_as_without_offload(Made(8, sample), 8, any_device)
    assert list(stats["offload_breaks"].values()) == [3]


@pytest.mark.parametrize("offload", [True, "approximate"])
def test_a_line_that_only_draws_masks_gets_plain_arrays_unless_pixels_could_change(offload):
    file = np.frombuffer(encoded(photo(0)), np.uint8)

    def sample(_):
        mask = np.zeros((200, 200), np.uint8)
        canvas = np.zeros((200, 200, 3), np.uint8)
        kinds = [type(each) is np.ndarray for each in (mask, canvas)]
        cv2.fillPoly(mask, [np.array([[0, 0], [9, 0], [9, 9]], np.int32)], 1)
        canvas[:64, :80] = cv2.imdecode(file, cv2.IMREAD_COLOR)
        return torch.from_numpy(canvas), kinds

    ((_, (plain_masks, plain_canvases)),), stats = load(Made(20, sample), 20, offload=offload)
    assert stats["offload_breaks"] == {} and not plain_canvases.any()
    assert plain_masks.sum() == (12 if offload is True else 0)


@pytest.mark.parametrize(("progressive", "device"), [(False, "cpu"), (True, "cuda")])
def test_a_buffer_of_shrunken_photos_does_not_hold_the_decoded_ones(
    progressive, device, simulated_gpu
):
    file = np.frombuffer(encoded(photo(0, (1600, 1200)), progressive=progressive), np.uint8)
    buffer = []

    def sample(_):
        buffer.append(cv2.resize(cv2.imdecode(file, cv2.IMREAD_COLOR), (64, 48)))
        return torch.from_numpy(np.hstack([buffer[0], buffer[-1]])), _core.held_picture_bytes()

    batches, stats = load(Made(6, sample), 2, device=device, offload=True)
    assert stats["offload_breaks"] == {}
    assert all(held.max() < 1600 * 1200 for _, held in batches)
    assert torch.equal(batches[-1][0][-1], sample(0)[0])


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_thumbnails_that_a_data_set_keeps_do_not_keep_all_their_files():
    # A comment of 8 MB.
    small = encoded(photo(0))
    file = np.frombuffer(
        small[:2] + (b"\xff\xfe\xff\xff" + bytes(65533)) * 128 + small[2:], np.uint8
    )
    kept = []

    def sample(_):
        kept.append(cv2.resize(cv2.imdecode(file, cv2.IMREAD_COLOR), (16, 16)))
        return torch.from_numpy(kept[-1]), resident_bytes()

    batches, stats = load(Made(100, sample), 4, offload=True)
    assert stats["recorded_images"] > 20
    assert batches[-1][1][-1] - batches[0][1][0] < 400 << 20
    assert all(torch.equal(image, sample(0)[0]) for images, _ in batches for image in images[:1])
