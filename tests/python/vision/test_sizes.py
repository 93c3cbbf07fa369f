"""Images whose size varies: padded batches, lists and aspect buckets."""

import dataclasses
import json
import pickle
import tarfile

import numpy as np
import pytest
import torch
from deferring import MEAN, STD, mendable_jpeg
from PIL import Image
from rendering import opened
from same_draws import view_rng, with_our_draws
from step_table import ResizeToBucket
from support import assert_same, hook
from torch.nn.functional import pad
from torch.utils._pytree import tree_map
from torchvision import datasets, tv_tensors
from torchvision import transforms as T
from torchvision.transforms import v2

import pinfeed
from pinfeed import vision
from pinfeed.annotated import AnnotatedImages, defer_annotated

FINISH = T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)])


@pytest.fixture(params=["cpu", "simulated", pytest.param("real", marks=pytest.mark.gpu)])
def load(request):
    """Gives one epoch's batches on the host, by way of each device."""
    gpu = hook("SimulatedGpu")() if request.param == "simulated" else None

    def on_host(field):
        if gpu is None:
            return field.cpu().clone()
        flat = torch.from_numpy(np.frombuffer(gpu.read(field) or bytearray(8), np.uint8))
        return flat[: field.nbytes].view(getattr(torch, field.dtype)).view(field.shape)

    def epoch(dataset, batch_size, **options):
        device = "cpu" if request.param == "cpu" else "cuda"
        options = {"num_workers": 2, "output": "dlpack" if gpu else "torch"} | options
        with pinfeed.Loader(dataset, batch_size, device=device, **options) as loader:
            batches = [tree_map(on_host, batch) for batch in loader.epoch(0)]
            assert device == "cpu" or "decode" in options or loader.stats()["decoded_gpu"] > 0
        return batches

    epoch.photo_count = 24 if request.param == "real" else 3
    yield epoch
    if gpu:
        gpu.close()


def folder_of(paths, transform, **options):
    return vision.ImageFolder(pinfeed.FileList.from_paths(paths), transform, **options)


