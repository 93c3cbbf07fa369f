"""Takes PyTorch's loader over once the program imports it, here and in the processes it spawns.

Importing PyTorch any earlier would miss the variables that a program sets before its imports.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from multiprocessing import spawn
from types import ModuleType
from typing import Any

from pinfeed.runner import takeover

_MODULE = "torch.utils.data.dataloader"


class _AfterImport:
    def __init__(self, offload: Any) -> None:
        self._offload = offload

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        sys.meta_path.remove(self)
        spec: Any = find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_take_over(module: ModuleType) -> None:
            del spec.loader.exec_module
            execute(module)
            takeover.install(module, self._offload)

        spec.loader.exec_module = execute_and_take_over
        return spec  # type: ignore[no-any-return]


class _InChild:
    """Unpickling it activates a spawned process, such as a rank of mp.spawn."""

    def __init__(self, offload: Any) -> None:
        self._offload = offload

    def __reduce__(self) -> Any:
        return activate, (self._offload,)


def activate(offload: Any) -> None:
    prepare = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: prepare(name) | {"pinfeed": _InChild(offload)}
    if _MODULE in sys.modules:
        takeover.install(sys.modules[_MODULE], offload)
    else:
        sys.meta_path.insert(0, _AfterImport(offload))
