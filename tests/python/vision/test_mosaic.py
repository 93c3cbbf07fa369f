"""The step Mosaic and OpenCV's resizes, against OpenCV itself."""

import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from rendering import BACK_ENDS, render
from same_draws import Rng
from test_sizes import load as load

import pinfeed
from pinfeed import vision
from pinfeed.annotated import AnnotatedImages

SIDE, SCALE, FILL = 96, (0.3, 1.5), (114, 1, 2)


@pytest.fixture(scope="module")
def scenes(small_jpegs, photo_jpegs, photos, tmp_path_factory):
    """A folder with "images", "masks" and "coco.json". Image n has one box, of class n."""
    root = tmp_path_factory.mktemp("scenes")
    (root / "images").mkdir()
    (root / "masks").mkdir()
    coco = {"images": [], "annotations": [], "categories": []}
    for number, path in enumerate([*small_jpegs[8:25], *photo_jpegs[:4], *photos.glob("a/*.png")]):
        (root / f"images/{number}.jpg").write_bytes(path.read_bytes())
        width, height = Image.open(path).size
        Image.new("L", (width, height), number).save(root / f"masks/{number}.png")
        coco["images"].append({"id": number, "file_name": f"{number}.jpg"})
        box, point = [width / 4, height / 8, width / 2, height / 2], [width / 2, height / 2, 2]
        coco["annotations"].append(
            {"image_id": number, "category_id": number, "bbox": box, "keypoints": point}
        )
    (root / "coco.json").write_text(json.dumps(coco))
    return root


def dataset(root, *later):
    steps = [vision.Mosaic(SIDE, SCALE, FILL), *later]
    transform = vision.Transform(steps, dtype="uint8", layout="nhwc")
    return AnnotatedImages(
        root / "images", transform, coco=root / "coco.json", masks=root / "masks"
    )


def by_opencv(root, count, position):
    """The image, the mask, and each kept object's label, box and point."""
    rng = Rng(Rng(0).fork(0).fork(1).fork(position).bits()).fork(position)
    long_side = SIDE * rng.uniform(*SCALE)
    centre = np.array([1 + rng.below(SIDE - 1) for _ in "xy"])
    # With a margin that holds the largest image.
    margin = 2 * SIDE
    canvas = np.full((5 * SIDE, 5 * SIDE, 4), (*FILL, 255), np.uint8)
    objects = []
    for corner in range(4):
        number = rng.below(count) if corner else position
        image = cv2.imread(str(root / f"images/{number}.jpg"))[..., ::-1]
        sides = np.array(image.shape[1::-1])
        size = np.maximum(np.rint(sides * (long_side / sides.max())), 1).astype(int)
        start = centre - size * [corner % 2 == 0, corner < 2]
        (left, top), (right, bottom) = start + margin, start + size + margin
        canvas[top:bottom, left:right, :3] = cv2.resize(image, size)
        canvas[top:bottom, left:right, 3] = number
        box = (start + size * np.array([[1 / 4, 1 / 8], [3 / 4, 5 / 8]])).clip(0, SIDE)
        point = start + size / 2
        is_visible = ((point > -1) & (point < SIDE)).all()
        if (box[1] - box[0] >= 1).all() or is_visible:
            objects.append([number, *box.ravel(), *point * is_visible, 2 * is_visible])
    shown = canvas[margin : margin + SIDE, margin : margin + SIDE]
    return shown[..., :3], shown[..., 3], np.reshape(objects, (-1, 8))


def epoch(data, **options):
    with pinfeed.Loader(data, len(data), num_workers=0, **options) as loader:
        (batch,) = loader.epoch(0)
        return {name: field.cpu().clone() for name, field in batch.items()}


