"""What the tests of offload share. The reference is the same code in a loader without it."""

import io

import numpy as np
import torch
from PIL import Image
from support import Made, assert_same, seed_all
from torch.utils._pytree import tree_map_only

import pinfeed


def photo(seed, size=(80, 64), mode="RGB"):
    """Smooth, with some noise, and of less than full contrast."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(20, 220, (7, 7, 3), dtype=np.uint8))
    pixels = np.asarray(coarse.resize(size, Image.BILINEAR))
    return Image.fromarray(pixels + rng.integers(0, 20, pixels.shape, dtype=np.uint8)).convert(mode)


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def opened(file):
    return Image.open(io.BytesIO(file))


def unchanged(sample):
    return sample


def load(dataset, batch_size=None, **options):
    """One epoch on the host, and the loader's statistics."""
    seed_all(5)
    defaults = {"num_workers": 1, "timeout": 120} | (
        {} if batch_size else {"collate_fn": unchanged}
    )
    loader = pinfeed.DataLoader(dataset, batch_size, **defaults | options)
    batches = tree_map_only(torch.Tensor, torch.Tensor.cpu, list(loader))
    stats = loader.stats()
    loader.close()
    return batches, stats


def assert_as_without_offload(dataset, batch_size=None, device="cpu", offload=True, **options):
    """Returns the statistics of the loader with offload."""
    ours, stats = load(dataset, batch_size, device=device, offload=offload, **options)
    theirs, _ = load(dataset, batch_size, **options)
    assert len(ours) == len(theirs) > 0
    for number, pair in enumerate(zip(ours, theirs, strict=True)):
        try:
            assert_same(*pair)
        except AssertionError as error:
            raise AssertionError(f"batch {number} differs: {error}") from None
    return stats


def assert_calls_agree(calls, device="cpu"):
    """Each call's result, or else its error. Returns the statistics."""

    def outcome(number):
        try:
            return calls[number]()
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    # In one batch, so that the breaks of some do not stop the recording of the others.
    return assert_as_without_offload(
        Made(len(calls), outcome), len(calls), device, collate_fn=unchanged
    )
