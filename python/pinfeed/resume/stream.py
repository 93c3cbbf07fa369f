"""One epoch of one copy of an iterable data set, which can find a saved place again.

A stream's own state is never taken on trust, since a shuffle buffer is seldom in it. A resume loads
a state from a few batches back, makes those again and compares them. If they differ, it reads the
epoch again from its start, and compares all that came before the place.
"""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

from pinfeed.integrations import albumentations, datasets, webdataset
from pinfeed.integrations.wrappers import parts_of
from pinfeed.loader.source import Answer, Collate, Source, Stopwatch
from pinfeed.offload import evidence, recorder
from pinfeed.resume.digest import digest
from pinfeed.resume.draws import Draws, Log
from pinfeed.resume.generators import read_all, write_all
from pinfeed.resume.held import count_held
from pinfeed.resume.migration import sampled_digest
from pinfeed.resume.own_state import (
    Snapshot,
    StateLoader,
    has_state,
    holds_position,
    restore_parts,
    take_snapshot,
)
from pinfeed.resume.place import Anchor, Place, Report
from pinfeed.resume.strictness import doubt

HOW_TO_REPEAT = (
    "Keep the data the same, and have the data set draw from random, numpy.random or torch, or "
    "from a seed that its state_dict() holds."
)
# A larger state is not taken after every batch, but only within this share of the time.
_SMALL_STATE_BYTES = 256
_SHARE_FOR_STATES = 0.04


class _End(Exception):
    pass


