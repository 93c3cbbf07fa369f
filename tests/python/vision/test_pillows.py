"""Pillow 12 and 13 resize tall images differently. We follow either, on the real thing."""

import os
import pickle
import sys
from pathlib import Path

import numpy as np
import PIL
import pytest
import torch
from rendering import assert_equal, opened
from same_draws import with_our_draws
from step_table import BICUBIC, IS_PILLOW_13, MEAN, RECIPES, STD, V1, views_of
from support import ROOT, assert_same, run
from torchvision import transforms
from torchvision.datasets import ImageFolder

import pinfeed
from pinfeed.vision.pillow_version import followed_pillow, following_pillow

# Where tests/python/setup puts it.
PILLOW_12 = Path(sys.prefix, "pillow-12")


@pytest.fixture(scope="module")
def folder(photo_jpegs, tmp_path_factory, request):
    root = tmp_path_factory.mktemp("photos")
    (root / "all").mkdir()
    for number, path in enumerate(photo_jpegs[: None if request.config.getoption("--slow") else 8]):
        (root / "all" / f"{number:03}.jpg").symlink_to(path)
    return root


def test_the_native_path_follows_the_installed_pillow(folder):
    def tall(t, **options):
        # Its draws have one outcome: the middle, four times as high as wide.
        return t.RandomResizedCrop(64, (2, 2), (0.25, 0.25), BICUBIC, **options)

    for geometry in [transforms.Resize(256), transforms.Resize((60, 200)), tall(transforms)]:
        ending = [
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
        photos = ImageFolder(folder, transforms.Compose([geometry, *ending]))
        theirs = list(torch.utils.data.DataLoader(photos, 50))
        assert_same(list(pinfeed.DataLoader(photos, 50, native=True)), theirs)

    vision = pinfeed.vision
    steps = [
        tall(vision, as_pillow_13=not IS_PILLOW_13),
        vision.CenterCrop(224),
        vision.Normalize(),
    ]
    other = next(iter(pinfeed.Loader(vision.ImageFolder(folder, steps), 50)))
    assert not torch.equal(other["image"], theirs[0][0])


def test_native_steps_follow_the_installed_pillow_or_the_one_asked_for(folder):
    def wrapped(**flag):
        steps = [pinfeed.vision.RandomApply([pinfeed.vision.Resize((60, 200), **flag)], 1)]
        photos = pinfeed.vision.ImageFolder(folder, [*steps, pinfeed.vision.CenterCrop(60)])
        return pinfeed.concatenate(
            [pinfeed.subset(photos, [0, 1]), *pinfeed.random_split(photos, [1])]
        )

    def images(dataset):
        return next(iter(pinfeed.Loader(dataset, 8, num_workers=0)))["image"]

    installed, other = (13, 12) if IS_PILLOW_13 else (12, 13)
    assert (followed_pillow(wrapped()), followed_pillow(wrapped(as_pillow_13=False))) == (
        installed,
        None,
    )
    assert_same(images(wrapped()), images(wrapped(as_pillow_13=IS_PILLOW_13)))
    changed = pickle.loads(pickle.dumps(following_pillow(wrapped(), other)))
    assert followed_pillow(changed) == other
    assert_same(images(changed), images(wrapped(as_pillow_13=not IS_PILLOW_13)))
    assert not images(changed).equal(images(wrapped()))


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name != "segmentation"])
def test_the_commands_recipes_equal_the_references_with_its_pillow_flag(recipe, folder, tmp_path):
    command = Path(os.environ.get("PINFEED_BUILD", ROOT / "build/default"), "bin/pinfeed")
    if not command.exists():
        pytest.skip(f"needs {command}")
    flags = ["--transform", recipe, "--pillow", 13 if IS_PILLOW_13 else 12, "--num-workers", 0]
    run(command, "dump", folder, "--out", tmp_path, "--batch-size", 8, "--device", "cpu", *flags)
    images = opened(sorted(folder.glob("all/*")))
    for number, view in enumerate(views_of(recipe, V1)):
        ours = np.load(tmp_path / ("image.npy" if number == 0 else f"image_{number}.npy"))
        assert_equal(torch.from_numpy(ours), with_our_draws(view, images, number))


def test_all_of_that_holds_with_pillow_12_too(request):
    if not IS_PILLOW_13:
        pytest.skip(f"Pillow {PIL.__version__} is the one that is installed")
    if not PILLOW_12.is_dir():
        pytest.skip(f"needs {PILLOW_12}")
    path = os.pathsep.join([str(PILLOW_12), os.environ.get("PYTHONPATH", "")])
    flags = (
        ["--slow", "tests/python/vision/test_steps.py"]
        if request.config.getoption("--slow")
        else []
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-rs",
        "-p",
        "no:cacheprovider",
        __file__,
        *flags,
    ]
    output = run(*command, cwd=ROOT, env=os.environ | {"PYTHONPATH": path}, timeout=3000)
    assert "Pillow 12." in output
