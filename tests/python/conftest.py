import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, write_jpegs

DATA = Path(os.environ.get("PINFEED_TEST_DATA", ROOT.parent / "shared/data"))
IMAGENET_SAMPLE = DATA / "imagenet-sample"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Three classes of eight images, of many sizes, one of each class a PNG."""
    root = tmp_path_factory.mktemp("photos")
    rng = np.random.default_rng(0)
    for number in range(24):
        folder = root / "abc"[number % 3]
        folder.mkdir(exist_ok=True)
        coarse = Image.fromarray(rng.integers(0, 256, (9, 9, 3), dtype=np.uint8))
        image = coarse.resize(tuple(int(side) for side in rng.integers(60, 120, 2)))
        image.save(folder / f"{number}.{'png' if number < 3 else 'jpg'}")
    return root


@pytest.fixture(scope="session")
def imagenet_sample():
    if not IMAGENET_SAMPLE.is_dir():
        pytest.skip(f"needs {IMAGENET_SAMPLE}")
    return IMAGENET_SAMPLE


@pytest.fixture(scope="session")
def small_jpegs(tmp_path_factory):
    """Up to 80 pixels a side, and down to sides of 1, 2 and 3."""
    sizes = [(48, 48), (33, 33), (45, 50), (12, 80), (80, 9), (64, 41), (31, 77), (50, 37)]
    tiny = list(itertools.product((1, 2, 3), repeat=2))
    return write_jpegs(tmp_path_factory.mktemp("small"), 2 * sizes + 2 * tiny + [(1, 40), (40, 2)])


@pytest.fixture(scope="session")
def photo_jpegs(tmp_path_factory):
    """Real photos where there are any, and otherwise generated ones of their sizes."""
    if IMAGENET_SAMPLE.is_dir():
        return sorted(IMAGENET_SAMPLE.glob("*/*.JPEG"))
    sizes = [(500, 375), (333, 500), (500, 333), (200, 640), (375, 500), (256, 256), (640, 427)]
    return write_jpegs(tmp_path_factory.mktemp("large"), sizes)
