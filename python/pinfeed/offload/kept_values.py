"""Bounds the memory of the lazy values that a data set keeps from one batch to the next.

A cached thumbnail would hold its photo's whole file, and be decoded from it in every epoch.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

from pinfeed import _core
from pinfeed.offload import recorder

_SLACK_BYTES = 64 << 20


class KeptValues:
    """Goes by counted bytes, since under "approximate" no choice may depend on timing."""

    def __init__(self) -> None:
        self._settled = self._at_start = self._largest_batch = 0

    def begin_batch(self) -> None:
        held = _core.held_picture_bytes()
        self._settled = min(self._settled, held)
        # A stream may still hold its last batch, and a shuffle buffer fills during the first.
        if held > self._settled + _SLACK_BYTES + 2 * self._largest_batch:
            _render_wasteful_values()
            held = self._settled = _core.held_picture_bytes()
        self._at_start = held

    def end_batch(self) -> None:
        self._largest_batch = max(self._largest_batch, _core.held_picture_bytes() - self._at_start)


def _render_wasteful_values() -> None:
    gc.collect()
    _core.render_wasteful_storages()
    if (module := sys.modules.get(f"{__package__}.pillow_core")) is not None:
        # A register of them would cost every call of Pillow.
        for core in [each for each in gc.get_objects() if type(each) is module.LazyCore]:
            recorder.attempt(_flatten_if_wasteful, core)


def flattened(picture: _core.LazyPicture) -> _core.LazyPicture:
    """Its pixels, without what they were made from."""
    return _core.LazyPicture.from_bytes(picture.to_bytes(), *picture.size, picture.channels)


def _flatten_if_wasteful(core: Any) -> None:
    """It stays lazy, so that what is done with it later is still recorded."""
    if (picture := core.picture) is not None and _core.is_wasteful(picture):
        flat = flattened(picture)
        # Another thread may have drawn on it meanwhile.
        if core.picture is picture:
            core.picture = flat
