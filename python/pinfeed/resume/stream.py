"""One pass over an iterable data set, in a worker or in the caller's process.

A resume never takes a stream's own state on trust, since a shuffle buffer is seldom in it. It loads
the state from before the last batches, makes those again, and compares their digests. If they
differ, it reads the pass again from its start, and compares once more.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from torch.utils.data import DataLoader

from pinfeed import _core
from pinfeed.integrations import libraries
from pinfeed.loader.reading import Stopwatch
from pinfeed.resume.digest import digest
from pinfeed.resume.generators import GLOBAL_GENERATORS
from pinfeed.resume.own_state import OwnState, Snapshot, StateLoader, holds_position, take_snapshot
from pinfeed.resume.place import Place, Report

_READS_AGAIN = (
    "the data set's own state does not lead back to the saved place, as when it leaves out a "
    "shuffle buffer. So the resume reads this epoch again from its start, which takes longer."
)
_DOES_NOT_REPEAT = (
    "this resume is not exact: the data set does not repeat the batches from before the saved "
    "place, so samples may be lost or come twice.\n  Resume with the same data, and have the data "
    "set draw from random, numpy.random or torch, or from a seed that its state_dict() holds."
)
_IS_UNCHECKED = (
    "this resume may not be exact: the state is another rank's or an older pinfeed's, so it cannot "
    "show that the data set repeats itself. If that shuffles, samples may be lost or come twice."
)
_IS_UNREADABLE = (
    "this resume may not be exact: the batches hold no numbers, text or CPU tensors, so nothing "
    "shows that the data set repeats itself.\n  Put an id into each sample."
)
_WORKER_DIFFERS = (
    "a worker was replaced, and the data set does not repeat that worker's batches, so samples of "
    "this epoch may be lost or come twice.\n  Have the data set draw from random, numpy.random or "
    "torch."
)


class EndOfStream(Exception):
    pass


class Stream:
    def __init__(
        self,
        loader: DataLoader[Any],
        states: StateLoader,
        seed: bytes,
        warn: Callable[[str], None],
        slot: _core.Slot | None = None,
    ) -> None:
        """Without a slot it runs in the caller's process. Call start_at() next."""
        self._loader = loader
        self._dataset: Any = loader.dataset
        self._states = states
        self._seed = seed
        self._warn = warn
        self.slot = slot
        self.batches = 0
        self.origin = Snapshot()
        self._opening = GLOBAL_GENERATORS.capture()
        self._first_draws: Mapping[str, str] = {}
        self._samples: Iterator[Any] = iter(())
        self._has_ended = self._has_jumped = False
        self._keeps_position = True

    def start_at(self, place: Place, first_draws: Mapping[str, str] | None = None) -> None:
        self._first_draws = first_draws or {}
        if place.has_ended and holds_position(place.state):
            self._states.load_between_passes(self._dataset, place.state)
            self.batches, self._has_ended = place.batches, True
        elif place.batches == 0:
            self._restart(place.origin)
        elif place.first_digest is None and not place.last_steps:
            self._warn(_IS_UNCHECKED)
            self._go_unchecked(place)
        elif not self._go_checked(place):
            self._warn(_DOES_NOT_REPEAT)
            self._go_unchecked(place, is_under_way=True)
        elif not place.first_digest and not any(step.digest for step in place.last_steps):
            self._warn(_IS_UNREADABLE)

    def make(self, collate: Callable[[Any], Any], watch: Stopwatch) -> tuple[Any, Report]:
        """The next batch. Raises EndOfStream."""
        # In the caller's process, the training step draws from the same generators.
        is_needed = self.slot is None or self._keeps_position
        generators = GLOBAL_GENERATORS.capture() if is_needed else None
        samples = watch.fetch(self._read)
        snapshot = self._snapshot()
        self._keeps_position = snapshot.pickled is not None
        batch = watch.collate(collate, self._unwrapped(samples))
        origin = self.origin if self.batches == 1 else None
        report = Report(snapshot, self._has_ended, digest(batch), len(samples), generators, origin)
        return batch, report

    def report_end(self) -> Report:
        return Report(self._snapshot(), has_ended=True)

    def catch_up(self, batches: int, first_digest: int | None) -> None:
        """For a worker that replaces a dead one."""
        if not self._repeats(Place(batches, first_digest=first_digest)):
            self._warn(_WORKER_DIFFERS)
            self._repeats(Place(batches))

    def _go_checked(self, place: Place) -> bool:
        steps = place.last_steps
        if steps and (state := steps[0].state) is not None and holds_position(state):
            with suppress(Exception):
                self._jump(state, place.batches - len(steps))
                if self._repeats(place):
                    return True
            self._raise_if_stopped()
            self._warn(_READS_AGAIN)
        self._restart(place.origin)
        if self._repeats(place):
            return True
        # After a pass that was broken off, the origin is a position that the next one ignored.
        if self.batches > 1 or not self._states.has_loaded:
            return False
        self._restart(self._states.before_any_load.state())
        return self._repeats(place)

    def _go_unchecked(self, place: Place, is_under_way: bool = False) -> None:
        if place.state is not None and holds_position(place.state):
            self._jump(place.state, place.state_batches)
        elif not is_under_way:
            self._restart(place.origin)
        self._repeats(Place(place.batches))

    def _repeats(self, place: Place) -> bool:
        """Makes and drops batches up to the place, or up to the first that differs."""
        while (left := place.batches - self.batches) > 0:
            self._raise_if_stopped()
            wanted = place.first_digest if self.batches == 0 else None
            if self.batches == 0:
                GLOBAL_GENERATORS.restore(self._first_draws)
            if left <= len(place.last_steps):
                step = place.last_steps[-left]
                wanted = step.digest
                GLOBAL_GENERATORS.restore(step.generators or {})
            found = None
            # Errors were raised the first time. The collation runs for its draws too.
            with suppress(Exception):
                batch = self._loader.collate_fn(self._unwrapped(self._read()))
                found = None if wanted is None else digest(batch)
            self._raise_if_stopped()
            if found != wanted:
                return False
        return True

    def _restart(self, origin: OwnState | None) -> None:
        self._states.load_between_passes(self._dataset, origin)
        self.origin = take_snapshot(self._dataset)
        self._open()
        self.batches = 0

    def _jump(self, state: OwnState, batches: int) -> None:
        self._states.load(self._dataset, state)
        self._open()
        if self._samples is self._dataset:
            # Its __iter__ may have gone back to the start.
            self._states.load(self._dataset, state)
        elif "iterator" in state:
            self._samples.load_state_dict(copy.deepcopy(state["iterator"]))  # type: ignore[attr-defined]
        self.batches, self._has_jumped = batches, True

    def _open(self) -> None:
        GLOBAL_GENERATORS.restore(self._opening)
        self._has_ended = self._has_jumped = False
        self._samples = iter(libraries.seeded(self._dataset, self._seed))

    def _read(self) -> list[Any]:
        self.batches += 1
        if self._has_jumped:
            samples = self._take_after_jump()
        elif self.batches == 1 and self._states.has_loaded:
            samples = self._take_first_after_load()
        else:
            samples = self._take()
        if not samples or (self._loader.drop_last and len(samples) < self._wanted()):
            self._states.release()
            raise EndOfStream
        return samples

    def _take_after_jump(self) -> list[Any]:
        self._has_jumped = False
        before, samples = take_snapshot(self._dataset), self._take()
        if (after := take_snapshot(self._dataset)) != before:
            self._states.landing = after
        return samples

    def _take_first_after_load(self) -> list[Any]:
        """A state that a data set was given may still be in force when a new pass starts."""
        if self.slot is None:
            # Opening it again must not undo the caller's draws.
            self._opening = GLOBAL_GENERATORS.capture()
        if not (samples := self._take()):
            # It stood at the end of the last pass.
            self._open()
            samples = self._take()
        is_stuck = take_snapshot(self._dataset) == self._states.landing
        if is_stuck or (not samples and self._starts_each_pass_alike()):
            self._states.load_between_passes(self._dataset, self._states.before_any_load.state())
            self._open()
            samples = self._take()
        return samples

    def _starts_each_pass_alike(self) -> bool:
        """Tells a data set that keeps its loaded start for ever from one that is used up."""
        here, states = take_snapshot(self._dataset), []
        with suppress(Exception):
            self._states.load_between_passes(self._dataset, self._states.before_any_load.state())
            for _ in range(2):
                self._open()
                self._take()
                states.append(take_snapshot(self._dataset))
        self._states.load_between_passes(self._dataset, here.state())
        self._has_ended = True
        return len(states) == 2 and states[0] == states[1]

    def _take(self) -> list[Any]:
        samples: list[Any] = []
        wanted = self._wanted()
        while len(samples) < wanted and not self._has_ended:
            self._raise_if_stopped()
            try:
                samples.append(next(self._samples))
            except StopIteration:
                self._has_ended = True
        return samples

    def _wanted(self) -> int:
        return self._loader.batch_size or 1

    def _unwrapped(self, samples: list[Any]) -> Any:
        return samples[0] if self._loader.batch_size is None else samples

    def _snapshot(self) -> Snapshot:
        return take_snapshot(self._dataset, self._samples)

    def _raise_if_stopped(self) -> None:
        if self.slot is not None:
            # A slot checks before each read, and names no sample for a key that is no number.
            self.slot.get({None: None}, None)
