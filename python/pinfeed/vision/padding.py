"""pinfeed.vision.pad_batch."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING

from pinfeed.vision.transform import Layout

if TYPE_CHECKING:
    import torch


def pad_batch(
    images: Iterable[torch.Tensor],
    size_divisible: int = 1,
    *,
    fill: float = 0,
    layout: Layout = "nchw",
) -> tuple[torch.Tensor, torch.Tensor]:
    """For a collate_fn: stacks images or masks of different sizes, and gives their sizes too.

    Each is padded with `fill`, below and on the right, to the largest height and width and then to
    multiples of `size_divisible`. The sizes are int64 [rows, 2], as height and width. With a fill
    of 0, the images of `defer` are still left to the GPU.
    """
    # Only now, since they need PyTorch.
    import torch

    from pinfeed.vision.handle import Handle

    rows = list(images)
    if layout not in ("nchw", "nhwc") or operator.index(size_divisible) < 1:
        raise ValueError(
            f"layout is {layout!r}, and size_divisible {size_divisible}. Use 'nchw' or 'nhwc', and "
            "1 or more."
        )
    if not all(isinstance(row, torch.Tensor) for row in rows):
        raise TypeError(
            "pad_batch takes only tensors. Call it inside your own collate_fn, on the samples' "
            "images."
        )
    axis = -2 if layout == "nchw" else -3
    shapes = [list(row.shape) for row in rows]
    others = {(*s[:axis], *s[axis:][2:], row.dtype) for s, row in zip(shapes, rows, strict=True)}
    if len(others) != 1 or min(map(len, shapes)) < -axis:
        dtypes = {row.dtype for row in rows}
        raise ValueError(
            f"pad_batch needs tensors of one dtype that differ only in height and width, as "
            f"{layout} has them. It got the shapes {shapes[:8]}, of {dtypes}."
        )
    sizes, shape = [each[axis:][:2] for each in shapes], shapes[0].copy()
    height, width = (
        -(-max(s) // size_divisible) * size_divisible for s in zip(*sizes, strict=True)
    )
    shape[axis], shape[axis + 1] = height, width

    def pad(row: torch.Tensor) -> torch.Tensor:
        deferred = row._padded(shape, height, width) if type(row) is Handle and not fill else None
        if deferred is not None:
            return deferred
        padded = row.new_full(shape, fill)
        padded[tuple(map(slice, row.shape))] = row
        return padded

    return torch.stack([pad(row) for row in rows]), torch.tensor(sizes, device="cpu")
