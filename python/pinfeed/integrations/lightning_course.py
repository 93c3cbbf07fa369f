"""One loader's course through a Lightning run: its epochs, its checkpoints and its resume."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from pinfeed import _core, _versions
from pinfeed.integrations import trainers
from pinfeed.integrations.drivers import Driver, PythonDriver, driver_of
from pinfeed.integrations.mailbox import collect_on_rank_0
from pinfeed.loader import samplers
from pinfeed.loader.options import EpochOptions, Share
from pinfeed.resume.generators import read_all
from pinfeed.resume.seeding import number_of


def _sharing(trainer: Any, driver: Driver, evens: bool) -> EpochOptions:
    """Lightning divides a map-style data set among the ranks, but not a stream."""
    share = Share(*trainers.ranks_of(trainer), even_batches=evens)
    if not (isinstance(driver, PythonDriver) and driver.is_stream):
        return EpochOptions()
    is_shared = driver.is_shared(None, share.ranks, "the DataLoader")
    return EpochOptions(is_shared=True, share=share) if is_shared else EpochOptions()


def _own_seeds(trainer: Any, loader: Any, is_shared: bool) -> dict[str, int]:
    states = read_all(samplers.generators_of(loader))
    seeds = {name: number_of(state) for name, state in states.items()}
    return trainer.strategy.broadcast(seeds) if is_shared else seeds


def _seeded(
    options: EpochOptions, loader: Any, seeds: Mapping[str, int], *parts: int
) -> EpochOptions:
    """`parts` end with the epoch's number."""
    options = options._replace(seeds={name: number_of(s, *parts) << 8 for name, s in seeds.items()})
    if not options.is_shared:
        return options
    # Lightning's worker_init_fn seeds each rank apart, and a numbered epoch seeds after that.
    base_seed = number_of(seeds["torch"], *parts[: -1 if loader.persistent_workers else None])
    return options._replace(numbered=(parts[-1], base_seed))


def evaluate(trainer: Any, loader: Any, package: ModuleType) -> Iterator[Any]:
    """Gives each sample once, unless the strategy needs as many steps on every rank."""
    driver, strategies = driver_of(loader), package.strategies
    may_differ = isinstance(trainer.strategy, strategies.DDPStrategy)
    may_differ = may_differ and not isinstance(trainer.strategy, strategies.DeepSpeedStrategy)
    options = _sharing(trainer, driver, evens=not may_differ)
    if isinstance(driver, PythonDriver):
        epoch, may_differ = loader.current_epoch, may_differ and not loader._pinfeed.is_sharded
    else:
        epoch = 0 if trainer.overfit_batches else loader._upcoming_epoch
    if options.is_shared:
        options = _seeded(options, loader, _own_seeds(trainer, loader, True), epoch)
    turns = driver.start(epoch, options._replace(drops_padding=may_differ))
    return (turn.batch for turn in turns)


class _Mark(NamedTuple):
    """Where the batch of a step comes from."""

    position: Any
    # The loader's epochs, which are more than Lightning's if a CombinedLoader cycles it.
    epoch: int
    is_cycling: bool


