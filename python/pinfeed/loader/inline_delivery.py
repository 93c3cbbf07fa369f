"""Takes a batch that was made in the caller's thread to the GPU, or into pinned memory."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from pinfeed import _core
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.packing import Packer, Unpacker, move_tensors
from pinfeed.vision import handover


class _Packing:
    """The core's job. Without workers it runs inside take(), on the caller's thread."""

    batch: Any = None
    error: BaseException | None = None

    def start(self, worker: int) -> None:
        pass

    def stop(self) -> None:
        pass

    def run(self, slot: _core.Slot) -> None:
        message, outer = b"", handover.current
        try:
            message = Packer(slot, False).pack(self.batch)
        except BaseException as error:
            self.error = error
        finally:
            handover.current = outer
        slot.finish(message, 0)


class InlineDelivery:
    def __init__(self, device: str, pins: bool) -> None:
        self._device, self._pins = device, pins
        self._packing = _Packing()
        # Made for the first deferred image. A stream may keep that for any later batch.
        self._core: _core.Workers | None = None
        self._batches = 0

    def deliver(self, make: Callable[[], Any]) -> Any:
        """The batch that `make` returns. What it defers on this thread is decoded on the GPU."""
        if self._device == "cpu":
            return pin_memory(make()) if self._pins else make()  # type: ignore[no-untyped-call,unused-ignore]
        try:
            with handover.deferring() as calls:
                batch = make()
        finally:
            handover.say_once(handover.take_warnings())
        self._batches += 1
        if self._core is None and not calls.has_deferred:
            return move_tensors(batch, torch.device(self._device))
        return self._decode(batch)

    def stats(self) -> dict[str, float]:
        return {} if self._core is None else self._core.stats()

    def _decode(self, batch: Any) -> Any:
        packing, delivery = self._packing, TorchDelivery(self._device, False)
        if self._core is None:
            settings = {"num_workers": 0, "device": self._device, "world_size": 1}
            self._core = _core.Workers(packing, settings | delivery.settings, 2)
            # The core calls its job as it ends, but holds no reference to it.
            weakref.finalize(self, lambda core, _job: core.close(), self._core, packing)
        packing.batch, packing.error = batch, None
        try:
            self._core.submit(b"batch", self._batches - 1, -1)
            message, blocks = self._core.take(delivery.stream())
        except BaseException:
            # After Ctrl-C the request would still be there.
            self._core.end_epoch(False, True)
            raise
        finally:
            packing.batch = None
        if packing.error is not None:
            raise packing.error
        return Unpacker(message, blocks, delivery).unpack()
