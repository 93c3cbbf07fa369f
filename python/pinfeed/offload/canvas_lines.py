"""Finds the lines whose new arrays only ever get other data than images, as drawn masks do.

Such an array costs more lazy than plain, since it gets fresh pages each time.
"""

from __future__ import annotations

import functools

from pinfeed import _core

_WASTED_IN_A_ROW = 8
_CALLS_PER_RETRY = 256


class CanvasLine:
    def __init__(self) -> None:
        self.last: _core.LazyStorage | None = None
        self._wasted = 0

    def pays(self) -> bool:
        """Once for each array. The storage of one that is made lazy then goes into `last`."""
        last, self.last = self.last, None
        self._wasted = self._wasted + 1 if last is None or last.was_never_needed else 0
        return self._wasted <= _WASTED_IN_A_ROW or self._wasted % _CALLS_PER_RETRY == 0


@functools.lru_cache(maxsize=64)
def line_at(file: str, number: int) -> CanvasLine:
    return CanvasLine()
