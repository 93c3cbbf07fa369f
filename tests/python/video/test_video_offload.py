"""The reference is the same code in a loader without offload."""

import numpy as np
import pytest
import torch
from offloading import assert_as_without_offload, load
from support import Made
from torchvision.transforms import v2

pytest_plugins = ["video_fixtures"]
# torchcodec needs the system's FFmpeg.
decoders = pytest.importorskip("torchcodec.decoders", exc_type=(ImportError, OSError, RuntimeError))
decord = pytest.importorskip("decord")

STEPS = v2.Compose(
    [
        v2.RandomCrop(40),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]),
    ]
)


def with_torch_bridge(path):
    with decord.bridge.use_torch():
        return decord.VideoReader(str(path), num_threads=1).get_batch([9, 2]).permute(0, 3, 1, 2)


READERS = {
    "indices": lambda path: decoders.VideoDecoder(path).get_frames_at([9, 2]).data,
    "times": lambda path: decoders.VideoDecoder(path).get_frames_played_at([0.5, 0.1]).data,
    "slice": lambda path: decoders.VideoDecoder(path)[4:8:2],
    "single": lambda path: torch.stack([decoders.VideoDecoder(path)[i] for i in (9, 2)]),
    "channels_last": lambda path: decoders.VideoDecoder(path, dimension_order="NHWC")[4:6].permute(
        0, 3, 1, 2
    ),
    "decord": lambda path: torch.from_numpy(
        decord.VideoReader(str(path), num_threads=1).get_batch([9, 2]).asnumpy()
    ).permute(0, 3, 1, 2),
    "decord_bridge": with_torch_bridge,
}


@pytest.mark.parametrize("reader", READERS)
def test_the_steps_on_a_readers_frames_are_recorded(trap, any_device, reader):
    path = trap("b_frames.mp4")
    clips = Made(4, lambda _: STEPS(READERS[reader](path)))
    stats = assert_as_without_offload(clips, 2, any_device)
    assert stats["recorded_images"] == 8 and not stats["offload_breaks"]


def test_turned_frames_their_layout_and_the_readers_errors_stay_as_they_were(trap):
    path = trap("turned_left.mp4")

    def sample(index):
        try:
            frames = decoders.VideoDecoder(path).get_frames_at([30 * index])
        except (IndexError, RuntimeError) as error:
            return str(error)
        return frames.data, frames.data.stride(), frames.pts_seconds

    assert_as_without_offload(Made(3, sample))


def test_colour_jitter_on_floats_is_recorded_when_approximate(trap, any_device):
    path, jitter = trap("av1.mp4"), v2.ColorJitter(0.2, 0.2, 0.3, 0.05)

    def sample(index):
        decoder = decoders.VideoDecoder(path, seek_mode="approximate")
        frames = [frame for frame in decoder.get_frames_at([index, index + 9]).data]  # noqa: C416
        return jitter(torch.stack(frames).type(torch.float32) / 255)

    (ours,), stats = load(Made(4, sample), 4, device=any_device, offload="approximate")
    (theirs,), _ = load(Made(4, sample), 4)
    assert stats["recorded_images"] == 8 and not stats["offload_breaks"]
    np.testing.assert_allclose(ours, theirs, atol=8 / 255)


def test_a_float_resize_of_a_clip_with_its_channels_first_is_recorded_when_approximate(
    trap, any_device
):
    path, mean = trap("b_frames.mp4"), torch.tensor([120.0, 110.0, 100.0])

    def sample(index):
        frames = decord.VideoReader(str(path), num_threads=1).get_batch([index, 9]).asnumpy()
        clip = torch.tensor(frames[0:2], dtype=torch.float32).permute(3, 0, 1, 2)
        clip = torch.nn.functional.interpolate(clip[..., 3:50, index:60], (32, 32), mode="bilinear")
        clip = clip.flip(-1).contiguous()
        clip.view(3, -1).permute(1, 0).sub_(mean).div_(mean / 2)
        return [clip], index

    (ours,), stats = load(Made(4, sample), 4, device=any_device, offload="approximate")
    (theirs,), _ = load(Made(4, sample), 4)
    assert stats["recorded_images"] == 8 and not stats["offload_breaks"]
    np.testing.assert_allclose(ours[0][0], theirs[0][0], atol=1 / 50)
