"""The loader of native data sets."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any, Literal, Protocol

import numpy as np

from pinfeed import _core

Output = Literal["auto", "torch", "numpy", "dlpack"]


class _Delivery(Protocol):
    def stream(self) -> int: ...
    def convert(self, field: _core.Tensor) -> Any: ...


class _PlainDelivery:
    def __init__(self, as_numpy: bool) -> None:
        self._as_numpy = as_numpy

    def stream(self) -> int:
        return 0

    def convert(self, field: _core.Tensor) -> Any:
        if not self._as_numpy:
            return field
        return np.asarray(field) if field.nbytes else np.empty(field.shape, field.dtype)


class _Epoch(Iterator[dict[str, Any]]):
    """No generator, since it can go on after an exception: it tries the same batch again."""

    def __init__(self, core: _core.Loader, number: int, delivery: _Delivery) -> None:
        self._core = core
        self._delivery = delivery
        self._ticket = core.begin(number)

    def __next__(self) -> dict[str, Any]:
        fields = self._core.next(self._ticket, self._delivery.stream())
        if fields is None:
            raise StopIteration
        return {field.name: self._delivery.convert(field) for field in fields}


class Loader:
    """Turns a native data set into batches, each a dict of its fields and `index`.

    The options are those of the C++ loader, with None for automatic. `output` chooses torch
    tensors, NumPy arrays or `pinfeed.Tensor`s for DLPack; "auto" takes the first that can be had.
    """

    def __init__(
        self,
        dataset: _core.Dataset,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        num_workers: int | None = None,
        pin_memory: bool | None = None,
        drop_last: bool = False,
        prefetch_batches: int = 3,
        seed: int = 0,
        device: object = "cpu",
        worker_mode: Literal["process", "thread"] = "process",
        decode: Literal["auto", "cpu", "gpu"] = "auto",
        sampler: _core.Sampler | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        uneven: Literal["pad", "drop", "exact"] = "pad",
        shm: Literal["auto", "strict"] = "auto",
        on_error: Literal["raise", "skip"] = "raise",
        timeout: float = 0,
        stream_priority: int = 0,
        device_memory_limit_bytes: int = 0,
        trace_file: str | os.PathLike[str] = "",
        output: Output = "auto",
    ) -> None:
        _check_arguments(dataset, sampler, output)
        device = f"cuda:{device}" if isinstance(device, int) else device or "cpu"
        if output == "auto" and find_spec("torch") is not None:
            output = "torch"
        if output == "torch":
            from pinfeed._torch.delivery import TorchDelivery, device_name

            device = device_name(device)
        settings = {
            "batch_size": batch_size,
            "shuffle": shuffle,
            "num_workers": num_workers,
            "pin_memory": pin_memory,
            "drop_last": drop_last,
            "prefetch_batches": prefetch_batches,
            "seed": seed,
            "device": str(device),
            "worker_mode": worker_mode,
            "decode": decode,
            "rank": rank,
            "world_size": world_size,
            "uneven": uneven,
            "shm": shm,
            "on_error": on_error,
            "timeout": timeout,
            "stream_priority": stream_priority,
            "device_memory_limit_bytes": device_memory_limit_bytes,
            "trace_file": os.fspath(trace_file),
        }
        self.dataset = dataset
        self._core = _core.Loader(dataset, settings, sampler)
        self.device = self._core.device()
        self._upcoming_epoch = 0
        if output == "numpy" and self.device != "cpu":
            raise ValueError(f"NumPy cannot hold batches on {self.device}. Use output='dlpack'.")
        self._delivery: _Delivery = (
            TorchDelivery(self.device, self._core.pins())
            if output == "torch"
            else _PlainDelivery(as_numpy=output != "dlpack" and self.device == "cpu")
        )

    def epoch(self, number: int) -> Iterator[dict[str, Any]]:
        """Starts that epoch from its beginning or, first after a load, from the saved place."""
        batches = _Epoch(self._core, number, self._delivery)
        self._upcoming_epoch = number + 1
        return batches

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Starts the epoch after the last one started, or goes on from a loaded state."""
        return self.epoch(self._upcoming_epoch)

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return self._core.size()

    @property
    def current_epoch(self) -> int:
        """The epoch that the next batch of an unbroken run belongs to."""
        return self._core.current_epoch()

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered. Any rank's serves every rank."""
        state: dict[str, Any] = json.loads(self._core.state())
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._core.load_state(json.dumps(dict(state)))
        self._upcoming_epoch = self.current_epoch

    def stats(self) -> dict[str, float]:
        """What the loader has done so far, such as `wait_fraction`."""
        return self._core.stats()

    def worker_pids(self) -> list[int]:
        return self._core.worker_pids()

    def close(self) -> None:
        """Ends the workers now, and not when the loader is collected. Batches stay valid."""
        self._core.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _check_arguments(dataset: object, sampler: object, output: str) -> None:
    if not isinstance(dataset, _core.Dataset):
        raise TypeError(
            f"pinfeed.Loader takes a native data set, not a {type(dataset).__name__}. "
            "For a Python data set, use pinfeed.DataLoader."
        )
    if not isinstance(sampler, _core.Sampler | None):
        raise TypeError(
            f"pinfeed.Loader takes a native sampler, not a {type(sampler).__name__}. "
            "For a Python sampler, use pinfeed.DataLoader."
        )
    if output not in ("auto", "torch", "numpy", "dlpack"):
        raise ValueError(f"output is {output!r}. Use 'auto', 'torch', 'numpy' or 'dlpack'.")
