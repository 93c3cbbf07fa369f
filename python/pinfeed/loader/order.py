"""One epoch's order, drawn as PyTorch draws it, and found again after a resume."""

from __future__ import annotations

import copy
import os
import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from pinfeed import _core
from pinfeed.resume.generators import Generators
from pinfeed.resume.own_state import has_state
from pinfeed.resume.progress import Progress
from pinfeed.resume.seeding import plain_key


def samplers_of(loader: DataLoader[Any]) -> dict[str, Any]:
    batches = loader.batch_sampler
    sampler = getattr(batches, "sampler", loader.sampler)
    # Lightning wraps a sampler in order to share it among ranks.
    inner = getattr(getattr(sampler, "dataset", None), "_sampler", None)
    return {"sampler": sampler, "batch_sampler": batches, "inner sampler": inner}


def generators_of(loader: DataLoader[Any]) -> Generators:
    return Generators({"loader": loader, **samplers_of(loader)})


def epoch_of(owner: Any) -> int | None:
    """What its set_epoch() was last given."""
    epoch = getattr(owner, "epoch", None) if hasattr(owner, "set_epoch") else None
    return epoch if isinstance(epoch, int) else None


def _owners(loader: DataLoader[Any]) -> dict[str, Any]:
    return {**samplers_of(loader), "dataset": loader.dataset}


def save_samplers(loader: DataLoader[Any]) -> dict[str, Any]:
    """Also the data set's epoch, by which a stream shuffles."""
    saved: dict[str, Any] = {}
    for name, owner in _owners(loader).items():
        if (epoch := epoch_of(owner)) is not None:
            saved[name] = {"epoch": epoch}
        # torchdata's samplers count what they have yielded, which we know ourselves.
        counts = type(owner).__module__.startswith("torchdata.")
        if name != "dataset" and has_state(owner) and not counts:
            saved.setdefault(name, {})["state"] = copy.deepcopy(owner.state_dict())
    return saved


def restore_samplers(loader: DataLoader[Any], saved: Mapping[str, Any]) -> None:
    for name, owner in _owners(loader).items():
        own = saved.get(name, {})
        if "epoch" in own and hasattr(owner, "set_epoch") and epoch_of(owner) != own["epoch"]:
            owner.set_epoch(own["epoch"])
        if "state" in own:
            owner.load_state_dict(copy.deepcopy(own["state"]))


def distributed_sampler(loader: DataLoader[Any]) -> DistributedSampler[int] | None:
    """The one whose order we know well enough to deal it out to another number of ranks."""
    sampler = loader.sampler
    return sampler if type(sampler) is DistributedSampler else None


def rank_of(loader: DataLoader[Any]) -> int:
    rank = getattr(samplers_of(loader)["sampler"], "rank", None)
    if isinstance(rank, int):
        return rank
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return int(torch.distributed.get_rank())
    text = os.environ.get("RANK", "")
    return int(text) if text.isdecimal() else 0


def draw_base_seed(loader: DataLoader[Any], progress: Progress) -> None:
    if not progress.draws_seed:
        return
    device = "cpu" if loader.generator is None else loader.generator.device
    drawn = torch.empty((), dtype=torch.int64, device=device).random_(generator=loader.generator)
    progress.base_seed = int(drawn)


class Order(Iterator[Any]):
    """The keys of the batches that `progress` has not had yet."""

    def __init__(self, loader: DataLoader[Any], progress: Progress, was_loaded: bool) -> None:
        self._was_loaded = was_loaded
        self._progress = progress
        self._generators = generators_of(loader)
        self._is_batched = loader.batch_sampler is not None
        self._distributed = distributed_sampler(loader)
        self._has_drawn = False
        self._batches_before = 0
        source: Any = loader.batch_sampler if self._is_batched else loader.sampler
        self._source = source
        with self._generators.repeatable(progress.draws, "opening"):
            self._keys: Iterator[Any] = iter(source)
            draw_base_seed(loader, progress)
            if progress.openings == 2:
                self._keys = iter(source)
        if self._distributed is not None and progress.batches > 0:
            source = _deal_out(self._distributed, progress.position, loader)
            self._keys, self._batches_before = iter(source), progress.batches
        elif progress.batches > 0:
            self._wind_forward()
        self._source = source

    def __next__(self) -> Any:
        if self._has_drawn:
            return next(self._keys)
        self._has_drawn = True
        # A sampler that is a generator function shuffles only now.
        with self._generators.repeatable(self._progress.draws, "first"):
            keys = next(self._keys, self)
            if keys is self and self._was_loaded:
                # The sampler's state was that of the last epoch's end.
                self._keys = iter(self._source)
                keys = next(self._keys, self)
        if keys is self:
            raise StopIteration
        return keys

    def note_delivered(self, keys: Any) -> None:
        progress = self._progress
        progress.batches += 1
        if self._distributed is None:
            progress.checksum = _add_to_checksum(progress.checksum, keys)
        else:
            rows = len(keys) if self._is_batched else 1
            progress.position += rows * self._distributed.num_replicas

    def skip(self, batches: int) -> None:
        for keys in islice(self, batches):
            self.note_delivered(keys)

    def is_all_delivered(self) -> bool:
        """Raises for a sampler without a length."""
        return self._progress.batches == self._batches_before + len(self._source)

    def _wind_forward(self) -> None:
        checksum = 0
        for _, keys in zip(range(self._progress.batches), self, strict=False):
            checksum = _add_to_checksum(checksum, keys)
        if checksum != self._progress.checksum:
            raise _core.Error(
                f"the sampler does not repeat the {self._progress.batches} batches that came "
                "before this state, so samples would be lost.\n  Resume with the same sampler. If "
                "it has a generator or a counter of its own, give it state_dict() and "
                "load_state_dict()."
            )


def _add_to_checksum(checksum: int, keys: object) -> int:
    return zlib.crc32(repr(plain_key(keys)).encode(), checksum)


def _deal_out(sampler: Any, position: int, loader: DataLoader[Any]) -> list[int] | BatchSampler:
    """This rank's share of what is left after `position`, whichever ranks had the rest."""
    alone: DistributedSampler[int] = DistributedSampler(
        sampler.dataset, 1, 0, sampler.shuffle, sampler.seed
    )
    alone.set_epoch(sampler.epoch)
    order, ranks = list(alone), sampler.num_replicas
    left = max(0, len(order) - position)
    count = (left + (0 if sampler.drop_last else ranks - 1)) // ranks
    share = [order[(position + sampler.rank + i * ranks) % len(order)] for i in range(count)]
    if loader.batch_size is None:
        return share
    return BatchSampler(share, loader.batch_size, loader.drop_last)
