"""Which Pillow's rounding a step follows where its `as_pillow_13` is not set."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import takewhile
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


def followed_pillow(value: object) -> int | None:
    """The version that a native data set has taken as its default, or None if it needed none."""
    if isinstance(value, _core.Dataset):
        return getattr(value, "_pillow", None) or followed_pillow(getattr(value, "_call", None))
    # A wrapper's call. Its data sets come before any numbers, of which there may be millions.
    parts = takewhile(
        lambda x: type(x) is not int, value if isinstance(value, list | tuple) else ()
    )
    return next(filter(None, map(followed_pillow, parts)), None)


def following_pillow(value: Any, version: int) -> Any:
    """The data set, made again if it has taken another version as its default."""
    if followed_pillow(value) in (None, version):
        return value
    if isinstance(value, list | tuple):
        return [following_pillow(part, version) for part in value]
    if hasattr(value, "_remade"):
        return value._remade(version)
    make, arguments = value._call
    return make(*following_pillow(arguments, version))
