"""An input pipeline that keeps a GPU fed. PyTorch is imported only by the names that need it."""

from importlib import import_module
from typing import TYPE_CHECKING

from pinfeed import _log as _log
from pinfeed import _versions, video, vision
from pinfeed._core import (
    CudaError,
    Dataset,
    Error,
    FileList,
    OutOfMemoryError,
    RemoteError,
    SampleError,
    Sampler,
    SharedMemoryError,
    Tensor,
    WorkerError,
    cuda_device_count,
)
from pinfeed._core import version as _version
from pinfeed._datasets import (
    block_shuffled_sampler,
    bucketed_sampler,
    concatenate,
    open_array,
    open_arrays,
    open_mnist,
    open_tokens,
    random_split,
    subset,
    tar_members,
    weighted_sampler,
)
from pinfeed._memory import empty_cache, memory_stats, memory_summary
from pinfeed._tuning import BenchResult, TuneResult, bench, tune
from pinfeed.loader.native_loader import Loader

__version__ = _version

# Without the names that need PyTorch, so that `import *` works without it.
__all__ = [
    "BenchResult",
    "CudaError",
    "Dataset",
    "Error",
    "FileList",
    "Loader",
    "OutOfMemoryError",
    "RemoteError",
    "SampleError",
    "Sampler",
    "SharedMemoryError",
    "Tensor",
    "TuneResult",
    "WorkerError",
    "bench",
    "block_shuffled_sampler",
    "bucketed_sampler",
    "concatenate",
    "cuda_device_count",
    "empty_cache",
    "memory_stats",
    "memory_summary",
    "open_array",
    "open_arrays",
    "open_mnist",
    "open_tokens",
    "random_split",
    "subset",
    "tar_members",
    "tune",
    "video",
    "vision",
    "weighted_sampler",
]

if TYPE_CHECKING:
    from torch.utils.data import get_worker_info as get_worker_info

    from pinfeed import accelerate as accelerate
    from pinfeed._explain import Explanation as Explanation
    from pinfeed._explain import explain as explain
    from pinfeed.integrations.allocator import use_as_torch_allocator as use_as_torch_allocator
    from pinfeed.loader.data_loader import DataLoader as DataLoader
else:
    _MODULES_THAT_NEED_TORCH = {
        "DataLoader": "pinfeed.loader.data_loader",
        "Explanation": "pinfeed._explain",
        "explain": "pinfeed._explain",
        "get_worker_info": "torch.utils.data",
        "use_as_torch_allocator": "pinfeed.integrations.allocator",
    }

    def __getattr__(name: str) -> object:
        if name == "accelerate":
            return import_module("pinfeed.accelerate")
        if name not in _MODULES_THAT_NEED_TORCH:
            raise AttributeError(f"module 'pinfeed' has no attribute '{name}'")
        try:
            if name == "DataLoader":
                _versions.require(import_module("torch"), "2.6", "pinfeed.DataLoader")
            return getattr(import_module(_MODULES_THAT_NEED_TORCH[name]), name)
        except ModuleNotFoundError as error:
            if error.name != "torch":
                raise
            raise ImportError(
                f"pinfeed.{name} needs PyTorch. Run pip install torch, or use pinfeed.Loader, "
                "which yields NumPy arrays and DLPack without it."
            ) from None
