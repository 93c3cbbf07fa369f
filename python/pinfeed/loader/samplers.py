"""What a DataLoader knows about its samplers, and the core's samplers as PyTorch's."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch
import torch.utils.data as data

from pinfeed import _core, _ranks
from pinfeed.resume import generators
from pinfeed.resume.own_state import has_state


class NativeSampler(data.Sampler[int]):
    """Draws each epoch's seed as RandomSampler does, until set_epoch() makes all ranks agree."""

    def __init__(
        self, sampler: _core.Sampler, size: int, batch_size: int, generator: torch.Generator | None
    ) -> None:
        self._order = sampler, size, batch_size
        self._length = len(_core.order_of(*self._order, 0, 0))
        self.generator = generator
        self.epoch: int | None = None

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        yield from _core.order_of(*self._order, self.draw_seed(), self.epoch or 0)

    def draw_seed(self) -> int:
        if self.epoch is None:
            device = "cpu" if self.generator is None else self.generator.device
            drawn = torch.empty((), dtype=torch.int64, device=device)
            seed = int(drawn.random_(generator=self.generator))
        elif self.generator is None:
            # Lightning's seed_everything leaves it there.
            seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        else:
            seed = self.generator.initial_seed()
        return seed


class NativeBatches(data.Sampler[list[int]]):
    """One rank's batches of an order that decides where they end.

    It has no `batch_size`, by which Accelerate would take all batches to be full.
    """

    def __init__(
        self, order: _core.Sampler, size: int, settings: dict[str, Any], generator: Any
    ) -> None:
        self._order = order, size
        self._settings = settings
        self._length = len(_core.batches_of(order, size, settings, 0))
        # Trainers look for set_epoch() here.
        self.sampler = NativeSampler(order, size, 1, generator)
        if settings["world_size"] > 1:
            self.rank, self.num_replicas = settings["rank"], settings["world_size"]
            self.set_epoch(0)

    def check_fits(self, dataset: Any) -> None:
        if isinstance(dataset, _core.Dataset):
            raise ValueError(
                "for a native data set, give the sampler itself to pinfeed.Loader, as sampler=."
            )
        if isinstance(dataset, Sized) and len(dataset) != self._order[1]:
            raise ValueError(
                f"the sampler has {self._order[1]} sizes, and the data set {len(dataset)} samples. "
                "Give one size for each sample."
            )

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[list[int]]:
        settings = self._settings | {"seed": self.sampler.draw_seed()}
        yield from _core.batches_of(*self._order, settings, self.sampler.epoch or 0)


_DRAW_AT_ONCE = {
    data.DistributedSampler,
    data.RandomSampler,
    data.SequentialSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    NativeSampler,
}


def owners_of(loader: Any) -> dict[str, Any]:
    """Whatever may have a generator, an epoch or a state that decides the order."""
    batches = loader.batch_sampler
    sampler = getattr(batches, "sampler", loader.sampler)
    # Lightning wraps a sampler in order to share it among ranks.
    inner = getattr(getattr(sampler, "dataset", None), "_sampler", None)
    if inner is None:
        return {"sampler": sampler, "batch_sampler": batches}
    return {"wrapper": sampler, "sampler": inner, "batch_sampler": batches}


def generators_of(loader: Any) -> Mapping[str, generators.Generator]:
    return generators.with_own({"loader": loader, **owners_of(loader)})


def draws_at_once(loader: Any) -> bool:
    """Whether the sampler is known to leave the global generators alone after its first key."""
    is_plain = type(loader.batch_sampler) in (data.BatchSampler, type(None))
    return is_plain and type(owners_of(loader)["sampler"]) in _DRAW_AT_ONCE


def distributed(loader: Any) -> Any:
    """The sampler, if we know its order well enough to deal it out to another number of ranks."""
    batches = loader.batch_sampler
    sampler = batches.sampler if type(batches) is data.BatchSampler else loader.sampler
    is_wrapper = type(sampler).__name__ == "DistributedSamplerWrapper"
    return sampler if is_wrapper or type(sampler) is data.DistributedSampler else None


def nested(loader: Any) -> Iterator[Any]:
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    while sampler is not None:
        yield sampler
        sampler = getattr(sampler, "sampler", getattr(sampler, "batch_sampler", None))


def share_of(loader: Any) -> tuple[int, int] | None:
    """A sampler's rank and ranks. timm's and others' are no subclasses of DistributedSampler."""
    for sampler in nested(loader):
        own = getattr(sampler, "__dict__", {})
        rank = own.get("rank", own.get("process_index"))
        if isinstance(rank, int):
            for name in ("num_replicas", "world_size", "dp_size", "num_processes"):
                if isinstance(own.get(name), int):
                    return rank, own[name]
    return None


def rank_of(loader: Any) -> tuple[int, int]:
    return share_of(loader) or _ranks.of_job()


def epoch_of(owner: Any) -> int | None:
    """What its set_epoch() was last given."""
    epoch = getattr(owner, "epoch", None) if hasattr(owner, "set_epoch") else None
    return epoch if isinstance(epoch, int) else None


def save(loader: Any) -> dict[str, Any]:
    """Also the data set's epoch, by which a stream shuffles."""
    saved: dict[str, Any] = {}
    for name, owner in (*owners_of(loader).items(), ("dataset", loader.dataset)):
        if (epoch := epoch_of(owner)) is not None:
            saved[name] = {"epoch": epoch}
        # torchdata's samplers count what they have yielded, which we know ourselves.
        is_kept = name != "dataset" and has_state(owner)
        if is_kept and not type(owner).__module__.startswith("torchdata."):
            saved.setdefault(name, {})["state"] = copy.deepcopy(owner.state_dict())
    return saved


def restore(loader: Any, saved: Mapping[str, Any]) -> None:
    for name, owner in (*owners_of(loader).items(), ("dataset", loader.dataset)):
        own = saved.get(name) or saved.get("sampler" if name == "wrapper" else "", {})
        if "epoch" in own and hasattr(owner, "set_epoch") and epoch_of(owner) != own["epoch"]:
            owner.set_epoch(own["epoch"])
        if "state" in own and has_state(owner):
            owner.load_state_dict(copy.deepcopy(own["state"]))
