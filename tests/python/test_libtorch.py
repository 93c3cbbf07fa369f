"""Builds <pinfeed/torch.hpp>'s tests, page and example against an installed pinfeed."""

import os
import re

import pytest
import torch
from PIL import Image
from support import ROOT, code_blocks, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libtorch")
    run("cmake", "--install", os.environ["PINFEED_BUILD"], "--component=dev", "--prefix", folder)

    def build_project(source, *flags):
        output = folder / source.name
        prefixes = f"-DCMAKE_PREFIX_PATH={folder};{torch.utils.cmake_prefix_path}"
        run("cmake", "-GNinja", "-S", source, "-B", output, prefixes, *flags, timeout=1200)
        run("cmake", "--build", output, timeout=1200)
        return output

    return build_project


def test_the_header_passes_its_tests_and_its_page_compiles(build, tmp_path):
    docs = tmp_path / "docs.cpp"
    docs.write_text("".join(code_blocks("libtorch.md", "cpp")))
    output = build(ROOT / "tests/python/libtorch", f"-DDOCS_SOURCE={docs}")
    assert "[  PASSED  ]" in run(output / "torch_test")
    run(output / "release_torch")


def test_the_example_learns(build, tmp_path):
    for colour in ("red", "green", "blue"):
        (tmp_path / colour).mkdir()
        for number in range(8):
            noise = Image.effect_noise((48, 48), 60).convert("RGB")
            tinted = Image.blend(noise, Image.new("RGB", noise.size, colour), 0.5)
            tinted.save(tmp_path / colour / f"{number}.jpg")
    program = build(ROOT / "examples/torch_resnet") / "torch_resnet"
    # On a busy machine OpenMP's threads mostly wait for each other.
    output = run(program, tmp_path, 8, 24, 32, env=os.environ | {"OMP_NUM_THREADS": "1"})
    losses = [float(loss) for loss in re.findall(r"loss (\S+),", output)]
    assert len(losses) == 8
    assert losses[-1] < losses[0] / 4
