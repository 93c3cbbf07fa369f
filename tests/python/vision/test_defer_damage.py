"""Files that defer cannot leave to the GPU, or that it sends back."""

import io
import random
import sys

import pytest
import torch
from deferring import (
    FILES,
    FIXED,
    RANDOM,
    assert_as_on_the_cpu,
    augment,
    broken_jpeg,
    decoded,
    fixed,
    jpeg,
    load,
    mendable_jpeg,
    on_host,
    with_marker,
    with_pillow,
)
from PIL import Image, ImageFile
from support import Made, Split, assert_same
from torchvision import transforms

import pinfeed
from pinfeed import vision
from pinfeed.vision import defer, handover

pytestmark = pytest.mark.usefixtures("device_type")


@pytest.mark.parametrize("dataset_type", [Made, Split])
def test_a_rejected_jpeg_is_mended_without_running_the_data_set_again(dataset_type, tmp_path):
    files = [mendable_jpeg(i) if i % 3 == 0 else FILES[i] for i in range(8)]

    def sample(i):
        (tmp_path / str(i)).touch(exist_ok=False)
        return augment(files[7 - i]), fixed(files[i]), i

    batches, stats = load(dataset_type(8, sample), device="cuda")
    for _, images, numbers in on_host(batches):
        assert_same(images, torch.stack([with_pillow(io.BytesIO(files[i])) for i in numbers]))
    assert decoded(stats) == {"gpu": 10, "rejected": 6}


def large_jpeg(**options):
    file = io.BytesIO()
    Image.open(io.BytesIO(FILES[0])).resize((800, 600)).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("is_rejected", [False, True])
@pytest.mark.parametrize("shrinks_first", [False, True])
def test_a_large_photo_that_a_worker_decodes_is_shrunk_before_it_is_copied(
    shrinks_first, is_rejected
):
    file = with_marker(large_jpeg(), b"\xff\xd3") if is_rejected else large_jpeg(progressive=True)
    steps = [transforms.RandomEqualize(1), transforms.Resize(24)][:: -1 if shrinks_first else 1]
    steps = transforms.Compose([*steps, transforms.RandomInvert(1), transforms.ToTensor()])
    deferred = defer(steps, verify=False)
    (images,), stats = load(Made(1, lambda _: deferred(file)), device="cuda", num_workers=1)
    assert_same(images.cpu()[0], with_pillow(io.BytesIO(file), steps))
    assert decoded(stats) == {"rejected" if is_rejected else "progressive": 1}
    assert 0 < stats["copied_bytes"] < 800 * 600


def test_a_repair_keeps_the_rest_of_its_batch():
    files = [mendable_jpeg(0), jpeg(1, progressive=True), FILES[2], mendable_jpeg(3)]
    steps = [vision.RandomResize(20, 30), vision.Normalize(), vision.RandomErasing(1, value=7)]
    views = defer([steps, RANDOM], verify=False)

    def collate(rows):
        varying, same = zip(*rows, strict=True)
        return vision.pad_batch(varying, 8), torch.stack([*same, torch.rand(3, 24, 24)])

    stats = assert_as_on_the_cpu(Made(4, lambda i: views(files[i])), collate_fn=collate)
    assert decoded(stats) == {"gpu": 1, "progressive": 1, "rejected": 2}


def test_a_handle_lets_go_of_a_file_that_is_larger_than_its_pixels():
    for file, is_held in [(large_jpeg(), 1), (large_jpeg(progressive=True), 0)]:
        before = sys.getrefcount(file)
        with handover.deferring():
            image, other = fixed(file), fixed(file + b"\0")
        assert sys.getrefcount(file) == before + is_held
        assert image._marks().tobytes() != other._marks().tobytes()
        assert image._release_marks().tobytes() != other._release_marks().tobytes()
        assert_same(image._make_pixels(), with_pillow(io.BytesIO(file)))


@pytest.mark.parametrize("dataset_type", [Made, Split])
@pytest.mark.parametrize(
    ("by_path", "name"),
    [(True, r"/5\.jpg: "), (False, r"image 1, a file of \d+ bytes: (.|\n)* in batch 1,")],
)
def test_without_verify_damage_that_decoding_finds_is_named_and_the_epoch_goes_on(
    dataset_type, by_path, name, tmp_path
):
    fixed = defer(FIXED, verify=False)
    files = [broken_jpeg(i) if i == 5 else FILES[i] for i in range(12)]
    for i, file in enumerate(files):
        (tmp_path / f"{i}.jpg").write_bytes(file)
    dataset = dataset_type(12, lambda i: (fixed(tmp_path / f"{i}.jpg" if by_path else files[i]), i))
    loader = pinfeed.DataLoader(dataset, 4, num_workers=1, device="cuda")
    batches = iter(loader)
    next(batches)
    with pytest.raises(pinfeed.SampleError, match=name):
        next(batches)
    assert [numbers.tolist() for _, numbers in batches] == [[8, 9, 10, 11]]
    loader.close()


