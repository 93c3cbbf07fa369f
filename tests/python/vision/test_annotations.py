"""Masks, boxes and keypoints, against torchvision v2 with the same draws."""

import io
import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from same_draws import Draws, Rng, view_rng
from torchvision import tv_tensors
from torchvision.transforms import v2

import pinfeed
from pinfeed import vision
from pinfeed.annotated import AnnotatedImages, defer_annotated

FILL = {tv_tensors.Mask: 255, "others": 0}
CHAINS = {
    "segmentation": lambda t, fill: [
        t.RandomResize(26, 104),
        t.RandomHorizontalFlip(),
        t.RandomCrop(48, pad_if_needed=True, **fill),
    ],
    "crop": lambda t, fill: [t.RandomVerticalFlip(), t.RandomResizedCrop((70, 90))],
    "pad": lambda t, fill: [
        t.RandomCrop(50),
        t.ColorJitter(0.4),
        t.Pad((1, 2, 3, 4), **fill),
        t.Resize((37, 111)),
        t.CenterCrop((30, 80)),
    ],
    "warp": lambda t, fill: [
        t.RandomResizedCrop(64),
        t.RandomRotation(40, **fill),
        t.RandomHorizontalFlip(),
        t.RandomAffine(10, (0.3, 0.3), (0.7, 1.4), 15, **fill),
    ],
}


@pytest.fixture(scope="module")
def scenes(photos, tmp_path_factory):
    """The folder of the masks and of COCO's file, and each photo's path and annotations."""
    root, rng = tmp_path_factory.mktemp("annotations"), np.random.default_rng(0)
    coco = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "été"}]}
    rows = []
    for number, path in enumerate(sorted(photos.glob("*/*"))):
        name, size = path.relative_to(photos), Image.open(path).size
        mask = Image.fromarray(rng.integers(0, 200, size[::-1], dtype=np.uint8))
        mask.putpalette([9, 8, 7] * 256)
        (root / name).parent.mkdir(exist_ok=True)
        mask.save((root / name).with_suffix(".png"))
        boxes = np.sort(rng.uniform(0, size, (number % 7, 2, 2)), axis=1).reshape(-1, 4)
        points = rng.uniform(0, size, (len(boxes), 2, 2))
        coco["images"].append({"id": number, "file_name": str(name)})
        for label, (box, pair) in enumerate(zip(boxes, points, strict=True)):
            bbox, keypoints = [*box[:2], *(box[2:] - box[:2])], [*pair[0], 2, *pair[1], 1]
            coco["annotations"].append(
                {"image_id": number, "category_id": label, "bbox": bbox, "keypoints": keypoints}
            )
        given = {"boxes": boxes, "labels": np.arange(len(boxes)), "keypoints": points}
        rows.append((path, given | {"mask": (root / name).with_suffix(".png")}))
    (root / "coco.json").write_text(json.dumps(coco))
    return root, rows


def by_torchvision(chain, path, given, rng, as_tensor):
    """The mask goes as a tv_tensors.Mask, or else as a palette image, which Pillow moves."""
    image, mask = Image.open(path).convert("RGB"), Image.open(given["mask"])
    on_canvas = {"canvas_size": image.size[::-1], "dtype": torch.float32}
    sample = {
        "image": image,
        "boxes": tv_tensors.BoundingBoxes(given["boxes"], format="XYXY", **on_canvas),
        "keypoints": tv_tensors.KeyPoints(given["keypoints"], **on_canvas),
    }
    sample["mask"] = tv_tensors.Mask(np.array(mask)) if as_tensor else mask
    steps = CHAINS[chain](v2, {"fill": FILL if as_tensor else 255})
    draws, kept = Draws(), torch.ones(len(given["boxes"]), dtype=torch.bool)
    seen = torch.ones(given["keypoints"].shape[:2], dtype=torch.bool)
    with draws.patched():
        draws.start(rng)
        for step in steps:
            with draws._turn_of(step, sample["image"]):
                sample = sample if isinstance(step, v2.ColorJitter) else step(sample)
            points = sample["keypoints"].data
            seen &= ((points > -1) & (points < torch.tensor(sample["image"].size))).all(-1)
            kept &= v2.functional.sanitize_bounding_boxes(
                sample["boxes"], min_size=1e-4, min_area=0
            )[1]
    kept &= v2.functional.sanitize_bounding_boxes(sample["boxes"])[1]
    kept |= seen.any(1)
    return {
        "mask": torch.as_tensor(np.array(sample["mask"].numpy() if as_tensor else sample["mask"])),
        "boxes": sample["boxes"].data[kept],
        "labels": torch.as_tensor(given["labels"])[kept],
        "keypoints": sample["keypoints"].data[kept],
    }


def assert_same(ours, theirs):
    assert torch.equal(ours["mask"], theirs["mask"])
    assert torch.equal(ours["labels"], theirs["labels"])
    torch.testing.assert_close(ours["boxes"], theirs["boxes"], rtol=0, atol=1e-3)
    torch.testing.assert_close(ours["keypoints"][..., :2], theirs["keypoints"], rtol=0, atol=1e-3)


