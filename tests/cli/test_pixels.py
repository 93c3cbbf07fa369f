import numpy as np
import pytest
from PIL import Image
from reference import SMALL, assert_same, eval_pixels, files_in, train_pixels


@pytest.fixture(params=["generated", "imagenet-sample"])
def folder(request, photos, real_data):
    return photos if request.param == "generated" else real_data(request.param)


@pytest.fixture(params=["cpu/cpu", "cuda/cpu", "cuda/gpu"])
def route(request):
    device, decode = request.param.split("/")
    if device == "cuda":
        request.getfixturevalue("gpu")
    return "--device", device, "--decode", decode


def test_the_eval_transform_equals_pillow(pinfeed, folder, route):
    dump = pinfeed.dump(folder, "--transform", "eval", "--dtype", "uint8", *route)
    files = files_in(folder)
    classes = sorted({file.parent.name for file in files})
    assert dump["index"].tolist() == list(range(len(files)))
    assert dump["label"].tolist() == [classes.index(file.parent.name) for file in files]
    for file, image in zip(files, dump["image"], strict=True):
        assert np.array_equal(image.transpose(1, 2, 0), eval_pixels(file, 224)), file


def test_the_train_transform_equals_pillow_for_the_same_crop(pinfeed, folder, route):
    dump = pinfeed.dump(folder, "--dtype", "uint8", "--layout", "nhwc", "--geometry", *route)
    assert 0 < dump["image_flip"][:, 0].mean() < 1
    for row, file in enumerate(files_in(folder)):
        expected = train_pixels(file, 224, dump["image_crop"][row], dump["image_flip"][row, 0])
        assert np.array_equal(dump["image"][row], expected), file


def test_the_train_transform_is_the_same_on_the_gpu(pinfeed, folder, gpu):
    flags = (folder, "--shuffle", "--batch-size", 50, "--dtype", "float16")
    assert_same(pinfeed.dump(*flags, "--device", "cuda", "--decode", "gpu"), pinfeed.dump(*flags))


def test_remembered_sync_points_change_no_byte(pinfeed, photos, route):
    flags = (photos, "--shuffle", "--epochs", 3, "--image-size", 32)
    assert_same(pinfeed.dump(*flags, *route, "--sync-points-bytes", "1MiB"), pinfeed.dump(*flags))


def test_a_tiff_in_lab_colours_is_refused_rather_than_unlike_pillow(pinfeed, tmp_path):
    Image.new("LAB", (8, 8), (100, 20, 30)).save(tmp_path / "a.tif")
    assert "Lab colours" in pinfeed("check", tmp_path / "a.tif", code=1).stdout


def test_floats_are_normalised_as_in_torchvision(pinfeed, photos, route):
    pixels = pinfeed.dump(photos, *SMALL)["image"].astype(np.float32)
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    exact = (pixels / np.float32(255) - mean) / std
    bits = exact.view(np.uint32)
    bfloat16 = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32).view(np.float32)
    expected = {"float32": exact, "float16": exact.astype(np.float16), "bfloat16": bfloat16}
    for dtype, values in expected.items():
        image = pinfeed.dump(photos, *SMALL, "--dtype", dtype, *route)["image"]
        assert_same({dtype: image}, {dtype: values})


@pytest.mark.parametrize("workers", [0, 1, 5])
@pytest.mark.parametrize("mode", ["process", "thread"])
@pytest.mark.parametrize("pinning", ["--pin-memory", "--no-pin-memory"])
def test_workers_and_pinning_change_no_byte(pinfeed, photos, device, workers, mode, pinning):
    flags = (photos, "--shuffle", "--epochs", 2, "--batch-size", 7, "--image-size", 32)
    settings = ("--num-workers", workers, "--worker-mode", mode, pinning, "--device", device)
    assert_same(pinfeed.dump(*flags, *settings), pinfeed.dump(*flags, "--num-workers", 0))


def test_preview_draws_one_batch_in_a_grid(pinfeed, photos, device, tmp_path):
    out = tmp_path / "grid.png"
    flags = ("--transform", "eval", "--image-size", 16, "--batch-size", 5, "--shuffle")
    report = pinfeed.json("preview", photos, "--out", out, "--device", device, *flags)
    grid = np.asarray(Image.open(out))
    assert grid.shape == (report["height"], report["width"], 3) == (38, 56, 3)
    assert len(report["indices"]) == 5
    for place, index in enumerate(report["indices"]):
        top, left = 2 + place // 3 * 18, 2 + place % 3 * 18
        tile = grid[top : top + 16, left : left + 16]
        assert np.array_equal(tile, eval_pixels(files_in(photos)[index], 16))


def dumped_images(dump):
    ends = np.cumsum(3 * dump["image_sizes"].prod(1))
    assert ends[-1] == len(dump["image"])
    pairs = zip(np.split(dump["image"], ends[:-1]), dump["image_sizes"], strict=True)
    return [flat.reshape(*size, 3) for flat, size in pairs]


def test_detection_dumps_each_image_at_its_own_size(pinfeed, photos, route):
    flags = "--transform", "detection", "--image-size", 30, "--dtype", "uint8", "--layout", "nhwc"
    pillow = 13 if int(Image.__version__.partition(".")[0]) >= 13 else 12
    dump = pinfeed.dump(photos, *flags, "--geometry", "--pillow", pillow, *route)
    rows = zip(files_in(photos), dumped_images(dump), dump["image_flip"][:, 0], strict=True)
    for file, image, is_flipped in rows:
        photo = Image.open(file).convert("RGB")
        photo = photo.transpose(Image.FLIP_LEFT_RIGHT) if is_flipped else photo
        short, long = 30, 30 * max(photo.size) // min(photo.size)
        short, long = (49 * short // long, 49) if long > 49 else (short, long)
        size = (short, long) if photo.width <= photo.height else (long, short)
        assert np.array_equal(image, photo.resize(size, Image.BILINEAR)), file


def test_buckets_give_each_photo_once_and_resume(pinfeed, photos, tmp_path):
    flags = photos, "--transform", "buckets", "--image-size", 32, "--batch-size", 3
    whole, state = pinfeed.dump(*flags), tmp_path / "state.json"
    assert sorted(whole["index"]) == list(range(len(files_in(photos))))
    first = pinfeed.dump(*flags, "--max-batches", 1, "--save-state", state)
    assert len(np.unique(first["image_sizes"], axis=0)) == 1 < len(np.unique(whole["image_sizes"]))
    rest = pinfeed.dump(*flags, "--resume", state)
    assert_same({name: np.concatenate([first[name], rest[name]]) for name in whole}, whole)
    pinfeed("preview", *flags, "--device", "cpu", "--out", tmp_path / "grid.png")
    height, width = first["image_sizes"][0]
    assert (Image.open(tmp_path / "grid.png").width - 2) % (width + 2) == 0
