"""pinfeed.vision.defer. It imports PyTorch only when it is called."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any


def defer(
    transform: Any, exact: bool = True, *, exif_orientation: bool = False, verify: bool = False
) -> Callable[[Any], Any]:
    """`transform` as a function of an image file, which a DataLoader then decodes on its GPU.

    `transform` is what `native=True` takes, or the steps of pinfeed.vision. A list of transforms
    gives a list of views of one decode. Raises ValueError if a step cannot be matched exactly, or
    with `exact=False` not even nearly.

    The function takes a path, bytes, a file object, a Pillow image, a uint8 array or Hugging Face's
    {"bytes", "path"}, and works on it as on Image.open(path).convert("RGB"). In a worker of a
    pinfeed.DataLoader with a GPU it returns a handle, which becomes a GPU tensor in the batch.
    Anywhere else it returns the finished tensor. Its draws are seeded from torch's generator.

    Damage that only the GPU's decoding finds is raised by the loader, past the data set's own
    `try`. With `verify=True` the function looks for such damage, and raises it itself.
    """
    deferred = import_module("pinfeed._torch.deferred")
    views, is_list = deferred.views_of(transform, exact)
    function: Callable[[Any], Any] = deferred.DeferredTransform(
        views, is_list, exif_orientation, verify
    )
    return function
