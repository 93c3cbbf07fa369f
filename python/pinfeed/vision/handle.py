"""What a deferred transform returns in a worker: a tensor whose pixels are still to be made."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import collate as torch_collate

from pinfeed.vision import handover
from pinfeed.vision.handover import Part

_CPU = torch.device("cpu")
_IMAGE_DIMENSIONS = 3
_HAS_NO_MEMORY = "a deferred image has no memory that native code could read. Pass its clone()."
# Without arguments these only tell the shape or the type.
_DESCRIBING = {
    "__len__",
    "device",
    "dim",
    "dtype",
    "element_size",
    "is_complex",
    "is_cpu",
    "is_cuda",
    "is_floating_point",
    "is_nested",
    "is_quantized",
    "is_sparse",
    "itemsize",
    "layout",
    "nbytes",
    "ndim",
    "ndimension",
    "nelement",
    "numel",
    "requires_grad",
    "shape",
    "type",
}


class Handle(torch.Tensor):
    """One image, or a stack of them. Its first other use renders it, and all then go to that."""

    # Never changed, so that a stack is not touched by a later edit of its rows.
    _parts: Sequence[Part]
    _shape: torch.Size
    _dtype: torch.dtype
    _pixels: torch.Tensor | None = None

    def __new__(cls, parts: Sequence[Part], shape: torch.Size, dtype: torch.dtype) -> Handle:
        handle = torch.Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=_CPU)
        # Native code that bypasses both hooks would otherwise read through a null pointer.
        torch._C._set_storage_access_error_msg(handle, _HAS_NO_MEMORY)
        handle._parts, handle._shape, handle._dtype = parts, shape, dtype
        return handle

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.stack and (stacked := stack(*args, **kwargs)) is not None:
            return stacked
        name = getattr(func, "__name__", str(func))
        if name in ("__get__", "__set__"):
            name = getattr(func.__self__, "__name__", name)
        describes = name == "size" or (name in _DESCRIBING and len(args) == 1 and not kwargs)
        if describes and args and type(args[0]) is cls and args[0]._pixels is None:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        return _call_on_pixels(func, name, args, kwargs)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """For uses that bypass __torch_function__, such as torch.tensor(handle)."""
        return _call_on_pixels(func, func.overloadpacket.__name__, args, kwargs or {})

    def as_subclass(self, cls: Any) -> Any:
        """as_subclass bypasses __torch_function__ and __torch_dispatch__, so render here."""
        return self._render("as_subclass").as_subclass(cls)

    def _marks(self) -> Any:
        """Stands for the pixels in a stream's digest."""
        parts = self._parts if self._pixels is None else [self._pixels.detach()]
        return np.array([_mark(part) for part in parts], np.uint64)

    def _release_marks(self) -> Any:
        """What stood for them in the states of version 0.1."""
        images = [part[0] for part in self._parts if isinstance(part, tuple)]
        images = [
            each.in_old_states() if hasattr(each, "in_old_states") else each for each in images
        ]
        return np.array([image.sampled_digest() for image in images], np.uint64)

    def _render(self, use: str) -> torch.Tensor:
        if self._pixels is None:
            handover.warn(
                f"the data set or collate_fn uses `{use}` on a deferred image, so such images are "
                "decoded on the CPU, which is far slower.\n  Only stack them there, and do the "
                "rest in the transform or on the batch."
            )
            self._pixels = self._make_pixels()
        return self._pixels

    def _make_pixels(self) -> torch.Tensor:
        pixels = torch.empty(self._shape, dtype=self._dtype, device=_CPU)
        images, row = pixels.view(-1, *self._shape[-_IMAGE_DIMENSIONS:]), 0
        for part in self._parts:
            if not isinstance(part, tuple):
                images[row : row + len(part)] = part
                row += len(part)
                continue
            image, view, *room = part
            own = pixels.new_empty(image.shape(view, 0, 0)) if room else images[row]
            image.render(view, own.data_ptr())
            if room:
                images[row].zero_()[tuple(map(slice, own.shape))] = own
            row += 1
        return pixels

    def _padded(self, shape: Sequence[int], height: int, width: int) -> Handle | None:
        """One image with zeros below it and on its right, or None if that needs its pixels."""
        if self._pixels is not None or len(self._shape) != _IMAGE_DIMENSIONS:
            return None
        (part,) = self._parts
        if not isinstance(part, tuple) or part[0].shape(part[1], height, width) != list(shape):
            return None
        return Handle([(part[0], part[1], height, width)], torch.Size(shape), self._dtype)


def _mark(part: Part) -> tuple[int, int]:
    if isinstance(part, tuple):
        return part[0].digest(), part[1]
    return zlib.crc32(part.flatten().view(torch.uint8).numpy().data), part.numel()


def _call_on_pixels(func: Any, use: str, args: Any, kwargs: dict[str, Any]) -> Any:
    keywords = {name: _rendered(value, use) for name, value in kwargs.items()}
    return func(*_rendered(args, use), **keywords)


def _rendered(value: Any, use: str) -> Any:
    if type(value) is Handle:
        return value._render(use)
    if isinstance(value, list | tuple):
        items = [_rendered(item, use) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return items if isinstance(value, list) else tuple(items)
    return value


def stack(
    tensors: Sequence[Any], dim: object = 0, *, axis: object = 0, out: object = None
) -> Handle | None:
    """torch.stack without the pixels, or None if it needs them or has nothing to defer."""
    first = next((row for row in tensors if type(row) is Handle and row._pixels is None), None)
    if first is None or dim != 0 or axis != 0 or out is not None:
        return None
    shape, dtype = first._shape, first._dtype
    parts: list[Part] = []
    for row in tensors:
        if type(row) is Handle and row._pixels is None:
            if row._shape != shape or row._dtype != dtype:
                return None
            parts += row._parts
            continue
        # Such as a data set's substitute for a damaged file.
        pixels = row._pixels if type(row) is Handle else row
        if type(pixels) is not torch.Tensor or pixels.is_nested or pixels.requires_grad:
            return None
        kind = pixels.shape, pixels.dtype, pixels.device, pixels.layout
        if kind != (shape, dtype, _CPU, torch.strided):
            return None
        copy = pixels.clone(memory_format=torch.contiguous_format)
        parts.append(copy.view(-1, *shape[-_IMAGE_DIMENSIONS:]))
    return Handle(parts, torch.Size((len(tensors), *shape)), dtype)


def _collate(rows: Sequence[torch.Tensor], **_: object) -> torch.Tensor:
    return torch.stack(tuple(rows))


# PyTorch's own function would ask for a handle's storage.
torch_collate.default_collate_fn_map[Handle] = _collate
