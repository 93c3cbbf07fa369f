"""pinfeed's loaders under Accelerate, and so under the Hugging Face Trainer."""

from __future__ import annotations

import io
import sys
import weakref
from pathlib import Path
from typing import Any

import accelerate.data_loader
import torch

from pinfeed import _core, _ranks
from pinfeed._log import logger
from pinfeed.integrations.prepared import PreparedLoader, SkippingLoader
from pinfeed.integrations.shares import Layout, MapShare, NativeShare, Share, StreamShare
from pinfeed.loader.data_loader import DataLoader
from pinfeed.loader.epochs import is_stream
from pinfeed.loader.native_loader import Loader

__all__ = ["prepare"]

_accelerates_skip = accelerate.data_loader.skip_first_batches


def prepare(
    accelerator: Any, loader: DataLoader[Any] | Loader, *, is_sharded: bool | None = None
) -> PreparedLoader:
    """What accelerator.prepare(loader) does, but on pinfeed's workers. Every rank must call it.

    `is_sharded` says whether the sampler or the stream already gives each rank its own samples.
    None finds that out.

    The order of an epoch follows from its number and one seed: Accelerate's `data_seed`, or else
    that of the loader's generator or of torch. So `set_epoch` and `skip_first_batches` resume
    exactly too. For that, this replaces Accelerate's `skip_first_batches` with a function that
    knows pinfeed's loaders. If the ranks' first batches of a stream differ, the stream is assumed
    to split itself, with a warning.
    """
    if isinstance(loader, PreparedLoader):
        return loader
    layout = _layout_of(accelerator)
    share: Share
    if isinstance(loader, Loader):
        share = NativeShare(loader, layout)
    elif isinstance(loader, DataLoader):
        kind = StreamShare if is_stream(loader) else MapShare
        share = kind(loader, layout, _common_seed(accelerator, loader), is_sharded)
        resources = share.loader._pinfeed.resources
        is_placed = accelerator.device_placement and accelerator.device.type == "cuda"
        if is_placed and resources.device is None:
            resources.device = accelerator.device
    else:
        raise TypeError(
            f"this takes a pinfeed.DataLoader or a pinfeed.Loader, not a {type(loader).__name__}. "
            "For anything else, use accelerator.prepare."
        )
    prepared = PreparedLoader(accelerator, share)
    _join_checkpoints(accelerator, prepared)
    _route_skipping()
    return prepared


def _layout_of(accelerator: Any) -> Layout:
    """Ranks that hold parts of one model get the same data, and Accelerate knows which they are."""
    probe = accelerate.data_loader.prepare_data_loader(
        torch.utils.data.DataLoader([0]),  # type: ignore[arg-type]
        num_processes=accelerator.num_processes,
        process_index=accelerator.process_index,
        torch_device_mesh=accelerator._prepare_device_mesh(),
    ).batch_sampler
    rank, ranks = getattr(probe, "process_index", 0), getattr(probe, "num_processes", 1)
    return Layout(rank, ranks, accelerator.split_batches, accelerator.even_batches)


def _common_seed(accelerator: Any, loader: DataLoader[Any]) -> int:
    seed = accelerator.dataloader_config.data_seed
    if seed is None:
        generator = getattr(loader.sampler, "generator", None) or loader.generator
        seed = (generator or torch.default_generator).initial_seed()
    return int(_ranks.gather(seed)[0])


def _join_checkpoints(accelerator: Any, prepared: PreparedLoader) -> None:
    """Accelerate's own file for a loader's state is one for all ranks."""
    name, rank = f"pinfeed_loader_{len(accelerator._dataloaders)}", accelerator.process_index
    accelerator._dataloaders.append(prepared)
    alive = weakref.ref(prepared)

    def save(_models: object, _weights: object, folder: str) -> None:
        if (loader := alive()) is not None:
            torch.save(loader.state_dict(), saved := io.BytesIO())
            _core.replace_file(Path(folder, f"{name}_rank_{rank}.pt"), saved.getvalue())

    def load(_models: object, folder: str) -> None:
        if (loader := alive()) is None:
            return
        # With more ranks than before, rank 0's file tells at least the epoch.
        for file in (Path(folder, f"{name}_rank_{number}.pt") for number in (rank, 0)):
            if file.exists():
                # A data set's own state may hold any object, and so may Accelerate's other files.
                loader.load_state_dict(torch.load(file, weights_only=False))
                return
        logger.warning("%s holds no state of this loader, which stays where it is.", folder)

    accelerator.register_save_state_pre_hook(save)
    accelerator.register_load_state_pre_hook(load)


def _skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
    if isinstance(dataloader, PreparedLoader):
        return SkippingLoader(dataloader, num_batches)
    return _accelerates_skip(dataloader, num_batches)


def _route_skipping() -> None:
    """Accelerate's function builds one of PyTorch's loaders, and has no hook against that."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if names.get("skip_first_batches") is _accelerates_skip:
            names["skip_first_batches"] = _skip_first_batches
