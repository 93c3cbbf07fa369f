"""Puts the faces' hooks into the libraries. Only a worker or its fork server may call this."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from pinfeed.offload import recorder
from pinfeed.vision import handover

# A library's module, and the face that is installed once that has been imported.
FACES = [
    ("PIL.Image", "pillow_face"),
    ("numpy", "numpy_calls"),
    ("numpy", "numpy_face"),
    ("torch", "torch_tables"),
    ("torch", "torch_face"),
    ("torch", "torch_calls"),
    ("torchvision", "torchvision_face"),
    ("torchvision", "torchvision_calls"),
    ("lerobot.transforms.transforms", "lerobot_face"),
    ("cv2", "opencv_face"),
    ("albucore", "albucore_face"),
    ("torchcodec", "torchcodec_face"),
    ("decord", "decord_face"),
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
    new = [each for each in FACES if each[1] not in _installed and each[0] in sys.modules]
    for library, face in new:
        with recorder.paused():
            _install(library, face)
    if new:
        _rebind_imported_names()


def start_worker() -> None:
    """In a worker, before each batch."""
    install()
    for face, module in _installed.items():
        if face not in _started:
            _started.add(face)
            getattr(module, "start_worker", lambda: None)()


def _install(library: str, face: str) -> None:
    _installed[face] = None
    try:
        module = _installed[face] = import_module(f"{__package__}.{face}")
        module.install()
    # The hooks that it has set so far are right on their own.
    except Exception as error:
        recorder.note_failure(error)
        handover.warn(f"offload cannot record the calls of this {library}: {error}.")


def _namespaces() -> Iterator[dict[str, Any]]:
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name.partition(".")[0] not in _NOT_REBOUND:
            # A lazy module would import itself for any attribute.
            yield object.__getattribute__(module, "__dict__")
    # In a spawned worker, the main module holds only a copy of its functions' globals.
    for value in list(getattr(sys.modules.get("__main__"), "__dict__", {}).values()):
        for part in list(vars(value).values()) if issubclass(type(value), type) else [value]:
            if type(part) is FunctionType and part.__module__ == "__mp_main__":
                yield part.__globals__


def _rebind_imported_names() -> None:
    old = _replaced.keys()
    for names in _namespaces():
        if not old.isdisjoint(map(id, names.values())):
            names.update({k: _replaced[id(v)][1] for k, v in names.items() if id(v) in old})
