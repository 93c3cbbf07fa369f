"""Turn a task into an answer. The same code runs in workers and in the caller's process."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from torch.utils.data import Subset

from pinfeed import _core
from pinfeed.integrations import albumentations
from pinfeed.loader.source import Answer, Collate, Source, Stopwatch
from pinfeed.offload import recorder
from pinfeed.resume import seeding
from pinfeed.resume.draws import Event
from pinfeed.resume.own_state import Snapshot, StateLoader, has_state, take_snapshot
from pinfeed.resume.place import Place
from pinfeed.resume.position import Position
from pinfeed.resume.stream import HOW_TO_REPEAT, Stream
from pinfeed.resume.strictness import doubt


class IndexedOrder(NamedTuple):
    seed: int | bytes
    keys: Any
    # None where a worker takes them from what worker_init_fn has seeded.
    salts: seeding.Salts | None
    # For transforms with a seed of their own. It does not depend on what was drawn before iter().
    steady_seed: int = 0


class StreamOrder(NamedTuple):
    """Asks for the next batch of this worker's copy of a stream."""

    # Tells a persistent worker's epochs apart.
    ticket: int
    # Of the global generators, if this epoch has no new workers that were seeded for it.
    seed: bytes | None
    is_salted: bool
    stream_seed: bytes
    # What a worker needs that replaces a dead one.
    batches_before: int
    failed: tuple[int, ...]
    origin: Snapshot
    events: tuple[Event, ...]


class Reader:
    def __init__(self, source: Source, position: Position, states: StateLoader) -> None:
        """`position` is that of the epoch for which this copy of the data set starts."""
        self.source = source
        self.worker = 0
        self.salts: seeding.Salts = seeding.NO_SALTS
        self.warn: Callable[[str], object] = print
        self._states = states
        self._places, self._own_states = list(position.streams), list(position.workers)

    def read(
        self, order: Any, collate: Collate, watch: Stopwatch, slot: _core.Slot | None
    ) -> Answer:
        raise NotImplementedError

    def close(self) -> None:
        """Lets go of an iterator of the data set."""


class IndexedReader(Reader):
    _is_first = True

    def read(
        self, order: IndexedOrder, collate: Collate, watch: Stopwatch, slot: _core.Slot | None
    ) -> Answer:
        dataset, start = self.source.dataset, None
        if self._is_first:
            self._is_first, self._reads_batches = False, _reads_whole_batches(dataset)
            if slot is not None:
                own = self._own_states[self.worker].state() if self._own_states else None
                self._states.load_between_epochs(dataset, own)
                start = take_snapshot(dataset)
        seeding.seed_batch(order.seed, order.salts or self.salts)
        albumentations.begin_batch(order.steady_seed)
        try:
            samples, batch = watch.time(self._fetch, collate, slot, order.keys)
        finally:
            albumentations.end_batch()
        rows = len(samples) if self.source.is_batched and type(samples) is list else 1
        if slot is None or not has_state(dataset):
            return Answer(batch, rows)
        return Answer(batch, rows, state=take_snapshot(dataset), start=start)

    def _fetch(self, slot: _core.Slot | None, keys: Any) -> Any:
        """A slot is told which sample is being read."""
        dataset, key = self.source.dataset, keys
        if self.source.is_batched and self._reads_batches:
            return dataset.__getitems__(keys)
        if slot is not None:
            is_batched = self.source.is_batched
            each: Iterable[Any] = slot.announcing(keys if is_batched else [keys])
            each = recorder.one_sample_each(each) if self.source.offload else each
            samples = [dataset[key] for key in each]
            return samples if is_batched else samples[0]
        try:
            if not self.source.is_batched:
                return dataset[key]
            samples = []
            for key in keys:
                samples.append(dataset[key])
            return samples
        except _core.SampleError as error:
            # A deferred transform that is given bytes cannot name the file.
            error.args = (f"sample {key!r:.200}: {error}",)
            raise


def _reads_whole_batches(dataset: object) -> bool:
    """A Subset's __getitems__ may be only a loop, in which a worker would not notice a stop."""
    while type(dataset) is Subset:
        dataset = dataset.dataset
    return bool(getattr(dataset, "__getitems__", None))


class StreamReader(Reader):
    # That of the epoch for which it starts, and that of the one it is in.
    first_ticket = 0
    _ticket = -1
    stream: Stream | None = None

    def open(self, order: StreamOrder, slot: _core.Slot | None) -> Stream:
        place = self._places[self.worker]
        if order.ticket != self.first_ticket:
            # After an epoch of its own, a worker's data set is where it should be.
            place = Place(origin=order.origin, events=order.events) if self._ticket < 0 else Place()
        self._ticket, self.stream = order.ticket, None
        if order.seed is not None:
            seeding.seed_globals(order.seed, self.salts if order.is_salted else seeding.NO_SALTS)
        stream = Stream(self.source, self._states, order.stream_seed, self.warn)
        stream.check_stop = None if slot is None else slot.check
        stream.start_at(place)
        is_blind_retry = slot is not None and slot.is_retry() and order.batches_before == 0
        if is_blind_retry and not stream.repeats_its_first_batch():
            cause = "a worker died, and the data set does not repeat its first batch"
            doubt(self.source.is_strict, cause, HOW_TO_REPEAT, self.warn)
        if stream.batches < order.batches_before:
            stream.catch_up(order.batches_before, order.failed)
        self.stream = stream
        return stream

    def read(
        self, order: StreamOrder, collate: Collate, watch: Stopwatch, slot: _core.Slot | None
    ) -> Answer:
        if order.ticket != self._ticket:
            return self.open(order, slot).make(collate, watch)._replace(start=Snapshot())
        if self.stream is None:
            raise _core.Error("this worker's stream could not be started.")
        self.stream.check_stop = None if slot is None else slot.check
        return self.stream.make(collate, watch)

    def close(self) -> None:
        self.stream = None
