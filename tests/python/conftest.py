import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT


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
    data = Path(os.environ.get("PINFEED_TEST_DATA", ROOT.parent / "shared/data"))
    if not (data / "imagenet-sample").is_dir():
        pytest.skip(f"needs {data}/imagenet-sample")
    return data / "imagenet-sample"
