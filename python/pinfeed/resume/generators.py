"""Python's, NumPy's and torch's random generators, behind one interface.

Without workers, every batch reads, seeds and restores all three. Their own functions convert 624
words one by one, which takes longer than a small batch, so the states are copied as memory.
"""

from __future__ import annotations

import base64
import ctypes
import json
import random
import struct
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch

from pinfeed import _core

# Comparable with ==, and never changed.
State = Any

_WORDS = 624
# A Mersenne twister that has used up its words, and stirs them before its next number.
_USED_UP = struct.pack("=i", _WORDS)


class Generator(Protocol):
    def read(self) -> State: ...
    def write(self, state: State) -> None: ...
    def seed(self, number: int) -> None:
        """As the library does it. NumPy and torch keep only 32 bits."""

    def fill(self, number: int) -> None:
        """Seeds the whole state, so that two numbers never give the same draws."""

    def to_text(self, state: State) -> str: ...
    def from_text(self, text: str) -> State: ...


def _memory(address: int, size_bytes: int) -> memoryview:
    return memoryview((ctypes.c_char * size_bytes).from_address(address)).cast("B")


def _offset_of(pattern: bytes, probe: object) -> int:
    """Where objects of this type keep a value, found by looking and not by assuming a layout."""
    return ctypes.string_at(id(probe), type(probe).__basicsize__).index(pattern)


class _PythonGenerator:
    def __init__(self) -> None:
        self._random: Any = random.random.__self__  # type: ignore[attr-defined]
        probe = random.Random(0)
        self._address = id(self._random) + _offset_of(self._pack(probe.getstate()[1]), probe)
        self._twister = _memory(self._address, 4 + 4 * _WORDS)

    def read(self) -> State:
        return self._twister.tobytes(), self._random.gauss_next

    def write(self, state: State) -> None:
        self._twister[:], self._random.gauss_next = state

    def seed(self, number: int) -> None:
        random.seed(number)

    def fill(self, number: int) -> None:
        _core.fill_randomly(self._address + 4, 4 * _WORDS, number)
        self._twister[:4], self._random.gauss_next = _USED_UP, None

    def to_text(self, state: State) -> str:
        index, *words = struct.unpack(f"=i{_WORDS}I", state[0])
        return json.dumps([random.Random.VERSION, [*words, index], state[1]])

    def from_text(self, text: str) -> State:
        version, words, gaussian = json.loads(text)
        random.Random(0).setstate((version, tuple(words), gaussian))
        return self._pack(words), gaussian

    @staticmethod
    def _pack(words: Any) -> bytes:
        return struct.pack(f"=i{_WORDS}I", words[-1], *words[:-1])


