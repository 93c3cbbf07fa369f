"""A stream's digest of a recorded batch, which is the same whether its images broke or not.

Making every pixel for it would undo the recording. So it covers the files that were opened for the
batch, and of the large arrays of each kind the pixels of one image. All else counts in full.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

from pinfeed.offload import hooks, numpy_face, recorder, torch_face
from pinfeed.resume.digest import digest

_FEWEST_PIXELS = 1024


def start_digest() -> Callable[[object, int], int | None]:
    """Before a batch is read. Returns what takes its digest, from the batch and the last one."""
    # An epoch that began with offload may be resumed without it.
    hooks.start_worker()
    recorder.start_files_digest()
    return _digest_of


def _digest_of(batch: object, seed: int) -> int | None:
    files = recorder.files_digest()
    kinds: set[object] = set()

    def excerpt(array: Any) -> tuple[object, Any]:
        is_tensor = isinstance(array, torch.Tensor)
        kind = str(array.dtype), array.ndim
        is_rows_of_numbers = array.ndim == 2 and "int" in kind[0] and "uint8" not in kind[0]
        is_large = array.ndim > 1 and math.prod(array.shape) >= _FEWEST_PIXELS
        shape = tuple(array.shape)
        if files and is_large and not is_rows_of_numbers:
            if kind in kinds:
                return shape, None
            kinds.add(kind)
            for _ in range(max(array.ndim - 3, 1)):
                array = array[seed % len(array)]
        # A copy, so that the batch stays lazy.
        if is_tensor:
            is_lazy = torch_face.is_lazy(array)
            return shape, torch_face.make_real(array.clone(), "") if is_lazy else array
        is_lazy = numpy_face.is_lazy(array)
        return shape, numpy_face.make_real(numpy_face.copy(array), "") if is_lazy else array

    with recorder.paused():
        return digest((files, batch), seed, excerpt)