def padded(images, multiple=1, fill=0):
    height, width = (-(-max(i.shape[a] for i in images) // multiple) * multiple for a in (-2, -1))
    borders = [(0, width - image.shape[-1], 0, height - image.shape[-2]) for image in images]
    return torch.stack([pad(i, b, value=fill) for i, b in zip(images, borders, strict=True)])


def sizes_of(images):
    return torch.tensor([image.shape[-2:] for image in images])


def test_the_detection_recipe_equals_torchvision(load, photo_jpegs):
    paths = photo_jpegs[:: 1 + len(photo_jpegs) // 26][: load.photo_count]
    steps = [vision.RandomHorizontalFlip(), vision.Resize(800, max_size=1333), vision.Normalize()]
    reference = T.Compose([T.RandomHorizontalFlip(), T.Resize(800, max_size=1333), FINISH])
    expected = with_our_draws(reference, opened(paths))
    for batch in load(folder_of(paths, vision.Transform(steps, size_divisible=32)), 16):
        images = [expected[index] for index in batch["index"].tolist()]
        assert len(set(map(torch.Tensor.size, images))) > 1
        assert torch.equal(batch["image"], padded(images, 32))
        assert torch.equal(batch["image_sizes"], sizes_of(images))


@pytest.mark.parametrize("interpolation", [Image.BILINEAR, Image.LANCZOS])
def test_photos_in_buckets_of_1024_equal_pillow(load, photo_jpegs, interpolation):
    paths, buckets = (
        photo_jpegs[:: 1 + len(photo_jpegs) // 26][: load.photo_count],
        vision.aspect_buckets(1024),
    )
    photos = folder_of(paths, [vision.ResizeToBucket(buckets, interpolation), vision.Normalize()])
    sampler = vision.AspectBucketSampler(vision.image_sizes(photos), buckets)
    images, batches = opened(paths), load(photos, 4, sampler=sampler)
    assert sorted(torch.cat([batch["index"] for batch in batches]).tolist()) == list(images)
    for batch in batches:
        fitted = [
            ResizeToBucket(buckets, interpolation)(images[i]) for i in batch["index"].tolist()
        ]
        assert torch.equal(batch["image"], torch.stack([FINISH(image) for image in fitted]))


@pytest.mark.parametrize("decode", [{}, {"decode": "cpu"}], ids=["auto", "workers"])
def test_every_dtype_and_layout_is_padded_or_listed_beside_a_fixed_view(
    load, small_jpegs, photos, tmp_path, decode
):
    (tmp_path / "mended.jpg").write_bytes(mendable_jpeg(0))
    paths = [*small_jpegs[:20], *photos.glob("*/*.png"), tmp_path / "mended.jpg"]
    views, references = [vision.Transform([vision.CenterCrop(5)], "uint8", field="fixed")], []
    for dtype in ("uint8", "float32", "bfloat16"):
        for layout, grey in [("nchw", 0), ("nhwc", 0), ("nhwc", 1)]:
            for batching in ({}, {"size_divisible": 7}, {"collate": "list"}):
                steps = [vision.Resize(9, max_size=40), *[vision.Grayscale()] * grey]
                views.append(vision.Transform(steps, dtype, layout, str(len(views)), **batching))
                last = T.PILToTensor() if dtype == "uint8" else T.ToTensor()
                references.append(
                    T.Compose([T.Resize(9, max_size=40), *[T.Grayscale()] * grey, last])
                )
    images = opened(paths)
    for batch in load(folder_of(paths, views), 7, **decode):
        rows = [images[index] for index in batch["index"].tolist()]
        assert_same(
            batch["fixed"], torch.stack([T.PILToTensor()(T.CenterCrop(5)(i)) for i in rows])
        )
        assert "fixed_sizes" not in batch
        for view, reference in zip(views[1:], references, strict=True):
            each = [reference(image).to(getattr(torch, view.dtype)) for image in rows]
            expected = each if view.collate == "list" else padded(each, view.size_divisible)
            if view.layout == "nhwc":
                expected = tree_map(lambda tensor: tensor.movedim(-3, -1), expected)
            assert_same(batch[view.field], expected)
            assert_same(batch[f"{view.field}_sizes"], sizes_of(each))


def test_shards_and_the_memory_cache_give_the_same_padded_batches(load, small_jpegs, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        for path in small_jpegs[:6]:
            tar.add(path, path.name)
    shards = vision.ImageShards(tmp_path / "shard.tar", vision.Transform([], "uint8"))
    expected = padded([T.PILToTensor()(image) for image in opened(small_jpegs[:6]).values()])
    batches = load(pinfeed.concatenate([shards] * 8), 6, cache_bytes=16 << 20)
    assert_same([batch["image"] for batch in batches], [expected] * 8)


def test_erasing_stays_inside_each_image(load, small_jpegs):
    paths = small_jpegs[:8]
    steps = [vision.Normalize(), vision.RandomErasing(1, value=7)]
    (batch,) = load(folder_of(paths, steps), 8)
    expected = with_our_draws(T.Compose([FINISH, T.RandomErasing(1, value=7)]), opened(paths))
    assert_same(batch["image"], padded(list(expected.values())))


@pytest.mark.parametrize("collate", ["pad", "list"])
def test_masks_boxes_and_keypoints_follow(load, photos, tmp_path, collate):
    rng, coco, given = np.random.default_rng(0), {"images": [], "annotations": []}, []
    for number, path in enumerate(sorted(photos.glob("a/*"))):
        image = Image.open(path).convert("RGB")
        mask = rng.integers(0, 200, image.size[::-1], dtype=np.uint8)
        Image.fromarray(mask).save(tmp_path / f"{path.stem}.png")
        corners = rng.uniform(2, 28, (number % 3, 2))
        coco["images"].append({"id": number, "file_name": path.name})
        coco["annotations"] += [
            {"image_id": number, "category_id": 1, "bbox": [x, y, 9, 20], "keypoints": [y, x, 2]}
            for x, y in corners
        ]
        canvas = {"canvas_size": mask.shape, "dtype": torch.float32}
        boxes = np.hstack([corners, corners + [9, 20]])
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", **canvas)
        points = tv_tensors.KeyPoints(corners[:, None, ::-1].copy(), **canvas)
        given.append(v2.Resize(50, max_size=70)(image, tv_tensors.Mask(mask), boxes, points))
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    batching = {"collate": "list"} if collate == "list" else {"size_divisible": 16}
    steps = [vision.Resize(50, max_size=70)]
    transform = vision.Transform(steps, "uint8", as_torchvision_v2=True, **batching)
    scenes = AnnotatedImages(
        photos / "a", transform, masks=tmp_path, coco=tmp_path / "coco.json", collate="list"
    )
    (batch,) = load(pickle.loads(pickle.dumps(scenes)), len(given))
    images, masks, boxes, points = zip(*given, strict=True)
    images, masks = [T.PILToTensor()(image) for image in images], [mask.data for mask in masks]
    assert_same(batch["image"], images if collate == "list" else padded(images, 16))
    assert_same(batch["mask"], masks if collate == "list" else padded(masks, 16, 255))
    assert [labels.tolist() for labels in batch["labels"]] == [[1] * len(b) for b in boxes]
    torch.testing.assert_close(batch["boxes"], [each.data for each in boxes])
    torch.testing.assert_close([k[..., :2] for k in batch["keypoints"]], [k.data for k in points])


def test_a_random_crop_to_a_bucket_goes_everywhere(small_jpegs):
    steps = [vision.ResizeToBucket([(20, 20), (9, 90)], random_crop=True)]
    photos = folder_of([small_jpegs[5]] * 120, vision.Transform(steps, "uint8"))
    (batch,) = pinfeed.Loader(photos, 120, num_workers=0)
    cover = T.PILToTensor()(Image.open(small_jpegs[5]).resize((31, 20), Image.BILINEAR))
    lefts = []
    for position, image in enumerate(batch["image"]):
        rng = view_rng(position)
        _, left = rng.below(1), rng.below(12)
        assert torch.equal(image, cover[..., left : left + 20])
        lefts.append(left)
    assert len(set(lefts)) == 12


def test_a_data_loader_delivers_a_native_list_too(small_jpegs):
    photos = folder_of(small_jpegs[:3], vision.Transform([], "uint8", collate="list"))
    (batch,) = pinfeed.DataLoader(photos, 3)
    assert_same(batch["image"], [T.PILToTensor()(i) for i in opened(small_jpegs[:3]).values()])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size_divisible": 0}, "size_divisible of 0"),
        ({"size_divisible": 8, "collate": "list"}, "not padded"),
        ({"collate": "pack"}, "'pad', 'list'|pad, list"),
    ],
)
def test_a_way_of_batching_that_cannot_work_is_refused(photos, options, words):
    with pytest.raises((pinfeed.Error, ValueError), match=words):
        vision.ImageFolder(photos, vision.Transform([], **options))


def test_what_needs_one_size_or_one_way_of_padding_refuses_others(photos):
    varying = vision.ImageFolder(photos, transform := vision.Transform([vision.Resize(9)]))
    with pytest.raises(pinfeed.Error, match="needs the fixed shape"):
        pinfeed.Loader(vision.with_mixing(varying, 0.8, classes=3), 2)
    other = vision.ImageFolder(photos, dataclasses.replace(transform, size_divisible=8))
    with pytest.raises(pinfeed.Error, match="multiples of 8"):
        pinfeed.Loader(pinfeed.concatenate([varying, other]), 2)


def test_an_image_or_a_padding_past_the_limits_is_refused(tmp_path):
    paths = [tmp_path / "tall.png", tmp_path / "wide.png"]
    for path, size in zip(paths, [(1, 20_000), (20_000, 1)], strict=True):
        Image.new("RGB", size).save(path)
    with pytest.raises(pinfeed.Error, match="padded to images of 20000 x 20000"):
        list(pinfeed.Loader(folder_of(paths, []), 2, num_workers=0))
    with pytest.raises(pinfeed.SampleError, match="tall.png.*800 x 16000000"):
        list(pinfeed.Loader(folder_of(paths, [vision.Resize(800)]), 2, num_workers=0))


def test_image_sizes_are_pillows_and_zero_for_what_cannot_be_read(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8))
    exif = Image.Exif()
    exif[0x112] = 6
    paths = [tmp_path / f"{kind}.{kind}" for kind in ("jpg", "png", "webp", "bmp")]
    for path in paths:
        noise.save(path, exif=exif, quality=95, icc_profile=bytes(50_000))
    paths += [tmp_path / "short.jpg", tmp_path / "junk.jpg", tmp_path / "missing.jpg"]
    noise.save(paths[4], exif=exif, quality=95, progressive=True)
    paths[5].write_text("no image")
    assert vision.image_sizes(paths) == [(200, 300)] * 5 + [(0, 0)] * 2
    turned = [(300, 200)] * 3 + [(200, 300), (300, 200)]
    assert vision.image_sizes(folder_of(paths[:5], [], exif_orientation=True)) == turned
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        for path in paths[:5]:
            tar.add(path, path.name)
    shards = vision.ImageShards(tmp_path / "shard.tar", [], exif_orientation=True)
    assert vision.image_sizes(shards) == turned
    with pytest.raises(TypeError, match="wrapper"):
        vision.image_sizes(pinfeed.subset(shards, [0]))
    assert vision.image_sizes(pinfeed.FileList.from_paths(paths[:1])) == [(200, 300)]
    with pytest.raises(pinfeed.SampleError, match="none of the 2 images"):
        vision.image_sizes(paths[5:])


def test_image_sizes_refuses_a_folder_and_a_data_set_that_it_would_have_to_decode(photos):
    for images in (photos, str(photos), datasets.ImageFolder(photos)):
        with pytest.raises(TypeError, match="each sample's path"):
            vision.image_sizes(images)


def test_pad_batch_is_no_collate_fn_for_whole_samples():
    with pytest.raises(TypeError, match="your own collate_fn"):
        vision.pad_batch([(torch.ones(3, 2, 2), 0)])


def test_defer_moves_annotations_to_each_images_size_and_pad_batch_pads_masks(small_jpegs):
    fill = {"fill": {tv_tensors.Mask: 255, "others": 0}}
    steps = v2.Compose([v2.RandomShortestSize(40, 60), v2.Pad(1, **fill), v2.ToImage()])
    deferred, masks = defer_annotated(steps), []
    for image in opened(small_jpegs[:8]).values():
        mask = tv_tensors.Mask(np.array(image)[..., 0])
        boxes = tv_tensors.BoundingBoxes([[1.0, 2, 8, 7]], format="XYXY", canvas_size=mask.shape)
        ours = deferred(image, mask=mask, boxes=boxes)
        theirs = dict(zip(ours, (each.data for each in steps(image, mask, boxes)), strict=True))
        torch.testing.assert_close(ours, theirs)
        masks.append(ours["mask"])
    assert_same(vision.pad_batch(masks, 8, fill=255), (padded(masks, 8, 255), sizes_of(masks)))


@pytest.mark.parametrize(
    "rows",
    [
        [],
        [torch.ones(3)],
        [torch.ones(3, 2, 2), torch.ones(1, 2, 2)],
        [torch.ones(2, 2), torch.ones(2, 2).int()],
    ],
)
def test_pad_batch_refuses_what_differs_in_more_than_its_size(rows):
    with pytest.raises(ValueError, match="differ only in height and width"):
        vision.pad_batch(rows)


def test_defer_leaves_batching_to_the_collate_fn():
    with pytest.raises(ValueError, match="pad_batch"):
        vision.defer(vision.Transform([], size_divisible=32))


def test_native_true_refuses_what_pytorch_could_not_stack(photos):
    folder = datasets.ImageFolder(photos, T.Compose([T.Resize(9), T.ToTensor()]))
    with pytest.raises(ValueError, match="needs one size.*pinfeed.vision.ImageFolder"):
        pinfeed.DataLoader(folder, 2, native=True)
