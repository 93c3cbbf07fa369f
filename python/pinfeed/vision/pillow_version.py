"""Which Pillow's rounding a step follows where its `as_pillow_13` is not set."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pinfeed import _core


@dataclass
class _Choice:
    version: int | None
    # None until a step has asked.
    followed: int | None = None


_choice: ContextVar[_Choice | None] = ContextVar("pillow", default=None)


def default_pillow() -> int:
    """12 or 13. Without Pillow it is 12, as in C++."""
    choice = _choice.get() or _Choice(None)
    choice.followed = choice.version or _installed_pillow()
    return choice.followed


def _installed_pillow() -> int:
    try:
        import PIL
    except ImportError:
        return 12
    return 13 if int(PIL.__version__.partition(".")[0]) >= 13 else 12


@contextmanager
def choosing(version: int | None) -> Iterator[_Choice]:
    """None keeps the version of an outer block, or else the installed one."""
    outer = _choice.get() or _Choice(None)
    token = _choice.set(choice := _Choice(version or outer.version))
    try:
        yield choice
    finally:
        _choice.reset(token)


def followed_pillow(dataset: _core.Dataset) -> int | None:
    """The version that a native data set has taken as its default, or None if it needed none."""
    if hasattr(dataset, "_pillow"):
        return dataset._pillow  # type: ignore[no-any-return]
    arguments = getattr(dataset, "_call", (None, ()))[1]
    return next(filter(None, map(followed_pillow, _datasets_in(arguments))), None)


def following_pillow(dataset: _core.Dataset, version: int) -> _core.Dataset:
    """The data set, made again if it has taken another version as its default."""
    if followed_pillow(dataset) in (None, version):
        return dataset
    if hasattr(dataset, "_remade"):
        return dataset._remade(version)  # type: ignore[no-any-return]
    make, arguments = dataset._call  # type: ignore[attr-defined]
    return make(*_following(arguments, version))  # type: ignore[no-any-return]


def _holds_datasets(value: object) -> bool:
    """A wrapper's data sets come first among its arguments, so no list of indices is read."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return isinstance(value[0], _core.Dataset) or callable(value[0]) or _holds_datasets(value[0])


def _datasets_in(value: Any) -> Iterator[_core.Dataset]:
    if isinstance(value, _core.Dataset):
        yield value
    elif _holds_datasets(value):
        for part in value:
            yield from _datasets_in(part)


def _following(value: Any, version: int) -> Any:
    if isinstance(value, _core.Dataset):
        return following_pillow(value, version)
    return [_following(part, version) for part in value] if _holds_datasets(value) else value
