"""Decides whether a worker records its next batch. Exact pixels are the same either way."""

from __future__ import annotations

from dataclasses import dataclass

# With fewer breaks than this share of the images, recording pays without being timed.
_HARMLESS_SHARE = 0.25
# Each way is timed over at least this many samples before they are compared.
_TRIAL_SAMPLES = 16
# The slower way still gets one batch in this many, in case the data or the timing has changed.
_BATCHES_PER_RETRY = 32
# Older measurements fade after about this many samples.
_MEMORY_SAMPLES = 1000


@dataclass
class _Way:
    samples: float = 0
    seconds: float = 0
    images: float = 0
    broken: float = 0

    def add(self, samples: int, seconds: float, images: int, broken: int) -> None:
        kept = _MEMORY_SAMPLES / (_MEMORY_SAMPLES + samples)
        self.samples = self.samples * kept + samples
        self.seconds = self.seconds * kept + seconds
        self.images = self.images * kept + images
        self.broken = self.broken * kept + broken


class Payoff:
    def __init__(self) -> None:
        self.records = True
        self._recorded, self._plain = _Way(), _Way()
        self._compared = 0

    def add(self, samples: int, seconds: float, images: int, broken: int) -> None:
        """Of a batch that was made as `records` said, which then tells of the next."""
        recorded, plain = self._recorded, self._plain
        (recorded if self.records else plain).add(samples, seconds, images, broken)
        if (
            recorded.samples < _TRIAL_SAMPLES
            or recorded.broken <= _HARMLESS_SHARE * recorded.images
        ):
            self.records = True
        elif plain.samples < _TRIAL_SAMPLES:
            self.records = False
        else:
            pays = recorded.seconds / recorded.samples < plain.seconds / plain.samples
            self._compared += 1
            self.records = pays != (self._compared % _BATCHES_PER_RETRY == 0)
