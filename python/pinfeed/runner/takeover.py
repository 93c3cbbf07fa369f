"""Has each of PyTorch's loaders iterate through a twin of ours.

The loader itself stays what the program made it, so subclasses work, and trainers divide and
rebuild it as they always do.
"""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from pinfeed import _core, _versions
from pinfeed._log import logger

_said: set[str] = set()


def install(module: Any, offload: Any) -> None:
    """`module` is PyTorch's, which may still be part of an import of torch."""
    loader_class, iterator_class = module.DataLoader, module._BaseDataLoaderIter
    get_iterator, start_iterator = loader_class._get_iterator, iterator_class.__init__
    epochs: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
    reasons: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

    def get_our_iterator(loader: Any) -> Any:
        try:
            twin = _twin_of(loader, epochs.get(loader), offload)
        except (_core.Error, ImportError, TypeError, ValueError) as error:
            reasons[loader] = str(error)
            return get_iterator(loader)
        epochs[loader] = twin._pinfeed
        return twin._pinfeed.iterate(twin)

    def start_pytorchs_iterator(iterator: Any, loader: Any) -> None:
        reason = reasons.get(loader, "it makes an iterator of its own.")
        kinds = type(loader).__name__, type(loader.dataset).__name__
        if (text := "the {} of {} stays PyTorch's: ".format(*kinds) + reason) not in _said:
            _said.add(text)
            logger.warning("%s", text)
        start_iterator(iterator, loader)

    loader_class._get_iterator = get_our_iterator
    iterator_class.__init__ = start_pytorchs_iterator


def _twin_of(loader: Any, epochs: Any, offload: Any) -> Any:
    """Raises for a loader that we cannot take."""
    import torch

    _versions.require(torch, "2.6", "python -m pinfeed")
    from pinfeed.loader.copies import twin_of
    from pinfeed.loader.epochs import Epochs
    from pinfeed.runner import side_streams

    if loader.num_workers == 0:
        raise ValueError("it has no workers. Set num_workers to 1 or more.")
    if epochs is None:
        device = torch.cuda.current_device() if offload and torch.cuda.is_available() else None
        epochs = Epochs(device, False, True, None, offload, device is not None)
        if device is not None:
            side_streams.watch()
    twin = twin_of(loader, epochs)
    twin._check_arguments()
    return twin
