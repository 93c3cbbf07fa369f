"""Our caching allocator as PyTorch's."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from typing import Any

import torch

from pinfeed import _core
from pinfeed.integrations import compiled_allocator

_installed: list[object] = []


def use_as_torch_allocator() -> None:
    """Makes PyTorch take all its GPU memory from pinfeed. Call it before the first use of CUDA.

    The first call compiles one small file against the installed PyTorch, and keeps the result in
    `$TORCH_HOME/pinfeed`. Without a C++ compiler it warns: `cudnn.benchmark` and `torch.compile`'s
    CUDA graphs then fail, and running out of memory is a plain `RuntimeError`.
    """
    if _installed:
        return
    if torch.cuda.is_initialized():
        raise _core.Error(
            "PyTorch has started CUDA, and keeps the allocator that it had then.\n  Call "
            "pinfeed.use_as_torch_allocator() first, right after the imports."
        )
    if not torch.backends.cuda.is_built() or _core.cuda_device_count() == 0:
        raise _core.CudaError(
            "there is no GPU to allocate on, or PyTorch or pinfeed was built without CUDA.\n  See "
            "what pinfeed doctor says."
        )
    _install()


def _install() -> None:
    hooks = dict(_core.torch_allocator_hooks())
    try:
        compiled_allocator.install(hooks)
    except OSError as problem:
        _install_plain_hooks(hooks, problem)
    _installed.append(hooks)
    # PyTorch has no hooks for these, and its pluggable allocator raises in each.
    for name, function in _QUERIES.items():
        setattr(torch._C, name, function)


def _install_plain_hooks(hooks: dict[str, int], problem: OSError) -> None:
    cause = f"pinfeed could not build its allocator against this PyTorch ({problem})"
    remedy = "Install a C++20 compiler, or name one in CXX."
    if torch.backends.cudnn.benchmark:
        raise _core.Error(
            f"{cause}, and cuDNN's benchmark needs that.\n  {remedy} Or leave "
            "torch.backends.cudnn.benchmark off."
        )
    logging.getLogger("pinfeed").warning(
        "%s. It works all the same, but cudnn.benchmark and torch.compile's CUDA graphs fail, "
        "running out of memory is a plain RuntimeError, and copies between GPUs need peer "
        "access. %s",
        cause,
        remedy,
    )
    allocator = torch._C._cuda_customAllocator(hooks["allocate"], hooks["free"])
    for setter, address in hooks.items():
        if setter.startswith("set_"):
            getattr(allocator, setter)(address)
    torch._C._cuda_changeCurrentAllocator(allocator)


def _nested_stats(device: int) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in _core.memory_stats(device).items():
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            level = level.setdefault(group, {})
        level[name] = value
    return nested


def _snapshot(*_selection: object) -> dict[str, Any]:
    gpus = range(_core.cuda_device_count())
    parts = [json.loads(_core.memory_snapshot(gpu)) for gpu in gpus]
    segments = [segment for part in parts for segment in part["segments"]]
    for segment in segments:
        segment["segment_pool_id"] = tuple(segment["segment_pool_id"])
    return {
        "segments": segments,
        "device_traces": [part["device_traces"][gpu] for gpu, part in enumerate(parts)],
    }


def _record_history(
    enabled: str | None, _context: object, _stacks: object, max_entries: int, *_rest: object
) -> None:
    events = max_entries if enabled == "all" else 0
    _core.record_memory_history(torch.cuda.current_device(), events)


_QUERIES: dict[str, Callable[..., object]] = {
    "_cuda_memoryStats": _nested_stats,
    "_cuda_resetPeakMemoryStats": _core.reset_peak_stats,
    "_cuda_resetAccumulatedMemoryStats": _core.reset_accumulated_stats,
    "_cuda_getMemoryFraction": _core.memory_fraction,
    "_cuda_memorySnapshot": _snapshot,
    "_cuda_record_memory_history": _record_history,
    # torch.accelerator goes on asking the allocator that was replaced.
    "_accelerator_isAllocatorInitialized": torch.cuda.is_initialized,
    "_accelerator_emptyCache": torch.cuda.empty_cache,
    "_accelerator_getDeviceStats": _nested_stats,
    "_accelerator_resetPeakStats": _core.reset_peak_stats,
    "_accelerator_resetAccumulatedStats": _core.reset_accumulated_stats,
}
