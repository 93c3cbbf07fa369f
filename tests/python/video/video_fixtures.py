import functools
import os

import numpy as np
import pytest
import torch
from support import hook
from torch.utils._pytree import tree_map
from video_files import TRAPS

import pinfeed

os.environ["SVT_LOG"] = "1"


@pytest.fixture(scope="session")
def trap(tmp_path_factory):
    """Gives the file of that name in TRAPS."""
    folder = tmp_path_factory.mktemp("traps")
    return functools.cache(lambda name: TRAPS[name](folder / name))


@pytest.fixture(params=["cpu", "simulated", pytest.param("real", marks=pytest.mark.gpu)])
def load(request):
    """Gives one epoch's batches on the host, by way of each device, and keeps its statistics."""
    gpu = hook("SimulatedGpu")() if request.param == "simulated" else None

    def on_host(field):
        if gpu is None:
            return field.cpu().clone()
        flat = torch.from_numpy(np.frombuffer(gpu.read(field), np.uint8))
        return flat.view(getattr(torch, field.dtype)).view(field.shape)

    def epoch(dataset, batch_size=1, **options):
        options = {"num_workers": 1, "output": "dlpack" if gpu else "torch"} | options
        if not epoch.on_gpu:
            options.pop("decode", None)
        device = "cuda" if epoch.on_gpu else "cpu"
        with pinfeed.Loader(dataset, batch_size, device=device, timeout=120, **options) as loader:
            batches = [tree_map(on_host, batch) for batch in loader.epoch(0)]
            epoch.stats = loader.stats()
        return batches

    epoch.on_gpu, epoch.is_simulated = request.param != "cpu", gpu is not None
    yield epoch
    if gpu:
        gpu.close()
