"""One rank's share of a loader's batches under Accelerate, for each kind of loader."""

from __future__ import annotations

import copy
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import torch
from accelerate.data_loader import BatchSamplerShard
from accelerate.utils import find_batch_size
from torch.utils.data import BatchSampler, DistributedSampler

from pinfeed import _core, _ranks
from pinfeed._log import logger
from pinfeed.integrations import libraries
from pinfeed.loader.data_loader import DataLoader
from pinfeed.loader.native_loader import Loader
from pinfeed.resume import seeding
from pinfeed.resume.generators import GLOBAL_GENERATORS


class Layout(NamedTuple):
    """The ranks that get different data, and Accelerate's options for them."""

    rank: int
    ranks: int
    split_batches: bool
    even_batches: bool


class Turn(NamedTuple):
    batch: Any
    # How many of the loader's batches it took.
    batches: int = 1
    # If some ranks got a batch twice: the samples that came for the first time.
    remainder: int = 0


class Share:
    is_stream = False

    def __init__(self, loader: Any, layout: Layout, batch_size: int, is_split: bool) -> None:
        if layout.split_batches and layout.ranks > 1 and not is_split:
            raise ValueError(
                "split_batches needs a map-style data set that is not yet shared among the ranks. "
                "Turn it off, and give the loader each rank's batch_size."
            )
        self.loader = loader
        self._layout = layout
        self.total_batch_size = batch_size * (1 if layout.split_batches else layout.ranks)
        self.remainder = -1

    def length(self) -> int:
        return len(self.loader)

    def start(self, epoch: int, skip: int) -> tuple[Iterator[Turn], int]:
        """The epoch, and how many of the first `skip` batches it has left out."""
        raise NotImplementedError

    def resume(self, epoch: int) -> Iterator[Turn]:
        raise NotImplementedError

    def save(self, batches: int, held_back: int) -> dict[str, Any]:
        raise NotImplementedError

    def load(self, state: Mapping[str, Any]) -> bool:
        """Whether the rest of the state's epoch can be had."""
        raise NotImplementedError

    def check_access(self, name: str) -> None:
        if name == "dataset" and sys._getframe(2).f_code.co_name == "skip_first_batches":
            raise _core.Error(
                "this skip_first_batches would go back to PyTorch's loader, with another order.\n"
                "  Call accelerator.skip_first_batches(loader, count)."
            )

    def _note_padding(self, samples: int, is_strided: bool) -> None:
        """gather_for_metrics cuts off the end of the last batch, so the padding must be there."""
        if self.total_batch_size and (not is_strided or -samples % self._layout.ranks <= 1):
            self.remainder = samples % self.total_batch_size


class NativeShare(Share):
    """A pinfeed.Loader shards itself, and its state serves any number of ranks."""

    def __init__(self, loader: Loader, layout: Layout) -> None:
        super().__init__(loader, layout, loader._settings["batch_size"], is_split=False)
        loader._choose_shard(layout.rank, layout.ranks)
        if not loader._settings["drop_last"] and loader._sampler is None:
            self._note_padding(len(loader.dataset), is_strided=True)

    def start(self, epoch: int, skip: int) -> tuple[Iterator[Turn], int]:
        if skip >= len(self.loader):
            return iter(()), skip
        if skip > 0:
            self.loader.load_state_dict(self.loader._state_at(epoch, skip))
        return map(Turn, self.loader.epoch(epoch)), skip

    def resume(self, epoch: int) -> Iterator[Turn]:
        return map(Turn, self.loader.epoch(epoch))

    def save(self, batches: int, held_back: int) -> dict[str, Any]:
        return {"ranks": self._layout.ranks, "loader": self.loader.state_dict()}

    def load(self, state: Mapping[str, Any]) -> bool:
        is_alike: bool = state["ranks"] == self._layout.ranks
        saved = state["loader"]
        self.loader.load_state_dict(saved if is_alike else saved | {"position": 0})
        return is_alike