# torchvision's rotation of a tensor has no specified result.
@pytest.mark.parametrize(
    ("chain", "as_v2"),
    [(name, v) for name in CHAINS for v in (False, True) if (name, v) != ("warp", True)],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_annotations_equal_torchvisions(photos, scenes, chain, as_v2, device):
    root, rows = scenes
    transform = vision.Transform(CHAINS[chain](vision, {}), as_torchvision_v2=as_v2)
    images = AnnotatedImages(
        photos, transform, masks=root, coco=root / "coco.json", flip_indices=[0, 1]
    )
    assert images.categories == {3: "été"}
    copied = pickle.loads(pickle.dumps(images))
    with pinfeed.Loader(copied, len(rows), num_workers=0, device=device) as loader:
        (batch,) = loader.epoch(0)
        lengths = batch["boxes_lengths"].tolist()
        assert 0 < sum(lengths) < sum(len(given["boxes"]) for _, given in rows)
        for row, (path, given) in enumerate(rows):
            ours = {
                n: batch[n][row, : lengths[row]].cpu() for n in ("boxes", "labels", "keypoints")
            }
            ours["mask"] = batch["mask"][row].cpu()
            assert_same(ours, by_torchvision(chain, path, given, view_rng(row), as_v2))
            assert (batch["labels"][row, lengths[row] :] == -1).all()


@pytest.mark.parametrize("chain", CHAINS)
def test_a_data_set_of_ones_own_gets_the_same_from_defer_annotated(scenes, chain):
    steps = CHAINS[chain](vision, {})
    function = pickle.loads(pickle.dumps(defer_annotated(steps, flip_indices=[0, 1])))
    forms = (str, lambda path: path.read_bytes(), Image.open, lambda p: np.int64(Image.open(p)))
    for row, (path, given) in enumerate(scenes[1]):
        torch.manual_seed(row)
        rng = Rng(int(torch.randint(1 << 62, ()))).fork(0)
        torch.manual_seed(row)
        ours = function(path, **given | {"mask": forms[row % 4](given["mask"])})
        assert_same(ours, by_torchvision(chain, path, given, rng, False))
        torch.manual_seed(row)
        assert torch.equal(ours["image"], vision.defer(steps)(path))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"mask": np.eye(3, dtype=np.uint8)[None]}, "not colours"),
        ({"boxes": [[5, 2, 3, 4]]}, "ends before it begins"),
        ({"mask": np.full((4, 4), 256)}, "0 to 255"),
        ({"boxes": [1, 2, 3, 4]}, "objects, 4"),
        ({"boxes": tv_tensors.BoundingBoxes([1] * 4, format="XYWH", canvas_size=(9, 9))}, "XYWH"),
        ({"boxes": [[1, 2, 3, 4]], "labels": [1, 2]}, "numbers of objects differ"),
        ({"keypoints": [[1, 2]]}, "2 or 3"),
    ],
)
def test_annotations_of_a_wrong_form_are_refused(scenes, given, cause):
    with pytest.raises(ValueError, match=cause):
        defer_annotated(vision.eval_transform(8))(scenes[1][0][0], **given)


