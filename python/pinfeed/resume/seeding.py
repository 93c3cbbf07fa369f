"""The seeds of Python's, NumPy's and torch's global generators."""

from __future__ import annotations

import ctypes
import operator
import random
import struct
from hashlib import blake2b
from typing import Any

import numpy as np
import torch


def derive(*parts: object) -> bytes:
    """24 bytes from numbers and strings. Resume states rely on it, so it never changes."""
    return blake2b(repr(parts).encode(), digest_size=24).digest()


def plain_key(key: Any) -> int | str | None:
    """A sampler's key, in a form that is the same in every process. None if it has none."""
    if isinstance(key, str):
        return str(key)
    try:
        return operator.index(key)
    except TypeError:
        return plain_key(key[0]) if isinstance(key, list | tuple) and key else None


def batch_seed(base_seed: int, epoch: int, number: int, keys: object) -> bytes:
    """The first key tells ranks apart that read different samples, and no others."""
    return derive(base_seed, epoch, number, plain_key(keys))


def seed_generators(seed: bytes) -> None:
    # All three are Mersenne twisters, which one seed would make draw alike.
    for_python, for_torch, for_numpy = struct.unpack("<QQQ", seed)
    random.seed(for_python)
    torch.default_generator.manual_seed(for_torch >> 1)
    np.random.seed(for_numpy >> 32)


def seed_as_pytorch_worker(base_seed: int, worker: int) -> None:
    random.seed(base_seed + worker)
    torch.default_generator.manual_seed(base_seed + worker)
    entropy = [worker, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]
    np.random.seed(np.random.SeedSequence(entropy).generate_state(4))


class BorrowedGenerators:
    """Lets a batch be seeded in the caller's process, without changing the caller's draws."""

    def __init__(self) -> None:
        # Swapping NumPy's generator is far quicker than restoring its state.
        self._own_numpy = np.random.MT19937(0)

    def __enter__(self) -> None:
        self._python = random.getstate()
        self._torch = torch.default_generator.get_state()
        self._numpy = np.random.get_bit_generator()  # type: ignore[attr-defined,unused-ignore]
        self._gaussian = kept_gaussian()
        np.random.set_bit_generator(self._own_numpy)  # type: ignore[attr-defined,unused-ignore]

    def __exit__(self, *exception: object) -> None:
        np.random.set_bit_generator(self._numpy)  # type: ignore[attr-defined,unused-ignore]
        if self._gaussian is not None:
            state: Any = np.random.get_state(legacy=False)
            np.random.set_state(state | {"has_gauss": 1, "gauss": self._gaussian})
        torch.default_generator.set_state(self._torch)
        random.setstate(self._python)


_SMALL_NUMPY = np.random.SFC64(0)
_TWISTER_WORDS = 624


def kept_gaussian() -> float | None:
    """The second of a pair that NumPy's global generator holds, and that a swap drops."""
    # Copying a twister's state would nearly double the cost of seeding a batch.
    shared: Any = np.random.mtrand._rand
    current, shared._bit_generator = shared._bit_generator, _SMALL_NUMPY
    try:
        state = shared.get_state(legacy=False)
    finally:
        shared._bit_generator = current
    return float(state["gauss"]) if state["has_gauss"] else None


def numpy_state() -> Any:
    """np.random.get_state(legacy=False), which takes ten times as long, word by word."""
    current = np.random.get_bit_generator()  # type: ignore[attr-defined,unused-ignore]
    if type(current) is not np.random.MT19937:
        return np.random.get_state(legacy=False)
    raw = ctypes.string_at(current.ctypes.state_address, 4 * (_TWISTER_WORDS + 1))
    words, gaussian = np.frombuffer(raw, np.uint32), kept_gaussian()
    return {
        "bit_generator": "MT19937",
        "state": {"key": words[:-1], "pos": int(words[-1])},
        "has_gauss": int(gaussian is not None),
        "gauss": gaussian or 0.0,
    }
