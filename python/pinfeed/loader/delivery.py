"""Fields as torch tensors. Those on a GPU or pinned lie in PyTorch's own memory, since it guards no
other against reuse while a second stream reads it."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch.utils.dlpack import from_dlpack

from pinfeed import _core

# Each is shown every tensor that is delivered on a GPU.
guards: list[Callable[[torch.Tensor], None]] = []


def device_name(device: object) -> str:
    """The core's name for a device, in which "cuda" is PyTorch's current GPU."""
    name = f"cuda:{device}" if isinstance(device, int) else str(device or "cpu")
    if name in ("cuda", "auto") and torch.cuda.is_available():
        return f"cuda:{torch.cuda.current_device()}"
    return "cpu" if name in ("auto", "cpu:0") else name


class TorchDelivery:
    def __init__(self, device: str, pins: bool) -> None:
        self._name = device
        self._is_on_gpu = str(device).startswith("cuda")
        uses_cuda = (self._is_on_gpu or pins) and torch.cuda.is_available()
        # For the core loader whose fields are to be converted.
        self.settings = {"torch_memory": uses_cuda}
        if uses_cuda:
            torch.cuda.init()

    @cached_property
    def device(self) -> torch.device:
        """Not before it is needed, since the core has the better message for a wrong name."""
        return torch.device(self._name)

    def stream(self) -> int:
        return int(torch.cuda.current_stream(self.device).cuda_stream) if self._is_on_gpu else 0

    def convert(self, field: _core.Tensor) -> torch.Tensor:
        """Once for a field, on the stream for which it was taken."""
        if (handle := field._take_torch_handle()) is None:
            tensor = from_dlpack(field._capsule())
            if field.is_pinned:  # The core cannot pin with an older PyTorch.
                return torch.empty_like(tensor, pin_memory=True).copy_(tensor)
            assert not tensor.is_cuda, "the core loader lacks our settings"
            return tensor
        (tensor,) = torch._C._aoti.alloc_tensors_by_stealing_from_void_ptrs([handle])
        if self._is_on_gpu:
            tensor.record_stream(torch.accelerator.current_stream(self.device.index))
            for guard in guards:
                guard(tensor)
        # The core counts the memory, and copies it for a forked child, while the field lives.
        vars(tensor.untyped_storage())["_pinfeed_field"] = field
        return tensor
