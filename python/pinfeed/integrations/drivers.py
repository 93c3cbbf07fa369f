"""What a trainer does with a loader, the same for both kinds."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from torch.utils.data import IterableDataset

from pinfeed import _core, _ranks
from pinfeed.integrations.splitting import is_known_to_split
from pinfeed.loader import samplers
from pinfeed.loader.data_loader import DataLoader
from pinfeed.loader.epochs import Epochs
from pinfeed.loader.native_loader import Loader
from pinfeed.loader.options import EpochOptions
from pinfeed.loader.schedules import has_all_samples
from pinfeed.loader.turns import WHOLE_BATCH, batch_size_of, drops_last
from pinfeed.resume.own_state import take_snapshot


class Turn(NamedTuple):
    """This rank's batch of one step."""

    batch: Any
    # How many of its last rows only fill it up.
    padding: int = 0
    # Whether the ranks' batches of a stream differ in size, or some are only padding.
    is_ragged: bool = False


def _batches_for(
    samples: int, ranks: int, size: int, drops_samples: bool, drops_batch: bool
) -> int:
    own = (max(0, samples) + (0 if drops_samples else ranks - 1)) // ranks
    return (own + (0 if drops_batch else size - 1)) // size


class NativeDriver:
    """A pinfeed.Loader shards itself, and its state serves any number of ranks."""

    is_stream = False

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def load(self, state: Mapping[str, Any], options: EpochOptions) -> None:
        self.loader.load_state_dict(state)

    def is_loaded(self) -> bool:
        return self.loader._is_loaded

    def start(self, epoch: int, options: EpochOptions) -> Iterator[Turn]:
        loader = self.loader
        loader._leave_out_padding(options.drops_padding)
        if options.skip or (epoch < loader._upcoming_epoch and not loader._is_loaded):
            loader._core.seek(epoch, options.skip)
        if (options.skip or loader._is_loaded) and loader.current_epoch == epoch + 1:
            # A state from after an epoch's last batch names the next one.
            return iter(())
        batches: Any = loader.epoch(loader.current_epoch if loader._is_loaded else epoch)
        return (Turn(batch, batches.padding) for batch in batches)

    def peek(self) -> Iterator[Any]:
        """An epoch of a copy, which leaves the loader where it is."""
        twin = copy.copy(self.loader)
        return twin.epoch(twin.current_epoch)

    def mark(self) -> Any:
        return self.loader._core.state()

    def save(self, mark: Any, next_epoch: int | None = None) -> dict[str, Any]:
        loader = self.loader
        return loader._as_dict(mark if next_epoch is None else loader._core.state_at(next_epoch, 0))

    def proof(self, mark: Any) -> Any:
        return [json.loads(mark)[name] for name in ("epoch", "position")]

    def batches_left(self) -> int | None:
        """Of an epoch that was loaded, if its batches may be others than those of the saved run."""
        loader, settings = self.loader, self.loader._settings
        if loader._sampler is not None or not (done := self.proof(self.mark())[1]):
            return None
        loader._follow_group()
        rules = settings["batch_size"], settings["uneven"] == "drop", settings["drop_last"]
        return _batches_for(len(loader.dataset) - done, loader._core.shard()[1], *rules)


class PythonDriver:
    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader = loader
        self.is_stream = isinstance(loader.dataset, IterableDataset)

    def is_shared(self, is_sharded: bool | None, ranks: int, how: str) -> bool:
        """Whether all ranks go through the same batches. `how` tells where to say it."""
        is_sharded = self.loader._pinfeed.is_sharded if is_sharded is None else is_sharded
        if is_sharded is not None:
            return not is_sharded
        if not self.is_stream:
            return samplers.share_of(self.loader) is None
        if ranks > 1 and not is_known_to_split(self.loader.dataset):
            raise _core.Error(
                f"nothing tells whether this {type(self.loader.dataset).__name__} gives each of "
                f"the {ranks} ranks its own samples.\n  If it does, pass is_sharded=True to {how}. "
                "With is_sharded=False, all ranks read it and keep its batches in turn."
            )
        return False

    def load(self, state: Mapping[str, Any], options: EpochOptions) -> None:
        self.loader._pinfeed.load(self.loader, state, options)

    def is_loaded(self) -> bool:
        return self.loader._pinfeed.loaded is not None

    def start(self, epoch: int, options: EpochOptions) -> Iterator[Turn]:
        batches = self.loader._pinfeed.start(self.loader, options)
        if self.is_stream and options.share.ranks > 1:
            return self._take_turns(batches, options)
        return (Turn(batch, batches.schedule.padding) for batch in batches)

    def peek(self) -> Iterator[Any]:
        twin = copy.copy(self.loader)
        twin._pinfeed = Epochs(*twin._pinfeed.options())
        return twin._pinfeed.iterate(twin)

    def mark(self) -> Any:
        loader = self.loader
        position = loader._pinfeed.position.copy()
        if loader.num_workers == 0 and not self.is_stream:
            position.dataset = take_snapshot(loader.dataset).state()
        return position

    def save(self, mark: Any, next_epoch: int | None = None) -> dict[str, Any]:
        loader, position = self.loader, mark.copy()
        if next_epoch is not None and position.is_under_way:
            has_ended = all(place.has_ended for place in position.streams)
            was_left = not (has_ended or has_all_samples(loader, position))
            position.finish(loader.persistent_workers, was_left)
        return loader._pinfeed.save(loader, position)

    def proof(self, mark: Any) -> Any:
        return [mark.epoch, mark.samples, mark.checksum, *(place.digest for place in mark.streams)]

    def batches_left(self) -> int | None:
        loader, position = self.loader, self.loader._pinfeed.position
        if position.order is None:
            return None
        sampler = samplers.distributed(loader)
        size = len(samplers.owners_of(loader)["sampler"] if sampler is None else sampler.dataset)
        rules = batch_size_of(loader) or 1, getattr(sampler, "drop_last", False), drops_last(loader)
        return _batches_for(size - position.samples, getattr(sampler, "num_replicas", 1), *rules)

    def _take_turns(self, batches: Any, options: EpochOptions) -> Iterator[Turn]:
        rank, ranks, _, evens = options.share
        number = 0
        while taken := [(batch, batches.rows) for batch in islice(batches, ranks)]:
            is_whole, number = len(taken) == ranks, number + 1
            # Ever more seldom, since it makes the ranks wait for each other.
            if is_whole and number & (number - 1) == 0:
                _check_all_alike(self.proof(batches.position))
            is_ragged = not is_whole or len({rows for _, rows in taken}) > 1
            if is_whole or (rank < len(taken) and not self.loader.drop_last):
                yield Turn(taken[rank][0], 0, is_ragged)
            elif evens and not self.loader.drop_last:
                yield Turn(taken[0][0], WHOLE_BATCH, True)


def _check_all_alike(proof: object) -> None:
    if any(other != proof for other in _ranks.gather(proof)):
        raise _core.Error(
            "is_sharded is False, but the ranks' streams differ, so taking turns would lose "
            "samples.\n  Have the data set draw from random, numpy.random or torch. If it gives "
            "each rank its own samples, pass is_sharded=True."
        )


Driver = NativeDriver | PythonDriver


def driver_of(loader: Any) -> Driver:
    return NativeDriver(loader) if isinstance(loader, Loader) else PythonDriver(loader)
