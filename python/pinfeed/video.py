"""Clips and frames of videos, with the bytes that PyAV decodes, on the CPU and on the GPU."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pinfeed import _core
from pinfeed._arguments import as_list
from pinfeed._datasets import _absolute, _one_or_many
from pinfeed.vision import Step, Transform, _Images

__all__ = ["EXTENSIONS", "VideoFolder", "VideoInfo", "read_frames", "read_info"]

_Path = str | os.PathLike[str]

#: The endings of the files that a scan takes, for FileList.scan_flat().
EXTENSIONS = tuple(_core.video_extensions())
_LISTS = ".csv", ".tsv", ".txt"
_SHARDS = ".tar", ".tar.gz", ".tgz"


def _prefer_pyav() -> None:
    """Its wheel brings FFmpeg. It is not imported, which would take longer."""
    try:
        spec = find_spec("av")
    # A stand-in in sys.modules.
    except ValueError:
        return
    if spec is not None and spec.origin is not None:
        _core.prefer_ffmpeg_in(Path(spec.origin).parents[1] / "av.libs")


_prefer_pyav()


@dataclass(frozen=True)
class VideoInfo:
    """What a video holds. The size is that after its rotation."""

    width: int
    height: int
    #: When each frame is first shown, counted from the first.
    seconds: list[float]

    @property
    def frame_count(self) -> int:
        """The frames that it has, whatever its header claims."""
        return len(self.seconds)


def read_info(path: _Path) -> VideoInfo:
    """Of a file or a URL. Raises SampleError with the path and the cause."""
    return VideoInfo(*_core.read_video_info(path))


def read_frames(path: _Path, indices: Iterable[int]) -> np.ndarray[Any, np.dtype[np.uint8]]:
    """These frames of a file or a URL, as a NumPy array of frames, channels, height and width.

    Frame i is the i-th that a decode from the start gives, with the bytes of PyAV's "rgb24", and
    turned upright as torchcodec does. The indices may repeat and have any order. Negative ones
    count from the end. Raises SampleError with the path and the frame.
    """
    return np.asarray(_core.read_frames(path, [operator.index(each) for each in as_list(indices)]))


class VideoFolder(_Images):
    """Clips of videos, as the fields `video`, `frame_indices` and `label`.

    `source` is a folder of class folders, a FileList, a .csv, .tsv or .txt list, or tar shards as
    ImageShards takes them. `classes` is as for ImageFolder. In shards, `video` and `label` name the
    members by extension, and the usual ones are found.

    A clip has `frames` frames, which are `stride` frames apart, or `rate` to a second. It starts at
    a random frame in each epoch. With `sampling="even"`, a video's `clips_per_video` clips are
    spread from its start to its end, and a single one is in its middle. A video that is too short
    repeats its last frame.

    `transform` is as for ImageFolder, and draws once for the whole clip. A batch's `video` has the
    shape (clips, frames, channels, height, width).
    """

    def __init__(
        self,
        source: _Path | _core.FileList | Iterable[_Path],
        transform: Transform | Sequence[Step] | Sequence[Transform] = (),
        *,
        frames: int = 16,
        stride: int = 1,
        rate: float | None = None,
        sampling: Literal["random", "even"] = "random",
        clips_per_video: int = 1,
        classes: Iterable[str] = (),
        video: str = "",
        label: str = "",
    ) -> None:
        if rate is not None and not rate > 0:
            raise ValueError(f"rate is {rate}. Use a number of frames a second, or None.")
        options: dict[str, Any] = {
            "frames": frames,
            "stride": stride,
            "rate": rate,
            "sampling": sampling,
            "clips_per_video": clips_per_video,
        }
        clips = _core.ClipOptions(frames, stride, rate or 0, sampling, clips_per_video)
        views, names = self._views(transform), list(classes)
        given = source if isinstance(source, _core.FileList) else _one_or_many(source)
        self.files = _files_in(given, names)
        if self.files is not None:
            if video or label:
                raise ValueError("video and label name the members of shards. Leave them out.")
            super().__init__(_core.video_folder(self.files, clips, views))
            self.classes = self.files.classes
            self._made_by = VideoFolder, self.files, options
            return
        if names:
            raise ValueError("shards have their labels as numbers, so leave classes out.")
        patterns = _one_or_many(given)
        super().__init__(_core.video_shards(patterns, clips, views, video, label))
        self.classes = []
        members = {"video": video, "label": label}
        self._made_by = VideoFolder, [_absolute(each) for each in patterns], options | members


def _files_in(source: _core.FileList | list[_Path], classes: list[str]) -> _core.FileList | None:
    """None for shards."""
    if isinstance(source, _core.FileList):
        if classes and classes != source.classes:
            raise ValueError("pass classes to the call that makes the FileList")
        return source
    names = [os.fsdecode(path).lower() for path in source]
    names = [name.partition("?")[0] if "://" in name else name for name in names]
    if names and all(name.endswith(_SHARDS) for name in names):
        return None
    if len(source) == 1 and (os.path.isdir(source[0]) or not names[0].endswith(EXTENSIONS)):
        if _has_shards(source[0]):
            return None
        if names[0].endswith(_LISTS) or os.path.isfile(source[0]):
            return _core.FileList.read_list(source[0], classes=classes)
        return _core.FileList.scan_classes(source[0], list(EXTENSIONS), classes=classes)
    if len(source) == 1 and "://" not in names[0] and not os.path.exists(source[0]):
        raise _core.Error(
            f"there is no file {os.fsdecode(source[0])!r}. Only tar shards are found by a pattern, "
            "so pass sorted(glob.glob(pattern)) for videos."
        )
    return _core.FileList.from_paths(source, classes=classes)


def _has_shards(path: _Path) -> bool:
    if os.path.isdir(path):
        return any(name.lower().endswith(_SHARDS) for name in os.listdir(path))
    return _core.is_saved_shard_index(path)
