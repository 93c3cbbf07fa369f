"""torchvision's resizes of uint8 tensors keep their bytes on the native path."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from rendering import BACK_ENDS, assert_equal, opened, render
from same_draws import with_our_draws
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from pinfeed.vision.foreign_transform import NoNativePath, Translation

pytestmark = pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="torch resizes otherwise on this processor",
)

NEAREST = [InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT]
FILTERS = [
    *({"interpolation": mode} for mode in NEAREST),
    *(
        {"interpolation": mode, "antialias": antialias}
        for mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
        for antialias in (True, False)
    ),
]
EACH_FILTER = pytest.mark.parametrize(
    "options", FILTERS, ids=lambda options: " ".join(map(str, options.values()))
)


def assert_kept(chains, paths, back_end="cpu"):
    transforms = [v2.Compose(chain) for chain in chains]
    for transform in transforms:
        (ours,) = render([Translation(transform).transform], paths, back_end)
        assert_equal(ours, with_our_draws(transform, opened(paths)))


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """Noise shows every wrong weight. The last is so tall that Pillow would resize it otherwise."""
    folder, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    sizes = [(1, 1), (2, 3), (7, 64), (96, 96), (131, 77), (90, 700), (606, 5)]
    for number, size in enumerate(sizes):
        image = Image.fromarray(rng.integers(0, 256, (*size, 3), np.uint8))
        image.save(folder / f"{number}.jpg", quality=100, subsampling=0)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("back_end", BACK_ENDS)
@EACH_FILTER
def test_a_resize_to_any_size_has_torchs_bytes(options, back_end, noise):
    rng = random.Random(1)
    # From two rows to 41, nearest-exact depends on whether the sides add up to more than 128.
    sizes = [(1, 5), (96, 48), (41, 87), (41, 88), (3, 300)]
    sizes += [(rng.randint(1, 150), rng.randint(5, 150)) for _ in range(5)]
    assert_kept([[v2.ToImage(), v2.Resize(size, **options)] for size in sizes], noise, back_end)


@pytest.mark.parametrize("back_end", BACK_ENDS)
@EACH_FILTER
def test_crops_and_flips_around_a_resize_keep_its_bytes(options, back_end, noise):
    flips = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip()]
    chains = [
        [v2.ToImage(), *flips, v2.RandomResizedCrop(70, **options), *flips],
        # The weights' precision depends on pixels that the crop drops.
        [v2.ToImage(), v2.Resize((120, 99), **options), v2.CenterCrop(9)],
        [v2.PILToTensor(), v2.Resize((20, 30), **options), v2.CenterCrop(40)],
        [v2.Grayscale(), v2.Resize((50, 50)), v2.ToImage(), v2.Resize((33, 80), **options)],
    ]
    assert_kept(chains, noise, back_end)


@pytest.mark.parametrize("mode", NEAREST)
def test_a_nearest_resize_is_exact_on_floats_and_in_v1(mode, noise):
    converters = (v1.ToTensor(), v1.PILToTensor())
    assert_kept([[convert, v1.Resize((75, 83), mode)] for convert in converters], noise)


def test_a_processor_without_avx2_is_not_taken_as_exact(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "DEFAULT")
    with pytest.raises(NoNativePath, match='AVX2.*native="approximate"'):
        Translation(v2.Compose([v2.ToImage(), v2.Resize((9, 9))]))