class PythonShare(Share):
    """Runs a copy of a DataLoader on generators of its own, which all ranks seed alike."""

    def __init__(
        self, loader: DataLoader[Any], layout: Layout, seed: int, is_sharded: bool | None
    ) -> None:
        size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None) or 0
        can_split = not self.is_stream and not is_sharded and loader.batch_sampler is not None
        super().__init__(copy.copy(loader), layout, size, can_split)
        self._seed = seed
        self._is_sharded = is_sharded
        self._epochs = self.loader._pinfeed
        self._epochs.resources.history = deque(maxlen=layout.ranks + 1)
        self._samplers = list(_nested_samplers(loader))
        self._generators = GLOBAL_GENERATORS.capture()
        self._seed_samplers(0)

    def start(self, epoch: int, skip: int) -> tuple[Iterator[Turn], int]:
        skip = 0 if self.is_stream else skip
        rank = self._rank_in_seeds()
        # Persistent workers keep their first seed, and the pass mixes the epoch in for them.
        parts = "base", self._seed, rank, 0 if self.loader.persistent_workers else epoch
        base_seed = int.from_bytes(seeding.derive(*parts)[:7], "big")
        with self._own_generators():
            self._seed_epoch(epoch)
            batches = self._epochs.start_numbered(self.loader, epoch, base_seed, skip)
        return self._turns(batches), skip

    def resume(self, epoch: int) -> Iterator[Turn]:
        with self._own_generators():
            self._seed_epoch(epoch)
            return self._turns(self._epochs.start(self.loader))

    def save(self, batches: int, held_back: int) -> dict[str, Any]:
        with self._own_generators():
            own = self._epochs.save(self.loader, held_back, ends_epoch=batches == 0)
        ranks = self._layout.ranks
        return {"ranks": ranks, "seed": self._seed, "is_sharded": self._is_sharded, "loader": own}

    def load(self, state: Mapping[str, Any]) -> bool:
        self._seed = state["seed"]
        if state["ranks"] != self._layout.ranks:
            return False
        self._is_sharded = state["is_sharded"]
        self._epochs.load(self.loader, state["loader"])
        return True

    def _rank_in_seeds(self) -> int:
        return self._layout.rank

    def _seed_epoch(self, epoch: int) -> None:
        seeding.seed_generators(seeding.derive(self._seed, epoch))
        for owner in (*self._samplers, self.loader.dataset):
            if hasattr(owner, "set_epoch"):
                owner.set_epoch(epoch)
        self._seed_samplers(epoch)

    def _seed_samplers(self, epoch: int) -> None:
        """As Accelerate's seedable sampler does, so the order is the one that it would give."""
        for sampler in self._samplers:
            if isinstance(getattr(sampler, "generator", False), torch.Generator | None):
                sampler.generator = torch.Generator().manual_seed((self._seed + epoch) % 2**64)

    def _turns(self, batches: Iterator[Any]) -> Iterator[Turn]:
        while taken := self._take(batches, 1):
            yield Turn(taken[0])

    def _take(self, batches: Iterator[Any], count: int) -> list[Any]:
        with self._own_generators():
            return list(islice(batches, count))

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        callers = GLOBAL_GENERATORS.capture()
        GLOBAL_GENERATORS.restore(self._generators)
        try:
            yield
        finally:
            self._generators = GLOBAL_GENERATORS.capture()
            GLOBAL_GENERATORS.restore(callers)


def _nested_samplers(loader: DataLoader[Any]) -> Iterator[Any]:
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    while sampler is not None:
        yield sampler
        sampler = getattr(sampler, "sampler", getattr(sampler, "batch_sampler", None))


class _SingleKeys:
    """Batches of one key, as keys."""

    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        return (keys[0] for keys in self._batches)


