"""The loader that pinfeed.accelerate.prepare returns."""

from __future__ import annotations

import copy
import math
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import torch
from accelerate.utils import send_to_device

from pinfeed import _core, _ranks
from pinfeed.integrations.drivers import Driver, PythonDriver, Turn, driver_of
from pinfeed.integrations.splitting import is_known_to_split
from pinfeed.loader import samplers
from pinfeed.loader.options import EpochOptions, Share
from pinfeed.loader.turns import batch_size_of, count_turns, drops_last
from pinfeed.resume import seeding
from pinfeed.resume.generators import GLOBALS
from pinfeed.resume.peek import PeekGuard
from pinfeed.resume.strictness import doubt

_FORMAT = "pinfeed.accelerate"
_VERSION = 2
# A Trainer's checkpoint holds no state of ours. Among those of its callbacks, this key has a digest
# of what rank 0 has had.
_PROOF = "pinfeed"


class PreparedLoader:
    """One rank's batches. An epoch follows from the seed and its number alone, since the Hugging
    Face Trainer resumes with nothing but set_epoch() and a number of batches to skip.
    """

    _is_accelerate_prepared = True

    def __init__(
        self, accelerator: Any, loader: Any, share: Share, is_sharded: bool | None, trainer: Any
    ) -> None:
        self._accelerator, self._share, self._trainer = accelerator, share, trainer
        self._driver: Driver = driver_of(loader)
        self._is_shared = False
        if isinstance(self._driver, PythonDriver):
            self._set_up_python(self._driver, is_sharded)
        else:
            loader._choose_shard(share.rank, share.ranks)
        if share.split_batches and share.ranks > 1:
            size = batch_size_of(loader) if self._is_shared and not self._driver.is_stream else None
            if size is None or size % share.ranks:
                raise ValueError(
                    "split_batches needs a map-style data set that is not yet shared among the "
                    "ranks, and a batch_size that they divide. Turn it off, and give the loader "
                    "each rank's batch_size."
                )
        # Accelerate reads these two.
        self.end_of_dataloader, self.remainder = False, -1
        # Of the batch in hand, if not all ranks' batches are whole: its rows of padding.
        self._padding: int | None = None
        self._epoch = self._batches = 0
        self._mark = self._driver.mark()
        # Between an epoch's last batch and the end of the caller's loop.
        self._is_in_last_step = False
        self._is_loaded = self._next_is_empty = False
        self._peek = PeekGuard()
        self._saved_share: Share | None = None
        # The Trainer resumes a stream in its epoch 0, however many epochs the steps span.
        self._epochs_skipped = 0
        # It gives no other loader an epoch.
        self._is_trained_on = False

    def _set_up_python(self, driver: PythonDriver, is_sharded: bool | None) -> None:
        accelerator, ranks = self._accelerator, self._share.ranks
        loader = driver.loader = copy.copy(driver.loader)
        self._is_shared = driver.is_shared(
            is_sharded, ranks, "pinfeed.accelerate.prepare or preparing"
        )
        seed = accelerator.dataloader_config.data_seed
        if seed is None:
            generator = getattr(loader.sampler, "generator", None) or loader.generator
            seed = (generator or torch.default_generator).initial_seed()
        everyone = _ranks.gather((seed, seeding.current_salts()))
        self._seed = int(everyone[0][0])
        # A stream that divides itself may need ranks to shuffle alike, if they were seeded so.
        is_unknown = driver.is_stream and not is_known_to_split(loader.dataset)
        self._are_apart = [
            not (driver.is_stream and self._is_shared) and (not is_unknown or len(set(salts)) > 1)
            for salts in zip(*(salts for _, salts in everyone), strict=True)
        ]
        self._seed_samplers(0)
        is_placed = accelerator.device_placement and accelerator.device.type == "cuda"
        if is_placed and loader._pinfeed.device is None:
            loader._pinfeed.device = accelerator.device

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Trainers ask isinstance, as they do of Accelerate's own wrapper."""
        return type(self._driver.loader)

    def __getattr__(self, name: str) -> Any:
        if name == "_driver":
            raise AttributeError(name)
        if name == "multiprocessing_context":
            raise _core.Error(
                "this would rebuild the loader as PyTorch's, with all ranks' samples.\n  To skip "
                "batches, call accelerator.skip_first_batches(loader, count)."
            )
        return getattr(self._driver.loader, name)

    @property
    def total_batch_size(self) -> int:
        loader: Any = self._driver.loader
        is_python = isinstance(self._driver, PythonDriver)
        size = (batch_size_of(loader) or 0) if is_python else loader._settings["batch_size"]
        return int(size * (1 if self._share.split_batches else self._share.ranks))

    @property
    def total_dataset_length(self) -> int:
        return len(self._driver.loader.dataset)  # type: ignore[arg-type]

    @property
    def current_epoch(self) -> int:
        """The epoch that the next batch of an unbroken run belongs to."""
        return self._epoch

    def __len__(self) -> int:
        loader = self._driver.loader
        if not self._is_shared:
            return len(loader)
        return count_turns(len(loader), self._share, drops_last(loader))

    def __iter__(self) -> Iterator[Any]:
        return self.after(0)

    def set_epoch(self, epoch: int) -> None:
        epoch, self._is_trained_on = epoch + self._epochs_skipped, True
        if epoch > self._epoch:
            self._peek.clear()
        self._peek.check()
        self._next_is_empty = self._is_loaded and self._is_in_last_step and epoch == self._epoch - 1
        if self._next_is_empty or (self._is_loaded and epoch == self._epoch):
            return
        if self._is_loaded and (epoch < self._epoch or self._batches > 0):
            cause = f"the loaded state is in epoch {self._epoch}, but set_epoch() was given {epoch}"
            doubt(self._is_strict(), cause, "Start the loop at loader.current_epoch.")
        self._epoch, self._batches, self._is_loaded = epoch, 0, False

    def after(self, skip: int) -> Iterator[Any]:
        """The epoch from batch `skip` on. A state that was loaded in that epoch serves for it."""
        self._peek.check()
        return self._epochs(skip)

    def _epochs(self, skip: int) -> Iterator[Any]:
        if self._next_is_empty:
            self._next_is_empty = False
            return
        # The Trainer counts whole steps, also where an epoch's last step had fewer batches.
        per_step = getattr(getattr(self._trainer, "args", None), "gradient_accumulation_steps", 1)
        while 0 < (batches := (yield from self._one_epoch(skip))) <= skip:
            skip -= math.ceil(batches / per_step) * per_step
            if not self._driver.is_stream or (skip <= 0 and self._trainer is None):
                return
            if skip <= 0:
                self._check_proof()
            self._epochs_skipped += 1

    def _one_epoch(self, skip: int) -> Generator[Any, None, int]:
        """Returns the number of its batches, those skipped included."""
        if self._is_loaded and self._batches > 0:
            skip, first = 0, self._batches
            self._peek.watch()
        else:
            self._epoch += not self._is_loaded and self._batches > 0
            self._batches = first = 0 if self._driver.is_stream else skip
        turns = self._driver.start(self._epoch, self._options(0 if self._is_loaded else first))
        self._is_loaded = self._is_in_last_step = self.end_of_dataloader = False
        self._accelerator.gradient_state._add_dataloader(self)
        try:
            batches = yield from self._deliver(turns, skip)
        finally:
            self._accelerator.gradient_state._remove_dataloader(self)
            self._padding = None
        self._is_in_last_step = False
        return batches

    def _deliver(self, turns: Iterator[Turn], skip: int) -> Generator[Any, None, int]:
        """Accelerate must know an epoch's last batch when it comes, so this reads one ahead."""
        driver, accelerator, number = self._driver, self._accelerator, self._batches
        self._mark = driver.mark()
        if number == skip > 0:
            self._check_proof()
        if (turn := next(turns, None)) is None:
            self._count_epoch()
        while turn is not None:
            self._peek.note_request()
            mark, ahead = driver.mark(), next(turns, None)
            self._mark, self._batches = mark, (number := number + 1)
            if ahead is None:
                self._count_epoch()
                self.end_of_dataloader = self._is_in_last_step = True
            is_padded = ahead is None and not driver.is_stream and self._share.ranks > 1
            self._padding = turn.padding if turn.is_ragged or is_padded else None
            if number == skip and ahead is not None:
                self._check_proof()
            if number > skip:
                if self._trainer is not None and self._is_trained_on:
                    self._trainer.state.stateful_callbacks[_PROOF] = driver.proof(mark)
                batch = turn.batch
                if accelerator.device_placement:
                    batch = send_to_device(batch, accelerator.device, accelerator.non_blocking)
                yield batch
            turn = ahead
        return number

    def _count_epoch(self) -> None:
        self._epoch, self._batches = self._epoch + 1, 0
        self._peek.clear()

    def _check_proof(self) -> None:
        if self._trainer is None:
            return
        proof = self._driver.proof(self._mark)
        if not _ranks.gather(self._trainer.state.stateful_callbacks.get(_PROOF, proof) == proof)[0]:
            cause = "the batches that the Trainer skips are not those from before its checkpoint"
            doubt(
                self._is_strict(), cause, "Keep the data, the seeds and a step's samples the same."
            )

    def _is_strict(self) -> bool:
        return not isinstance(self._driver, PythonDriver) or self._driver.loader._pinfeed.is_strict

    def _options(self, skip: int) -> EpochOptions:
        driver, epoch = self._driver, self._epoch
        if not isinstance(driver, PythonDriver):
            return EpochOptions(skip=skip)
        loader, ranks = driver.loader, [self._share.rank * apart for apart in self._are_apart]
        # Every rank must draw the same order of a map-style data set.
        parts = [
            (self._seed, epoch, rank) if driver.is_stream else (self._seed, epoch) for rank in ranks
        ]
        seeds = {
            name: seeding.split(seeding.derive(*own))[name]
            for name, own in zip(GLOBALS, parts, strict=True)
        }
        for owner in (*samplers.nested(loader), loader.dataset):
            if hasattr(owner, "set_epoch"):
                owner.set_epoch(epoch)
        self._seed_samplers(epoch)
        # Persistent workers keep their first seed, and the schedule mixes the epoch in for them.
        base = seeding.number_of(
            "base", self._seed, ranks[1], 0 if loader.persistent_workers else epoch
        )
        share = self._share if self._is_shared else Share()
        return EpochOptions(seeds, (epoch, base), skip, self._is_shared, share, self._saved_share)

    def _seed_samplers(self, epoch: int) -> None:
        """As Accelerate's seedable sampler does, so the order is the one that it would give."""
        for sampler in samplers.nested(self._driver.loader):
            if isinstance(getattr(sampler, "generator", False), torch.Generator | None):
                sampler.generator = torch.Generator().manual_seed((self._seed + epoch) % 2**64)

    def state_dict(self) -> dict[str, Any]:
        """This rank's place after the last batch delivered."""
        self._peek.clear()
        is_python = isinstance(self._driver, PythonDriver)
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "epoch": self._epoch,
            "batches": self._batches,
            "is_in_last_step": self._is_in_last_step,
            "ranks": self._share.ranks,
            **({"seed": self._seed, "is_sharded": not self._is_shared} if is_python else {}),
            "loader": self._driver.save(self._mark, None if self._batches else self._epoch),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("format") != _FORMAT or state.get("version") not in (1, _VERSION):
            raise ValueError(
                "this is not a state_dict() of a loader from pinfeed.accelerate.prepare, or it is "
                "from a newer pinfeed."
            )
        own, was_shared = state["loader"], state.get("is_sharded") is False
        if isinstance(self._driver, PythonDriver):
            self._seed = state["seed"]
            # Version 1 kept private generators there.
            own = own | {"generators": {}, "setup": {"ranks": state["ranks"]} | own["setup"]}
            if state["version"] == 1 and was_shared:
                self._saved_share = self._share._replace(rank=own["rank"], ranks=state["ranks"])
        # One rank alone has had all of a stream, as ranks that share it have.
        is_shared = self._is_shared or self._share.ranks == 1
        is_shared = is_shared and (was_shared or state["ranks"] == 1)
        self._driver.load(own, EpochOptions(is_shared=is_shared))
        self._epoch, self._batches = state["epoch"], state["batches"]
        self._mark, self._peek = self._driver.mark(), PeekGuard()
        self._is_in_last_step, self._is_loaded = state["is_in_last_step"], True


class SkippingLoader:
    """What skip_first_batches makes of a PreparedLoader."""

    def __init__(self, loader: PreparedLoader, skip: int) -> None:
        self._loader = loader
        self._skip = skip

    def __getattr__(self, name: str) -> Any:
        if name == "_loader":
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return max(0, len(self._loader) - self._skip)

    def __iter__(self) -> Iterator[Any]:
        return self._loader.after(self._skip)
