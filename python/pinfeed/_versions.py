"""The check that a library is new enough for what pinfeed does with it."""

import re
from types import ModuleType


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def require(module: ModuleType, oldest: str, purpose: str) -> None:
    if _numbers(version := str(module.__version__)) < _numbers(oldest):
        name = {"PIL": "Pillow"}.get(module.__name__, module.__name__)
        raise ImportError(
            f"{purpose} needs {name} {oldest} or newer, and {version} is installed.\n"
            f"  Run pip install --upgrade '{name}>={oldest}'."
        )
