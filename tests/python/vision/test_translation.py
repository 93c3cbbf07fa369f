"""Transforms as people have written them keep their bytes on the native path, or are refused."""

import pytest
import timm.data
import torch
from PIL import Image
from rendering import assert_equal, opened, render
from same_draws import with_our_draws
from step_table import BILINEAR, MEAN, ON_PIXELS, ORANGE, ROWS, STD, V1, V2, views_of
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

from pinfeed import vision
from pinfeed.vision.foreign_transform import NoNativePath, Translation

TO_FLOATS = v2.ToDtype(torch.float32, scale=True)
BOTH_VERSIONS = pytest.mark.parametrize("t", [V1, V2], ids=["v1", "v2"])


def translate_transform(transform, exact=True):
    return Translation(transform, exact).transform


def assert_kept(transform, paths):
    (ours,) = render([translate_transform(transform)], paths)
    assert_equal(ours, with_our_draws(transform, opened(paths)))


def is_translated(row, t):
    """Nobody publishes a class for Pillow's blur or buckets. The others have their own tests."""
    is_mirrored_once = t is V2 and row.endswith(("twice reflect", "twice symmetric"))
    return (
        "GaussianBlur" not in row and row not in ("dino", "ResizeToBucket") and not is_mirrored_once
    )


@pytest.mark.parametrize(
    ("row", "t"),
    [
        pytest.param(row, t, id=f"{row}-{version}")
        for row in ROWS
        for version, t in [("v1", V1), ("v2", V2)]
        if is_translated(row, t)
    ],
)
def test_each_row_of_the_table_keeps_its_bytes(row, t, small_jpegs):
    assert_kept(views_of(row, t)[0], small_jpegs[: 24 if row in ROWS[:-5] else 6])


def open_clip_transform(*arguments, **options):
    return pytest.importorskip("open_clip").image_transform(*arguments, **options)


def timm_training(**options):
    return timm.data.create_transform(64, is_training=True, **options)


