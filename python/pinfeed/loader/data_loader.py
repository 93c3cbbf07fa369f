"""The replacement for torch.utils.data.DataLoader."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from typing import Any, Literal, TypeVar, cast

import torch
import torch.utils.data as torch_data

# Not by its public name, to which a program may have assigned our class.
from torch.utils.data.dataloader import DataLoader as TorchLoader
from typing_extensions import Protocol

from pinfeed import _core
from pinfeed._log import logger
from pinfeed.integrations import trainers
from pinfeed.loader.epochs import Epochs, Native
from pinfeed.loader.native_executor import as_given
from pinfeed.loader.options import Share
from pinfeed.loader.samplers import NativeBatches, NativeSampler
from pinfeed.loader.turns import count_turns
from pinfeed.offload.recording import Offload
from pinfeed.vision.foreign_transform import OR_OFFLOAD, NoNativePath
from pinfeed.vision.native_folder import check_native_arguments, translate

_Sample = TypeVar("_Sample", covariant=True)
OPTIONS = ("device", "native", "strict_resume", "is_sharded", "offload")


class _CurrentEpoch:
    """The number of the epoch that is under way, or else of the next one."""

    # No property, which would keep a subclass from having an attribute of this name.
    def __get__(self, loader: DataLoader[Any] | None, owner: type | None = None) -> int:
        return self if loader is None else loader._pinfeed.position.epoch  # type: ignore[return-value]


def _restore_options(loader: DataLoader[Any], *options: Any) -> None:
    loader._pinfeed = Epochs(*options)


# From the metaclass of PyTorch's protocols, so that a subclass can still have one as a base.
class _StandsIn(type(Protocol)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        """Trainers divide among the ranks only an instance of torch.utils.data.DataLoader."""
        if cls is DataLoader and torch_data.DataLoader is cls:
            return isinstance(value, TorchLoader)
        return bool(type.__instancecheck__(cls, value))


class DataLoader(TorchLoader[_Sample], metaclass=_StandsIn):
    """A replacement for torch.utils.data.DataLoader, with the same arguments and a few more.

    - `device` delivers every tensor of a batch there, copied ahead of time on another CUDA stream.
    - `offload=True` records the Pillow, NumPy, torch and OpenCV calls that the data set and
      `collate_fn` make in the workers, and makes their pixels on the GPU, or else with our CPU
      code. The batches stay the same, byte for byte. `offload="approximate"` also records float
      operations that have no portable result.
    - `native=True` reads a torchvision ImageFolder without Python, and raises ValueError if that
      would change a pixel. `native="approximate"` also accepts steps whose exact result is not
      specified. `native=False` only turns off the hint that the option would work.
    - `strict_resume=False` goes on with a warning where a resume, or a worker that replaces a dead
      one, is not proven to give each sample once. By default that raises pinfeed.Error.
    - `is_sharded` tells Lightning and Accelerate whether an iterable data set gives each rank its
      own samples. If not, all ranks read it and keep its batches in turn.
    - `num_workers` may be "auto", and `sampler` may be one of pinfeed's samplers.
    - A native data set may be passed too, and its batches are dicts.

    The shared memory holds `prefetch_factor * num_workers` batches, and at least two more than
    there are workers.
    """

    current_epoch = _CurrentEpoch()

    _has_hinted = False
    __has_warned = False

    def __init__(
        self,
        dataset: torch_data.Dataset[_Sample] | _core.Dataset,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | _core.Sampler | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int | Literal["auto"] = 0,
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
        native: Native = None,
        strict_resume: bool = True,
        is_sharded: bool | None = None,
        offload: Offload = False,
    ) -> None:
        if offload not in (True, False, None, "approximate"):
            raise ValueError(f"offload is {offload!r}. Use True, False or 'approximate'.")
        if isinstance(native, str) and native != "approximate":
            raise ValueError(f"native is {native!r}. Use True, False or 'approximate'.")
        # Under one name, since subclasses have private attributes of their own.
        self._pinfeed = Epochs(device, native, bool(strict_resume), is_sharded, offload or False)
        if num_workers == "auto":
            num_workers = _core.automatic_worker_count()
        elif isinstance(num_workers, str | None):
            raise ValueError(f"num_workers is {num_workers!r}. Use a number, or 'auto'.")
        if isinstance(sampler, _core.Sampler):
            if hasattr(sampler, "batches"):
                raise ValueError(
                    "this sampler decides where batches end. Give batch_sampler=sampler.batches("
                    "batch_size) instead, or use pinfeed.Loader for a native data set."
                )
            sampler = NativeSampler(sampler, len(cast(Sized, dataset)), batch_size or 1, generator)
        if isinstance(batch_sampler, NativeBatches):
            batch_sampler.check_fits(dataset)
        # By name, or Lightning cannot replace them if this class was first imported inside a hook.
        super().__init__(
            dataset,  # type: ignore[arg-type]
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            num_workers=num_workers,
            collate_fn=collate_fn,
            pin_memory=pin_memory,
            drop_last=drop_last,
            timeout=timeout,
            worker_init_fn=worker_init_fn,
            multiprocessing_context=multiprocessing_context,
            generator=generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        self._show_options()
        self._check_arguments()
        if native and not isinstance(dataset, _core.Dataset):
            try:
                translate(as_given(self))
            except NoNativePath as error:
                raise NoNativePath(f"{error}{OR_OFFLOAD}") from None
        elif native is None and not offload:
            self._hint_at_native_path()

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return cast(Iterator[Any], self._get_iterator())

    def __len__(self) -> int:
        if isinstance(self.dataset, torch_data.IterableDataset):
            share = trainers.share_of(self) if self._pinfeed.is_sharded is False else None
            return count_turns(super().__len__(), Share(*share or ()), self.drop_last)
        return len(cast(Sized, self.sampler if self.batch_sampler is None else self.batch_sampler))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered, for torch.save or JSON."""
        return self._pinfeed.save(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iter() resume. Raises pinfeed.Error for another loader's state."""
        if not trainers.will_load(self, state):
            self._pinfeed.load(self, trainers.own_part(state, self._pinfeed.is_strict))

    def stats(self) -> dict[str, Any]:
        """What the loader has done so far, such as `wait_fraction`.

        For a Python data set, `fetch_seconds` is the time inside the data set, `read_seconds` the
        part of that which used no CPU, and `collate_seconds` the time for collation.

        With `offload`, `recorded_images` counts the images that were recorded, and
        `offload_breaks` is a dict from "file:line call" to the number of samples that broke there.
        """
        return {} if self._pinfeed.executor is None else self._pinfeed.executor.stats()

    def worker_pids(self) -> list[int]:
        """The process ids of the workers."""
        core = getattr(self._pinfeed.executor, "core", None)
        return [] if core is None else core.worker_pids()

    def close(self) -> None:
        """Ends the workers and frees the ring. The next iter() starts new ones."""
        self._pinfeed.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pinfeed": copy.copy(self._pinfeed), "_iterator": None}

    def _get_iterator(self) -> Any:
        """PyTorch's own __iter__ comes here too, if a subclass calls that."""
        self._check_arguments()
        batches = trainers.iterate(self)
        return self._pinfeed.iterate(self) if batches is None else batches

    def _show_options(self) -> None:
        """Lightning rebuilds a loader from its public attributes, then repeats those records."""
        options = self._pinfeed.options()
        defaults = None, None, True, None, False
        for name, value, default in zip(OPTIONS, options, defaults, strict=False):
            # Many a subclass has a `device` of its own.
            if value is not default:
                vars(self).setdefault(name, value)
        # A subclass that takes **kwargs is given only PyTorch's arguments.
        vars(self)["__pl_attrs_record"] = [(options, _restore_options)]

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate asks before it rebuilds a loader."""
        self._warn_of_pytorch(
            "Accelerate rebuilds this loader as PyTorch's",
            "Use pinfeed.accelerate.prepare(accelerator, loader).",
        )
        return False

    @property
    def _index_sampler(self) -> Any:
        """Each of PyTorch's and torchdata's iterators asks for it, and nothing of ours."""
        self._warn_of_pytorch(
            f"{type(self).__name__} runs on PyTorch's own iterator",
            "Have it call pinfeed.DataLoader's __iter__.",
        )
        return super()._index_sampler

    def _warn_of_pytorch(self, cause: str, remedy: str) -> None:
        if not self.__has_warned:
            self.__has_warned = True
            logger.warning(
                "%s, without pinfeed's workers, device=, native= and state_dict(). %s",
                cause,
                remedy,
            )

    def _check_arguments(self) -> None:
        if self.pin_memory_device not in ("", "cuda"):
            raise ValueError(
                f"pin_memory_device is {self.pin_memory_device!r}, but memory is pinned for the "
                "current GPU. Leave it out, and use device= or torch.cuda.set_device."
            )
        if self.timeout > 0 and self.num_workers == 0:
            raise ValueError("timeout needs num_workers > 0.")
        if self._pinfeed.offload and self._pinfeed.is_native(self):
            raise ValueError(
                "a native data set runs no Python for offload to record. Leave it out."
            )
        if self._pinfeed.offload and self.num_workers == 0:
            raise ValueError(
                "offload needs num_workers > 0. It hooks Pillow, NumPy and torch, which it does "
                "only in workers, and never in your own process."
            )
        if self.prefetch_factor == 0:
            raise ValueError("prefetch_factor is 0. It must be at least 1.")
        if isinstance(self.dataset, torch_data.IterDataPipe | torch_data.MapDataPipe):
            raise TypeError("a DataPipe needs PyTorch's own loader to shard and shuffle it.")
        if isinstance(self.dataset, _core.Dataset):
            check_native_arguments(as_given(self))

    def _hint_at_native_path(self) -> None:
        if DataLoader._has_hinted:
            return
        # A hint is never worth an error.
        with suppress(Exception):
            translate(self)
            DataLoader._has_hinted = True
            logger.info(
                "this ImageFolder and its transforms have a native form, which is several times "
                "as fast. Pass native=True to use it, or native=False "
                "to hide this hint."
            )
