"""A batch on its way out of a worker: its arrays as blocks of the ring, the rest as a pickle."""

from __future__ import annotations

import copyreg
import io
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data._utils import collate as torch_collate

from pinfeed import _core
from pinfeed.loader.delivery import TorchDelivery
from pinfeed.offload import lazy_arrays, numpy_face, torch_face
from pinfeed.offload.layouts import View
from pinfeed.offload.lazy_batch import LazyBatch
from pinfeed.vision import handle, handover

_SMALLEST_SHIPPED_ARRAY_BYTES = 16 << 10

_Order = Literal["C", "F"]
_Sizes = tuple[int, ...]
_Reducer = Callable[[Any], Any]


def is_dense(tensor: torch.Tensor) -> bool:
    is_special = tensor.is_nested or tensor.is_quantized
    return tensor.layout is torch.strided and tensor.is_cpu and not is_special


def is_thin_subclass(kind: type[torch.Tensor]) -> bool:
    """Whether it only adds attributes to a tensor, as torchvision's Image and Mask do."""
    adds_dispatch = kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return not adds_dispatch and kind.__reduce_ex__ is torch.Tensor.__reduce_ex__


def _reduce_packed(packed: PackedSequence) -> Any:
    """Its batch_sizes must stay on the host, so they travel as a list."""
    data, sizes, *indices = packed
    return _as_packed, (type(packed), data, sizes.tolist(), *indices)


def _as_packed(kind: type[PackedSequence], data: Any, sizes: list[int], *indices: Any) -> Any:
    return kind._make((data, torch.tensor(sizes, dtype=torch.int64, device="cpu"), *indices))