class Stream:
    def __init__(
        self, source: Source, states: StateLoader, seed: bytes, warn: Callable[[str], object]
    ) -> None:
        """`seed` is for whatever would otherwise seed itself from the clock."""
        self._source, self._dataset = source, source.dataset
        self._states, self._seed, self._warn = states, seed, warn
        self._parts = parts_of(source.dataset)
        # In a worker. It raises once the batch is no longer wanted.
        self.check_stop: Callable[[], object] | None = None
        self.batches = self._samples = 0
        self._digest: int | None = 0
        self._iterator: Iterator[Any] = iter(())
        self._has_ended = self._has_jumped = self._has_state = self._is_needed_later = False
        self._state_is_due, self._state_seconds = 0.0, math.inf
        self._origin: Snapshot | None = None
        self._place = Place()

    def start_at(self, place: Place) -> None:
        """Raises unless the place is found, and what came before it is proven to be the same."""
        self._place = place
        self._told_events = place.events
        self._has_excerpts = place.has_excerpts if place.batches else bool(self._source.offload)
        # Without workers the hooks would be set in the user's own process.
        self._has_excerpts &= self.check_stop is not None
        final = place.newest().state() if place.has_ended else None
        if place.has_ended and (holds_position(final) or not self._source.lives_on):
            self._states.load_between_epochs(self._dataset, final)
            self._draws, self._has_ended = Draws(Log()), True
        elif place.batches == 0:
            self._restart(place.origin)
        elif place.digest is None:
            cause = "a batch held something whose content cannot be compared"
            self._go_regardless(cause, "Yield only what can be pickled.")
        elif not (self._jump_leads_there() or self._replay_leads_there()):
            cause = "the data set does not repeat the batches from before the saved place"
            self._go_regardless(cause, HOW_TO_REPEAT)
        self.batches, self._samples, self._digest = place.batches, place.samples, place.digest

    def place_at_start(self) -> Place:
        """With what its first report would tell."""
        place = self._place
        return place._replace(
            origin=self._origin or place.origin, events=self._draws.log.events or place.events
        )

    def catch_up(self, batches: int, failed: tuple[int, ...]) -> None:
        """For a worker that replaces a dead one. The digest in its next report is the proof."""
        self._place = self._place._replace(failed=failed)
        while self.batches < batches and self._repeat_one():
            pass
        self.batches, self._origin = batches, None

    def repeats_its_first_batch(self) -> bool:
        """For a worker that replaces one which died before there was anything to compare with."""
        origin, digests = self._origin or Snapshot(), []
        for _ in range(2):
            self._repeat_one()
            digests.append(self._digest)
            self._place = self._place._replace(events=self._draws.log.events)
            self._restart(origin)
        return digests[0] is not None and digests[0] == digests[1]

    def make(self, collate: Collate, watch: Stopwatch) -> Answer:
        before, batch, rows, anchor = self._digest, None, 0, None
        error: BaseException | None = None
        try:
            batch, rows = self._step(collate, watch)
        except _End:
            pass
        except BaseException as raised:
            error = raised
        if self._has_ended and self._is_needed_later:
            anchor = self._anchor(self._parts)
        elif self._has_state and time.perf_counter() >= self._state_is_due:
            anchor = self._anchor(None)
        events, has_failed = self._draws.log.events, error is not None
        new_events = None if events is self._told_events else events
        news = anchor, self._origin, new_events, self._has_excerpts
        report = Report(before, self._digest, self._samples, self._has_ended, has_failed, *news)
        self._told_events, self._origin = events, None
        try:
            return Answer(batch, rows, error, not (rows or has_failed), report)
        finally:
            # Its traceback holds this frame.
            del error

    def _step(self, collate: Collate, watch: Stopwatch) -> tuple[Any, int]:
        """The next batch, and the number of its samples."""
        number, batch = self.batches, None
        self.batches += 1
        digest_of = evidence.start_digest() if self._has_excerpts else digest
        try:
            with self._draws:
                albumentations.begin_batch((self._seed, number))
                samples, batch = watch.time(self._read, collate)
        except _End:
            self.batches = number
            raise
        finally:
            albumentations.end_batch()
            if self._digest is not None and self.batches > number >= self._place.digested_from:
                self._digest = digest_of(batch, self._digest)
        rows = len(samples) if self._source.is_batched else 1
        self._samples += rows
        return batch, rows

    def _anchor(self, parts: list[Any] | None) -> Anchor:
        start = time.perf_counter()
        snapshot = take_snapshot(self._dataset, self._iterator, parts)
        if len(snapshot.pickled or b"") > _SMALL_STATE_BYTES and not self._keeps_last_state():
            self._state_seconds = min(self._state_seconds, time.perf_counter() - start)
            self._state_is_due = start + self._state_seconds / _SHARE_FOR_STATES
        where, generators = (self.batches, self._samples, self._digest), dict(self._draws.states)
        return Anchor(*where, snapshot, generators, self._count_held())

    def _count_held(self) -> int:
        """Hugging Face's streams hold their shuffle buffer or else what their state covers."""
        return 0 if datasets.is_stream(self._dataset) else count_held(self._iterator)

    def _keeps_last_state(self) -> bool:
        """A persistent worker's next epoch starts from it, and the caller cannot ask for it."""
        return self._source.lives_on and self.check_stop is not None

    def _jump_leads_there(self) -> bool:
        if (anchor := self._place.jump_target()) is None:
            return False
        why = "it may leave out a buffer"
        try:
            self._jump(anchor)
            if self._repeats({each.batches: each for each in self._place.anchors}):
                return True
        except Exception as error:
            why = f"it raised {error!r}"
        self._warn(
            f"the data set's own state does not lead back to the saved place: {why}. So the resume "
            "reads this epoch again from its start, which takes longer."
        )
        return False

    def _is_as_at(self, anchor: Anchor) -> bool:
        if anchor.held not in (None, self._count_held()):
            return False
        now = take_snapshot(self._dataset, self._iterator)
        return self._has_ended or digest(now.state()) == digest(anchor.snapshot.state())

    def _replay_leads_there(self) -> bool:
        self._restart(self._place.origin)
        if self._repeats({}):
            return True
        # After an epoch that was left, the origin is a position that the next one ignored.
        if self.batches > 1 or self._states.untouched is None:
            return False
        self._restart(self._states.untouched)
        return self._repeats({})

    def _go_regardless(self, cause: str, remedy: str) -> None:
        doubt(self._source.is_strict, cause, remedy, self._warn)
        place = self._place
        if holds_position(place.newest().state()) and place.anchors:
            self._jump(place.anchors[-1])
        else:
            self._restart(place.origin)
        self.catch_up(place.batches, place.failed)

    def _repeats(self, anchors: dict[int, Anchor]) -> bool:
        """Makes and drops the batches up to the place, or up to one that is known to differ."""
        place = self._place
        while self.batches < place.batches:
            if not self._repeat_one():
                return False
            if self.batches == 1 and place.first_digest not in (None, self._digest):
                return False
            if self.batches in anchors and not self._is_as_at(anchors[self.batches]):
                return False
        return self._digest == place.digest

    def _repeat_one(self) -> bool:
        number = self.batches
        try:
            # The collation runs for its draws too.
            batch = self._step(self._source.collate, Stopwatch())[0]
        except _End:
            return False
        except Exception:
            # The caller has had this error, and has gone on.
            if number in self._place.failed:
                return True
            raise
        wanted = dict(self._place.sampled_digests).get(number)
        return wanted is None or wanted == sampled_digest(batch)

    def _restart(self, origin: Snapshot) -> None:
        self._states.load_between_epochs(self._dataset, origin.state())
        self._origin = take_snapshot(self._dataset, None, self._parts)
        self._open()
        self.batches, self._samples, self._digest = 0, 0, 0

    def _jump(self, anchor: Anchor) -> None:
        state = anchor.snapshot.state() or {}
        restore_parts(self._dataset, self._place.origin.state() or {})
        self._states.load(self._dataset, state)
        self._open()
        if self._iterator is self._dataset:
            # Its __iter__ may have gone back to the start.
            self._states.load(self._dataset, state)
        elif "iterator" in state:
            self._iterator.load_state_dict(copy.deepcopy(state["iterator"]))  # type: ignore[attr-defined]
        self._draws.jump(anchor.batches + 1, anchor.generators)
        self.batches, self._samples, self._digest = anchor.batches, anchor.samples, anchor.digest
        self._has_jumped, self._origin = True, None

    def _open(self) -> None:
        place = self._place
        steps = [place.batches + 1 if place.batches else 0, *(e.step + 1 for e in place.events)]
        self._draws = Draws(Log(place.events, max(steps)), is_alone=self.check_stop is not None)
        with self._draws:
            self._at_opening = read_all() if self._states.untouched else {}
            self._iterate()
        self._has_state = has_state(self._dataset) or has_state(self._iterator)
        is_kept = self._has_state or bool((self._origin or place.origin).pickled)
        self._is_needed_later = self._source.lives_on and is_kept

    def _iterate(self) -> None:
        webdataset.seed_stages(self._parts, self._seed)
        self._iterator = iter(self._dataset)
        self._has_ended = self._has_jumped = False

    def _read(self) -> Any:
        if self._has_jumped:
            before, samples = take_snapshot(self._dataset), self._take()
            if (after := take_snapshot(self._dataset)) != before:
                self._states.after_jump = after
            self._has_jumped = False
        elif self.batches == 1 and self._states.untouched and not self._has_ended:
            samples = self._take_first_after_load(self._states.untouched)
        else:
            samples = self._take()
        if len(samples) < (self._source.batch_size if self._source.drop_last else 1):
            self._states.release()
            raise _End
        return samples if self._source.is_batched else samples[0]

    def _take_first_after_load(self, untouched: Snapshot) -> list[Any]:
        """A state that a data set was given may still be in force when a new epoch starts."""
        generators = read_all()

        def start_again(state: Snapshot) -> tuple[list[Any], Snapshot]:
            self._states.load_between_epochs(self._dataset, state.state())
            write_all(self._at_opening)
            self._iterate()
            write_all(generators)
            return self._take(), take_snapshot(self._dataset)

        # It may have stood at the end of the last epoch.
        samples = self._take() or start_again(Snapshot())[0]
        if (here := take_snapshot(self._dataset)) == self._states.after_jump:
            return start_again(untouched)[0]
        if not samples:
            # It is used up, unless it starts every epoch alike and only keeps its loaded start.
            (_, first), (samples, second) = start_again(untouched), start_again(Snapshot())
            if first != second:
                self._states.load_between_epochs(self._dataset, here.state())
                self._has_ended = True
                return []
        return samples

    def _take(self) -> list[Any]:
        if self._has_ended:
            return []
        # No islice, whose iter() would send a data set that is its own iterator back to the start.
        steps: Iterator[Any] = repeat(self._iterator, self._source.batch_size)
        steps = recorder.one_sample_each(steps) if self._source.offload else steps
        taken, check = map(next, steps), self.check_stop
        samples = list(taken) if check is None else [each for each in taken if not check()]
        self._has_ended = len(samples) < self._source.batch_size
        return samples
