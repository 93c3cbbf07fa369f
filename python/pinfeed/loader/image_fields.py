"""For a loader that moves only images to the GPU, and leaves the rest where PyTorch would."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch.utils.data import default_collate

from pinfeed import _core
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.loader.packing import Packer, Unpacker, is_dense, is_thin_subclass
from pinfeed.offload import recorder, torch_face

# By field: whether it holds images. Its first batch decides that for the loader's life.
Fields = dict[str, bool]

_Path = tuple[object, ...]
# A tensor's own, and the one whose decision it follows: in a list of samples, the first sample's.
_Paths = tuple[_Path, _Path]

_DEEPEST_FIELD = 8
_SMALLEST_SIDE = 8


def _are_samples(items: Sequence[Any], rows: int) -> bool:
    kinds = ((type(x), getattr(x, "dtype", None), getattr(x, "ndim", None)) for x in items)
    return len(items) >= rows > 2 and all(a == b for a, b in pairwise(kinds))


def _tensors_in(value: Any, rows: int, path: _Path, first: _Path) -> Iterator[tuple[int, _Paths]]:
    """The id and the paths of each."""
    if isinstance(value, torch.Tensor):
        yield id(value), (path, first)
    elif len(path) < _DEEPEST_FIELD and not isinstance(value, str | bytes | int | float | type):
        are_samples = isinstance(value, list | tuple) and _are_samples(value, rows)
        if isinstance(value, list | tuple):
            parts: Any = enumerate(value)
        else:
            parts = (
                value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
            ).items()
        for name, part in parts:
            yield from _tensors_in(part, rows, (*path, name), (*first, 0 if are_samples else name))


def _holds_images(tensor: torch.Tensor) -> bool:
    """Masks of classes and of padding do not count. After a break, only the shape can tell."""
    if not (tensor.is_floating_point() or tensor.dtype is torch.uint8):
        return False
    if torch_face.is_lazy(tensor):
        return _core.has_pictures_at(torch_face.address_of(tensor))
    if not recorder.tally.breaks or tensor.ndim < 3:
        return False
    first, second, last = tensor.shape[-3:]
    sides = (second, last) if first in (1, 3) else (first, second) if last == 3 else (0,)
    return min(sides) >= _SMALLEST_SIDE


class FieldPacker(Packer):
    def __init__(self, slot: _core.Slot, fields: Fields) -> None:
        super().__init__(slot, False)
        self._fields = fields
        self._paths: dict[int, _Paths] = {}

    def collate(self, samples: list[Any]) -> Any:
        """Not into the ring, all of which is copied to the GPU."""
        return default_collate(samples)

    def pack(self, value: Any) -> bytes:
        self._paths = dict(_tensors_in(value.answer.batch, value.answer.rows, (), ()))
        return super().pack(value)

    def _reduce_tensor(self, tensor: torch.Tensor) -> Any:
        paths = self._paths.get(id(tensor), ((), ()))
        if not is_dense(tensor) or not is_thin_subclass(type(tensor)):
            return pickle.loads, (pickle.dumps(tensor),)
        # A lazy tensor's class is equal to the plain one.
        if type(tensor) != torch.Tensor or tensor.requires_grad:  # noqa: E721
            wrapped = super()._reduce_tensor(tensor)
            self._paths[id(wrapped[1][0])] = paths
            return wrapped
        field, first = (f"{path} {tensor.dtype} {tensor.ndim}" for path in paths)
        if field not in self._fields:
            self._fields[field] = self._fields.setdefault(first, _holds_images(tensor))
        if self._fields[field]:
            return FieldUnpacker.field, (field, True, _Reduced(super()._reduce_tensor(tensor)))
        with recorder.paused():
            tensor = torch_face.make_real(tensor.clone(), "")
        data = bytearray(tensor.nbytes)
        if data:
            flat = torch.frombuffer(data, dtype=tensor.dtype)
            flat.as_strided(tensor.shape, tensor.stride()).copy_(tensor)
        parts = data, tensor.dtype, tuple(tensor.shape), tensor.stride()
        return FieldUnpacker.field, (field, False, _Reduced((_host_tensor, parts)))


class _Reduced:
    def __init__(self, reduced: Any) -> None:
        self._reduced = reduced

    def __reduce__(self) -> Any:
        return self._reduced


def _host_tensor(data: bytearray, dtype: torch.dtype, shape: Any, strides: Any) -> torch.Tensor:
    if not data:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    # A copy, since a tensor over a buffer cannot be resized.
    return torch.frombuffer(data, dtype=dtype).as_strided(shape, strides).clone()


class FieldUnpacker(Unpacker):
    def __init__(
        self, message: bytes, blocks: list[Any], delivery: TorchDelivery, fields: Fields, pins: bool
    ) -> None:
        super().__init__(message, blocks, delivery)
        self._fields, self._pins = fields, pins

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, "FieldUnpacker.field"):
            return self.field
        return super().find_class(module, name)

    def field(self, field: str, was_moved: bool, tensor: torch.Tensor) -> torch.Tensor:
        """Workers decide on their own, and may not agree."""
        if self._fields.setdefault(field, was_moved):
            return tensor if was_moved else tensor.to(self._delivery.device)
        tensor = tensor.cpu() if was_moved else tensor
        return tensor.pin_memory() if self._pins else tensor
