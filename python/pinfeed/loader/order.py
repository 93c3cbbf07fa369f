"""One epoch's order, drawn as PyTorch draws it, dealt out to ranks and found again by a resume."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

from pinfeed.loader import samplers
from pinfeed.loader.options import EpochOptions
from pinfeed.loader.turns import batch_size_of, deal_keys, drops_last
from pinfeed.resume.digest import digest
from pinfeed.resume.draws import Draws
from pinfeed.resume.generators import GLOBALS
from pinfeed.resume.migration import add_to_old_checksum
from pinfeed.resume.position import Position
from pinfeed.resume.strictness import doubt

_END = object()
_NUMBERS = int, np.integer


# This rank's keys of a batch and their bytes, the position's samples and checksum once the batch is
# delivered, and how many of its last rows only fill it up.
Keys = tuple[Any, bytes, int, int, int]


def draw_base_seed(loader: Any, position: Position) -> None:
    if position.draws_seed:
        device = "cpu" if loader.generator is None else loader.generator.device
        drawn = torch.empty((), dtype=torch.int64, device=device)
        position.base_seed = drawn.random_(generator=loader.generator).item()  # type: ignore[assignment]
        position.torch_seed = (loader.generator or torch.default_generator).initial_seed()


def _as_bytes(keys: Any) -> bytes:
    """Those of numbers are the same however the numbers are batched."""
    try:
        numbers = [keys] if isinstance(keys, _NUMBERS) else keys
        return struct.pack(f"{len(numbers)}q", *numbers)
    except (TypeError, ValueError, struct.error):
        return str(digest(keys)).encode()


class Order:
    """The batches that `position` has not had yet."""

    def __init__(self, loader: Any, position: Position, options: EpochOptions) -> None:
        self._loader, self._position, self._options = loader, position, options
        self._is_batched = loader.batch_sampler is not None
        self._samples = self._checksum = 0
        self._draws = Draws(position.draws, samplers.generators_of(loader))
        distributed = samplers.distributed(loader)
        self._stride = 1 if distributed is None else distributed.num_replicas
        # The samples of all ranks together, if the ranks' last batches are filled up beyond them.
        self.size: float = math.inf if distributed is None else len(distributed.dataset)
        self._first: list[Any] = []

    def start(self) -> Iterator[Keys]:
        loader, position, options = self._loader, self._position, self._options
        distributed = samplers.distributed(loader)
        if position.order is not None:
            batches = self._batched(self._rest_of(position.order))
        elif options.drops_padding and distributed is not None:
            real = len(range(distributed.rank, len(distributed.dataset), self._stride))
            batches = self._open(self._batched(list(distributed)[: max(1, real)], is_lazy=False))
        else:
            batches = self._open(loader.batch_sampler if self._is_batched else loader.sampler)
        if position.batches > 0 and position.order is None:
            batches = self._wind_forward(batches)
        return self._deal(batches)

    def _open(self, source: Any) -> Iterator[Any]:
        with self._draws:
            keys = iter(source)
            draw_base_seed(self._loader, self._position)
            if self._position.openings == 2:
                keys = iter(source)
        return self._drawn(source, keys)

    def _drawn(self, source: Any, keys: Iterator[Any]) -> Iterator[Any]:
        draws = self._draws
        with draws:
            batch = next(keys, _END)
            if batch is _END and self._loader._pinfeed.has_loaded_sampler:
                # The sampler's state was that of the last epoch's end.
                batch = next(keys := iter(source), _END)
        if samplers.draws_at_once(self._loader) and draws.private <= GLOBALS.keys():
            yield from () if batch is _END else chain((batch,), keys)
            return
        while batch is not _END:
            # A copy, since a sampler may fill the same list again, or give an iterator.
            is_copied = self._is_batched and (type(batch) is list or isinstance(batch, Iterator))
            yield list(batch) if is_copied else batch  # type: ignore[call-overload]
            with draws:
                batch = next(keys, _END)

    def _batched(self, keys: Iterable[Any], is_lazy: bool = True) -> Any:
        loader = self._loader
        size = batch_size_of(loader) or 1
        batches = BatchSampler(keys, size, drops_last(loader)) if self._is_batched else keys
        return iter(batches) if is_lazy else batches

    def _deal(self, batches: Iterator[Any]) -> Iterator[Keys]:
        share = self._options.share
        if share.ranks > 1:
            for keys, turn, padding in deal_keys(batches, share, self._loader, self._first):
                for each in turn:
                    self._count(each)
                yield keys, _as_bytes(keys), self._samples, self._checksum, padding
            return
        for keys in batches:
            key_bytes = self._count(keys)
            is_padded = self._samples > self.size
            if is_padded:
                rank = samplers.rank_of(self._loader)[0]
                is_padded = self._samples - self._stride + rank >= self.size
            yield keys, key_bytes, self._samples, self._checksum, is_padded

    def _count(self, keys: Any) -> bytes:
        key_bytes = _as_bytes(keys)
        self._samples += self._stride * (len(keys) if self._is_batched else 1)
        self._checksum = zlib.crc32(key_bytes, self._checksum)
        return key_bytes

    def _wind_forward(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Passes over what has been delivered, and checks that it is the same again."""
        position, old_checksum = self._position, 0
        if position.has_old_checksum:
            share = self._options.share
            self._options = self._options._replace(share=self._options.saved_share or share)
            for keys, *_ in islice(self._deal(batches), position.batches):
                old_checksum = add_to_old_checksum(old_checksum, keys)
            self._options = self._options._replace(share=share)
        for keys in () if position.has_old_checksum or not position.samples else batches:
            if len(self._first) < self._options.share.ranks:
                self._first.append(keys)
            if self._is_batched and 0 < (left := position.samples - self._samples) < len(keys):
                # The batch size has changed.
                self._count(keys[:left])
                batches = self._batched(chain(keys[left:], chain.from_iterable(batches)))
                break
            self._count(keys)
            if self._samples >= position.samples:
                break
        self._compare(
            old_checksum if position.has_old_checksum else self._checksum, position.checksum
        )
        position.samples, position.checksum = self._samples, self._checksum
        position.has_old_checksum = False
        return batches

    def _compare(self, found: int, saved: int) -> None:
        if found != saved:
            doubt(
                self._loader._pinfeed.is_strict,
                f"the sampler does not repeat the {self._position.batches} batches that came "
                "before this state",
                "Resume with the same sampler, as many ranks and each rank's own state. If it has "
                "a generator or a counter of its own, give it state_dict() and load_state_dict().",
            )

    def _rest_of(self, saved: Mapping[str, Any]) -> list[Any]:
        """This rank's part of what is left of an order, whichever ranks have had its start."""
        loader, position = self._loader, self._position
        order: list[Any] = list(range(len(loader.dataset)))
        base = samplers.owners_of(loader)["sampler"]
        if type(base) is DistributedSampler and saved["sampler"] != "DistributedSampler":
            is_random = saved["sampler"] == "RandomSampler"
            base = RandomSampler(order, generator=loader.generator) if is_random else order
        drawn = self._open(order if saved["sampler"] == "DistributedSampler" else base)
        order = list(drawn)
        if saved["shuffle_seed"] is not None:
            alone: Any = DistributedSampler(order, 1, 0, True, saved["shuffle_seed"])  # type: ignore[arg-type]
            alone.set_epoch(saved["epoch"])
            order = [order[index] for index in alone]
        if saved["checksum"] is not None:
            had = range(saved["rank"], saved["samples"], saved["ranks"])
            self._compare(
                zlib.crc32(_as_bytes([order[n % len(order)] for n in had])), saved["checksum"]
            )
        distributed = samplers.distributed(loader)
        rank, drops = (
            (0, False) if distributed is None else (distributed.rank, distributed.drop_last)
        )
        count = (len(order) - position.samples + (0 if drops else self._stride - 1)) // self._stride
        self._samples, self.size = position.samples, len(order)
        position.has_old_checksum = False
        first = position.samples + rank
        return [order[(first + n * self._stride) % len(order)] for n in range(count)]
