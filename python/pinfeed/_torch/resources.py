"""What a DataLoader keeps between its passes, and lends to each."""

from __future__ import annotations

import warnings
from typing import Any

import torch

from pinfeed import _core
from pinfeed._torch.delivery import device_name


class Resources:
    def __init__(self, device: object) -> None:
        self.device = device
        self.has_loaded_dataset = False
        self.core: _core.Workers | _core.Loader | None = None
        # The ring between epochs, with the settings that it was made for.
        self._spare: tuple[object, Any] | None = None

    def take_spare(self, key: object) -> Any:
        spare, self._spare, self.core = self._spare, None, None
        return spare[1] if spare is not None and spare[0] == key else None

    def keep_spare(self, key: object, value: Any) -> None:
        self._spare = key, value

    def end_workers(self) -> None:
        self._spare = self.core = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"core": None, "_spare": None}

    def placement(self, pin_memory: object) -> tuple[str, bool]:
        """The device, and whether to pin."""
        device = device_name(self.device)
        if device != "cpu" and not (device.startswith("cuda") and torch.cuda.is_available()):
            raise _core.CudaError(
                f"the device is {device!r}, but PyTorch finds no such GPU. Use 'cpu' or 'auto', "
                "and see what pinfeed doctor says."
            )
        if pin_memory and not torch.cuda.is_available():
            warnings.warn("pin_memory has no effect, since there is no GPU", stacklevel=2)
        return device, bool(pin_memory) and torch.cuda.is_available()
