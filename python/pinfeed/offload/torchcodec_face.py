"""torchcodec's face: the frames of its VideoDecoder, and so of its samplers."""

from __future__ import annotations

from typing import Any

from torchcodec.decoders import VideoDecoder

from pinfeed.offload.video_frames import lift_results, lifted

# Each returns a Frame or a FrameBatch. The decoder's other methods call these.
_METHODS = (
    "get_frame_at",
    "get_frame_played_at",
    "get_frames_at",
    "get_frames_in_range",
    "get_frames_played_at",
    "get_frames_played_in_range",
)


def _with_lazy_data(frames: Any) -> Any:
    frames.data = lifted(frames.data)
    return frames


def install() -> None:
    lift_results(VideoDecoder, "__getitem__")
    for name in _METHODS:
        lift_results(VideoDecoder, name, _with_lazy_data)
