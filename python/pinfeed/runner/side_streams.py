"""Keeps a batch's memory from being used again while any of the program's CUDA streams may read it.

A program that expects its images on the host copies them on a stream of its own, as timm's
prefetcher does, and has no reason to call record_stream on the source of that copy.
"""

from __future__ import annotations

import gc
from functools import cache
from typing import Any
from weakref import WeakSet

import torch

from pinfeed.loader import delivery

# By PyTorch's id. They come from its pool, so there are few.
_streams: dict[tuple[int, int], torch.cuda.Stream] = {}
_delivered: WeakSet[torch.UntypedStorage] = WeakSet()


def _guard(tensor: torch.Tensor) -> None:
    _delivered.add(tensor.untyped_storage())
    for stream in list(_streams.values()):
        if stream.device == tensor.device:
            tensor.record_stream(stream)


def _add(stream: Any) -> None:
    if _streams.setdefault((stream.device_index, stream.stream_id), stream) is stream:
        for storage in list(_delivered):
            _guard(torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage))


@cache
def watch() -> None:
    make = torch.cuda.Stream.__new__

    def make_and_add(kind: type, *arguments: Any, **options: Any) -> Any:
        _add(stream := make(kind, *arguments, **options))  # type: ignore[no-untyped-call]
        return stream

    torch.cuda.Stream.__new__ = staticmethod(make_and_add)  # type: ignore[assignment,method-assign]
    for each in gc.get_objects():
        if issubclass(type(each), torch.cuda.Stream):
            _add(each)
    delivery.guards.append(_guard)
