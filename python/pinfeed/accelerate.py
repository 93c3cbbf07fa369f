"""pinfeed's loaders under Accelerate, and so under the Hugging Face Trainer."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import accelerate
from torch.utils.data import IterableDataset
from torch.utils.data.dataloader import DataLoader as TorchLoader

from pinfeed import _versions
from pinfeed.integrations import accelerator as hooks
from pinfeed.integrations.prepared import PreparedLoader
from pinfeed.loader.data_loader import OPTIONS, DataLoader
from pinfeed.loader.native_loader import Loader

__all__ = ["prepare", "preparing"]


def prepare(
    accelerator: Any, loader: DataLoader[Any] | Loader, *, is_sharded: bool | None = None
) -> PreparedLoader:
    """What accelerator.prepare(loader) does, but on pinfeed's workers. Every rank must call it.

    `is_sharded` says whether the sampler or the stream already gives each rank its own samples.
    On several ranks a stream needs it, unless it is a Hugging Face stream or a WebDataset that is
    split by node.

    The order of an epoch follows from its number and one seed: Accelerate's `data_seed`, or else
    that of the loader's generator or of torch. So `set_epoch` and `skip_first_batches` resume
    exactly too. This replaces `skip_first_batches` and the accelerator's `gather_for_metrics`
    with functions that know pinfeed's loaders.
    """
    _versions.require(accelerate, "1.6", "pinfeed.accelerate.prepare")
    if isinstance(loader, PreparedLoader):
        return loader
    if not issubclass(type(loader), DataLoader | Loader):
        raise TypeError(
            f"this takes a pinfeed.DataLoader or a pinfeed.Loader, not a {type(loader).__name__}. "
            "For anything else, use accelerator.prepare."
        )
    trainer = hooks.trainer_of(accelerator)
    prepared = PreparedLoader(accelerator, loader, hooks.share_of(accelerator), is_sharded, trainer)
    hooks.join_checkpoints(accelerator, prepared)
    hooks.route_gathering(accelerator, trainer)
    hooks.route_skipping()
    return prepared


@contextmanager
def preparing(accelerator: Any, **options: Any) -> Iterator[None]:
    """In this block, accelerator.prepare makes a pinfeed loader of PyTorch's, and prepares that.

    It is for code that makes its own loader, such as the Trainer. `options` are further arguments
    of pinfeed.DataLoader, such as `is_sharded`.
    """

    def convert(loader: Any, **_: object) -> PreparedLoader:
        # It is ours already if the program has assigned our class to PyTorch's name.
        if type(loader) is TorchLoader or (type(loader) is DataLoader and options):
            has_batches = loader.batch_size is None and loader.batch_sampler is not None
            names = inspect.signature(TorchLoader).parameters.keys() - {"shuffle"}
            names -= {"batch_size", "sampler", "drop_last"} if has_batches else {"batch_sampler"}
            names -= {"sampler"} if isinstance(loader.dataset, IterableDataset) else set()
            names |= vars(loader).keys() & OPTIONS
            loader = DataLoader(**{name: getattr(loader, name) for name in names} | options)
        return prepare(accelerator, loader)

    accelerator.prepare_data_loader = convert
    try:
        yield
    finally:
        del accelerator.prepare_data_loader