def test_a_mosaic_is_four_of_opencvs_resizes_and_its_annotations_follow(scenes, load):
    data = dataset(scenes)
    (batch,) = load(data, len(data))
    for row in range(len(data)):
        image, mask, objects = by_opencv(scenes, len(data), row)
        np.testing.assert_array_equal(batch["image"][row], image)
        np.testing.assert_array_equal(batch["mask"][row], mask)
        assert (batch["image_id"][row], batch["boxes_lengths"][row]) == (row, len(objects))
        ours = torch.cat(
            [batch["labels"][row, :, None], batch["boxes"][row], batch["keypoints"][row, :, 0]], 1
        )
        np.testing.assert_allclose(ours[: len(objects)], objects, atol=1e-3)


def test_later_steps_take_the_mosaic_for_one_image(scenes, load):
    plain = epoch(dataset(scenes))
    data = dataset(scenes, vision.RandomHorizontalFlip(1), vision.RandomInvert(1))
    (flipped,) = load(data, len(data))
    assert torch.equal(flipped["image"], 255 - plain["image"].flip(2))
    assert torch.equal(flipped["mask"], plain["mask"].flip(2))
    kept = plain["labels"] >= 0
    torch.testing.assert_close(
        flipped["boxes"][kept][:, ::2], SIDE - plain["boxes"][kept][:, [2, 0]]
    )


@pytest.fixture
def with_a_bad_file(tmp_path):
    for name in "images", "masks":
        (tmp_path / name).mkdir()
        for number in range(8):
            Image.new("L", (8, 8), number).save(tmp_path / f"{name}/{number}.png")
    (tmp_path / "images/7.png").write_bytes(b"no image")
    return AnnotatedImages(tmp_path / "images", [vision.Mosaic(8)], masks=tmp_path / "masks")


def test_the_error_of_another_image_in_the_mosaic_names_that_file(with_a_bad_file):
    with pytest.raises(pinfeed.Error, match=r"images/7\.png: "):
        epoch(with_a_bad_file)


def test_a_mosaic_with_a_bad_file_is_skipped_for_one_without(with_a_bad_file):
    batch = epoch(with_a_bad_file, on_error="skip")
    assert len(batch["mask"]) == 8 and not (batch["mask"] == 7).any()


def test_a_mosaic_is_refused_where_it_could_not_draw_the_right_images(scenes, photos):
    step = vision.Mosaic(32)
    with pytest.raises(pinfeed.Error, match="only AnnotatedImages"):
        epoch(vision.ImageFolder(photos, [step]))
    for part in (
        pinfeed.subset(dataset(scenes), [0, 1]),
        pinfeed.random_split(dataset(scenes), [0.5, 0.5])[0],
    ):
        with pytest.raises(pinfeed.Error, match="outside"):
            epoch(part)
    for steps in [vision.Resize(9), step], [vision.RandomApply([step]), vision.CenterCrop(9)]:
        with pytest.raises((pinfeed.Error, ValueError), match="first step"):
            AnnotatedImages(scenes / "images", steps, masks=scenes / "masks")
    views = [vision.Transform([step]), vision.Transform([vision.CenterCrop(9)], field="more")]
    with pytest.raises((pinfeed.Error, ValueError), match="one view"):
        AnnotatedImages(scenes / "images", views, masks=scenes / "masks")


class OpenCvResize(vision.Resize):
    """Only C++ has that argument."""

    def _native(self):
        return self._make("ResizeTo", arithmetic="opencv", as_pillow_13=False)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("size", [(24, 24), (1, 2), (130, 37)], ids=str)
def test_a_step_resizes_as_opencv_does(size, back_end, small_jpegs, photo_jpegs):
    paths = small_jpegs + photo_jpegs[:3]
    view = vision.Transform(
        [vision.RandomHorizontalFlip(1), OpenCvResize(size)], dtype="uint8", layout="nhwc"
    )
    (images,) = render([view], paths, back_end)
    for image, path in zip(images, paths, strict=True):
        np.testing.assert_array_equal(
            image, cv2.resize(cv2.imread(str(path))[:, ::-1, ::-1], size[::-1])
        )


def test_opencvs_arithmetic_is_refused_with_another_filter():
    with pytest.raises(ValueError, match="only with the bilinear filter"):
        OpenCvResize((9, 9), "bicubic")