PUBLISHED = {
    "ResNet's weights": models.ResNet50_Weights.DEFAULT.transforms,
    "Swin's weights": models.Swin_T_Weights.DEFAULT.transforms,
    "v2's reference": lambda: v2.Compose(
        [
            v2.RandomResizedCrop(64, antialias=True),
            v2.RandomHorizontalFlip(),
            v2.TrivialAugmentWide(interpolation=BILINEAR),
            v2.PILToTensor(),
            TO_FLOATS,
            v2.Normalize(MEAN, STD),
            v2.RandomErasing(0.5),
            v2.ToPureTensor(),
        ]
    ),
    "v2 to bfloat16": lambda: v2.Compose(
        [
            v2.RGB(),
            v2.ToDtype(torch.uint8, scale=True),
            v2.ToImage(),
            v2.ToDtype(torch.uint8, scale=True),
            v2.CenterCrop(64),
            v2.ConvertImageDtype(),
            v2.Normalize(MEAN, STD),
            v2.ToDtype(torch.bfloat16),
        ]
    ),
    "v2 with a fill and a dtype for each type": lambda: v2.Compose(
        [
            v2.Pad(2, {Image.Image: ORANGE, "others": 7}),
            v2.ToImage(),
            v2.Pad(3, {tv_tensors.Image: 90, "others": 7}),
            v2.ToPureTensor(),
            v2.Pad(1, {tv_tensors.Image: 90, "others": 7}),
            v2.CenterCrop(96),
            v2.ToDtype({torch.Tensor: torch.float32, "others": None}, scale=True),
        ]
    ),
    "v2 erasing bytes": lambda: v2.Compose(
        [
            v2.Grayscale(),
            v2.RGB(),
            v2.CenterCrop(64),
            v2.RandomErasing(1, value=99),
            v2.ToImage(),
            TO_FLOATS,
        ]
    ),
    "timm evaluation": lambda: timm.data.create_transform(224, interpolation="bicubic"),
    "timm squash": lambda: timm.data.create_transform((3, 64, 48), crop_mode="squash"),
    "timm for its prefetcher": lambda: timm.data.create_transform(64, use_prefetcher=True),
    "timm training": timm_training,
    "timm random filters": lambda: timm_training(
        interpolation="random", auto_augment="rand-m7-mstd0.5", re_prob=0.8, re_count=2
    ),
    "timm colours": lambda: timm_training(vflip=0.5, color_jitter_prob=0.7, grayscale_prob=0.3),
    "timm without augmentation": lambda: timm_training(no_aug=True),
    "open_clip evaluation": lambda: open_clip_transform(224, False),
    "open_clip squash": lambda: open_clip_transform(64, False, resize_mode="squash"),
    "open_clip training": lambda: open_clip_transform(
        64,
        True,
        aug_cfg={
            "color_jitter": (0.3, 0.3, 0.3, 0.1),
            "color_jitter_prob": 0.8,
            "gray_scale_prob": 0.3,
        },
    ),
    "open_clip with timm": lambda: open_clip_transform(
        64, True, aug_cfg={"use_timm": True, "re_prob": 0.5}
    ),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_transforms_keep_their_bytes(name, small_jpegs, photo_jpegs):
    assert_kept(PUBLISHED[name](), small_jpegs[:16] + photo_jpegs[:3])


def on_tensors(row, t, as_floats):
    """The row, with the conversion to a tensor moved to the front."""
    convert = t.ToTensor() if as_floats else t.PILToTensor()
    return t.join([convert, *ON_PIXELS[row](t), t.CenterCrop(96)])


@BOTH_VERSIONS
@pytest.mark.parametrize("as_floats", [False, True], ids=["bytes", "floats"])
def test_whatever_is_taken_on_a_tensor_is_exact(t, as_floats, small_jpegs):
    taken = []
    for row in ON_PIXELS:
        transform = on_tensors(row, t, as_floats)
        try:
            translate_transform(transform)
        except NoNativePath:
            continue
        if t is V1 and any(getattr(step, "fill", 0) == ORANGE for step in transform.transforms):
            continue  # v1 cannot pad a tensor with a colour.
        # A tensor's border cannot be wider than the tensor.
        assert_kept(
            transform, [path for i, path in enumerate(small_jpegs[:16]) if i % 8 not in (3, 4)]
        )
        taken.append(row)
    assert {"flips", "CenterCrop", "RandomCrop with two borders"} <= set(taken)
    assert as_floats or {"RandomEqualize", "RandomPosterize", "Pad edge"} <= set(taken)


def differences(transform, paths):
    """The share of values that differ, and the mean and largest difference, in levels."""
    with pytest.raises(NoNativePath, match='native="approximate"'):
        translate_transform(transform)
    (ours,) = render([translate_transform(transform, exact=False)], paths)
    theirs = torch.stack(list(with_our_draws(transform, opened(paths)).values()))
    errors = (ours.float() - theirs.float()).abs() * (255 if ours.is_floating_point() else 1)
    return (errors > 0).float().mean().item(), errors.mean().item(), errors.max().item()


def after(*steps):
    return v2.Compose([v2.CenterCrop(320), *steps, v2.CenterCrop(224), v2.ToImage()])


# With the most that the mean and the largest difference may be.
APPROXIMATE = {
    "blur": (after(v2.GaussianBlur(23)), 0.001, 1),
    "v1's resize of bytes": (after(v2.ToImage(), v1.RandomResizedCrop(224)), 0.3, 1),
    "resize of floats without antialias": (
        after(v2.ToImage(), TO_FLOATS, v2.Resize(256, antialias=False)),
        0.5,
        1.1,
    ),
    "resize of floats": (after(v2.ToImage(), TO_FLOATS, v2.RandomResizedCrop(224)), 0.5, 1.1),
    "rotation of bytes": (after(v2.ToImage(), v2.RandomRotation(30, BILINEAR)), 0.6, 1),
    "ColorJitter of bytes": (after(v2.ToImage(), v2.ColorJitter(0.4, 0.4, 0.4, 0.1)), 2, 30),
    "ColorJitter of floats": (
        after(v2.ToImage(), TO_FLOATS, v2.ColorJitter(0.4, 0.4, 0.4, 0.1)),
        3,
        30,
    ),
    "solarised floats": (after(v2.ToImage(), TO_FLOATS, v2.RandomSolarize(0.5, 1)), 0.001, 0.001),
    "RandAugment of bytes": (after(v2.ToImage(), v2.RandAugment()), 1, 255),
}


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_approximate_step_stays_near_its_reference(name, photo_jpegs):
    transform, mean_limit, limit = APPROXIMATE[name]
    _, mean, largest = differences(transform, photo_jpegs[:6])
    assert mean <= mean_limit and largest <= limit


class Sharper(v1.Resize):
    pass


class Chained(v1.Compose):
    pass


class GaussianBlur:
    pass


def hooked(step):
    step.register_forward_hook(lambda *_: None)
    return step


def edited_timm_policy():
    policy = timm.data.rand_augment_transform("rand", {})
    policy.ops[3].prob = 1
    return policy


CROP = v1.CenterCrop(9)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([Sharper((9, 9)), v1.ToTensor()], "Sharper.*use Resize itself"),
        ([Chained([CROP]), v1.ToTensor()], "Chained.*use Compose itself"),
        ([type("Resize", (v1.Resize,), {"__module__": v1.Resize.__module__})(9)], "subclass"),
        ([CROP, v1.ToTensor(), v1.Lambda(abs)], "Lambda.*in your loop"),
        ([CROP, lambda image: image, v1.ToTensor()], "lambda.*do without native=True"),
        (
            [CROP, GaussianBlur(), v1.ToTensor()],
            "test_translation.GaussianBlur.*PillowGaussianBlur",
        ),
        ([v2.RandomIoUCrop(), CROP, v1.ToTensor()], "RandomIoUCrop.*RandomResizedCrop"),
        ([hooked(v1.CenterCrop(9)), v1.ToTensor()], "CenterCrop.*hook"),
        ([v1.ToTensor(), vision.CenterCrop(9)], "pinfeed.vision.*CenterCrop.*before ToTensor"),
        ([v1.AugMix(), CROP, v1.ToTensor()], "AugMix.*TrivialAugmentWide"),
        ([v2.RandomPerspective(), CROP, v1.ToTensor()], "RandomPerspective.*RandomAffine"),
        ([timm_training(auto_augment="original")], "AutoAugment.*rand-m9"),
        ([timm.data.create_transform(64, crop_mode="border")], "ResizeKeepRatio.*Resize"),
        ([edited_timm_policy(), CROP, v1.ToTensor()], "RandAugment.*differ in their settings"),
        ([timm.data.rand_augment_transform("rand", {}, ["Invert"])], "its own choice"),
        ([v1.Pad(-1)], "Pad.*padding is -1"),
        ([v2.RandomCrop(9, 1, True, 0, "reflect")], "RandomCrop.*Put a Pad before it"),
        ([v1.ToTensor(), v1.Pad(1, 0.5), CROP], "Pad.*fill is a float"),
        ([v1.ToTensor(), v1.Normalize(MEAN, STD), CROP], "CenterCrop.*Move it before"),
        ([v1.ToTensor(), v1.RandomErasing(), CROP], "CenterCrop.*Move it before"),
        ([CROP, v1.ToTensor(), v1.RandomApply([v1.RandomErasing()])], "after Normalize"),
        ([CROP, v1.RandomApply([v1.ToTensor()])], "ToTensor.*left to chance"),
        ([CROP, v1.PILToTensor(), v1.RandomErasing(value="random")], "noise needs floats"),
        ([CROP, v1.PILToTensor(), v1.Normalize(MEAN, STD)], "Normalize.*after ToTensor"),
        ([CROP, v2.ToImage(), v2.ToDtype(torch.float32)], "ToDtype.*scale=True"),
        ([CROP, v2.ToImage(), v2.ToDtype(torch.float16, True)], "ToDtype.*float32"),
        ([v1.RandomApply([v1.Grayscale()]), CROP, v1.ToTensor()], "RandomGrayscale"),
        ([CROP], "ToTensor"),
    ],
)
def test_a_refusal_names_the_step_and_what_works(steps, words, exact):
    with pytest.raises(NoNativePath, match=words):
        translate_transform(v1.Compose(steps), exact)


@pytest.mark.parametrize(
    ("library", "name"), [("torchvision", "0.21"), ("timm", "0.9"), ("PIL", "9.4")]
)
def test_an_old_library_is_refused_with_the_version_that_is_needed(library, name, monkeypatch):
    monkeypatch.setattr(f"{library}.__version__", "0.6.13")
    with pytest.raises(NoNativePath, match=f"needs .* {name} or newer, and 0.6.13"):
        translate_transform(timm_training())
