"""Keeps a loader in step with Lightning's training loop.

Lightning tells a loader neither the epoch nor how many of its batches were trained on, saves only
rank 0's state, and ignores the state in a checkpoint from an epoch's end. It has no hooks for
these, so a loader that it calls finds the loop on the stack, and reads that.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from pinfeed import _ranks

_KEY = "lightning"
# A batch that is prefetched, and one whose step a signal has interrupted.
MOST_HELD_BACK = 2


class Opening(NamedTuple):
    """What Lightning expects of the iterator that it is asking for."""

    epoch: int
    # It calls set_epoch() only after the first iter().
    is_first: bool
    # The state to load now, if Lightning has one that it will not pass on.
    state: Mapping[str, Any] | None
    # It will finish the epoch in which it was saved, which has no batches left.
    is_empty: bool
    # The epoch that the data set would have been given by a hook that runs too late, or never.
    dataset_epoch: int | None
    # How many ranks should each get their own samples.
    shares: int


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _fit_loop(loader: object) -> tuple[Any, str]:
    """The loop that trains on this loader and has called it, and the method that did."""
    for frame in _frames():
        if frame.f_globals.get("__name__", "").endswith(
            ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
        ):
            loop = frame.f_locals.get("self")
            loaders = getattr(getattr(loop, "_combined_loader", None), "flattened", ())
            if any(each is loader for each in loaders):
                return loop, frame.f_code.co_name
    return None, ""


def is_setting_up(loader: object) -> bool:
    return _fit_loop(loader)[1] == "setup_data"


def will_start_group() -> bool:
    """Whether this is a rank that Lightning has launched, to which it gives no RANK."""
    is_imported = "lightning" in sys.modules or "pytorch_lightning" in sys.modules
    return is_imported and "NODE_RANK" in os.environ and "RANK" not in os.environ


def save(
    loader: Any, own_state: Callable[[int, bool], dict[str, Any]], is_for_each_rank: bool
) -> dict[str, Any]:
    """`own_state` takes the batches to hold back, and whether the epoch is over."""
    loop, method = _fit_loop(loader)
    if method != "on_save_checkpoint":
        return own_state(0, False)
    trainer, fetcher = loop.trainer, loop._data_fetcher
    epochs, progress = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    batches = progress.current
    if fetcher is None:
        prefetched = int(
            trainer.num_training_batches == float("inf") and not progress.is_last_batch
        )
    else:
        prefetched = len(getattr(fetcher, "batches", ()))
    # Otherwise Lightning's counts are still those of the epoch before.
    has_begun = fetcher is None or fetcher.fetched > prefetched
    in_step = batches.ready - batches.processed
    is_at_last = progress.is_last_batch or batches.ready == trainer.num_training_batches
    is_closed = epochs.processed == epochs.started
    is_over = has_begun and (is_at_last and not in_step or is_closed and trainer.max_steps == -1)
    is_in_batch_end = batches.completed < batches.processed
    with _after_validation(loop, is_due=is_in_batch_end):
        state = own_state(0 if is_over else prefetched + in_step, is_over)
    epoch = epochs.processed + (is_over and not is_closed)
    note = {
        "epoch": epoch,
        "is_over": is_over,
        "starts_anew": is_in_batch_end,
        "restarts": epochs.processed != epochs.ready,
        "moves_dataset": is_over and _sets_epochs(trainer, loader.dataset, epoch - 1),
    }
    if is_for_each_rank and trainer.world_size > 1 and _all_ranks_save():
        note["other_ranks"] = _ranks.gather(state)[1:]
    return state | {_KEY: note}


@contextmanager
def _after_validation(loop: Any, is_due: bool) -> Iterator[None]:
    """A resume leaves out the validation after a checkpoint's step, and so its loaders' draws."""
    torch = sys.modules["torch"]
    with torch.random.fork_rng(devices=[]):
        if is_due and loop.epoch_loop._should_check_val_fx(loop._data_fetcher):
            for loader in getattr(loop.epoch_loop.val_loop._combined_loader, "flattened", ()):
                if isinstance(loader, torch.utils.data.DataLoader) and loader.generator is None:
                    torch.empty((), dtype=torch.int64, device="cpu").random_()
        yield


def _sets_epochs(trainer: Any, dataset: object, epoch: int) -> bool:
    """Whether the program keeps the data set's epoch equal to the trainer's."""
    hooks = [
        getattr(owner, name)
        for owner in (trainer.lightning_module, *trainer.callbacks)
        for name in ("on_train_epoch_start", "on_train_epoch_end")
    ]
    names = {
        name for hook in hooks for name in getattr(getattr(hook, "__code__", None), "co_names", ())
    }
    # In epoch 0 the two are equal in any case.
    is_shown = epoch > 0 or "set_epoch" in names
    return is_shown and hasattr(dataset, "set_epoch") and getattr(dataset, "epoch", None) == epoch


def _all_ranks_save() -> bool:
    """After an error or a signal the others may be elsewhere, and the file must be written."""
    is_failing = isinstance(sys.exc_info()[1], Exception | KeyboardInterrupt)
    return not is_failing and not any(
        frame.f_globals.get("__name__", "").endswith(".signal_connector") for frame in _frames()
    )


def own_part(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """This rank's state, out of one that `save` returned."""
    if not isinstance(state, Mapping) or _KEY not in state:
        return state
    others = state[_KEY].get("other_ranks", [])
    rank, ranks = _ranks.of_process_group() or (0, 1)
    if rank > 0 and len(others) == ranks - 1:
        state = others[rank - 1]
    return {name: value for name, value in state.items() if name != _KEY}


def opening(loader: object, loaded: Mapping[str, Any] | None) -> Opening | None:
    """None outside Lightning. `loaded` is the state that was loaded since the last iter()."""
    loop, method = _fit_loop(loader)
    if loop is None:
        return None
    epoch, is_first = loop.epoch_progress.current.processed, method == "setup_data"
    unloaded = _take_unloaded_state(loop, loader) if is_first and loaded is None else None
    note = (loaded or unloaded or {}).get(_KEY)
    shares = (loop.trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
    if note is None or not is_first:
        return Opening(epoch, is_first, None, False, None, shares)
    restarts = note["restarts"] or loop.trainer.max_steps != -1
    is_empty = note["is_over"] and restarts and not note["starts_anew"]
    dataset_epoch = note["epoch"] if note["moves_dataset"] else None
    return Opening(note["epoch"], True, unloaded, is_empty, dataset_epoch, shares)


def _take_unloaded_state(loop: Any, loader: object) -> Mapping[str, Any] | None:
    states = getattr(loop, "_combined_loader_states_to_load", None)
    if not states:
        # estimated_stepping_batches makes the loaders before the loop is restored.
        checkpoint = loop.trainer._checkpoint_connector._loaded_checkpoint
        saved_loop = checkpoint.get("loops", {}).get("fit_loop", {})
        states = saved_loop.get("state_dict", {}).get("combined_loader")
    loaders = [each for each in loop._combined_loader.flattened if hasattr(each, "state_dict")]
    if not states or len(states) != len(loaders):
        return None
    number = next(n for n, each in enumerate(loaders) if each is loader)
    state: Mapping[str, Any] = states[number]
    if _KEY not in state or state[_KEY].get("is_taken"):
        return None
    # With reload_dataloaders_every_n_epochs, later loaders find it here too.
    state[_KEY]["is_taken"] = True
    return state
