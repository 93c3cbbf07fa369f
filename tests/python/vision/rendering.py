"""Images to test steps on, and our three ways to run a Transform over them."""

import dataclasses

import pytest
import torch
from PIL import Image
from same_draws import image_seed
from support import hook

import pinfeed
from pinfeed import _core, vision

BACK_ENDS = ["cpu", "host kernels", pytest.param("gpu", marks=pytest.mark.gpu)]


def opened(paths, positions=None):
    positions = range(len(paths)) if positions is None else positions
    images = {path: Image.open(path).convert("RGB") for path in set(paths)}
    return {position: images[paths[position]] for position in positions}


def render(views, paths, back_end="cpu", positions=None):
    """For each view, all the images in one tensor. Only those at `positions` need be right."""
    views = [dataclasses.replace(view, field=f"view{i}") for i, view in enumerate(views)]
    if back_end == "host kernels":
        return on_host_kernels(views, paths, list(positions or range(len(paths))))
    files = pinfeed.FileList.from_paths(paths, [0] * len(paths))
    options = {"device": "cuda", "decode": "gpu"} if back_end == "gpu" else {}
    with pinfeed.Loader(
        vision.ImageFolder(files, views), len(paths), num_workers=0, prefetch_batches=1, **options
    ) as loader:
        (batch,) = loader.epoch(0)
        if back_end == "gpu":
            stats = loader.stats()
            counts = {name: count for name, count in stats.items() if name.startswith("decoded_")}
            assert stats["decoded_gpu"] == sum(counts.values()) >= len(paths), counts
        return [batch[view.field].cpu().clone() for view in views]


def on_host_kernels(views, paths, positions):
    recipe = _core.DeferredRecipe([view._native() for view in views], False, "")
    results = [one.new_zeros(len(paths), *one.shape[1:]) for one in render(views, paths[:1])]
    for place in positions:
        image = recipe.defer(paths[place].read_bytes(), b"", image_seed(place), False, False)
        table = _core.BatchTable()
        placer = _core.DeferredPlacer(table)
        for view, result in enumerate(results):
            placer.place(image, view, table.add_tensor(result[place].nbytes), 0)
        rows = [result[place].data_ptr() for result in results]
        assert hook("render_by_host_kernels")(table, rows) == 1
    return results


def assert_equal(ours, theirs, tolerance=0):
    """`theirs` maps places to tensors, with NaN for noise."""
    assert theirs
    wrong = {}
    for position, expected in theirs.items():
        got = ours[position]
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if not torch.equal(got, expected):
            assert got.isfinite().all()
            errors = (got.float() - expected.float()).abs()
            if (errors > tolerance).any():
                wrong[position] = int((errors > tolerance).sum()), errors.nan_to_num().max().item()
    assert not wrong, (
        f"{len(wrong)} of {len(theirs)} images, each with its count and worst: {wrong}"
    )
