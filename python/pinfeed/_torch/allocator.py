"""Our caching allocator as PyTorch's."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import torch

from pinfeed import _core

_installed: list[object] = []


def use_as_torch_allocator() -> None:
    """Makes PyTorch take all its GPU memory from pinfeed. Call it before the first use of CUDA."""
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
    if torch.backends.cudnn.benchmark:
        raise _core.Error(
            "PyTorch cannot run cuDNN's benchmark on any allocator but its own.\n  Leave "
            "torch.backends.cudnn.benchmark off."
        )
    hooks = _core.torch_allocator_hooks()
    allocator = torch._C._cuda_customAllocator(hooks.pop("allocate"), hooks.pop("free"))
    for setter, address in hooks.items():
        getattr(allocator, setter)(address)
    torch._C._cuda_changeCurrentAllocator(allocator)
    _installed.append(allocator)
    # PyTorch has no hooks for these, and its pluggable allocator raises in each.
    for name, function in _QUERIES.items():
        setattr(torch._C, name, function)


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
    return {
        "segments": [segment for part in parts for segment in part["segments"]],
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
