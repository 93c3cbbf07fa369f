"""Makes a data set of five frame sizes from a few videos, for compare.py. It needs PyAV."""

import argparse
import itertools
import shutil
from pathlib import Path

import av

SIZES = (340, 256), (454, 256), (320, 240), (256, 340), (426, 240)


def encode(video: Path, width: int, height: int, path: Path) -> None:
    with av.open(str(video)) as source, av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height = width, height
        for number, frame in enumerate(source.decode(video=0)):
            small = frame.reformat(width, height)
            small.pts, small.time_base, small.pict_type = number, 1 / stream.average_rate, 0
            file.mux(stream.encode(small))
        file.mux(stream.encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--files", type=int, default=200)
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    kinds = list(itertools.product(options.videos, SIZES))
    for number in range(options.files):
        path = options.folder / f"{number}.mp4"
        if number < len(kinds):
            video, size = kinds[number]
            encode(video, *size, path)
        else:
            shutil.copyfile(options.folder / f"{number % len(kinds)}.mp4", path)


if __name__ == "__main__":
    main()
