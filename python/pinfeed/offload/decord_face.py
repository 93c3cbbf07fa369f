"""decord's face: the frames of its VideoReader, through asnumpy() or the bridge to torch."""

from __future__ import annotations

from decord import VideoReader
from decord.ndarray import NDArray

from pinfeed.offload.video_frames import lift_results


def install() -> None:
    lift_results(NDArray, "asnumpy")
    # Indexing calls these two.
    lift_results(VideoReader, "get_batch")
    lift_results(VideoReader, "next")
