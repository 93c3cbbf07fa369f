"""Our draws have the references' distributions, and stay what they are."""

import hashlib
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from rendering import render
from step_table import OURS, ROWS, V1, Ours, views_of
from support import seed_all

from pinfeed import vision

# One row for each step that draws. --slow takes all rows.
DRAWING = [
    "RandomResizedCrop bilinear",
    "RandomResize",
    "flips",
    "RandomCrop edge",
    "RandomRotation nearest",
    "RandomAffine nearest",
    "ColorJitter",
    "RandomGrayscale",
    "RandomSolarize",
    "RandomAdjustSharpness",
    "PillowGaussianBlur",
    "RandAugment",
    "TrivialAugmentWide",
    "AutoAugment cifar10",
    "timm rand-m9-mstd0.5-inc1",
    "timm rand-m8-n3-t3aw",
    "RandomApply",
    "RandomChoice",
    "RandomErasing",
    "timm erasing rand",
]
GOLDEN = Path(__file__).with_name("golden_steps.json")


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    """Made with integers, and stored as it is, so that it is the same everywhere."""
    y, x, c = np.indices((26, 30, 3))
    pixels = 20 + x * (c + 1) * 2 + y * (3 - c) + (x * y * 7 + c * 31) % 23
    path = tmp_path_factory.mktemp("picture") / "0.ppm"
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


def summaries(images):
    """For each image, the mean of each channel, of two corners, and of its roughness."""
    x = images.double()
    parts = [*x.split(1, 1), x[..., :14, :14], x[..., -14:, :14], x.diff(dim=-1).abs()]
    # Rounding lets equal images tie, in whatever order they were summed.
    return torch.stack([part.mean((1, 2, 3)) for part in parts]).round(decimals=6).numpy()


def differ(ours, theirs):
    """Kolmogorov and Smirnov's test of each summary, at one false alarm in 10,000."""
    count = len(ours)
    limit = math.sqrt(math.log(2 / 1e-4) / count)
    for one, other in zip(np.sort(summaries(ours)), np.sort(summaries(theirs)), strict=True):
        both = np.concatenate([one, other])
        gaps = np.searchsorted(one, both, "right") - np.searchsorted(other, both, "right")
        if np.abs(gaps).max() / count > limit:
            return True
    return False


def drawn_by_reference(transform, picture, count):
    seed_all(0)
    image = Image.open(picture).convert("RGB")
    return torch.stack([transform(image) for _ in range(count)])


@pytest.mark.parametrize(
    "row",
    [row if row in DRAWING else pytest.param(row, marks=pytest.mark.slow) for row in ROWS[:-5]],
)
def test_draws_have_the_references_distribution(row, picture, request):
    count = 5000 if request.config.getoption("--slow") else 800
    (ours,) = render(views_of(row, OURS, 32), [picture] * count)
    theirs = drawn_by_reference(views_of(row, V1, 32)[0], picture, count)
    if row == "GaussianBlur":
        assert not differ(ours // 4, theirs // 4)
    else:
        assert not differ(ours, theirs)


def test_the_comparison_of_distributions_sees_a_narrower_range(picture):
    ours, theirs = (
        t.join([t.ColorJitter(amount), t.CenterCrop(32), t.PILToTensor()])
        for t, amount in [(OURS, 0.3), (V1, 0.4)]
    )
    assert differ(render([ours], [picture] * 800)[0], drawn_by_reference(theirs, picture, 800))


@pytest.mark.parametrize(
    ("step", "count"),
    [
        (vision.RandomErasing(1, (0.6, 0.6), (1, 1), "random"), 300),
        (vision.TimmRandomErasing(1, 0.6, 0.6, 1, 1, "pixel"), 300),
        (vision.TimmRandomErasing(1, 0.6, 0.6, 1, 1, "rand"), 5000),
    ],
)
def test_noise_is_standard_normal_and_independent(step, count, picture):
    (images,) = render([vision.Transform([vision.CenterCrop(26), step])], [picture] * count)
    # The rectangle has a side of 20, so it always covers these.
    noise = images[..., 6:20, 6:20].double()
    pairs = [(noise[:-1], noise[1:]), (noise[:, 0], noise[:, 1]), (noise[:, 1], noise[:, 2])]
    if getattr(step, "mode", "") == "rand":
        assert (noise == noise[..., :1, :1]).all()
        noise, pairs = noise[..., 0, 0], [(a[..., 0, 0], b[..., 0, 0]) for a, b in pairs]
    else:
        pairs += [(noise[..., :-1], noise[..., 1:]), (noise[..., :-1, :], noise[..., 1:, :])]
    values, size = noise.flatten().sort().values, noise.numel()
    assert (torch.special.ndtr(values) - torch.arange(size) / size).abs().max() < 2 / size**0.5
    assert abs(values.pow(4).mean() - 3) < 4 * (96 / size) ** 0.5
    for one, other in pairs:
        assert abs((one * other).mean()) < 4 / one.numel() ** 0.5


def digest(row, picture):
    views = render(views_of(row, Ours(as_pillow_13=False), 64), [picture] * 12)
    return hashlib.sha256(b"".join(view.numpy().tobytes() for view in views)).hexdigest()[:16]


def test_a_seed_gives_the_bytes_that_it_always_gave(picture):
    """A resumed run relies on it. A new row needs a new entry, and no entry may change."""
    assert {row: digest(row, picture) for row in ROWS} == json.loads(GOLDEN.read_text())