class _NumPyGenerator:
    """A state is memory, or NumPy's own text of it after set_bit_generator()."""

    # Whether the second of a pair of normal numbers is waiting, and its value.
    _GAUSSIAN = struct.Struct("=i4xd")
    _NO_GAUSSIAN = bytes(_GAUSSIAN.size)

    def __init__(self) -> None:
        self._random: Any = np.random
        probe = np.random.RandomState(0)
        probe.set_state(("MT19937", np.ones(_WORDS, np.uint32), 0, 1, 0.1))
        offset = _offset_of(self._GAUSSIAN.pack(1, 0.1), probe)
        self._gaussian = _memory(id(self._random.rand.__self__) + offset, self._GAUSSIAN.size)
        self._other: Any = None
        self._adopt(np.random.MT19937(0))

    def read(self) -> State:
        if self._random.get_bit_generator() is self._bits or self._is_twister():
            return self._twister.tobytes(), self._gaussian.tobytes()
        return json.dumps(self._random.get_state(legacy=False), default=np.ndarray.tolist)

    def write(self, state: State) -> None:
        if isinstance(state, str):
            if self._other is not None and self._is_twister():
                self._random.set_bit_generator(self._other)
            self._random.set_state(json.loads(state))
        else:
            self._use_twister()
            self._twister[:], self._gaussian[:] = state

    def seed(self, number: int) -> None:
        self._use_twister()
        self._random.seed(number >> 32)

    def fill(self, number: int) -> None:
        self._use_twister()
        _core.fill_randomly(self._address, 4 * _WORDS, number)
        self._twister[-4:], self._gaussian[:] = _USED_UP, self._NO_GAUSSIAN

    def to_text(self, state: State) -> str:
        if isinstance(state, str):
            return state
        *key, index = struct.unpack(f"={_WORDS}Ii", state[0])
        has_gauss, gauss = self._GAUSSIAN.unpack(state[1])
        whole = {"bit_generator": "MT19937", "state": {"key": key, "pos": index}}
        return json.dumps(whole | {"has_gauss": has_gauss, "gauss": gauss})

    def from_text(self, text: str) -> State:
        saved = json.loads(text)
        if saved["bit_generator"] != "MT19937":
            return text
        if not 0 <= (index := saved["state"]["pos"]) <= _WORDS:
            raise ValueError(f"NumPy's generator is at word {index}")
        twister = struct.pack(f"={_WORDS}Ii", *saved["state"]["key"], index)
        return twister, self._GAUSSIAN.pack(saved["has_gauss"], saved["gauss"])

    def _adopt(self, bits: Any) -> None:
        self._bits, self._address = bits, bits.ctypes.state_address
        self._twister = _memory(self._address, 4 * _WORDS + 4)

    def _is_twister(self) -> bool:
        bits = self._random.get_bit_generator()
        if bits is not self._bits and type(bits) is np.random.MT19937:
            self._adopt(bits)
        return bits is self._bits

    def _use_twister(self) -> None:
        if self._random.get_bit_generator() is not self._bits and not self._is_twister():
            self._other = self._random.get_bit_generator()
            self._random.set_bit_generator(np.random.MT19937(0))
            self._is_twister()


class TorchGenerator:
    # A CPU generator's get_state() has its seed first, and from here on a word in every 8 bytes.
    _WORDS_OFFSET = 24
    _fresh = torch.Generator("cpu").manual_seed(0).get_state()
    _fresh_seed = _memory(_fresh.data_ptr(), 8).cast("Q")
    _fresh_words = _fresh.data_ptr() + _WORDS_OFFSET

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator
        self._last = 0, b""

    def read(self) -> State:
        state = self.generator.get_state()
        # Mostly it has not changed, which is quicker to see than it is to copy.
        last, content = self._last, _core.hash_memory(state.data_ptr(), state.nbytes)
        if content != last[0]:
            last = self._last = content, state.numpy().tobytes()
        return last[1]

    def write(self, state: State) -> None:
        self.generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))

    def seed(self, number: int) -> None:
        self.generator.manual_seed(number >> 1)

    def fill(self, number: int) -> None:
        _core.fill_randomly(self._fresh_words, 8 * _WORDS, number)
        self._fresh_seed[0] = number >> 1
        self.generator.set_state(self._fresh)

    def to_text(self, state: State) -> str:
        return base64.b64encode(state).decode()

    def from_text(self, text: str) -> State:
        return base64.b64decode(text)


_TORCH = TorchGenerator(torch.default_generator)
# In the order in which they take their seeds.
GLOBALS: Mapping[str, Generator] = {
    "python": _PythonGenerator(),
    "torch": _TORCH,
    "numpy": _NumPyGenerator(),
}


def with_own(owners: Mapping[str, object]) -> Mapping[str, Generator]:
    """The global generators, and the torch.Generator in each owner's attribute `generator`."""
    generators, known = dict(GLOBALS), [None, torch.default_generator]
    for name, owner in owners.items():
        own = getattr(owner, "generator", None)
        if own is not None and isinstance(own, torch.Generator) and own not in known:
            known.append(own)
            generators[name] = TorchGenerator(own)
    return generators


def read_all(generators: Mapping[str, Generator] = GLOBALS) -> dict[str, State]:
    return {name: generator.read() for name, generator in generators.items()}


def write_all(states: Mapping[str, State], generators: Mapping[str, Generator] = GLOBALS) -> None:
    for name, state in states.items():
        generators[name].write(state)


def to_texts(states: Mapping[str, State]) -> dict[str, str]:
    return {name: GLOBALS.get(name, _TORCH).to_text(state) for name, state in states.items()}


def from_texts(texts: Mapping[str, str]) -> dict[str, State]:
    return {name: GLOBALS.get(name, _TORCH).from_text(text) for name, text in texts.items()}
