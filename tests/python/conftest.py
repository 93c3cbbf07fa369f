import itertools
import os

import numpy as np
import pytest
import torch
from PIL import Image
from support import DATA, hook, write_jpegs

from pinfeed.loader import epochs, executors, inline_delivery
from pinfeed.loader.delivery import TorchDelivery

IMAGENET_SAMPLE = DATA / "imagenet-sample"

# After a call, OpenCV's threads take their locks once more. A child that is forked just then hangs.
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture
def simulated_gpu(monkeypatch):
    """The device "cuda" runs the host build of the kernels, and delivers on the CPU."""
    gpu = hook("SimulatedGpu")()

    class Delivery(TorchDelivery):
        def __init__(self, device, pins):
            super().__init__("cpu", False)

        def convert(self, field):
            if field.device == "cpu":
                return super().convert(field)
            data, dtype = gpu.read(field), getattr(torch, field.dtype)
            flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
            return flat.view(field.shape)

    monkeypatch.setattr(executors, "TorchDelivery", Delivery)
    monkeypatch.setattr(inline_delivery, "TorchDelivery", Delivery)
    monkeypatch.setattr(epochs, "placement", lambda device, _: (device or "cpu", False))
    yield
    gpu.close()


@pytest.fixture(params=["cpu", "simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def any_device(request):
    if request.param == "simulated":
        request.getfixturevalue("simulated_gpu")
    return "cpu" if request.param == "cpu" else "cuda"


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
