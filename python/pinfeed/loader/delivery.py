"""Fields as torch tensors, safe on PyTorch's streams."""

from functools import cache

import torch
from torch.utils.dlpack import from_dlpack

from pinfeed import _core

_STREAMS_PER_PRIORITY = 32
_LARGEST_COPIED_BYTES = 64 << 10


def device_name(device: object) -> str:
    """The core's name for a device, in which "cuda" is PyTorch's current GPU."""
    name = f"cuda:{device}" if isinstance(device, int) else str(device or "cpu")
    if name in ("cuda", "auto") and torch.cuda.is_available():
        return f"cuda:{torch.cuda.current_device()}"
    return "cpu" if name in ("auto", "cpu:0") else name


@cache
def _pooled_streams(gpu: int) -> frozenset[int]:
    """torch.cuda.Stream() hands these out in turn, so a whole round changes nothing."""
    least, greatest = torch.cuda.current_stream(gpu).priority_range()
    rounds = [*range(greatest, least + 1)] * _STREAMS_PER_PRIORITY
    return frozenset(torch.cuda.Stream(gpu, priority).cuda_stream for priority in rounds) | {0}


class TorchDelivery:
    def __init__(self, device: str, pins: bool) -> None:
        self.device = torch.device(device)
        self._gpu: int | None = None
        if self.device.type == "cuda" or pins:
            self._gpu = torch.cuda.current_device() if device == "cpu" else self.device.index
            torch.cuda.init()

    def stream(self) -> int:
        return 0 if self._gpu is None else int(torch.cuda.current_stream(self._gpu).cuda_stream)

    def convert(self, field: _core.Tensor) -> torch.Tensor:
        tensor = from_dlpack(field._capsule())
        if self._gpu is None or not field.is_pinned:
            return tensor
        # PyTorch guards only its own pinned memory against reuse during an asynchronous copy, and
        # the copy may be on any stream. So a small field moves there, and a large one waits for
        # all streams.
        if field.nbytes <= _LARGEST_COPIED_BYTES:
            return torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        for stream in _pooled_streams(self._gpu):
            field.record_stream(stream)
        return tensor
