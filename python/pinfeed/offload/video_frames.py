"""Makes the frames that a video library has decoded lazy, so that their steps are recorded."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pinfeed import _core
from pinfeed.offload import hooks, lazy_arrays, numpy_face, recorder
from pinfeed.offload.layouts import View
from pinfeed.offload.lazy_arrays import LazyArrays, require


def _frames_in(view: View, channel_axis: int) -> list[View]:
    """Each of the shape (channels, height, width)."""
    address, itemsize, shape, strides = view
    axes = (-3, -2, -1) if channel_axis == -3 else (-1, -3, -2)
    layout = tuple(shape[axis] for axis in axes), tuple(strides[axis] for axis in axes)
    count, step = (shape[0], strides[0]) if len(shape) == 4 else (1, 0)
    return [View(address + number * step, itemsize, *layout) for number in range(count)]


def _lazy_copy(library: LazyArrays, frames: Any) -> Any:
    """Of one uint8 RGB frame or a row of them, with the same strides."""
    view = library.view(frames)
    require(len(view.shape) in (3, 4) and str(frames.dtype).endswith("uint8"))
    # Both libraries keep a pixel's channels together, whichever axis they give them.
    channel_axis = -3 if view.strides[-3] == 1 else -1
    require(view.shape[channel_axis] == 3)
    count = 1 + sum((n - 1) * step for n, step in zip(view.shape, view.strides, strict=True))
    # The rows of torchcodec's single frames are padded.
    storage = _core.LazyStorage(count, 1)
    made = library.over(storage, frames.dtype, view.shape, view.strides)
    to = View(storage.address, 1, view.shape, view.strides)
    pairs = zip(_frames_in(view, channel_axis), _frames_in(to, channel_axis), strict=True)
    for (address, _, (_, height, width), (channel, row, column)), frame in pairs:
        picture = _core.LazyPicture.from_pixels(address, width, height, 3, (row, column, channel))
        lazy_arrays.write_levels(frame, (picture, None))
        recorder.note_image()
    return made


def lifted(frames: Any) -> Any:
    """An array or tensor of frames as a lazy one. Anything else comes back as it is."""
    if not recorder.opens_files:
        return frames
    if type(frames) is np.ndarray:
        recorder.note_content(frames.tobytes)
        made = recorder.is_on and recorder.attempt(_lazy_copy, numpy_face.arrays, frames)
    elif type(frames).__module__ == "torch" and frames.is_cpu:
        from pinfeed.offload import torch_face

        # One of the decoder's methods may have called another.
        if torch_face.was_lazy(frames):
            return frames
        recorder.note_content(lambda: frames.numpy().tobytes())
        with torch_face.without_hooks():
            made = recorder.is_on and recorder.attempt(_lazy_copy, torch_face.tensors, frames)
    else:
        return frames
    return frames if made is False or made is NotImplemented else made


def lift_results(owner: object, name: str, lift: Callable[[Any], Any] = lifted) -> None:
    """The library still decodes, so its pixels and its errors are what they were."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def hook(*args: Any, **kwargs: Any) -> Any:
        return lift(original(*args, **kwargs))

    hooks.replace(owner, name, hook)
