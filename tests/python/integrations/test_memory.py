"""What can be checked of the allocator's Python side without a real GPU."""

import os

import numpy as np
import pytest
import torch
from support import hook, run_python

import pinfeed

INSTALL = """
import logging, sys, torch
from pinfeed.integrations import allocator
logging.basicConfig(stream=sys.stdout)
torch.backends.cudnn.benchmark = sys.argv[1] == "benchmark"
allocator._install()
print(torch.cuda.get_allocator_backend())
"""
needs_cuda_build = pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="a CPU PyTorch")


def test_the_memory_functions_mean_pytorchs_current_gpu(tmp_path, monkeypatch):
    def reserved(*device):
        return pinfeed.memory_stats(*device)["reserved_bytes.all.current"]

    np.save(tmp_path / "rows.npy", np.ones((8, 4)))
    gpus = hook("SimulatedGpu")(2)
    try:
        rows = pinfeed.open_array(tmp_path / "rows.npy")
        with pinfeed.Loader(rows, 4, device="cuda:1", output="dlpack") as loader:
            assert sum(1 for _ in loader) == 2
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 1)
        assert reserved() == reserved(1) > reserved(0) == 0
        assert "cuda:1" in pinfeed.memory_summary()
        pinfeed.empty_cache()
        assert reserved(1) == 0
    finally:
        gpus.close()


@needs_cuda_build
def test_the_allocator_is_compiled_once_and_needs_no_toolkit(tmp_path):
    env = os.environ | {"TORCH_HOME": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    notice, backend = run_python(INSTALL, "benchmark", env=env).splitlines()
    assert "compiling the allocator" in notice and backend == "pluggable"
    assert run_python(INSTALL, "benchmark", env=env | {"CXX": "false"}) == "pluggable\n"
    assert [file.suffix for file in (tmp_path / "pinfeed").iterdir()] == [".so"]


@needs_cuda_build
def test_without_a_compiler_it_says_what_is_lost_and_refuses_cudnns_benchmark(tmp_path):
    env = os.environ | {"TORCH_HOME": str(tmp_path), "CXX": "no-such-compiler"}
    shown = run_python(INSTALL, "plain", env=env)
    assert "no-such-compiler" in shown and "cudnn.benchmark and" in shown
    assert shown.endswith("pluggable\n")
    with pytest.raises(AssertionError, match="cuDNN's benchmark needs that"):
        run_python(INSTALL, "benchmark", env=env)
