"""The loader of native data sets."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any, Literal, Protocol

import numpy as np

from pinfeed import _core, _ranks
from pinfeed._log import logger
from pinfeed.integrations import trainers
from pinfeed.resume.peek import PeekGuard
from pinfeed.vision.pillow_version import followed_pillow, following_pillow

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


def as_dict(batch: _core.Batch, lists: list[str], delivery: _Delivery) -> dict[str, Any]:
    """`lists` names the fields that have a tensor for each row."""
    fields = {field.name: delivery.convert(field) for field in batch.fields}
    for name in lists:
        fields[name] = [fields.pop(f"{name}[{row}]") for row in range(fields["index"].shape[0])]
    return fields


class _Epoch(Iterator[dict[str, Any]]):
    """No generator, since it can go on after an exception: it tries the same batch again."""

    def __init__(
        self, core: _core.Loader, number: int, delivery: _Delivery, peek: PeekGuard
    ) -> None:
        self._core, self._delivery, self._peek = core, delivery, peek
        self._ticket, self._lists = core.begin(number), core.list_fields()
        # How many of the last batch's last rows only fill it up.
        self.padding = 0

    def __len__(self) -> int:
        return self._core.size()

    def __next__(self) -> dict[str, Any]:
        self._peek.note_request()
        batch = self._core.next_batch(self._ticket, self._delivery.stream())
        if batch is None:
            raise StopIteration
        self.padding = batch.padding_rows
        return as_dict(batch, self._lists, self._delivery)


class Loader:
    """Turns a native data set into batches. Each batch is a dict of its fields and `index`.

    The keywords are those of the C++ :cpp:struct:`~pinfeed::LoaderOptions`, with None for
    automatic, strings for the choices and seconds for `timeout`. Waiting for a batch releases the
    GIL, and Ctrl-C interrupts it.

    `output` chooses the type of the fields. Torch tensors that are pinned or on a GPU lie in
    PyTorch's own memory.

    - "torch" gives torch tensors.
    - "numpy" gives NumPy arrays, on the CPU only and without bfloat16.
    - "dlpack" gives `pinfeed.Tensor` objects, for any framework's `from_dlpack`.
    - "auto" takes the first of these that is available.

    The attribute `device` names the device that was chosen.
    """

    def __init__(
        self,
        dataset: _core.Dataset,
        batch_size: int = 1,
        *,
        shuffle: bool = False,
        num_workers: int | Literal["auto"] | None = None,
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
        cache_bytes: int = 0,
        prefetch_bytes: int = 1536 << 20,
        output: Output = "auto",
    ) -> None:
        _check_arguments(dataset, sampler, output)
        device = f"cuda:{device}" if isinstance(device, int | np.integer) else device or "cpu"
        if output == "auto" and find_spec("torch") is not None:
            output = "torch"
        if output == "torch":
            from pinfeed.loader.delivery import device_name

            device = device_name(device)
        self._settings: dict[str, Any] = {
            "batch_size": batch_size,
            "shuffle": bool(shuffle),
            "num_workers": num_workers,
            "pin_memory": pin_memory if isinstance(pin_memory, str | None) else bool(pin_memory),
            "drop_last": bool(drop_last),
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
            "cache_bytes": cache_bytes,
            "prefetch_bytes": prefetch_bytes,
        }
        self.dataset = dataset
        self._sampler = sampler
        self._output = output
        self._upcoming_epoch = 0
        self._is_loaded = False
        self._peek = PeekGuard()
        self._uneven: dict[str, str] = {}
        self._pillow = followed_pillow(dataset)
        self._follows_group = world_size != 1 and None in (rank, world_size)
        self._make_core(self._shard_of_group())

    def epoch(self, number: int) -> Iterator[dict[str, Any]]:
        """Starts that epoch. The first call after `load_state_dict()` resumes it instead."""
        self._follow_group()
        if self._awaits_group and _ranks.of_process_group() is None:
            self._remake(None)
        resumes = self._is_loaded and json.loads(self._core.state())["position"] > 0
        batches = _Epoch(self._core, number, self._delivery, peek := PeekGuard())
        if resumes:
            peek.watch()
        self._upcoming_epoch, self._is_loaded, self._peek = number + 1, False, peek
        return batches

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Starts the epoch after the last one started, or goes on from a loaded state."""
        if (batches := trainers.iterate(self)) is not None:
            return batches
        if self.current_epoch < self._upcoming_epoch:
            self._peek.check()
        return self.epoch(self._upcoming_epoch)

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        self._follow_group()
        return self._core.size()

    @property
    def current_epoch(self) -> int:
        """The epoch that the next batch belongs to. Start your loop here after loading a state."""
        return self._core.current_epoch()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered. One rank's state resumes all ranks."""
        self._peek.clear()
        return self._as_dict(self._core.state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resumes from a `state_dict()`. Raises pinfeed.Error if it is from other data."""
        if trainers.will_load(self, state):
            return
        own = dict(trainers.own_part(state))
        # The first releases followed Pillow 12.
        pillow = own.pop("pillow", 12)
        self._core.load_state(json.dumps(own))
        self._upcoming_epoch, self._is_loaded, self._peek = self.current_epoch, True, PeekGuard()
        if self._pillow not in (None, pillow):
            self._pillow = pillow
            self._remake(self._core.shard())

    def __getstate__(self) -> dict[str, Any]:
        held = {"_core": self._core.state(), "_delivery": None}
        return vars(self) | held

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._make_core(self._shard_of_group())
        self._carry_over(state["_core"])

    def stats(self) -> dict[str, float]:
        """The figures of :cpp:struct:`~pinfeed::LoaderStats` so far, and `wait_fraction`."""
        return self._core.stats()

    def worker_pids(self) -> list[int]:
        """The process ids of the workers."""
        return self._core.worker_pids()

    def close(self) -> None:
        """Ends the workers now, and not when the loader is collected. Batches stay valid."""
        self._core.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _make_core(self, shard: tuple[int, int] | None, may_wait: bool = True) -> None:
        chosen = {} if shard is None else {"rank": shard[0], "world_size": shard[1]}
        # Lightning tells the ranks that it launches their number only through the process group.
        self._awaits_group = shard is None and self._follows_group and may_wait
        self._awaits_group &= self._settings["rank"] is None and trainers.will_start_group()
        chosen = {"world_size": 1} if self._awaits_group else chosen
        delivery = None
        if self._output == "torch":
            from pinfeed.loader.delivery import TorchDelivery

            delivery = TorchDelivery(self._settings["device"], self._settings["pin_memory"] is True)
        settings = self._settings | chosen | self._uneven | (delivery.settings if delivery else {})
        dataset = following_pillow(self.dataset, self._pillow or 12)
        self._core = _core.Loader(dataset, settings, self._sampler)
        self.device = self._core.device()
        if self._output == "numpy" and self.device != "cpu":
            raise ValueError(f"NumPy cannot hold batches on {self.device}. Use output='dlpack'.")
        self._delivery: _Delivery = delivery or _PlainDelivery(
            self._output != "dlpack" and self.device == "cpu"
        )
        if (
            shard is not None
            and shard[0] == 0
            and shard[1] > 1
            and self._settings["world_size"] is None
        ):
            logger.info(
                "sharing the data among %d ranks, as torch.distributed says. To read all of it, "
                "set world_size to 1.",
                shard[1],
            )

    def _shard_of_group(self) -> tuple[int, int] | None:
        """The options that were given come first, and the launcher's variables last."""
        if not self._follows_group or (group := _ranks.of_process_group()) is None:
            return None
        rank, world_size = self._settings["rank"], self._settings["world_size"]
        return group[0] if rank is None else rank, group[1] if world_size is None else world_size

    def _follow_group(self) -> None:
        """A trainer starts the process group after it has been given the loader."""
        if (shard := self._shard_of_group()) is not None:
            self._move_to(shard)

    def _choose_shard(self, rank: int, world_size: int) -> None:
        if self._settings["rank"] is None and self._settings["world_size"] is None:
            self._follows_group = False
            self._move_to((rank, world_size))

    def _leave_out_padding(self, is_wanted: bool) -> None:
        uneven = {"uneven": "exact"} if is_wanted and self._settings["uneven"] == "pad" else {}
        if uneven != self._uneven:
            self._uneven = uneven
            self._remake(self._core.shard())

    def _move_to(self, shard: tuple[int, int]) -> None:
        if shard != self._core.shard():
            self._remake(shard)

    def _remake(self, shard: tuple[int, int] | None) -> None:
        state, old = self._core.state(), self._core
        self._make_core(shard, may_wait=False)
        old.close()
        self._carry_over(state)

    def _carry_over(self, state: str) -> None:
        if self._is_loaded:
            self._core.load_state(state)

    def _as_dict(self, state: str) -> dict[str, Any]:
        return dict(json.loads(state), **{"pillow": self._pillow} if self._pillow else {})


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
