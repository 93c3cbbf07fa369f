"""--masks and --coco. --geometry tells the draws, so that Pillow and NumPy can repeat them."""

import json

import numpy as np
import pytest
from PIL import Image


def save_mask(path, classes, **options):
    mask = Image.fromarray(classes)
    mask.putpalette([200, 100, 50] * 256)
    path.parent.mkdir(exist_ok=True)
    mask.save(path, **options)


@pytest.fixture
def masks(photos, tmp_path):
    """Palette files of 8 and of 2 bits, and grey ones."""
    random = np.random.default_rng(1)
    (tmp_path / "masks").mkdir()
    for number, photo in enumerate(sorted(photos.glob("*/*"))):
        path = tmp_path / "masks" / photo.relative_to(photos).with_suffix(".png")
        classes = random.integers(0, 256, Image.open(photo).size[::-1], dtype=np.uint8)
        if number % 3 == 0:
            save_mask(path, classes % 4, bits=2)
        else:
            save_mask(path, classes)
        if number % 3 == 1:
            Image.fromarray(classes).save(path)
    return tmp_path / "masks"


@pytest.fixture
def scene(tmp_path):
    """Three grey images of 32 x 32, which `--transform eval --image-size 28` crops by 2 a side."""
    (tmp_path / "images").mkdir()
    for name in "abc":
        Image.new("RGB", (32, 32), (100, 100, 100)).save(tmp_path / "images" / f"{name}.png")
    boxes = [
        {
            "image_id": 9,
            "category_id": 3,
            "bbox": [0, 6, 12, 10.5],
            "keypoints": [7, 8, 2, 1, 8, 1],
        },
        {"image_id": 4, "category_id": 1, "bbox": [4, 4, 20, 20], "iscrowd": 1},
        {"image_id": 9, "category_id": 5, "bbox": [29.5, 0, 2, 9], "segmentation": [[1, 2, 3, 4]]},
        {"image_id": 9.0, "category_id": 7, "bbox": [20, 20, 50, 6], "iscrowd": False},
    ]
    images = [
        {"id": 9, "file_name": "a.png", "width": 32, "height": 32},
        {"id": 4, "file_name": "b.png"},
        {"id": 5, "file_name": "c.png"},
    ]
    coco = tmp_path / "coco.json"
    coco.write_text(json.dumps({"info": {"images": 1}, "annotations": boxes, "images": images}))
    return (tmp_path / "images", "--transform", "eval", "--image-size", 28, "--coco", coco)


def test_a_mask_has_its_indices_and_its_images_crop_and_flip(pinfeed, photos, masks, device):
    flags = ("--image-size", 40, "--batch-size", 11, "--geometry", "--device", device)
    got = pinfeed.dump(photos, "--masks", masks, *flags)
    assert got["mask"].dtype == np.uint8
    assert np.array_equal(got["image"], pinfeed.dump(photos, *flags)["image"])
    for row, path in enumerate(sorted(masks.glob("*/*"))):
        left, top, width, height = got["image_crop"][row]
        mask = Image.open(path).crop((left, top, left + width, top + height))
        wanted = np.asarray(mask.resize((40, 40), Image.NEAREST))
        assert np.array_equal(
            got["mask"][row], wanted[:, :: -1 if got["image_flip"][row, 0] else 1]
        )


@pytest.mark.parametrize("mode", ["1", "I;16", "RGB", "LA", "RGBA"])
def test_a_mask_of_plain_class_numbers_is_read_from_any_kind_of_png(pinfeed, scene, tmp_path, mode):
    classes = np.random.default_rng(0).integers(0, 2 if mode == "1" else 256, (32, 32), np.uint8)
    mask = Image.fromarray(classes > 0 if mode == "1" else classes).convert(mode)
    (tmp_path / "masks").mkdir()
    for name in "abc":
        mask.save(tmp_path / "masks" / f"{name}.png")
    got = pinfeed.dump(*scene, "--masks", tmp_path / "masks")
    assert np.array_equal(got["mask"][0], classes[2:30, 2:30])


