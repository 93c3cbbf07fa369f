"""COCO files and masks as labelling tools export them, against pycocotools and Pillow."""

import json
import math

import numpy as np
import pytest
from PIL import Image, ImageOps

import pinfeed
from pinfeed import vision
from pinfeed.annotated import AnnotatedImages

WHOLE = vision.Resize((48, 64))
BOX = {"image_id": 1, "category_id": 1, "bbox": [4, 4, 20, 10]}
IMAGE = {"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}


def write(folder, annotations=(BOX,), images=(IMAGE,), categories=({"id": 1},), files=("a.jpg",)):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48)).save(folder / name)
    lists = {"annotations": annotations, "images": images, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(lists))
    return folder


def opened(folder, *steps, **options):
    transform = vision.Transform([WHOLE, *steps], "uint8")
    return AnnotatedImages(folder, transform, coco=folder / "coco.json", **options)


def first_batch(dataset):
    with pinfeed.Loader(dataset, len(dataset), num_workers=0) as loader:
        return {name: field.clone() for name, field in next(iter(loader)).items()}


@pytest.mark.parametrize(
    "changed",
    [
        {"image_id": "1", "category_id": " 1.0", "bbox": ["4", 4, "2e1", "10.000"]},
        {"bbox": [24, 14, -20, -10], "iscrowd": "false"},
        {"bbox": [24, 4, -20, 10], "iscrowd": math.nan, "area": math.inf, "note": 'a \\" NaN'},
        {"bbox": [], "segmentation": [[4, 9, 24, 4, 10, 14], [5, 5, 6, 6, 5, 6]]},
        {"bbox": [math.inf, math.inf, -math.inf, -math.inf], "segmentation": [[4, 4, 24, 14]]},
        {"bbox": None, "keypoints": [4, 14, 2, 0, 0, 0, 24, 4, 1, math.nan, math.nan, 2]},
    ],
)
def test_each_spelling_of_a_box_gives_that_box(changed, tmp_path):
    batch = first_batch(opened(write(tmp_path, [BOX | changed], [IMAGE | {"width": "64"}, IMAGE])))
    assert (batch["boxes"].tolist(), batch["labels"].tolist()) == ([[[4, 4, 24, 14]]], [[1]])


def test_a_missing_box_is_the_one_that_pycocotools_finds_for_the_mask(tmp_path):
    masks, rng, objects, expected = (
        pytest.importorskip("pycocotools.mask"),
        np.random.default_rng(0),
        [],
        [],
    )
    for number in range(60):
        pixels = np.zeros((48, 64), np.uint8, order="F")
        for top, left, height, width in rng.integers(
            [0, 0, 1, 1], [48, 64, 49, 9], (number % 3 + 1, 4)
        ):
            pixels[top * (number % 4 > 0) : top + height, left : left + width] = 1
        packed = masks.encode(pixels)
        changes = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0, append=2))
        counts = np.diff(changes, prepend=0).tolist() if number % 2 else packed["counts"].decode()
        objects.append(BOX | {"bbox": None, "segmentation": {"counts": counts, "size": [48, 64]}})
        left, top, width, height = masks.toBbox(packed)
        expected.append([left, top, left + width, top + height])
    assert first_batch(opened(write(tmp_path, objects)))["boxes"][0].tolist() == expected


def test_objects_that_mark_nothing_are_counted_and_those_with_keypoints_stay(tmp_path, caplog):
    boxes = [[1, 1, 0, 5], [], None, [1, 1, math.nan, 5], [1e40, 0, 1, 1]]
    objects = [BOX | {"bbox": box, "keypoints": [3, 3, 0]} for box in boxes]
    objects.insert(0, BOX | {"bbox": [9, 9, 0, 0], "keypoints": [9, 9, 2]})
    dataset = opened(write(tmp_path, objects))
    assert dataset.dropped_objects == 5
    assert "5 of the 6 objects" in caplog.text and "annotations[1]" in caplog.text
    assert first_batch(dataset)["keypoints"].tolist() == [[[[9, 9, 2]]]]


def test_ids_that_are_text_are_numbered_in_their_order(tmp_path):
    ids = ["frame-b", 2**70, "12e3", "frame-a"]
    images = [IMAGE | {"id": name} for name in ids]
    objects = [
        BOX | {"image_id": "frame-a", "category_id": "dog"},
        BOX | {"image_id": 2**70, "category_id": "cat"},
    ]
    dataset = opened(write(tmp_path, objects, images, [{"id": "dog", "name": 7}, {"id": "cat"}]))
    batch = first_batch(dataset)
    assert dataset.categories == {0: "cat", 1: "7"}
    assert [dataset.text_ids[i] for i in batch["image_id"]] == sorted(map(str, ids))
    assert batch["labels"].tolist() == [[0], [-1], [1], [-1]]


