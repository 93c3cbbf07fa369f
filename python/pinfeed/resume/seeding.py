"""The seeds of the global generators: for a worker, for a stream's epoch and for each batch."""

from __future__ import annotations

import random
import struct
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import torch

from pinfeed import _core
from pinfeed.resume.generators import GLOBALS

# One number for each global generator. It keeps apart the ranks that have seeded it apart.
Salts = Sequence[int]
NO_SALTS = (0, 0, 0)
_PYTHON, _TORCH, _NUMPY = GLOBALS.values()


def derive(*parts: object) -> bytes:
    """24 bytes from numbers and strings. Resume states rely on it, so it never changes."""
    return blake2b(repr(parts).encode(), digest_size=24).digest()


def number_of(*parts: object) -> int:
    return int.from_bytes(derive(*parts)[:7], "big")


def split(seed: bytes, salts: Salts = NO_SALTS) -> dict[str, int]:
    """A seed for each generator. All are Mersenne twisters, which one seed would make alike."""
    seeds = zip(GLOBALS, struct.unpack("<QQQ", seed), salts, strict=True)
    return {name: number ^ salt for name, number, salt in seeds}


def seed_globals(seed: bytes, salts: Salts = NO_SALTS) -> None:
    for name, number in split(seed, salts).items():
        GLOBALS[name].seed(number)


def seed_batch(seed: int | bytes, salts: Salts) -> None:
    """Bytes are the seeds of a run that has resumed from a state of version 1 or 2."""
    if isinstance(seed, bytes):
        return seed_globals(seed)
    _PYTHON.fill(seed ^ salts[0] ^ 1)
    _TORCH.fill(seed ^ salts[1] ^ 2)
    _NUMPY.fill(seed ^ salts[2] ^ 3)


def current_salts() -> list[int]:
    return [_core.hash_bytes(each.to_text(each.read()).encode(), 0) for each in GLOBALS.values()]


def seed_as_pytorch_worker(base_seed: int, worker: int) -> None:
    random.seed(base_seed + worker)
    torch.default_generator.manual_seed(base_seed + worker)
    entropy = [worker, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    np.random.seed(np.random.SeedSequence(entropy).generate_state(4))


class BorrowedGenerators:
    """Lets a batch be seeded in the caller's process, without changing the caller's draws."""

    def __enter__(self) -> None:
        self._states = _PYTHON.read(), torch.default_generator.get_state(), _NUMPY.read()

    def __exit__(self, *exception: object) -> None:
        _PYTHON.write(self._states[0])
        torch.default_generator.set_state(self._states[1])
        _NUMPY.write(self._states[2])
