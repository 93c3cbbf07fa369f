"""The random numbers of a sampler or a stream, kept so that a resume can draw them again.

Such a source shares its generators with the training step. While nobody else draws between two of
its steps, it uses them as it would under PyTorch's loader. Once somebody does, it goes on with a
private state, so that a few events tell all its draws however long the epoch is.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pinfeed.resume.generators import GLOBALS, Generator, State, from_texts, read_all, to_texts
from pinfeed.resume.seeding import number_of


class Event(NamedTuple):
    """Before this step, the generator had this state, or became private with this seed."""

    step: int
    name: str
    value: State | int


def private_from_start(seeds: Mapping[str, int]) -> tuple[Event, ...]:
    return tuple(Event(0, name, seed) for name, seed in seeds.items())


def events_to_list(events: Iterable[Event]) -> list[list[Any]]:
    return [
        [step, name, value if isinstance(value, int) else to_texts({name: value})[name]]
        for step, name, value in events
    ]


def events_from_list(saved: Iterable[Any]) -> tuple[Event, ...]:
    return tuple(
        Event(int(step), name, value if isinstance(value, int) else from_texts({name: value})[name])
        for step, name, value in saved
    )


class Log:
    """The events of the first `steps` steps. A sampler's log may be ahead of its position."""

    def __init__(self, events: tuple[Event, ...] = (), steps: int = 0) -> None:
        self.events, self.steps = events, steps

    def private_names(self) -> set[str]:
        """The generators that a trainer has made private for the whole epoch."""
        return {name for step, name, value in self.events if (step, type(value)) == (0, int)}

    def shared_names(self) -> set[str]:
        """The caller's generators that the source has drawn from."""
        return {event.name for event in self.events} - self.private_names()


class Draws:
    """Runs each step in a `with` block. Step 0 opens the source, and step n makes its n-th item."""

    def __init__(
        self, log: Log, generators: Mapping[str, Generator] = GLOBALS, is_alone: bool = False
    ) -> None:
        """`is_alone` says that there is no training step here, as in a worker."""
        self.log, self._is_alone, self._is_replay = log, is_alone, True
        self.private: set[str] = set()
        # Where the last step left the generators that the source has drawn from.
        self.states: dict[str, State] = {}
        self._generators = generators
        self._step = 0

    def jump(self, step: int, states: Mapping[str, State]) -> None:
        self._step, self.states = step, dict(states)
        earlier = (event for event in self.log.events if event.step < step)
        self.private = {event.name for event in earlier if isinstance(event.value, int)}

    def __enter__(self) -> None:
        step, log, states = self._step, self.log, self.states
        callers = self._callers = read_all(self._generators)
        was_replay, self._is_replay = self._is_replay, step < log.steps
        if not log.events and not states:
            return
        for name, state in () if self._is_replay else states.items():
            if name in self.private or state == callers[name]:
                continue
            if self._is_alone:
                states[name] = state if was_replay else callers[name]
            else:
                # PyTorch's samplers shuffle at their first item, with what they find then.
                value = callers[name] if step == 1 else number_of(state)
                log.events += (Event(step, name, value),)
        for at, name, value in log.events:
            if at == step and name in self._generators:
                if isinstance(value, int):
                    self.private.add(name)
                    self._generators[name].seed(value)
                    value = self._generators[name].read()
                states[name] = value
        for name, state in states.items():
            if state != callers[name]:
                self._generators[name].write(state)

    def __exit__(self, *exception: object) -> None:
        log, states, callers = self.log, self.states, self._callers
        after = read_all(self._generators)
        for name, state in after.items() if states or after != callers else ():
            if name not in states:
                if state == callers[name]:
                    continue
                log.events += (Event(self._step, name, callers[name]),)
            states[name] = state
            # A sampler's own generator stays where a replay leaves it, and goes on from there.
            if name in self.private or (self._is_replay and name in GLOBALS):
                self._generators[name].write(callers[name])
        self._step += 1
        if not self._is_replay:
            log.steps = self._step
