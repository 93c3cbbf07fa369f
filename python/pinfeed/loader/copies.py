"""Loaders that stand in for another, and share its data set and samplers."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils.data.dataloader import DataLoader as TorchLoader

from pinfeed.loader import samplers
from pinfeed.loader.data_loader import DataLoader
from pinfeed.loader.epochs import Epochs
from pinfeed.resume.generators import read_all, write_all
from pinfeed.resume.own_state import StateLoader, take_snapshot

_SETTINGS = inspect.signature(TorchLoader).parameters.keys() - {"shuffle"}


def twin_of(loader: Any, epochs: Epochs) -> DataLoader[Any]:
    """One of ours, with the settings that one of PyTorch's has now."""
    twin: DataLoader[Any] = object.__new__(DataLoader)
    # PyTorch refuses to set most of these.
    vars(twin).update({name: getattr(loader, name) for name in _SETTINGS}, _pinfeed=epochs)
    vars(twin)["_DataLoader__multiprocessing_context"] = loader.multiprocessing_context
    return twin


def copy_of(original: Any, workers: int) -> DataLoader[Any]:
    """It has workers and a position of its own."""
    is_ours = hasattr(original, "_pinfeed")
    epochs = Epochs(*original._pinfeed.options()) if is_ours else Epochs(None, False, True, None)
    loader: DataLoader[Any] = copy.copy(original) if is_ours else twin_of(original, epochs)
    vars(loader).update(
        _pinfeed=epochs,
        _iterator=None,
        num_workers=workers,
        prefetch_factor=(loader.prefetch_factor or 2) if workers else None,
        persistent_workers=loader.persistent_workers and workers > 0,
        timeout=loader.timeout if workers else 0,
    )
    return loader


@contextmanager
def left_unchanged(loader: Any) -> Iterator[None]:
    """Afterwards the generators, samplers and data set that copies share are as they were."""
    generators = samplers.generators_of(loader)
    draws, orders = read_all(generators), samplers.save(loader)
    own_state = take_snapshot(loader.dataset).state()
    try:
        yield
    finally:
        StateLoader().load_between_epochs(loader.dataset, own_state)
        samplers.restore(loader, orders)
        write_all(draws, generators)