def test_a_truncated_mask_is_read_if_pillow_was_told_to(scenes, tmp_path, monkeypatch):
    image, given = scenes[1][0]
    whole, cut = given["mask"].read_bytes(), tmp_path / "cut.png"
    cut.write_bytes(whole[: (whole.index(b"IDAT") + len(whole)) // 2])
    function = defer_annotated(vision.eval_transform(8))
    with pytest.raises(pinfeed.SampleError, match="truncated"):
        function(image, mask=cut)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    wanted = function(image, mask=np.asarray(Image.open(cut)))["mask"]
    for mask in (cut, cut.read_bytes()):
        assert torch.equal(function(image, mask=mask)["mask"], wanted)


def test_a_mask_of_another_size_is_an_error_that_names_both_files(scenes):
    (image, _), (_, other) = scenes[1][:2]
    with pytest.raises(pinfeed.SampleError, match=f"{image}: .* its mask {other['mask']} is"):
        defer_annotated(vision.eval_transform(8))(image, mask=other["mask"])


CLASSES = np.random.default_rng(0).integers(0, 20, (30, 40), np.uint8)
PHOTO = Image.fromarray(CLASSES * 12).convert("RGB")


def as_file(image, kind="PNG"):
    image.save(file := io.BytesIO(), kind)
    return file


MASKS = {
    "file object": lambda: as_file(Image.fromarray(CLASSES)),
    "Hugging Face's dict": lambda: {
        "bytes": as_file(Image.fromarray(CLASSES)).getvalue(),
        "path": None,
    },
    "16 bits": lambda: as_file(Image.fromarray(CLASSES.astype(np.uint16))),
    "TIFF": lambda: as_file(Image.fromarray(CLASSES), "TIFF"),
    "equal channels": lambda: Image.fromarray(CLASSES).convert("RGBA"),
    "float tensor": lambda: torch.from_numpy(CLASSES).float(),
    "strided array": lambda: np.asfortranarray(CLASSES),
}


@pytest.mark.parametrize("form", MASKS)
def test_a_mask_is_taken_in_each_form(form):
    ours = defer_annotated([vision.CenterCrop((30, 40))])(PHOTO, mask=MASKS[form]())["mask"]
    assert (ours.dtype, ours.tolist()) == (torch.uint8, CLASSES.tolist())


EXACT = v2.InterpolationMode.NEAREST_EXACT
V2_RECIPES = {
    "resize without floats": [v2.Resize((23, 31)), v2.ToImage()],
    "nearest exact": [v2.Resize((23, 31), EXACT), v2.PILToTensor()],
    "plain fill": [v2.Pad(3, 9), v2.CenterCrop((30, 60)), v2.ToImage()],
    "fill by type": [
        v2.Pad(3, {tv_tensors.Mask: 200, "others": 1}),
        v2.CenterCrop((50, 40)),
        v2.ToImage(),
    ],
    "dtype by type": [
        v2.Resize((16, 20)),
        v2.ToImage(),
        v2.ToDtype(
            {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, True
        ),
    ],
    "sanitize": [
        v2.CenterCrop(20),
        v2.ClampBoundingBoxes(),
        v2.SanitizeBoundingBoxes(),
        v2.ToImage(),
    ],
    "box format": [v2.Resize((60, 80)), v2.ConvertBoundingBoxFormat("CXCYWH"), v2.ToImage()],
    "sanitize early": [v2.SanitizeBoundingBoxes(4, 30), v2.Resize((90, 120)), v2.ToImage()],
}


@pytest.mark.parametrize("name", V2_RECIPES)
@pytest.mark.parametrize("masks", ["one", "of a Pillow image", "for each object"])
def test_v2s_recipes_give_what_they_give_in_torchvision(name, masks):
    edges = [[12, 8, 28, 22], [11, 6, 14, 25], [12, 7, 17, 12]]
    edges += [[0, 0, 9, 30]] if "sanitize" in name else []
    mask = {
        "one": CLASSES.astype(np.int32),
        "of a Pillow image": Image.fromarray(CLASSES),
        "for each object": np.stack([number == CLASSES for number in range(len(edges))]),
    }[masks]
    if masks == "for each object" and "fill" in name:
        mask = mask.astype(np.uint8)
    given = {
        "mask": tv_tensors.Mask(mask),
        "boxes": tv_tensors.BoundingBoxes(np.float32(edges), format="XYXY", canvas_size=(30, 40)),
        "labels": torch.arange(len(edges)),
    }
    steps = v2.Compose(V2_RECIPES[name])
    theirs = {
        key: x.as_subclass(torch.Tensor) for key, x in steps({"image": PHOTO} | given).items()
    }
    torch.testing.assert_close(defer_annotated(steps)(PHOTO, **given), theirs, rtol=1e-6, atol=0)


def test_nearest_exact_moves_a_mask_as_torch_does_from_torchvision_0_28_on(monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "0.28.0+cu128")
    mask = torch.from_numpy(CLASSES)[None, None]
    for size in np.random.default_rng(0).integers(1, 200, (60, 2)).tolist():
        ours = defer_annotated(v2.Compose([v2.Resize(size, EXACT), v2.ToImage()]))(
            PHOTO, mask=CLASSES
        )
        assert ours["mask"].equal(
            torch.nn.functional.interpolate(mask, size, mode="nearest-exact")[0, 0]
        )


def test_a_mask_of_classes_stays_when_the_only_object_is_dropped():
    mask = tv_tensors.Mask(Image.fromarray(CLASSES))
    ours = defer_annotated([vision.CenterCrop(10)])(PHOTO, mask=mask, boxes=[[0, 0, 5, 5]])
    assert (ours["mask"].tolist(), len(ours["boxes"])) == ([CLASSES[10:20, 15:25].tolist()], 0)


def test_two_fills_for_a_mask_need_mask_fill():
    steps = v2.Compose([v2.Pad(1, 3), v2.Pad(1, 4), v2.CenterCrop((34, 44)), v2.ToImage()])
    with pytest.raises(ValueError, match="fill a mask with .3, 4.*mask_fill"):
        defer_annotated(steps)(PHOTO, mask=CLASSES)
    ours = defer_annotated(steps, mask_fill=99)(PHOTO, mask=CLASSES)["mask"]
    assert np.array_equal(ours, np.pad(CLASSES, 2, constant_values=99))


def test_a_flip_of_deferred_keypoints_swaps_them_or_is_refused():
    steps = [vision.CenterCrop((30, 40)), vision.RandomHorizontalFlip(1)]
    given = {"boxes": [[9, 5, 9, 5]], "keypoints": [[[20, 5], [25, 6], [15, 7]]]}
    with pytest.raises(ValueError, match="flip_indices with 3"):
        defer_annotated(steps)(PHOTO, **given)
    with pytest.raises(pinfeed.Error, match="0 to 2 once"):
        defer_annotated(steps, flip_indices=[0, 2, 2])(PHOTO, **given)
    ours = defer_annotated(steps, flip_indices=[0, 2, 1])(PHOTO, **given)
    assert ours["keypoints"].tolist() == [[[19, 5], [24, 7], [14, 6]]]
