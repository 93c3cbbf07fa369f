"""A PNG that is broken under sound CRCs is found only after the data set has returned it. Its batch
is then made once more, so that the data set's own call raises, as it does without pinfeed."""

from collections.abc import Callable
from typing import TypeVar

from pinfeed import _core

_Made = TypeVar("_Made")

WARNING = (
    "a batch was made twice, because one of its PNGs is broken under sound CRCs. If the data set "
    "keeps state, such as a generator of its own, that has moved on twice. `pinfeed check` lists "
    "such files."
)


def with_full_checks(make: Callable[[], _Made]) -> tuple[_Made, bool]:
    """What `make` returns, and whether it met such a file. If it did not, the data set does not
    repeat itself, and to go on would drop the first try's samples in silence."""
    _core.begin_full_png_checks()
    try:
        made = make()
    finally:
        has_met_damage = _core.end_full_png_checks()
    return made, has_met_damage
