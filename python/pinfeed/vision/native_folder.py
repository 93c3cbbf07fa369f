"""A torchvision ImageFolder as a native data set with the same bytes, or the reason why not."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any, NoReturn

from torch.utils.data import DataLoader, Subset, default_collate

from pinfeed import _core
from pinfeed.vision.foreign_transform import NoNativePath as NoNativePath
from pinfeed.vision.foreign_transform import Translation
from pinfeed.vision.image_input import ImageInput, read_refused
from pinfeed.vision.transform import Transform


@dataclass(frozen=True)
class NativeFolder:
    samples: list[tuple[Any, int]]
    transform: Transform
    # The core never sees these. A transform that holds steps of pinfeed.vision cannot be called.
    target_transform: Callable[[int], Any] | None = field(compare=False)
    is_callable: bool = field(compare=False)

    def build(self) -> _core.Dataset:
        paths = [os.fspath(path) for path, _ in self.samples]
        files = _core.FileList.from_paths(paths, [label for _, label in self.samples])
        return _core.image_folder(
            files, _core.ImagePipeline([self.transform._native()], False, 0, True)
        )

    def needs_pillow(self, keys: Sequence[Any], error: Exception) -> bool:
        """Whether the Python data set should load a batch for which the core has raised `error`.

        Raises SampleError for a file that Pillow cannot or must not load.
        """
        recipe, is_needed = _core.DeferredRecipe([self.transform._native()], False, ""), False
        for key in keys:
            path = os.fsencode(self.samples[operator.index(key)][0])
            file = _core.read_image_file(path)
            try:
                recipe.defer(file, path, 0, False, True)
            except _core.SampleError as refusal:
                read_refused(ImageInput(file, path, False, False), refusal)
                is_needed = self.is_callable
        return is_needed


def refuse(reason: str) -> NoReturn:
    raise NoNativePath(f"native=True cannot be used: {reason}.")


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
    view = Translation(folder.transform, is_exact)
    if -1 in _core.DeferredRecipe([view.transform._native()], False, "").shapes()[0]:
        refuse(
            "the transform leaves images of different sizes, but a batch needs one size. End it "
            "with a crop, or use pinfeed.vision.ImageFolder, which pads them"
        )
    samples = list(folder.samples)
    for indices in reversed(subsets):
        samples = [samples[index] for index in indices]
    if not all(type(label) is int for _, label in samples):
        refuse("the labels in samples must be of type int")
    return NativeFolder(samples, view.transform, folder.target_transform, view.is_callable)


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