def _with_subclasses(kind: type[Any]) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _dump(value: object, reduce_tensor: _Reducer, others: dict[type, _Reducer]) -> bytes:
    """A table of types, since reducer_override would call Python for every object of a class."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {
        **copyreg.dispatch_table,
        **dict.fromkeys(_with_subclasses(torch.Tensor), reduce_tensor),
        **dict.fromkeys(_with_subclasses(PackedSequence), _reduce_packed),
        **others,
    }
    pickler.dump(value)
    return buffer.getvalue()


class Packer:
    def __init__(self, slot: _core.Slot, stays_on_host: bool) -> None:
        self._slot = slot
        self._stays_on_host = stays_on_host
        self._block_count = 0
        # By id. Holding the tensor keeps the id from being used again.
        self._stacked: dict[int, tuple[int, torch.Tensor]] = {}
        self._lazy: LazyBatch | None = None
        self.images = handover.Handover(slot)
        handover.current = None if stays_on_host else self.images

    def collate(self, samples: list[Any]) -> Any:
        """default_collate, which stacks straight into the ring."""
        functions = dict(torch_collate.default_collate_fn_map)
        if functions.get(torch.Tensor) in (
            torch_collate.collate_tensor_fn,
            torch_face.collate_rows,
        ):
            functions[torch.Tensor] = self._stack
        return torch_collate.collate(samples, collate_fn_map=functions)

    def pack(self, value: object) -> bytes:
        others: dict[type, _Reducer] = {
            handle.Handle: self._reduce_handle,
            np.ndarray: self._reduce_array,
        }
        try:
            message = _dump(value, self._reduce_tensor, others)
            _core.rethrow_fault_error()
            if self._lazy is not None:
                self._lazy.finish()
            self.images.store()
        finally:
            self._lazy = None
            self._stacked.clear()
        return message

    def _add_block(self, size_bytes: int) -> tuple[int, memoryview]:
        block = self._slot.add_block(size_bytes)
        self._block_count += 1
        return self._block_count - 1, block

    def _stack(self, rows: Sequence[torch.Tensor], **options: Any) -> Any:
        if handle.Handle in map(type, rows):
            return torch.stack(tuple(rows))
        if (lazy := torch_face.stack_rows(rows)) is not None:
            return lazy
        first = rows[0]
        if type(first) is not torch.Tensor or not is_dense(first) or first.numel() == 0:
            return torch_collate.collate_tensor_fn(rows, **options)
        number, block = self._add_block(len(rows) * first.nbytes)
        stacked = torch.frombuffer(block, dtype=first.dtype).view(len(rows), *first.shape)
        self._stacked[id(stacked)] = number, stacked
        return torch.stack(tuple(rows), out=stacked)

    def _reduce_array(self, array: np.ndarray[Any, Any]) -> Any:
        if type(array) is not np.ndarray:
            array = np.ndarray.view(array, np.ndarray)
        if array.dtype.kind not in "biufc":
            return array.__reduce__()
        # Arrays stay on the host.
        _core.render_at(numpy_face.address_of(array))
        if array.nbytes < _SMALLEST_SHIPPED_ARRAY_BYTES or not self._stays_on_host:
            if not array.flags.c_contiguous:
                return array.__reduce__()
            # Faster than NumPy's own way.
            return np.ndarray, (array.shape, array.dtype, bytearray(array.data))
        number, block = self._add_block(array.nbytes)
        order: _Order = "F" if array.flags.fnc else "C"
        np.ndarray(array.shape, array.dtype, block, order=order)[...] = array
        return Unpacker.array, (number, array.dtype, array.shape, order)

    def _reduce_handle(self, image: handle.Handle) -> Any:
        if image._pixels is not None:
            return self._reduce_tensor(image._pixels)
        shape, dtype = tuple(image._shape), image._dtype
        sizes = [math.prod(sides) * dtype.itemsize for sides in (shape, shape[-3:])]
        return Unpacker.made, (self.images.add_stack(image._parts, *sizes), dtype, shape, ())

    def _reduce_tensor(self, tensor: torch.Tensor) -> Any:
        kind = type(tensor)
        if kind is torch_face.LazyTensor:
            tensor, kind = torch.Tensor.as_subclass(tensor, torch.Tensor), torch.Tensor
        if not is_dense(tensor) or not is_thin_subclass(kind):
            return Unpacker.other_tensor, (pickle.dumps(tensor),)
        if kind is not torch.Tensor:
            return _as_subclass, (tensor.as_subclass(torch.Tensor), kind, vars(tensor))
        if tensor.requires_grad:
            return torch.Tensor.requires_grad_, (tensor.detach(),)

        shape = tuple(tensor.shape)
        # An order of dimensions, such as channels_last, is kept. Gaps and overlaps are not.
        strides = (tensor if tensor.is_contiguous() else torch.empty_like(tensor)).stride()
        if id(tensor) in self._stacked:
            number = self._stacked[id(tensor)][0]
        elif (lazy := self._take_lazy(tensor, strides)) is not None:
            if not self._stays_on_host:
                lazy.place(number := self.images.add_tensor(tensor.nbytes, lazy))
                return Unpacker.made, (number, tensor.dtype, shape, strides)
            number, block = self._add_block(tensor.nbytes)
            lazy.place_in(block)
        else:
            number, block = self._add_block(tensor.nbytes)
            if block:
                torch.frombuffer(block, dtype=tensor.dtype).as_strided(shape, strides).copy_(tensor)
        return Unpacker.tensor, (number, tensor.dtype, shape, strides)

    def _take_lazy(self, tensor: torch.Tensor, strides: _Sizes) -> LazyBatch | None:
        """None if the tensor is real, or has just become so."""
        address = tensor.data_ptr()
        if not _core.is_lazy_at(address):
            return None
        if self._lazy is None:
            self._lazy = LazyBatch(self.images.table, not self._stays_on_host)
        view = View(address, tensor.itemsize, tuple(tensor.shape), tensor.stride())
        if not tensor.is_neg() and not tensor.is_conj() and self._lazy.take(view, strides):
            return self._lazy
        lazy_arrays.render(address, "a view that no placement can write")
        return None


def _as_subclass(tensor: torch.Tensor, kind: type[torch.Tensor], attributes: dict[str, Any]) -> Any:
    result = tensor.as_subclass(kind)
    vars(result).update(attributes)
    return result


class Unpacker(pickle.Unpickler):
    def __init__(self, message: bytes, blocks: list[Any], delivery: TorchDelivery) -> None:
        super().__init__(io.BytesIO(message))
        self._blocks = blocks
        self._delivery = delivery

    def unpack(self) -> Any:
        try:
            return self.load()
        finally:
            # The memo holds our own methods, and a cycle would keep the slot until a collection.
            self.memo.clear()

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__ and name.startswith("Unpacker."):
            return getattr(self, name.removeprefix("Unpacker."))
        return super().find_class(module, name)

    def tensor(self, number: int, dtype: torch.dtype, shape: _Sizes, strides: _Sizes) -> Any:
        block = self._delivery.convert(self._blocks[number])
        return block.new_empty(0, dtype=dtype).set_(block.untyped_storage(), 0, shape, strides)

    @cached_property
    def _first_made(self) -> int:
        return next(number for number, block in enumerate(self._blocks) if block.name)

    def made(self, number: int, dtype: torch.dtype, shape: _Sizes, strides: _Sizes) -> Any:
        """A tensor of the batch's image table. Without strides it is contiguous."""
        return self.tensor(self._first_made + number, dtype, shape, strides)

    def array(self, number: int, dtype: np.dtype[Any], shape: _Sizes, order: _Order) -> Any:
        return np.asarray(self._blocks[number]).view(dtype).reshape(shape, order=order)

    def other_tensor(self, pickled: bytes) -> Any:
        tensor = pickle.loads(pickled)
        return tensor.to(self._delivery.device) if tensor.is_cpu else tensor

    def moved(self, number: int) -> Any:
        return self._blocks[number]


def move_tensors(batch: object, device: torch.device) -> Any:
    """The batch with its tensors on `device`: the same ones that a worker would have sent there."""
    moved: list[torch.Tensor] = []

    def move(tensor: torch.Tensor) -> Any:
        moved.append(tensor.to(device))
        return Unpacker.moved, (len(moved) - 1,)

    return Unpacker(_dump(batch, move, {}), moved, TorchDelivery("cpu", False)).unpack()