def test_segmentation_pads_a_mask_with_its_own_fill(pinfeed, tmp_path):
    (tmp_path / "images").mkdir()
    for name in range(16):
        Image.new("RGB", (30, 20), "white").save(tmp_path / "images" / f"{name}.png")
        save_mask(tmp_path / "masks" / f"{name}.png", np.full((20, 30), 7, np.uint8))
    data = (tmp_path / "images", "--masks", tmp_path / "masks", "--transform", "segmentation")
    for fill, flags in ((255, ()), (0, ("--mask-fill", 0))):
        got = pinfeed.dump(*data, "--dtype", "uint8", "--batch-size", 4, *flags)
        assert got["mask"].shape == (16, 480, 480)
        assert set(np.unique(got["mask"])) == {7, fill}
        assert np.array_equal(got["mask"], np.where(got["image"][:, 0] == 255, 7, fill))


def test_bad_masks_are_named_with_their_cause(pinfeed, photos, masks, tmp_path):
    files = sorted(masks.glob("*/*"))
    save_mask(files[0], np.zeros((3, 5), np.uint8))
    kinds = [("RGB", (1, 2, 3)), ("LA", (1, 9)), ("I;16", 256), ("RGBA", (1, 1, 1, 0))]
    for file, (mode, colour) in zip(files[1:], kinds, strict=False):
        Image.new(mode, Image.open(file).size, colour).save(file)
    Image.open(files[5]).convert("L").save(files[5], "JPEG")
    files[6].write_bytes(files[6].read_bytes()[:900])
    causes = ("is 5 x 3", "(1, 2, 3)", "alpha", "holds 256", "alpha", "not a PNG", "truncated")
    found = pinfeed.json("check", photos, "--masks", masks, code=1)["unreadable"]
    for sample, file, cause in zip(found, files[:7], causes, strict=True):
        assert str(file) in sample["reason"]
        assert cause in sample["reason"]
    dump = ("dump", photos, "--masks", masks, "--out", tmp_path / "out", "--batch-size", 1)
    error = pinfeed(*dump, code=1).stderr
    assert str(photos / "ant" / "00.jpg") in error
    assert f"its mask {files[0]} is 5 x 3" in error
    files[3].unlink()
    error = pinfeed(*dump, code=1).stderr
    assert "1 of 22 images have no mask" in error
    assert str(files[3]) in error


def test_boxes_are_clipped_and_dropped_with_their_labels_and_points(pinfeed, scene, device):
    got = pinfeed.dump(*scene, "--batch-size", 2, "--device", device)
    assert got["image_id"].tolist() == [4, 5, 9]
    assert got["boxes_offsets"].tolist() == [0, 0, 0, 2]
    assert got["boxes"].tolist() == [[0, 4, 10, 14.5], [18, 18, 28, 24]]
    assert got["labels"].tolist() == [3, 7]
    assert got["keypoints"].tolist() == [[[5, 6, 2], [-1, 6, 0]], [[0, 0, 0], [0, 0, 0]]]
    got = pinfeed.dump(*scene, "--crowd", "--device", device)
    assert got["labels"].tolist() == [1, 3, 7]
    assert got["crowd"].tolist() == [True, False, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_coco_file_from_windows_reads_the_same(pinfeed, scene, encoding):
    scene[-1].write_text(scene[-1].read_text().replace(", ", ",\r\n"), encoding)
    assert pinfeed.dump(*scene)["labels"].tolist() == [3, 7]


def test_a_name_is_found_however_its_accents_are_written(pinfeed, scene, tmp_path):
    (scene[0] / "a.png").rename(scene[0] / "\u00e9.png")
    scene[-1].write_text(scene[-1].read_text().replace("a.png", "e\\u0301.png"))
    for number, name in enumerate(("b", "c", "e\u0301")):
        save_mask(tmp_path / "masks" / f"{name}.png", np.full((32, 32), number, np.uint8))
    assert pinfeed.dump(*scene, "--masks", tmp_path / "masks")["mask"][:, 0, 0].tolist() == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("10.5", "\n\nNone", "line 3, column 1"),
        (", 10.5", "", "annotations[0].bbox must be four numbers"),
        ('"category_id": 5,', "", 'annotations[2] has no "category_id"'),
        ("9.0", "9.5", "annotations[3].image_id must be a whole number"),
        ("9.0", "8", "annotations[3].image_id is 8, and no image has that id"),
        ("8, 1]", "8]", "annotations[0].keypoints must be"),
        ('"id": 5', '"id": 4', "two images have the id 4"),
        ('"images": [', '"images": [7, ', "images[0] must be an object"),
        ('"images": [', '"pictures": [', 'no "images"'),
        ('"images": 1', '"a": ' + "[" * 99, "nested"),
        ('"width": 32', '"width": 64', "its objects were marked on 64 x 32"),
    ],
)
def test_a_fault_in_a_coco_file_is_named_by_place(pinfeed, scene, tmp_path, old, new, cause):
    scene[-1].write_text(scene[-1].read_text().replace(old, new))
    assert cause in pinfeed("dump", *scene, "--out", tmp_path / "out", code=1).stderr


