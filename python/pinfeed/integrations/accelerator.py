"""Ties a prepared loader into an Accelerator: its ranks, checkpoints, metrics and skipping."""

from __future__ import annotations

import gc
import io
import sys
import weakref
from functools import partial
from pathlib import Path
from typing import Any

import accelerate.data_loader
import torch
from accelerate.utils import concatenate, recursively_apply, send_to_device
from torch.utils.data.dataloader import DataLoader as TorchLoader

from pinfeed import _core, _ranks
from pinfeed.integrations.prepared import PreparedLoader, SkippingLoader
from pinfeed.integrations.wrappers import is_a
from pinfeed.loader.options import Share
from pinfeed.resume.strictness import doubt

_accelerates_skip = accelerate.data_loader.skip_first_batches


def share_of(accelerator: Any) -> Share:
    """Ranks that hold parts of one model get the same data, and Accelerate knows which they are."""
    probe = accelerate.data_loader.prepare_data_loader(
        TorchLoader([0]),  # type: ignore[arg-type]
        num_processes=accelerator.num_processes,
        process_index=accelerator.process_index,
        torch_device_mesh=accelerator._prepare_device_mesh(),
    ).batch_sampler
    rank, ranks = getattr(probe, "process_index", 0), getattr(probe, "num_processes", 1)
    return Share(rank, ranks, accelerator.split_batches, accelerator.even_batches)


def trainer_of(accelerator: Any) -> Any:
    """The Trainer keeps its accumulation and its checkpoints from the accelerator that it owns."""
    if "transformers.trainer" not in sys.modules:
        return None
    holders = gc.get_referrers(accelerator)
    holders += gc.get_referrers(*(each for each in holders if type(each) is dict))
    trainers = (each for each in holders if is_a(each, "transformers.trainer", "Trainer"))
    return next((each for each in trainers if each.accelerator is accelerator), None)


def join_checkpoints(accelerator: Any, prepared: PreparedLoader) -> None:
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
        # With more ranks than before, rank 0's state serves the new ones.
        for file in (Path(folder, f"{name}_rank_{number}.pt") for number in (rank, 0)):
            if file.exists():
                # A data set's own state may hold any object, and so may Accelerate's other files.
                return loader.load_state_dict(torch.load(file, weights_only=False))
        remedy = "Prepare the same loaders as when it was saved, or this one after load_state()."
        doubt(loader._is_strict(), f"{folder} holds no state of this loader", remedy)

    accelerator.register_save_state_pre_hook(save)
    accelerator.register_load_state_pre_hook(load)


def _gather_for_metrics(accelerator: Any, input_data: Any, use_gather_object: bool = False) -> Any:
    """Accelerate's can only cut padding off the very end, and needs batches of one size."""
    loader = accelerator.gradient_state.active_dataloader
    if type(loader) is not PreparedLoader or (padding := loader._padding) is None:
        return type(accelerator).gather_for_metrics(accelerator, input_data, use_gather_object)

    def cut(rows: Any) -> Any:
        return rows[: max(0, len(rows) - padding)]

    def cut_tensor(tensor: torch.Tensor) -> torch.Tensor:
        return cut(torch.atleast_1d(tensor.detach())).cpu().clone()  # type: ignore[no-any-return]

    try:
        own = (
            None
            if use_gather_object
            else recursively_apply(cut_tensor, input_data, error_on_other_type=True)
        )
    except TypeError:
        own = None
    if own is None:
        return [row for rows in _ranks.gather(cut(list(input_data))) for row in rows]
    return send_to_device(concatenate(_ranks.gather(own)), accelerator.device)


def route_gathering(accelerator: Any, trainer: Any) -> None:
    accelerator.gather_for_metrics = partial(_gather_for_metrics, accelerator)
    if trainer is not None:
        as_objects = trainer.args.eval_use_gather_object
        trainer.gather_function = partial(
            accelerator.gather_for_metrics, use_gather_object=as_objects
        )


def _skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
    if isinstance(dataloader, PreparedLoader):
        return SkippingLoader(dataloader, num_batches)
    return _accelerates_skip(dataloader, num_batches)


def route_skipping() -> None:
    """Accelerate's function builds one of PyTorch's loaders, and has no hook against that."""
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if names.get("skip_first_batches") is _accelerates_skip:
            names["skip_first_batches"] = _skip_first_batches
