"""pinfeed::Rng, for the references that must make the same draws."""

import math

import numpy as np

MASK = 2**64 - 1
GOLDEN = 0x9E3779B97F4A7C15


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


class Rng:
    """Which draw goes where is part of what a seed means, and is pinned here."""

    def __init__(self, seed):
        self.counter = mix(seed + GOLDEN & MASK)

    def fork(self, key):
        return Rng(self.counter ^ mix(key - GOLDEN & MASK))

    def bits(self):
        self.counter = self.counter + GOLDEN & MASK
        return mix(self.counter)

    def unit(self):
        return (self.bits() >> 40) / 2**24

    def uniform(self, low=0, high=1):
        return low + (high - low) * ((self.bits() >> 11) / 2**53)

    def below(self, count):
        return self.bits() * count >> 64

    def chance(self, probability):
        return self.unit() < probability

    def up_to(self, most):
        return self.below(most + 1)

    def normal(self):
        radius = math.sqrt(-2 * math.log(1 - self.uniform()))
        return radius * math.cos(self.uniform(0, 2 * math.pi))

    def choose(self, weights):
        return int(np.searchsorted(np.cumsum(weights), self.uniform(0, sum(weights)), "right"))
