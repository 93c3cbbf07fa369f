"""Tells whether a stream of another library gives each rank its own samples."""

from __future__ import annotations

from torch.utils.data import IterableDataset

from pinfeed.integrations import datasets, webdataset
from pinfeed.integrations.wrappers import parts_of


def is_known_to_split(stream: object, depth: int = 8) -> bool:
    """A wrapper is, if all the streams inside it are."""
    for library in (datasets, webdataset):
        if library.is_stream(stream):
            return bool(library.splits_by_rank(stream))
    inner = [each for each in parts_of(stream, depth=2)[1:] if isinstance(each, IterableDataset)]
    return bool(depth and inner) and all(is_known_to_split(each, depth - 1) for each in inner)
