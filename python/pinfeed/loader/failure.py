"""An exception on its way from a worker to the caller."""

from __future__ import annotations

import pickle
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pinfeed import _core


class WorkerTraceback(Exception):
    """The cause of an exception whose own text has no room for the worker's traceback."""


class _Verbatim(str):
    """KeyError shows the repr of its argument."""

    def __repr__(self) -> str:
        return str(self)


def _dump_if_possible(value: object) -> bytes | None:
    with suppress(Exception):
        return pickle.dumps(value)
    return None


def _load_if_possible(pickled: bytes | None) -> Any:
    with suppress(Exception):
        return pickle.loads(pickled or b"")
    return None


def _subclasses(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for child in type.__subclasses__(kind):
        yield from _subclasses(child)


class Failure:
    def __init__(self, error: BaseException, where: str) -> None:
        lines = "".join(traceback.format_exception(error))
        self._report = f"Raised in {where}. The worker's traceback:\n{lines}"
        self._summary = traceback.format_exception_only(error)[-1].strip()
        # Raised again as they are, these would end the caller's loop or program without a word.
        self._is_quiet = isinstance(error, StopIteration) or not isinstance(error, Exception)
        self._whole = _dump_if_possible(error)
        self._arguments = _dump_if_possible(error.args)
        self._attributes = _dump_if_possible(vars(error))
        # A forked worker's classes have the parent's addresses, local ones too. A spawned one's
        # have only its names.
        self._ancestors = [(id(kind), kind.__qualname__) for kind in type(error).__mro__]

    def to_exception(self) -> BaseException:
        if self._is_quiet:
            return _core.WorkerError(f"the data set raised {self._summary}\n\n{self._report}")
        error = self._rebuild()
        arguments = error.args
        if len(arguments) <= 1:
            error.args = (_Verbatim("".join(f"{part}\n\n" for part in arguments) + self._report),)
        with suppress(Exception):
            if self._report in str(error):
                return error
        error.args = arguments
        error.__cause__ = WorkerTraceback(self._report)
        return error

    def _rebuild(self) -> BaseException:
        error = _load_if_possible(self._whole)
        arguments = _load_if_possible(self._arguments)
        if not isinstance(error, BaseException):
            known: dict[object, Any] = {}
            for each in _subclasses(Exception):
                known |= {(id(each), each.__qualname__): each, each.__qualname__: each}
            kind = next(
                known.get(pair) or known[pair[1]] for pair in self._ancestors if pair[1] in known
            )
            error = _blank(kind)
            vars(error).update(_load_if_possible(self._attributes) or {})
        # Unpickling passes the arguments through __init__ once more, which may change them.
        error.args = (self._summary,) if arguments is None else arguments
        return error


def _blank(kind: type[BaseException]) -> BaseException:
    with suppress(Exception):
        return kind.__new__(kind)
    return _core.WorkerError()
