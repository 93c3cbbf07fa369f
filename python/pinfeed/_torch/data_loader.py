"""The replacement for torch.utils.data.DataLoader."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import torch
import torch.utils.data as torch_data

from pinfeed import _core
from pinfeed._torch.epochs import Epochs
from pinfeed._torch.translation import check_native_arguments, translate

_Sample = TypeVar("_Sample", covariant=True)


class _CurrentEpoch:
    """The number of the epoch that is under way, or else of the next one."""

    # No property, which would keep a subclass from having an attribute of this name.
    def __get__(self, loader: DataLoader[Any] | None, owner: type | None = None) -> int:
        return self if loader is None else loader._pinfeed.progress.epoch  # type: ignore[return-value]


class DataLoader(torch_data.DataLoader[_Sample]):
    """torch.utils.data.DataLoader, on pinfeed's workers and ring.

    `device` delivers every tensor of a batch there, copied ahead of time on a side stream.
    `native=True` reads a torchvision ImageFolder without Python, and raises ValueError if that
    would change a byte. `native=False` only turns off the hint that it could.
    """

    current_epoch = _CurrentEpoch()

    _has_hinted = False

    def __init__(
        self,
        dataset: torch_data.Dataset[_Sample] | _core.Dataset,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        device: str | int | torch.device | None = None,
        native: bool | None = None,
    ) -> None:
        # Under one name, since subclasses have private attributes of their own.
        self._pinfeed = Epochs(device, native)
        super().__init__(
            dataset,  # type: ignore[arg-type]
            batch_size,
            shuffle,
            sampler,
            batch_sampler,
            num_workers,
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        self._check_arguments()
        if native and not isinstance(dataset, _core.Dataset):
            translate(self)
        elif native is None:
            self._hint_at_native_path()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._check_arguments()
        return self._pinfeed.start(self)

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch delivered, for torch.save or JSON."""
        return self._pinfeed.save(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iter() go on from there. Raises pinfeed.Error for another's state."""
        self._pinfeed.load(self, state)

    def stats(self) -> dict[str, float]:
        """What the loader has done so far, such as `wait_fraction` and `fetch_seconds`."""
        return self._pinfeed.resources.stats()

    def worker_pids(self) -> list[int]:
        core = self._pinfeed.resources.core
        return [] if core is None else core.worker_pids()

    def close(self) -> None:
        """Ends the workers and frees the ring. The next iter() starts new ones."""
        self._pinfeed.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pinfeed": copy.copy(self._pinfeed), "_iterator": None}

    def _check_arguments(self) -> None:
        context = self.multiprocessing_context
        if context is not None and context.get_start_method() != "fork":
            raise ValueError(
                f"multiprocessing_context is {context.get_start_method()!r}, but pinfeed's workers "
                "are always forked. Leave it out."
            )
        if self.pin_memory_device not in ("", "cuda"):
            raise ValueError(
                f"pin_memory_device is {self.pin_memory_device!r}, but memory is pinned for the "
                "current GPU. Leave it out, and use device= or torch.cuda.set_device."
            )
        if self.timeout > 0 and self.num_workers == 0:
            raise ValueError("timeout needs num_workers > 0.")
        if self.prefetch_factor == 0:
            raise ValueError("prefetch_factor is 0. It must be at least 1.")
        if isinstance(self.dataset, torch_data.IterDataPipe | torch_data.MapDataPipe):
            raise TypeError("a DataPipe needs PyTorch's own loader to shard and shuffle it.")
        if isinstance(self.dataset, _core.Dataset):
            check_native_arguments(self)

    def _hint_at_native_path(self) -> None:
        if DataLoader._has_hinted:
            return
        # A hint is never worth an error.
        with suppress(Exception):
            translate(self)
            DataLoader._has_hinted = True
            _core.log(
                "this ImageFolder and its transforms have a native form, which is several times "
                "as fast. Pass native=True to use it, or native=False "
                "to hide this hint."
            )