class Course:
    def __init__(
        self, trainer: Any, number: int, saved_loop: Mapping[str, Any] | None, package: ModuleType
    ) -> None:
        _versions.require(package, "2.5", "A pinfeed loader in a Trainer")
        self._trainer, self._number = trainer, number
        self._progress = trainer.fit_loop.epoch_loop.batch_progress
        signature = inspect.signature(trainer.lightning_module.training_step)
        self._step_fetches = "dataloader_iter" in signature.parameters
        self._driver: Driver
        self._options = EpochOptions()
        self._next_epoch: int = trainer.current_epoch
        # What later epochs draw from, so that they do not depend on what hooks and validation draw.
        # None in a run from a checkpoint of version 1, which goes on with the caller's generators.
        self._seeds: Mapping[str, int] | None = {}
        # Whether the program keeps the data set's epoch equal to the trainer's.
        self._sets_epochs = False
        # By the number of steps before it.
        self._marks: dict[int, _Mark] = {}
        self._first_step = self._next_step = self._saved_step = self._ready_at_fetch = -1
        self._is_between, self._has_ended = True, False
        self._saved: Mapping[str, Any] | None = None
        self._watched: Any = None
        self.adopt(saved_loop)

    def adopt(self, loop: Mapping[str, Any] | None) -> bool:
        """Whether the course goes on with this checkpoint."""
        states = (loop or {}).get("state_dict", {}).get("combined_loader") or []
        if loop is None or self._number >= len(states):
            return False
        if self._first_step == 0:
            raise _core.Error(
                "Lightning took a batch of this stream before it loaded the checkpoint.\n  With "
                "this strategy, use trainer.max_steps in place of estimated_stepping_batches."
            )
        self._saved = trainers.state_inside(states[self._number]) or states[self._number]
        self._saved_step = loop["epoch_loop.batch_progress"]["total"]["processed"]
        note = self._saved.get(trainers.NOTE, {})
        self._seeds, self._sets_epochs = {}, note.get("sets_epochs", False)
        restarts = note.get("restarts") or self._trainer.max_steps != -1
        # Lightning will finish the epoch in which it was saved, which has no batches left.
        self._is_empty = bool(note.get("is_over") and restarts and not note.get("starts_anew"))
        self._starts_anew = bool(note.get("is_over") and note.get("starts_anew"))
        self._must_cycle = self._was_cycling = note.get("is_cycling", False)
        return True

    def iterate(self, loader: Any) -> Iterator[Any]:
        """Lightning opens an iterator before its hooks run, or twice, so it starts when asked."""
        if self._is_peek():
            return driver_of(loader).peek()
        self._driver = driver_of(loader)
        self._options = _sharing(self._trainer, self._driver, evens=True)
        if self._is_resuming() and (self._is_between or not self._has_ended):
            self._load()
        return self._batches(self._driver)

    def on_train_start(self) -> None:
        if self._is_resuming() and not self._driver.is_loaded() and not self._marks:
            self._load()
        self._fit_counters()
        dataset = self._driver.loader.dataset
        if (
            self._driver.is_stream
            and hasattr(dataset, "set_epoch")
            and "set_epoch" not in vars(dataset)
        ):
            # In epoch 0, nothing else shows whether a hook sets the data set's epoch.
            def set_epoch(epoch: int) -> Any:
                self._unwatch()
                self._sets_epochs = epoch == self._trainer.current_epoch
                return dataset.set_epoch(epoch)

            self._watched, vars(dataset)["set_epoch"] = dataset, set_epoch

    def on_epoch_end(self) -> None:
        if self._has_ended and self._is_resuming():
            # The loaded epoch had no batch left, as where a stream's len() is too large.
            self._saved, self._first_step = None, -1
        self._is_between, self._is_empty = True, False
        # With max_steps, Lightning counts twice the epoch at whose end the checkpoint was saved.
        if (loop := self._trainer.fit_loop).restarted_on_epoch_end:
            for counts in (loop.epoch_progress.current, loop.epoch_progress.total):
                counts.processed = counts.started

    def save(self) -> dict[str, Any]:
        trainer, step, counts = self._trainer, self._steps(), self._progress.current
        epochs = trainer.fit_loop.epoch_progress.current
        if self._is_resuming() and self._saved is not None and not self._marks:
            return dict(self._saved)
        earlier = [number for number in self._marks if number <= step]
        mark = (
            self._marks[max(earlier)]
            if earlier
            else _Mark(self._driver.mark(), self._next_epoch, False)
        )
        # Lightning sets the flag when it fetches, a moment before it counts the step.
        is_counted = self._step_fetches or self._progress.total.ready > self._ready_at_fetch
        is_last = self._progress.is_last_batch and is_counted
        is_at_last = is_last or counts.ready == trainer.num_training_batches
        is_closed = epochs.processed == epochs.started
        has_begun = step > self._first_step or self._is_between or mark.is_cycling
        is_over = has_begun and (
            (is_at_last and counts.ready == counts.processed)
            or (is_closed and trainer.max_steps == -1)
        )
        ends = is_over or (self._is_between and counts.ready == 0)
        state = self._driver.save(mark.position, self._read_as(self._next_epoch) if ends else None)
        epoch = epochs.processed + (is_over and not is_closed)
        dataset_epoch = samplers.epoch_of(self._driver.loader.dataset)
        sets_epochs = self._sets_epochs or (epoch > 1 and dataset_epoch == epoch - 1)
        note = {
            "version": 2,
            "epoch": epoch,
            "is_over": is_over,
            "starts_anew": counts.completed < counts.processed,
            "restarts": epochs.processed != epochs.ready,
            "moves_dataset": is_over and sets_epochs,
            "sets_epochs": sets_epochs,
            "loader_epoch": self._next_epoch if ends else mark.epoch,
            "is_cycling": mark.is_cycling and not ends,
            "seeds": self._seeds,
        }
        # After an exception the other ranks may be elsewhere, and the file must be written.
        is_failing = isinstance(sys.exc_info()[1], Exception | KeyboardInterrupt)
        if isinstance(self._driver, PythonDriver) and trainer.world_size > 1 and not is_failing:
            own = state | {trainers.NOTE: {"seeds": self._seeds}}
            note["other_ranks"] = collect_on_rank_0(f"{self._number}/{step}/{ends}", own)
        return state | {trainers.NOTE: note}

    def _steps(self) -> int:
        """Lightning may ask for a batch before it has restored its counters."""
        return max(int(self._progress.total.processed), self._saved_step)

    def _is_resuming(self) -> bool:
        return self._saved is not None and self._steps() == self._saved_step

    def _is_peek(self) -> bool:
        """Whether the program asks for the iterator, and not Lightning's loop."""
        hook = self._trainer.lightning_module._current_fx_name or ""
        # In the hooks before these, estimated_stepping_batches and the Tuner open the loop's own.
        is_open = getattr(self._trainer.fit_loop._data_fetcher, "iterator", None) is not None
        if is_open and hook.startswith("on_") and hook != "on_fit_start":
            return True
        is_used = self._progress.total.ready > self._first_step >= 0
        return is_used and not (self._is_between or self._has_ended)

    def _read_as(self, epoch: int) -> int:
        return 0 if self._trainer.overfit_batches else epoch

    def _saved_seeds(self, state: Mapping[str, Any]) -> Mapping[str, int] | None:
        """This rank's. If only rank 0's were saved, they go to the ranks that are seeded alike."""
        loader, others = self._driver.loader, state.get(trainers.NOTE, {}).get("other_ranks", [])
        seeds: Mapping[str, int] | None = (
            trainers.state_of_rank(state).get(trainers.NOTE, {}).get("seeds")
        )
        if not seeds or len(others) == self._trainer.world_size - 1:
            return seeds
        if self._options.is_shared or samplers.share_of(loader) is not None:
            # The ranks deal out one order.
            return seeds
        own, first = (_own_seeds(self._trainer, loader, is_shared) for is_shared in (False, True))
        return {name: seeds.get(name, s) if s == first[name] else s for name, s in own.items()}

    def _load(self) -> None:
        assert self._saved is not None
        driver, note = self._driver, self._saved.get(trainers.NOTE, {})
        if self._seeds == {}:
            self._seeds = self._saved_seeds(self._saved)
        driver.load(trainers.own_part(self._saved), self._options)
        self._next_epoch = note.get("loader_epoch", driver.loader.current_epoch)
        if note.get("is_over") and isinstance(driver, PythonDriver):
            # A stream's first batch is fetched before the hooks run, and some resumes skip them.
            owners = [*samplers.owners_of(driver.loader).values()]
            for owner in owners + [driver.loader.dataset] * note["moves_dataset"]:
                if hasattr(owner, "set_epoch"):
                    owner.set_epoch(note["epoch"])

    def _fit_counters(self) -> None:
        """On other ranks the rest of the epoch has another length, and Lightning counts to it."""
        if not self._is_resuming():
            return
        counts, total = self._progress.current, self._trainer.num_training_batches
        # Steps that take several batches never count up to the epoch's length.
        is_short = self._starts_anew and self._step_fetches
        left = 0 if is_short and total < math.inf else self._driver.batches_left()
        if left is not None and not self._was_cycling and total == len(self._driver.loader):
            shift = max(0, total - left) - counts.processed
            for name in ("ready", "started", "processed", "completed"):
                setattr(counts, name, max(0, getattr(counts, name) + shift))

    def _unwatch(self) -> None:
        if self._watched is not None:
            del vars(self._watched)["set_epoch"]
            self._watched = None

    def _batches(self, driver: Driver) -> Iterator[Any]:
        self._unwatch()
        is_resuming = self._is_resuming()
        if is_resuming and (self._is_empty or self._must_cycle):
            # A CombinedLoader learns from an end that this loader has been through once.
            self._has_ended, self._must_cycle = self._must_cycle, False
            self._is_between, self._next_step = not self._has_ended, self._steps()
            return
        is_cycling = self._has_ended and not self._is_between
        if not is_cycling:
            if is_resuming and not driver.is_loaded():
                self._load()
            elif not is_resuming and self._first_step == self._steps():
                self._next_epoch -= 1
            self._marks, self._next_step = {}, self._steps()
        self._is_between = self._has_ended = False
        self._first_step = self._steps() if not is_cycling else max(self._first_step, 0)
        may_be_over = is_cycling and driver.is_loaded()
        has_batches = yield from self._epoch(driver, is_cycling)
        if may_be_over and not has_batches:
            yield from self._epoch(driver, is_cycling)
        self._has_ended = True

    def _epoch(self, driver: Driver, is_cycling: bool) -> Any:
        epoch, options, step = self._next_epoch, self._options, self._next_step
        self._next_epoch += 1
        if isinstance(driver, PythonDriver) and self._seeds is not None:
            is_first = not self._seeds
            self._seeds = self._seeds or _own_seeds(self._trainer, driver.loader, options.is_shared)
            # The first epoch has the order of PyTorch's loader.
            if driver.is_stream or not is_first:
                options = _seeded(options, driver.loader, self._seeds, self._number, epoch)
        turns = driver.start(self._read_as(epoch), options)
        self._marks[step] = _Mark(driver.mark(), epoch, is_cycling)
        has_batches = False
        for turn in turns:
            self._unwatch()
            done, has_batches = self._steps(), True
            step = self._next_step = done + 1 if self._step_fetches else step + 1
            self._marks = {number: mark for number, mark in self._marks.items() if number >= done}
            self._marks[step] = _Mark(driver.mark(), epoch, is_cycling)
            yield turn.batch
            del turn
            self._ready_at_fetch = self._progress.total.ready
        return has_batches
