"""Say which batch comes next, and move the position as batches are delivered."""

from __future__ import annotations

import itertools
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from pinfeed import _core
from pinfeed.loader import samplers
from pinfeed.loader.options import EpochOptions
from pinfeed.loader.order import Order, draw_base_seed
from pinfeed.loader.readers import IndexedOrder, StreamOrder
from pinfeed.loader.source import Answer
from pinfeed.resume import seeding
from pinfeed.resume.digest import digest
from pinfeed.resume.draws import Draws, Log, private_from_start
from pinfeed.resume.migration import old_batch_seed
from pinfeed.resume.own_state import Snapshot, has_state
from pinfeed.resume.place import Place
from pinfeed.resume.position import Position
from pinfeed.resume.stream import HOW_TO_REPEAT
from pinfeed.resume.strictness import doubt

ANY_WORKER = -1
_tickets = itertools.count()


class Task(NamedTuple):
    # For a reader.
    order: Any
    number: int
    worker: int
    # For the schedule, when the answer comes.
    note: Any = None


class Schedule(Protocol):
    # How many of the last rows of the last batch only fill it up.
    padding: int

    def tasks(self) -> Iterator[Task]: ...
    def check(self, task: Task, answer: Answer) -> None:
        """Raises if the epoch cannot go on after this answer."""

    def deliver(self, task: Task, answer: Answer) -> None: ...
    def has_delivered_all(self) -> bool:
        """May raise where there is no len()."""


class IndexedSchedule:
    def __init__(self, loader: Any, position: Position, options: EpochOptions) -> None:
        self._loader, self._position, self._options = loader, position, options
        self._is_strict = loader._pinfeed.is_strict
        self.padding = 0
        # Ranks that read the same keys draw alike or apart as they would under PyTorch's loader.
        is_salted = samplers.rank_of(loader)[1] > 1 and not position.has_old_seeds
        is_salted = is_salted and options.numbered is None and samplers.share_of(loader) is None
        if is_salted and loader.num_workers == 0:
            position.salts = position.first_states
        self._salts = position.salts if is_salted else seeding.NO_SALTS
        self._order = Order(loader, position, options)
        self._batches = self._order.start()
        for task in itertools.islice(self.tasks(), options.skip):
            self.deliver(task, Answer())

    def tasks(self) -> Iterator[Task]:
        loader, position, salts = self._loader, self._position, self._salts
        base_seed, epoch = position.base_seed, position.seed_epoch()
        seed = base_seed ^ epoch << 32
        steady = seed if position.torch_seed < 0 else position.torch_seed ^ position.epoch << 32
        # In turn, as in PyTorch, so that what a worker remembers is the same in every run.
        is_free = not getattr(loader, "in_order", True) and salts and not has_state(loader.dataset)
        workers = max(1, loader.num_workers)
        for number, note in enumerate(self._batches, position.batches):
            keys, key_bytes = note[:2]
            name = key_bytes + number.to_bytes(8, "little")
            own: int | bytes = _core.hash_bytes(name, seed)
            if position.has_old_seeds:
                own = old_batch_seed(base_seed, epoch, number, keys)
            worker = ANY_WORKER if is_free else number % workers
            order = IndexedOrder(own, keys, salts, _core.hash_bytes(name, steady))
            yield Task(order, number, worker, note)

    def check(self, task: Task, answer: Answer) -> None:
        known = self._position.workers
        if (
            answer.start
            and known
            and digest(known[task.worker].state()) != digest(answer.start.state())
        ):
            cause = "a worker died, and with it the latest state of its copy of the data set"
            doubt(self._is_strict, cause, "Resume from a checkpoint.")

    def deliver(self, task: Task, answer: Answer) -> None:
        position = self._position
        position.batches += 1
        _, _, position.samples, position.checksum, self.padding = task.note
        if answer.state is not None:
            position.workers = list(position.workers or [Snapshot()] * self._loader.num_workers)
            position.workers[task.worker] = answer.state

    def has_delivered_all(self) -> bool:
        loader, position = self._loader, self._position
        if position.order is not None:
            return position.samples >= self._order.size
        # A trainer that numbers the epochs may have changed the batches since the state.
        return self._options.numbered is None and position.batches == len(loader)


