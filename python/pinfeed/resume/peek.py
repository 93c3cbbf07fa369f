"""Keeps a look at a few batches from costing the rest of an epoch that was loaded."""

from __future__ import annotations

from pinfeed import _core

# A loop that takes more than these, or saves a state, is training, and may end its epoch early.
_MOST_PEEKED_BATCHES = 8


class PeekGuard:
    def __init__(self) -> None:
        # How often the resumed iterator was asked for a batch. None if there is nothing to guard.
        self._requests: int | None = None

    def watch(self) -> None:
        self._requests = 0

    def note_request(self) -> None:
        if self._requests is not None:
            self._requests += 1

    def clear(self) -> None:
        self._requests = None

    def has_seen_peek(self) -> bool:
        """An iterator that was never asked for a batch gives up its epoch."""
        return 0 < (self._requests or 0) <= _MOST_PEEKED_BATCHES

    def check(self) -> None:
        """Before each new iterator."""
        if self.has_seen_peek():
            raise _core.Error(
                "the epoch that was loaded has been started and left, so a new one would lose the "
                "rest of its samples.\n  To peek at a batch, do it before load_state_dict(), or "
                "load the state again. To give up that epoch, call state_dict() first."
            )
        self._requests = None
