"""With the same draws, each step gives the bytes of torchvision or timm on a Pillow image."""

import dataclasses
import functools

import numpy as np
import pytest
import torch
from PIL import Image
from rendering import BACK_ENDS, assert_equal, opened, render
from same_draws import view_rng, with_our_draws
from step_table import BILINEAR, NEAREST, OURS, RECIPES, ROWS, V1, V2, views_of
from torchvision.transforms import AutoAugmentPolicy
from torchvision.transforms.functional import adjust_hue

from pinfeed import vision


@functools.lru_cache(1)
def reference(row, paths, side):
    images = opened(paths)
    views = views_of(row, V1, side)
    return [with_our_draws(view, images, number) for number, view in enumerate(views)]


def compare(row, paths, back_end, side):
    views, expected = views_of(row, OURS, side), reference(row, tuple(paths), side)
    if row in RECIPES:
        views = [dataclasses.replace(view, dtype="bfloat16") for view in views]
        expected = [{i: image.bfloat16() for i, image in view.items()} for view in expected]
    rendered = render(views, paths, back_end)
    for ours, theirs in zip(rendered, expected, strict=True):
        assert_equal(ours, theirs, tolerance=row == "GaussianBlur")
    if back_end != "cpu":
        # This covers noise, and the blur's last bit.
        assert all(map(torch.equal, rendered, render(views, paths)))


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("row", ROWS)
def test_small_and_tiny_images_equal_the_references(row, back_end, small_jpegs):
    compare(row, small_jpegs[::3] if row in RECIPES else small_jpegs, back_end, 96)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("row", ROWS)
def test_photos_equal_the_references(row, back_end, photo_jpegs, request):
    """Each row takes other photos, so that all of them are seen."""
    count = (250 if row in RECIPES else 16) if request.config.getoption("--slow") else 2
    first = ROWS.index(row) * count % len(photo_jpegs)
    compare(row, (2 * photo_jpegs)[first:][: min(count, len(photo_jpegs))], back_end, 512)


def compare_outcomes(make, outcome, count, samples, path, back_end):
    """Compares one sample for each outcome of the step's draws, of which there must be `count`."""
    places = {outcome(view_rng(place).fork(0)): place for place in reversed(range(samples))}
    assert len(places) == count
    paths = [path] * (max(places.values()) + 1)
    images = opened(paths, places.values())
    for t, options in [(V1, {}), (V2, {"as_torchvision_v2": True})]:
        steps = [make(OURS, **options), vision.CenterCrop(images[0].size[::-1])]
        (ours,) = render([vision.Transform(steps, "uint8")], paths, back_end, images)
        assert_equal(ours, with_our_draws(t.join([make(t), t.PILToTensor()]), images))


@pytest.fixture(scope="module")
def every_level(tmp_path_factory):
    """A JPEG with all 256 levels, so that a threshold that is off by one shows."""
    path = tmp_path_factory.mktemp("levels") / "0.jpg"
    pixels = np.random.default_rng(0).integers(0, 256, (29, 37, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path, quality=100, subsampling=0)
    assert len(np.unique(Image.open(path))) == 256
    return path


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_every_operation_of_rand_augment_at_every_bin(every_level, back_end):
    def outcome(rng):
        operation = rng.below(14)
        return operation, 1 <= operation <= 9 and rng.below(2)

    def make(magnitude, t, **options):
        return t.RandAugment(1, magnitude, 31, BILINEAR if magnitude % 2 else NEAREST, **options)

    for magnitude in range(31):
        compare_outcomes(
            functools.partial(make, magnitude), outcome, 23, 300, every_level, back_end
        )


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_every_operation_of_trivial_augment_at_every_bin(every_level, back_end):
    def outcome(rng):
        operation = rng.below(14)
        return (
            operation,
            1 <= operation <= 11 and rng.below(31),
            1 <= operation <= 9 and rng.below(2),
        )

    def make(t, **options):
        return t.TrivialAugmentWide(**options)

    compare_outcomes(make, outcome, 9 * 62 + 2 * 31 + 3, 9000, every_level, back_end)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("policy", AutoAugmentPolicy)
def test_every_operation_of_auto_augment(policy, every_level, back_end):
    pairs = V1.AutoAugment(policy).policies

    def outcome(rng):
        """The last operation that is applied, and its sign."""
        number = rng.below(25)
        luck, sign = [rng.unit(), rng.unit()], [rng.below(2), rng.below(2)]
        applied = [unit < step[1] for unit, step in zip(luck, pairs[number], strict=True)]
        last = 1 if applied[1] else 0
        return (number, last, sign[last]) if applied[last] else None

    def make(t, **options):
        return t.AutoAugment(policy, **options)

    count = 1 + sum(2 * (one[1] > 0 and two[1] < 1) + 2 * (two[1] > 0) for one, two in pairs)
    compare_outcomes(make, outcome, count, 9000, every_level, back_end)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@pytest.mark.parametrize("choices", ["inc0", "inc1", "t3a"])
def test_every_operation_of_timm_at_every_magnitude(choices, every_level, back_end):
    kinds = 3 if choices == "t3a" else 15
    places = {}
    for place in reversed(range(600)):
        rng = view_rng(place).fork(0)
        places[rng.below(kinds), rng.uniform() > 0.5, rng.below(2)] = place
    assert len(places) == 4 * kinds
    paths = [every_level] * (max(places.values()) + 1)
    for magnitude in (*range(11), 15, 30):
        config = f"rand-n1-p1-mmax30-m{magnitude}-{choices}"
        ours, theirs = (
            t.join([t.TimmRandAugment(config), t.CenterCrop((29, 37)), t.PILToTensor()])
            for t in (OURS, V1)
        )
        expected = with_our_draws(theirs, opened(paths, places.values()))
        assert_equal(render([ours], paths, back_end, expected)[0], expected)


@pytest.mark.slow
def test_the_hue_of_every_colour_equals_pillows(tmp_path):
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    image = Image.fromarray(colours)
    image.save(tmp_path / "all.ppm")
    for turn in (0.001, 0.25, -0.37):
        steps = [vision.ColorJitter(hue=(turn, turn)), vision.CenterCrop(4096)]
        (ours,) = render([vision.Transform(steps, "uint8", "nhwc")], [tmp_path / "all.ppm"])
        assert np.array_equal(ours[0].numpy(), np.asarray(adjust_hue(image, turn)))
