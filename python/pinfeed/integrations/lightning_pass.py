"""The iterator that a DataLoader gives to Lightning's training loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from pinfeed import _ranks
from pinfeed._log import logger
from pinfeed.integrations import lightning as _lightning
from pinfeed.loader import order
from pinfeed.loader.epochs import Epochs, is_stream
from pinfeed.resume.generators import GLOBAL_GENERATORS


def start(loader: DataLoader[Any], epochs: Epochs, opening: _lightning.Opening) -> Iterator[Any]:
    epochs.resources.history = deque(maxlen=_lightning.MOST_HELD_BACK)
    if not opening.is_first:
        return epochs.start(loader)
    if opening.state is not None:
        epochs.load(loader, _lightning.own_part(opening.state))
    for sampler in order.samplers_of(loader).values():
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(opening.epoch)
    if opening.dataset_epoch is not None:
        loader.dataset.set_epoch(opening.dataset_epoch)  # type: ignore[attr-defined]
    if opening.is_empty:
        return iter(())
    resumes, batches = epochs.loaded is not None, epochs.start(loader)
    if resumes:
        return _undisturbed(loader, batches, GLOBAL_GENERATORS.capture())
    if is_stream(loader) and opening.shares > 1 and opening.epoch == 0:
        return _compared_among_ranks(epochs, batches)
    return batches


def _undisturbed(
    loader: DataLoader[Any], batches: Iterator[Any], states: Mapping[str, str]
) -> Iterator[Any]:
    """A resuming Lightning opens its validation loaders once more, which draws seeds."""
    while _lightning.is_setting_up(loader) and (prefetched := list(islice(batches, 1))):
        states = GLOBAL_GENERATORS.capture()
        yield prefetched.pop()
    GLOBAL_GENERATORS.restore(states)
    yield from batches


def _compared_among_ranks(epochs: Epochs, batches: Iterator[Any]) -> Iterator[Any]:
    first = list(islice(batches, 1))
    digests = _ranks.gather([place.first_digest for place in epochs.progress.streams])
    rank, _ = _ranks.of_process_group() or (0, 1)
    if first and rank == 0 and len(digests) > 1 and all(each == digests[0] for each in digests):
        logger.warning(
            "all ranks get the same batches, since Lightning does not share an iterable data set "
            "among them. Split it by rank, as with split_dataset_by_node."
        )
    if first:
        yield first.pop()
    yield from batches
