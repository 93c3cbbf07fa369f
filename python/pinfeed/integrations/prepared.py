"""The loader that pinfeed.accelerate.prepare returns."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from typing import Any

from accelerate.utils import send_to_device

from pinfeed._log import logger
from pinfeed.integrations.shares import Share

_FORMAT = "pinfeed.accelerate"
_VERSION = 1


class PreparedLoader:
    """One rank's batches. An epoch follows from the seed and its number alone, since the Hugging
    Face Trainer resumes with nothing but set_epoch() and a number of batches to skip.
    """

    _is_accelerate_prepared = True

    def __init__(self, accelerator: Any, share: Share) -> None:
        self._share = share
        self._gradient_state = accelerator.gradient_state
        self._target = accelerator.device if accelerator.device_placement else None
        self._non_blocking = accelerator.non_blocking
        # Accelerate reads these two.
        self.end_of_dataloader = False
        self.remainder = -1
        self._epoch = self._batches = self._held_back = 0
        # Between an epoch's last batch and the end of the caller's loop.
        self._is_in_last_step = False
        self._is_loaded = self._next_is_empty = False
        # The Trainer resumes a stream in its epoch 0, however many passes the steps span.
        self._passes_skipped = 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Trainers ask isinstance, as they do of Accelerate's own wrapper."""
        return type(self._share.loader)

    def __getattr__(self, name: str) -> Any:
        if name == "_share":
            raise AttributeError(name)
        self._share.check_access(name)
        return getattr(self._share.loader, name)

    @property
    def total_batch_size(self) -> int:
        return self._share.total_batch_size

    @property
    def total_dataset_length(self) -> int:
        return len(self._share.loader.dataset)

    @property
    def current_epoch(self) -> int:
        """The epoch that the next batch of an unbroken run belongs to."""
        return self._epoch

    def __len__(self) -> int:
        return self._share.length()

    def __iter__(self) -> Iterator[Any]:
        return self.after(0)

    def set_epoch(self, epoch: int) -> None:
        epoch += self._passes_skipped
        self._next_is_empty = self._is_loaded and self._is_in_last_step and epoch == self._epoch - 1
        if not self._next_is_empty and not (self._is_loaded and epoch == self._epoch):
            self._epoch, self._batches, self._is_loaded = epoch, 0, False

    def after(self, skip: int) -> Iterator[Any]:
        """The epoch from batch `skip` on. A state that was loaded at that batch serves for it."""
        if self._next_is_empty:
            self._next_is_empty = False
            return
        while 0 < (batches := (yield from self._one_pass(skip))) < skip and self._share.is_stream:
            skip -= batches
            self._passes_skipped += 1

    def _one_pass(self, skip: int) -> Generator[Any, None, int]:
        """Returns the number of its batches, those skipped included."""
        if self._is_loaded and self._batches > 0 and skip in (0, self._batches):
            turns = self._share.resume(self._epoch)
        else:
            self._epoch += not self._is_loaded and self._batches > 0
            turns, self._batches = self._share.start(self._epoch, skip)
        self._is_loaded = self._is_in_last_step = self.end_of_dataloader = False
        self.remainder = self._share.remainder
        self._gradient_state._add_dataloader(self)
        try:
            batches = yield from self._deliver(turns, skip)
        finally:
            self._gradient_state._remove_dataloader(self)
        self._is_in_last_step = False
        return batches

    def _deliver(self, turns: Iterator[Any], skip: int) -> Generator[Any, None, int]:
        """Accelerate must know an epoch's last batch when it comes, so streams are read ahead."""
        length = None
        with suppress(TypeError):
            length = None if self._share.is_stream else len(self)
        turn, number = next(turns, None), self._batches
        if turn is None:
            self._epoch, self._batches = self._epoch + 1, 0
        while turn is not None:
            number += 1
            ahead = next(turns, None) if length is None else None
            self._batches, self._held_back = number, 0 if ahead is None else ahead.batches
            if number == length or (length is None and ahead is None):
                self._epoch, self._batches = self._epoch + 1, 0
                self.end_of_dataloader = self._is_in_last_step = True
                self.remainder = turn.remainder or self.remainder
            if number > skip:
                batch = turn.batch
                if self._target is not None:
                    batch = send_to_device(batch, self._target, self._non_blocking)
                yield batch
            turn = ahead if length is None else next(turns, None)
        return number

    def state_dict(self) -> dict[str, Any]:
        """This rank's place after the last batch delivered."""
        return {
            "format": _FORMAT,
            "version": _VERSION,
            "epoch": self._epoch,
            "batches": self._batches,
            "is_in_last_step": self._is_in_last_step,
            **self._share.save(self._batches, self._held_back),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if state.get("format") != _FORMAT or state.get("version") != _VERSION:
            raise ValueError(
                "this is not a state_dict() of a loader from pinfeed.accelerate.prepare, or it is "
                "from a newer pinfeed."
            )
        self._epoch, self._batches = state["epoch"], state["batches"]
        self._is_in_last_step, self._is_loaded = state["is_in_last_step"], True
        if not self._share.load(state) and self._batches > 0:
            logger.warning(
                "this resume is not exact: the state is from %d ranks, so epoch %d starts again.",
                state["ranks"],
                self._epoch,
            )
            self._batches = 0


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