class StreamSchedule:
    """Takes the workers' batches in turn, until each worker's copy of the data set has ended."""

    padding = 0

    def __init__(self, loader: Any, position: Position, options: EpochOptions) -> None:
        self._loader, self._position, self._is_strict = loader, position, loader._pinfeed.is_strict
        with Draws(position.draws, samplers.generators_of(loader)):
            draw_base_seed(loader, position)
        workers = range(max(1, loader.num_workers))
        position.streams = position.streams or [Place() for _ in workers]
        place = position.streams[0]
        if options.seeds and loader.num_workers == 0 and not Log(place.events).private_names():
            events = private_from_start(options.seeds) + place.events
            position.streams = [place._replace(events=events)]
        self._is_shared = options.is_shared
        self._rank = 0 if self._is_shared else samplers.rank_of(loader)[0]
        self._turns = deque(workers)
        self._unheard: set[int] = set()
        self._turns.rotate(-position.turn)
        self.ticket = next(_tickets)
        self.orders = [self._first_order(worker) for worker in workers]

    def _first_order(self, worker: int) -> StreamOrder:
        position, seed = self._position, None
        if not position.draws_seed and self._loader.num_workers > 0:
            seed = seeding.derive(position.base_seed, position.epoch, worker)
        parts = position.base_seed, position.seed_epoch(), self._rank, worker
        is_salted = not (self._is_shared or position.has_old_seeds)
        stream_seed, batches = seeding.derive("stream", *parts), position.streams[worker].batches
        return StreamOrder(self.ticket, seed, is_salted, stream_seed, batches, (), Snapshot(), ())

    def tasks(self) -> Iterator[Task]:
        turns, orders = self._turns, self.orders
        # The caller's own copy is never replaced.
        while self._loader.num_workers == 0 and turns:
            yield Task(orders[0], 0, 0)
        asked = [order.batches_before for order in orders]
        while turns:
            worker = turns[0]
            turns.rotate(-1)
            order, place = orders[worker], self._position.streams[worker]
            order = order._replace(batches_before=asked[worker], failed=place.failed)
            if self._loader.persistent_workers:
                order = order._replace(origin=place.origin, events=place.events)
            yield Task(order, asked[worker], worker)
            asked[worker] += 1

    def check(self, task: Task, answer: Answer) -> None:
        if answer.report is None:
            # The GPU has found damage in a batch that was made, and its report went with it.
            if not isinstance(answer.error, _core.SampleError):
                raise answer.error
            return self._unheard.add(task.worker)
        if task.worker in self._unheard:
            return self._unheard.remove(task.worker)
        place = self._position.streams[task.worker]
        is_blind = place.digest is None and answer.start is not None
        if (is_blind or answer.report.digest_before != place.digest) and task.worker in self._turns:
            cause = "a worker died, and the data set does not repeat that worker's batches"
            doubt(self._is_strict, cause, HOW_TO_REPEAT)

    def deliver(self, task: Task, answer: Answer) -> None:
        position, worker = self._position, task.worker
        if answer.is_end and worker not in self._turns:
            return
        places = position.streams = list(position.streams)
        if answer.report is None:
            places[worker] = places[worker]._replace(batches=places[worker].batches + 1)
        else:
            places[worker] = places[worker].after(answer.report, not answer.is_end)
        if answer.is_end:
            return self._turns.remove(worker)
        position.turn = (worker + 1) % len(position.streams)
        position.batches += 1
        position.samples += answer.rows
        length = self._loader._IterableDataset_len_called
        if length is not None and position.samples - answer.rows <= length < position.samples:
            warnings.warn(
                f"Length of IterableDataset {self._loader.dataset} was reported to be {length} "
                f"(when accessing len(dataloader)), but {position.samples} samples have been "
                "fetched. If every worker yields all samples, split them by "
                "torch.utils.data.get_worker_info().",
                stacklevel=3,
            )

    def has_delivered_all(self) -> bool:
        return has_all_samples(self._loader, self._position)


def has_all_samples(loader: Any, position: Position) -> bool:
    """Of a stream, whose len() does not count each worker's short last batch."""
    if not hasattr(loader.dataset, "__len__"):
        return False
    if loader.drop_last:
        return bool(position.batches == len(loader.dataset) // (loader.batch_size or 1))
    return position.samples == len(loader.dataset)