def test_a_data_set_can_skip_a_damaged_file_and_the_rest_stay_deferred(warnings):
    files = [broken_jpeg(0), FILES[1], mendable_jpeg(2), jpeg(3, restart_marker_rows=1)] * 2
    files[5] = FILES[5][:-900]

    def sample(transform, i):
        try:
            return transform(io.BytesIO(files[i]))
        except OSError:
            return torch.zeros(3, 32, 24)

    batches, stats = load(Made(8, lambda i: sample(fixed, i)), 8, device="cuda")
    assert_same(on_host(batches), [torch.stack([sample(with_pillow, i) for i in range(8)])])
    assert decoded(stats) == {"gpu": 3, "rejected": 2}
    assert not warnings()


def test_damage_in_a_scan_is_left_to_pillow_if_it_was_told_to_accept_that(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    files = [broken_jpeg(0), FILES[1], FILES[2][:-900], FILES[3]]
    batches, stats = load(Made(4, lambda i: fixed(files[i])), device="cuda")
    assert_same(on_host(batches), [torch.stack([with_pillow(io.BytesIO(f)) for f in files])])
    assert decoded(stats)["gpu"] == 2


def test_no_damage_to_a_scan_is_left_for_the_loader_to_raise():
    rng = random.Random(0)
    files = [bytearray(jpeg(i, restart_marker_rows=i % 2)) for i in range(128)]
    for file in files:
        at = rng.randrange(len(file) // 2, len(file) - 4)
        file[at : at + 2] = rng.choice([b"\xff", rng.randbytes(1)]) + rng.randbytes(1)

    def sample(i):
        try:
            return fixed(files[i]), True
        except OSError:
            return torch.zeros(3, 32, 24), False

    counts = decoded(assert_as_on_the_cpu(Made(128, sample), 32))
    assert counts["gpu"] > 0 and counts["rejected"] > 0 and sum(counts.values()) < 128


def test_a_stray_marker_is_found_at_every_place_in_a_scan():
    file = FILES[0]
    start = file.index(b"\xff\xda") + 14
    places = [*range(start, start + 300), *range(len(file) - 300, len(file) - 3)]

    def raises(transform, at):
        try:
            transform(io.BytesIO(file[:at] + b"\xff\xd8" + file[at + 2 :]))
        except OSError:
            return True
        return False

    with handover.deferring():
        ours = [raises(fixed, at) for at in places]
    assert ours == [raises(with_pillow, at) for at in places]
    assert sum(ours) > 590


def as_png(file, mode="RGB"):
    saved = io.BytesIO()
    Image.open(io.BytesIO(file)).convert(mode).save(saved, "PNG")
    return saved.getvalue()


@pytest.mark.parametrize("given", [bytes, lambda file: Image.open(io.BytesIO(file))])
def test_pngs_of_any_mode_are_decoded_on_the_gpu(given):
    files = [as_png(FILES[0], mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    batches, stats = load(Made(6, lambda i: fixed(given(files[i]))), 6, device="cuda")
    assert_same(on_host(batches), [torch.stack([with_pillow(io.BytesIO(f)) for f in files])])
    assert decoded(stats) == {"gpu": 6}


def test_in_a_state_of_the_release_an_opened_png_stands_for_its_pixels():
    def marks(image):
        torch.manual_seed(0)
        with handover.deferring():
            return fixed(image)._release_marks().tolist()

    file = as_png(FILES[0], "P")
    pixels = Image.open(io.BytesIO(file)).convert("RGB")
    as_released = b"P6 %d %d 255\n" % pixels.size + pixels.tobytes()
    assert marks(Image.open(io.BytesIO(file))) == marks(as_released) != marks(file)


@pytest.mark.parametrize("damage", ["a changed byte", "an end between two chunks"])
def test_the_data_sets_own_try_sees_a_damaged_png(damage):
    saved = io.BytesIO()
    Image.effect_noise((400, 300), 64).save(saved, "PNG")
    file = bytearray(saved.getvalue())
    if damage == "a changed byte":
        file[len(file) // 2] ^= 1
    else:
        del file[file.rindex(b"IDAT") - 4 :]

    def sample(i):
        try:
            return fixed(bytes(file))
        except pinfeed.SampleError:
            return fixed(FILES[i])

    assert decoded(assert_as_on_the_cpu(Made(4, sample))) == {"gpu": 4}
