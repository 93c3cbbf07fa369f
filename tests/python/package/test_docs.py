"""Runs the manual's Python. Each page's blocks follow each other in one program."""

import json
import os
import re

import pytest
import torch
from PIL import Image
from support import OFFLINE, ROOT, code_blocks, run_python
from video_files import h264

LESSON = "getting-started-python.md"
GUIDES = [
    page.name
    for page in sorted(ROOT.glob("docs/*.md"))
    if "```python" in page.read_text() and page.name != LESSON
]
# What a page's objects must also be able to do.
AFTERWARDS = {
    "annotations.md": """
import pinfeed
assert next(iter(pinfeed.Loader(scenes)))["mask"].shape == (1, 480, 480)
assert next(iter(pinfeed.Loader(objects)))["boxes"].shape == (1, 1, 4)
"""
}


@pytest.fixture
def folder(photos, tmp_path):
    """With the files that the pages name."""
    (tmp_path / "photos").symlink_to(photos)
    for name, mode in [("images/a.jpg", "RGB"), ("masks/a.png", "L")]:
        (tmp_path / name).parent.mkdir()
        Image.new(mode, (64, 48)).save(tmp_path / name)
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 64, 48]}],
        "categories": [{"id": 1, "name": "all"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(coco))
    (tmp_path / "videos/a").mkdir(parents=True)
    h264(tmp_path / "videos/a/0.mp4")
    return tmp_path


@pytest.mark.parametrize("page", GUIDES)
def test_every_block_of_a_guide_runs(page, folder):
    blocks = [block for block in code_blocks(page, "python") if "allocator()" not in block]
    program = "".join(blocks) + AFTERWARDS.get(page, "") + "print('ran')"
    assert run_python(program, cwd=folder, env=os.environ | OFFLINE).endswith("ran\n")


def test_the_lesson_learns_and_its_checkpoint_resumes(tmp_path):
    program = "".join(code_blocks(LESSON, "python")) + "print(loader.current_epoch)"
    output = run_python(program, cwd=tmp_path)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 3
    # Guessing would give 0.69.
    assert losses[-1] < min(losses[0], 0.1)
    assert output.endswith("\n3\n")


def test_the_readmes_example_loads_the_photos(folder):
    (example,) = code_blocks("../README.md", "python")
    assert run_python(example, cwd=folder).startswith("torch.Size([24, 3, 224, 224])")


def test_the_allocators_block_runs_or_says_that_there_is_no_gpu():
    (block,) = [block for block in code_blocks("python.md", "python") if "allocator()" in block]
    if torch.cuda.is_available():
        assert int(run_python(block)) == 4 << 20
    else:
        with pytest.raises(AssertionError, match="CudaError: there is no GPU"):
            run_python(block)
