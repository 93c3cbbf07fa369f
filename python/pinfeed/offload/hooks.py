"""Puts the faces' hooks into the libraries. Only a worker or its fork server may call this."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from pinfeed.offload import recorder

# A library's module, and the face that is installed once that has been imported.
FACES = [
    ("PIL.Image", "pillow_face"),
    ("numpy", "numpy_face"),
    ("torch", "torch_face"),
    ("torchvision", "torchvision_face"),
]

# Their own functions, such as np.ones, must go on calling the originals.
_NOT_REBOUND = ("pinfeed", "numpy", "torch")

_installed: dict[str, ModuleType | None] = {}
_started: set[str] = set()
# By the id of what was replaced: that, which keeps the id its own, and its replacement.
_replaced: dict[int, tuple[object, object]] = {}


def replace(owner: Any, name: str, new: object) -> None:
    """What a module held is also replaced in the modules that have imported it by name."""
    if isinstance(owner, ModuleType):
        old = getattr(owner, name)
        _replaced[id(old)] = old, new
    setattr(owner, name, new)


def install() -> None:
    """Installs the faces of the libraries that have been imported since the last call."""
    new = [face for library, face in FACES if face not in _installed and library in sys.modules]
    for face in new:
        _installed[face] = None
        with recorder.paused():
            # The hooks that a face has set before it fails are right on their own.
            recorder.attempt(_install, face)
    if new:
        _rebind_imported_names()


def start_worker() -> None:
    """In a worker, before each batch."""
    install()
    for face, module in _installed.items():
        if face not in _started:
            _started.add(face)
            getattr(module, "start_worker", lambda: None)()


def _install(face: str) -> None:
    module = _installed[face] = import_module(f"{__package__}.{face}")
    module.install()


def _rebind_imported_names() -> None:
    old = _replaced.keys()
    for name, module in list(sys.modules.items()):
        if not issubclass(type(module), ModuleType) or name.partition(".")[0] in _NOT_REBOUND:
            continue
        # A lazy module would import itself for any attribute.
        names = object.__getattribute__(module, "__dict__")
        if not old.isdisjoint(map(id, names.values())):
            names.update({k: _replaced[id(v)][1] for k, v in names.items() if id(v) in old})