class MapShare(PythonShare):
    def __init__(
        self, loader: DataLoader[Any], layout: Layout, seed: int, is_sharded: bool | None
    ) -> None:
        if is_sharded is None:
            is_sharded = any(map(_is_distributed, _nested_samplers(loader)))
        super().__init__(loader, layout, seed, is_sharded)
        if layout.ranks > 1 and not is_sharded:
            source: Any = loader.batch_sampler
            share = BatchSamplerShard(
                BatchSampler(loader.sampler, 1, False) if source is None else source,
                layout.ranks,
                layout.rank,
                layout.split_batches,
                layout.even_batches,
            )
            # PyTorch refuses to set these.
            vars(self.loader).update(
                {"sampler": _SingleKeys(share)} if source is None else {"batch_sampler": share}
            )
            if layout.split_batches and loader.batch_size is not None:
                # The native path cuts the order into batches by this.
                vars(self.loader)["batch_size"] = loader.batch_size // layout.ranks
        if not loader.drop_last and isinstance(loader.dataset, Sized):
            self._note_padding(len(loader.dataset), is_sharded)


def _is_distributed(sampler: object) -> bool:
    """timm's and torchvision's distributed samplers are no subclasses of PyTorch's."""
    has_share = hasattr(sampler, "rank") and hasattr(sampler, "num_replicas")
    return has_share or isinstance(sampler, DistributedSampler | BatchSamplerShard)


def _rows_in(batches: list[Any]) -> int:
    """0 if they hold no tensors."""
    with suppress(TypeError, ValueError, IndexError):
        return sum(map(find_batch_size, batches))
    return 0


class StreamShare(PythonShare):
    """Unless the stream splits itself, every rank reads all its batches and keeps one in turn."""

    is_stream = True

    def __init__(
        self, loader: DataLoader[Any], layout: Layout, seed: int, is_sharded: bool | None
    ) -> None:
        if layout.ranks == 1 or (is_sharded is None and libraries.splits_by_rank(loader.dataset)):
            is_sharded = True
        super().__init__(loader, layout, seed, is_sharded)
        self._epochs.resources.is_stream_shared = not is_sharded
        if is_sharded is None and isinstance(loader.dataset, Sized):
            # Its len() depends on the answer.
            trial = StreamShare(loader, layout, seed, is_sharded=False)
            trial._is_sharded = None
            next(trial.start(0, 0)[0], None)
            trial.loader.close()
            self._is_sharded = trial._is_sharded

    def length(self) -> int:
        batches, ranks = len(self.loader), 1 if self._is_sharded else self._layout.ranks
        if self.loader.drop_last:
            return batches // ranks
        first = 0 if self._layout.even_batches else self._layout.rank % ranks
        return len(range(first, batches, ranks))

    def _rank_in_seeds(self) -> int:
        return 0 if self._epochs.resources.is_stream_shared else self._layout.rank

    def _seed_epoch(self, epoch: int) -> None:
        super()._seed_epoch(epoch)
        seeding.seed_generators(seeding.derive(self._seed, epoch, self._rank_in_seeds()))

    def _turns(self, batches: Iterator[Any]) -> Iterator[Turn]:
        taken = self._take(batches, 1)
        if self._is_sharded is None:
            self._is_sharded = self._ranks_differ()
        rank, ranks = (0, 1) if self._is_sharded else self._layout[:2]
        while taken := taken + self._take(batches, ranks - len(taken)):
            if len(taken) == ranks:
                yield Turn(taken[rank], ranks)
            elif self.loader.drop_last:
                return
            elif self._layout.even_batches:
                yield Turn(taken[rank if rank < len(taken) else 0], len(taken), _rows_in(taken))
            elif rank < len(taken):
                yield Turn(taken[rank], len(taken))
            taken = []

    def _ranks_differ(self) -> bool:
        digests = [place.first_digest for place in self._epochs.progress.streams]
        differ = any(other != digests for other in _ranks.gather(digests))
        if self._layout.rank > 0:
            return differ
        if differ:
            logger.warning(
                "the ranks' streams start with different batches, so each is taken to be that "
                "rank's own share. If it is, pass is_sharded=True to hide this. If not, every "
                "sample comes on every rank: seed the stream's order, and pass is_sharded=False."
            )
        else:
            logger.info(
                "every rank reads the whole stream, and keeps one batch in %d. It is faster to "
                "split the stream itself, as with split_dataset_by_node.",
                self._layout.ranks,
            )
        return differ
