"""A torchvision ImageFolder as a native data set with the same bytes, or the reason why not."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import DataLoader, Subset, default_collate

from pinfeed import _core, vision
from pinfeed.vision.foreign_transform import NoNativePath, refuse, translate_transform
from pinfeed.vision.truncated import pillow_reads_truncated_files

__all__ = [
    "NativeFolder",
    "NoNativePath",
    "check_native_arguments",
    "translate",
    "translate_transform",
]


@dataclass(frozen=True)
class NativeFolder:
    samples: list[tuple[Any, int]]
    transform: vision.Transform
    # The core never sees it.
    target_transform: Callable[[int], Any] | None = field(compare=False)

    def build(self) -> _core.Dataset:
        paths = [os.fspath(path) for path, _ in self.samples]
        files = _core.FileList.from_paths(paths, [label for _, label in self.samples])
        return vision.ImageFolder(files, self.transform)

    def needs_pillow(self, keys: Sequence[Any], error: Exception) -> bool:
        """Whether the Python data set should load a batch for which the core has raised `error`."""
        if not pillow_reads_truncated_files():
            return False
        for key in keys:
            path = os.fsencode(self.samples[operator.index(key)][0])
            # Pillow has no limit on scans.
            _core.check_jpeg_scans(_core.read_image_file(path), path)
        return True


def check_native_arguments(loader: DataLoader[Any]) -> None:
    if loader.batch_size is None:
        refuse("it needs a batch_size, and no batch_sampler")
    if loader.collate_fn is not default_collate:
        refuse("it runs no collate_fn. Do that work on the batch, in your loop")
    if loader.worker_init_fn is not None:
        refuse("its workers run no Python, so leave worker_init_fn out")
    if not isinstance(loader.sampler, Sized):
        refuse("it needs a sampler that has a len()")


def translate(loader: DataLoader[Any]) -> NativeFolder:
    """Raises NoNativePath."""
    folder: Any = loader.dataset
    subsets = []
    while type(folder) is Subset:
        subsets.append(folder.indices)
        folder = folder.dataset
    _check_folder(folder)
    check_native_arguments(loader)
    is_exact = loader._pinfeed.native != "approximate"  # type: ignore[attr-defined]
    transform = translate_transform(folder.transform, is_exact)
    samples = list(folder.samples)
    for indices in reversed(subsets):
        samples = [samples[index] for index in indices]
    if not all(type(label) is int for _, label in samples):
        refuse("the labels in samples must be of type int")
    return NativeFolder(samples, transform, folder.target_transform)


def _check_folder(folder: Any) -> None:
    torchvision = sys.modules.get("torchvision")
    kind = type(folder)
    if torchvision is None or not isinstance(folder, torchvision.datasets.ImageFolder):
        refuse(f"the data set is a {kind.__name__}, not torchvision's ImageFolder")
    module = torchvision.datasets.folder
    for name in ("__getitem__", "__getitems__", "__len__"):
        if getattr(kind, name, None) is not getattr(module.ImageFolder, name, None):
            refuse(f"{kind.__name__} has a {name} of its own")
    is_default = folder.loader is module.default_loader and torchvision.get_image_backend() == "PIL"
    if not is_default and folder.loader is not module.pil_loader:
        refuse(f"the data set reads its files with {folder.loader!r}, not with Pillow")
