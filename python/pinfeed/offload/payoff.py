"""Decides whether a worker records its next batch. Exact pixels are the same either way."""

from __future__ import annotations

import math
from dataclasses import dataclass

# With fewer breaks than this share of the images, recording pays without being timed.
_HARMLESS_SHARE = 0.25
# Lazy zeros cost a little, so a data set that shows no image in this many is timed too.
_SAMPLES_WITHOUT_IMAGES = 64
# Each way is timed over at least this many samples before they are compared.
_TRIAL_SAMPLES = 16
# How much the times of single samples differ, as a share of their mean.
_SPREAD = 0.6
# The slower way still gets one batch in this many, in case the data has changed.
_BATCHES_PER_RETRY = 64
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

    def best_case_seconds(self) -> float:
        """For a sample. A way that has had few gets the benefit of the doubt, and so gets more."""
        return self.seconds / self.samples * (1 - _SPREAD / math.sqrt(self.samples))


class Payoff:
    def __init__(self) -> None:
        self.records = True
        self._recorded, self._plain = _Way(), _Way()
        self._comparisons = 0

    def add(self, samples: int, seconds: float, images: int, broken: int) -> None:
        """Of a batch that was made as `records` said, which then tells of the next."""
        recorded, plain = self._recorded, self._plain
        (recorded if self.records else plain).add(samples, seconds, images, broken)
        seldom_breaks = recorded.broken <= _HARMLESS_SHARE * recorded.images
        has_images = recorded.images >= 1 or recorded.samples < _SAMPLES_WITHOUT_IMAGES
        if recorded.samples < _TRIAL_SAMPLES or (seldom_breaks and has_images):
            self.records = True
        elif plain.samples < _TRIAL_SAMPLES:
            self.records = False
        else:
            pays = recorded.best_case_seconds() < plain.best_case_seconds()
            self._comparisons += 1
            self.records = pays != (self._comparisons % _BATCHES_PER_RETRY == 0)