@pytest.mark.parametrize(
    ("key", "start"),
    [
        ("file_name", ""),
        ("file_name", ".\\"),
        ("file_name", "C:\\Users\\me\\export\\"),
        ("file_name", "\\\\server\\share\\"),
        ("file_name", "/label-studio/data/upload/"),
        ("file_name", "../../label-studio/media/upload/1/"),
        ("coco_url", "http://127.0.0.1/"),
    ],
)
def test_names_from_another_machine_are_found_below_the_folder(key, start, tmp_path):
    files = ["train/a.jpg", "val/a.jpg"]
    names = [start + (name if "/" in start else name.replace("/", "\\")) for name in files]
    images = [{"id": number, key: name} for number, name in enumerate(names)]
    found = opened(write(tmp_path, images=images, files=[*files, "a.jpg"])).files
    assert [found.path(i).resolve() for i in range(2)] == [tmp_path / name for name in files]


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        (
            {"annotations": [BOX | {"category_id": -1}]},
            "is -1, which is the label of a batch's padding",
        ),
        ({"annotations": [BOX | {"category_id": "cat"}]}, "no category has that id"),
        ({"annotations": [BOX | {"bbox": [1, 2, "3,5", 4]}]}, "bbox must be four numbers"),
        ({"images": [IMAGE, IMAGE | {"file_name": "b.jpg"}]}, "two images have the id 1"),
        (
            {"images": [IMAGE | {"file_name": "s3://me:secret@b/c.jpg?secret"}]},
            "image /c.jpg, which",
        ),
        (
            {
                "annotations": [BOX | {"keypoints": [1] * 6}],
                "categories": [{"id": 1, "keypoints": list("abc")}],
            },
            "two numbers for each",
        ),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(lists, cause, tmp_path):
    with pytest.raises(pinfeed.Error, match=cause):
        opened(write(tmp_path, **lists))


def with_points(folder, names):
    points = [number for i in range(3) for number in (10 + i, 20 + i, 2)]
    return write(folder, [BOX | {"keypoints": points}], categories=[{"id": 1, "keypoints": names}])


def rows_after(folder, *steps, **options):
    """Which of the three points is at each place, told by its row."""
    rows = first_batch(opened(folder, *steps, **options))["keypoints"][0, 0, :, 1].int().tolist()
    return [min(row, 47 - row) - 20 for row in rows]


FLIP, TURN_OVER = vision.RandomHorizontalFlip(1), vision.RandomVerticalFlip(1)


@pytest.mark.parametrize(
    "pair",
    [
        "left_eye right_eye",
        "RightEar LeftEar",
        "LHip RHip",
        "lwrist rwrist",
        "paw.L1 paw.R1",
        "FL FR",
    ],
)
def test_one_flip_swaps_left_and_right_and_two_do_not(pair, tmp_path):
    folder = with_points(tmp_path, ["nose", *pair.split()])
    assert rows_after(folder, FLIP) == rows_after(folder, TURN_OVER) == [0, 2, 1]
    assert rows_after(folder, FLIP, TURN_OVER) == [0, 1, 2]


@pytest.mark.parametrize(
    "names", [[], ["1", "2", "3"], ["nose", "left_eye", "tail"], ["a", "b", "a"]]
)
def test_a_flip_of_keypoints_without_known_pairs_needs_flip_indices(names, tmp_path):
    folder = with_points(tmp_path, names)
    with pytest.raises(pinfeed.Error, match="category 1 (.|\\n)*flip_indices"):
        opened(folder, vision.RandomApply([FLIP]))
    assert rows_after(folder) == [0, 1, 2]
    assert rows_after(folder, FLIP, flip_indices=[1, 0, 2]) == [1, 0, 2]


@pytest.mark.parametrize("tag", range(2, 9))
@pytest.mark.parametrize("is_upright", [True, False])
def test_an_exif_turn_follows_the_annotated_size_or_the_option(tag, is_upright, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = tag
    pixels = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)
    shown = Image.open(tmp_path / "a.jpg")
    shown = ImageOps.exif_transpose(shown) if is_upright else shown
    folder = write(
        tmp_path, images=[IMAGE | {"width": shown.width, "height": shown.height}], files=()
    )
    expected = np.asarray(shown.resize((64, 48), Image.BILINEAR)).transpose(2, 0, 1)
    assert np.array_equal(
        first_batch(opened(folder, exif_orientation=is_upright))["image"][0], expected
    )
    if tag > 4:
        assert np.array_equal(first_batch(opened(folder))["image"][0], expected)
    else:
        with pytest.raises(
            pinfeed.SampleError, match="exif_orientation=True.*exif_orientation=False"
        ):
            first_batch(opened(folder))


def test_mixing_refuses_annotations(tmp_path):
    dataset = AnnotatedImages(write(tmp_path), [WHOLE], coco=tmp_path / "coco.json")
    with pytest.raises(pinfeed.Error, match='"boxes" would not fit a mixed image'):
        first_batch(vision.with_mixing(dataset, 1.0, classes=2, label_field="image_id"))
