"""Runs the pages' Python. Each page's blocks follow each other in one program."""

import os

import pytest
import torch
from ranks import OFFLINE
from support import code_blocks, run_python


@pytest.fixture
def folder(photos, tmp_path):
    (tmp_path / "photos").symlink_to(photos)
    return tmp_path


@pytest.mark.parametrize(
    "page", ["python.md", "from-pytorch.md", "lightning.md", "hugging-face.md"]
)
def test_every_block_runs(page, folder):
    blocks = [block for block in code_blocks(page, "python") if "allocator()" not in block]
    assert run_python(
        "".join(blocks) + "print('ran')", cwd=folder, env=os.environ | OFFLINE
    ).endswith("ran\n")


def test_the_readmes_example_loads_the_photos(folder):
    deferred, _ = code_blocks("../README.md", "python")
    assert run_python(deferred, cwd=folder).startswith("torch.Size([21, 3, 224, 224])")


def test_the_readmes_recipe_gives_mixed_labels(folder):
    _, recipe = code_blocks("../README.md", "python")
    shown = run_python(recipe + "print(*next(iter(loader))['label'].shape)", cwd=folder)
    assert shown == "24 1000\n"


def test_the_allocators_block_runs_or_says_that_there_is_no_gpu():
    (block,) = [block for block in code_blocks("python.md", "python") if "allocator()" in block]
    if torch.cuda.is_available():
        assert int(run_python(block)) == 4 << 20
    else:
        with pytest.raises(AssertionError, match="CudaError: there is no GPU"):
            run_python(block)
