import os
import random
import re
import subprocess
import sys
import textwrap
import time
from collections.abc import Mapping
from enum import Enum
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, get_worker_info

import pinfeed

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PINFEED_TEST_DATA", ROOT.parent / "shared/data"))
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


class Made(Dataset):
    def __init__(self, size, make):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(index)


class Split(IterableDataset):
    """Deals its samples out to the workers unevenly."""

    def __init__(self, size, make=int):
        self.size, self.make = size, make

    def __len__(self):
        return self.size

    def __iter__(self):
        info = get_worker_info()
        for number in range(self.size):
            if info is None or number * number * info.num_workers // self.size**2 == info.id:
                yield self.make(number)


def hook(name):
    """Of those that only a build with tests has."""
    return getattr(pinfeed._core, name, None) or pytest.skip("this build has no test hooks")


def seed_all(seed):
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(seed)


def draws(index):
    return index, random.random(), np.random.rand(), torch.rand(())


def assert_same(ours, theirs):
    """Equal in type and value, all the way down."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        assert (ours.layout, ours.requires_grad) == (theirs.layout, theirs.requires_grad)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        assert_same(vars(ours), vars(theirs))
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    elif isinstance(theirs, Mapping):
        assert_same(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs)
        for our_part, their_part in zip(ours, theirs, strict=True):
            assert_same(our_part, their_part)
    elif hasattr(theirs, "__dict__") and not isinstance(theirs, Enum):
        assert_same(vars(ours), vars(theirs))
    else:
        assert ours == theirs


def run(*command, timeout=300, **options):
    """Its standard output. Fails the test, with all output, unless it succeeds."""
    command = [str(word) for word in command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_python(code, *arguments, **options):
    return run(sys.executable, "-c", textwrap.dedent(code), *arguments, **options)


def write_jpegs(folder, sizes):
    """Noisy and smooth, of full and of low contrast, and some grey."""
    rng, paths = np.random.default_rng(0), []
    for number, (width, height) in enumerate(sizes):
        low, high = [(0, 256), (90, 170), (0, 100)][number % 3]
        coarse = rng.integers(low, high, (height // 6 + 2, width // 6 + 2, 3), dtype=np.uint8)
        pixels = np.asarray(Image.fromarray(coarse).resize((width, height), Image.BILINEAR))
        pixels = pixels + rng.integers(-20, 21, pixels.shape) * (number % 2)
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        paths.append(folder / f"{number}.jpg")
        image = image.convert("L") if number % 8 == 7 else image
        image.save(paths[-1], quality=95, subsampling=number % 4 // 2 * 2)
    return paths


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def signal_descendant(pid, number):
    """os.kill takes 0 and -1 for whole groups of processes."""
    ancestor = pid
    while ancestor > 1 and (ancestor := parent_of(ancestor)) != os.getpid():
        pass
    assert pid > 1 and ancestor == os.getpid()
    os.kill(pid, number)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_first_time(marker):
    """True once, over all processes."""
    try:
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return False
    return True


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    blocks = re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    return blocks