def test_preview_draws_masks_boxes_and_points(pinfeed, scene, tmp_path, device):
    classes = np.zeros((32, 32), np.uint8)
    classes[2:5, 20:25] = 1
    for name in "abc":
        save_mask(tmp_path / "masks" / f"{name}.png", classes * (name == "a"))
    out = tmp_path / "grid.png"
    pinfeed("preview", *scene, "--masks", tmp_path / "masks", "--out", out, "--device", device)
    drawn = (np.asarray(Image.open(out)) != 100).any(axis=2)
    wanted = np.zeros((28, 28), bool)
    wanted[4:15, 0:10] = wanted[18:24, 18:28] = True
    wanted[6:13, 2:8] = wanted[20:22, 20:26] = False
    wanted[3:10, 2:9] = wanted[0:3, 18:23] = True
    assert np.array_equal(drawn[32:60, 2:30], wanted)
    assert not drawn[2:30, 2:30].any()


@pytest.mark.parametrize("recipe", ["randaugment", "timm", "dino"])
def test_preview_shows_every_view_as_the_model_gets_it(pinfeed, photos, tmp_path, recipe):
    flags = (photos, "--transform", recipe, "--image-size", 28, "--batch-size", 16)
    pinfeed("preview", *flags, "--out", tmp_path / "grid.png", "--device", "cpu")
    grid = np.asarray(Image.open(tmp_path / "grid.png"))
    got = pinfeed.dump(*flags, "--layout", "nhwc")
    views = sorted(name for name in got if name.startswith("image"))
    assert len(views) == (10 if recipe == "dino" else 1)
    for row in range(16):
        top, left = (row * 30, 0) if recipe == "dino" else (row // 4 * 30, row % 4 * 30)
        for view in views:
            levels = 255 * (got[view][row] * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406))
            side = len(levels)
            tile = grid[top + 2 : top + 2 + side, left + 2 : left + 2 + side]
            assert np.abs(tile - levels.clip(0, 255)).max() < 0.501
            left += side + 2


@pytest.mark.parametrize(
    "flags", [("--crowd",), ("--mask-fill", "0"), ("--geometry", "--transform", "timm")]
)
def test_flags_that_cannot_apply_are_refused(pinfeed, photos, tmp_path, flags):
    assert flags[0] in pinfeed("dump", photos, "--out", tmp_path, *flags, code=2).stderr


def test_check_and_dump_agree_on_exif_turns_and_flags_settle_them(pinfeed, scene):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.new("RGB", (32, 32)).save(scene[0] / "a.png", exif=exif)
    data = (scene[0], "--coco", scene[-1], "--flip-indices", "1,0")
    (sample,) = pinfeed.json("check", *data, code=1)["unreadable"]
    assert "--exif-orientation" in sample["reason"] and "--ignore-exif" in sample["reason"]
    for flag in ("--exif-orientation", "--ignore-exif"):
        assert pinfeed.json("check", *data, flag)["unreadable"] == []
        assert pinfeed.dump(*scene, flag)["labels"].tolist() == [3, 7]
