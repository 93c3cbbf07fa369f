"""Builds <pinfeed/torch.hpp>'s tests, page and example against an installed pinfeed."""

import os
import re
import struct

import pytest
import torch
from PIL import Image
from support import ROOT, code_blocks, run

pytestmark = pytest.mark.slow


PAGE_TEST = """
#include <gtest/gtest.h>
#include <pinfeed/pinfeed.hpp>

TEST(Page, Runs) {
  EXPECT_EQ(load_mnist(".").epoch(0).next()->operator[]("data").shape(),
            (pinfeed::Shape{64, 1, 28, 28}));

  struct Blank {
    std::size_t size() const { return 4; }
    pinfeed::Schema schema() const {
      return {{"image", pinfeed::DType::float32, {3}}, {"label", pinfeed::DType::int64, {}}};
    }
    void get(std::size_t, pinfeed::Sample&) const {}
  };
  pinfeed::DataLoader loader(Blank{}, {.batch_size = 2, .num_workers = 0});
  torch::nn::Sequential net(torch::nn::Linear(3, 2));
  train_one_epoch(loader, net);
  EXPECT_LT(net->parameters()[1].grad()[0].item<float>(), 0);
}
"""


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


def test_the_header_passes_its_tests_and_its_page_runs(build, tmp_path):
    docs = tmp_path / "docs.cpp"
    docs.write_text("".join(code_blocks("libtorch.md", "cpp")) + PAGE_TEST)
    # libtorch insists on all 60,000 digits.
    images = struct.pack(">4I", 0x803, 60_000, 28, 28) + bytes(60_000 * 28 * 28)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(images)
    labels = struct.pack(">2I", 0x801, 60_000) + bytes(60_000)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(labels)
    output = build(ROOT / "tests/python/integrations/libtorch", f"-DDOCS_SOURCE={docs}")
    assert "OK ] Page.Runs" in run(output / "torch_test", cwd=tmp_path)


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
