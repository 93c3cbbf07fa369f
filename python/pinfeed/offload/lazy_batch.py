"""Puts a batch's lazy arrays and tensors into its image table, or renders them into its slot."""

from __future__ import annotations

from typing import Any

import numpy as np

from pinfeed import _core
from pinfeed.offload.layouts import Sizes, View


class LazyBatch:
    def __init__(self, table: _core.BatchTable, is_for_gpu: bool) -> None:
        self._table = table
        self._placer = _core.ViewPlacer(table, is_for_gpu)
        self._blocks: list[int] = []

    def take(self, view: View, strides: Sizes) -> bool:
        """For a dense tensor with these strides. If it cannot, the storage must be rendered."""
        return self._placer.take(view, strides)

    def place(self, tensor: int) -> None:
        """What was taken last fills this tensor of the table."""
        self._placer.place(tensor)

    def place_in(self, block: Any) -> None:
        """What was taken last fills this memory, once finish() has rendered it."""
        self.place(self._table.add_tensor(len(block)))
        self._blocks.append(np.frombuffer(block, np.uint8).ctypes.data)

    def finish(self) -> None:
        self._placer.finish()
        if self._blocks:
            self._table.render(self._blocks)
