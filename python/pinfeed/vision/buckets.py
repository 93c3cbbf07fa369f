"""Aspect buckets: their sizes, and an order in which each batch has one of them."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from pinfeed import _core
from pinfeed.vision.step_arguments import size_list


def aspect_buckets(
    resolution: int = 1024, step: int = 64, min_side: int | None = None, max_side: int | None = None
) -> list[tuple[int, int]]:
    """The heights and widths for ResizeToBucket that kohya's scripts use.

    Each has as many pixels as fit into the area of `resolution`, with sides that are multiples of
    `step`. By default the sides go from a quarter of the resolution to twice it.
    """
    return _core.aspect_buckets(resolution, step, min_side or 0, max_side or 0)


class AspectBucketSampler(_core.Sampler):
    """Shuffles so that all ranks' batches of one step have the same nearest bucket.

    `sizes` has the height and width of each sample, as `image_sizes` gives them. Each bucket ends
    as an epoch does: with a smaller batch, and as `drop_last` and `uneven` say.
    """

    def __init__(self, sizes: Iterable[Sequence[int]], buckets: Iterable[Sequence[int]]) -> None:
        self._arguments = size_list("sizes", sizes), size_list("buckets", buckets)
        super().__init__(_core.aspect_bucket_sampler(*self._arguments))

    def __reduce__(self) -> Any:
        return AspectBucketSampler, self._arguments

    def batches(
        self,
        batch_size: int,
        drop_last: bool = False,
        *,
        rank: int = 0,
        num_replicas: int = 1,
        generator: Any = None,
    ) -> Iterable[list[int]]:
        """This order as the `batch_sampler` of a DataLoader.

        On several ranks, call its `set_epoch` before each epoch, as for a DistributedSampler.
        """
        # Only now, since it needs PyTorch.
        from pinfeed.loader.samplers import NativeBatches

        if operator.index(batch_size) < 1 or not 0 <= rank < num_replicas:
            raise ValueError(
                f"batch_size is {batch_size}, and rank is {rank} of {num_replicas}. Give at least "
                "one sample a batch, and a rank from 0 to num_replicas - 1."
            )
        settings = {
            "batch_size": batch_size,
            "drop_last": bool(drop_last),
            "rank": rank,
            "world_size": num_replicas,
        }
        return NativeBatches(self, len(self._arguments[0]), settings, generator)
