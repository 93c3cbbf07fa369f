"""A small data set, as class folders and as tar shards with the same samples in the same order."""

import io
import itertools
import random
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 3
PER_CLASS = 16


@dataclass(frozen=True)
class Photos:
    root: Path
    # Below the root.
    names: list[str]
    labels: list[int]
    size_bytes: int
    are_videos: bool


def write_photos(root: Path, given: Path | None, as_videos: bool = False) -> Photos:
    """Writes LABEL/NUMBER.ENDING and LABEL.tar, from the first images below `given`, if any."""
    files = _made_up() if given is None else _found_in(given)
    if as_videos:
        files = ((".mp4", _panning_over(content)) for _, content in files)
    names, labels, size_bytes = [], [], 0
    for label in range(CLASSES):
        (root / str(label)).mkdir(parents=True)
        with tarfile.open(root / f"{label}.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
            for number, (ending, content) in enumerate(itertools.islice(files, PER_CLASS)):
                key = f"{label}/{number:02}"
                (root / f"{key}{ending}").write_bytes(content)
                for name, data in (key + ending, content), (f"{key}.cls", b"%d" % label):
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    shard.addfile(member, io.BytesIO(data))
                names.append(key + ending)
                labels.append(label)
                size_bytes += len(content)
    return Photos(root, names, labels, size_bytes, as_videos)


def _made_up() -> Iterator[tuple[str, bytes]]:
    """Baseline JPEGs and PNGs, which a GPU decodes, and some that it leaves to the workers."""
    draw = random.Random(0)
    for number in itertools.count():
        image = Image.frombytes("RGB", (12, 12), draw.randbytes(12 * 12 * 3))
        image = image.resize((draw.randint(48, 112), draw.randint(48, 112)))
        file, kind = io.BytesIO(), number % 12
        if mode := {1: "P", 3: "RGBA", 5: "RGB", 9: "RGB"}.get(kind):
            image.convert(mode).save(file, "PNG")
        else:
            image = image.convert("L") if kind == 7 else image
            image.save(file, "JPEG", quality=90, subsampling=kind % 3, progressive=kind == 10)
        yield ".png" if mode else ".jpg", file.getvalue()


def _panning_over(photo: bytes) -> bytes:
    import av

    image, file = Image.open(io.BytesIO(photo)).convert("RGB").resize((112, 64)), io.BytesIO()
    with av.open(file, "w", "mp4") as video:
        stream = video.add_stream("libx264", 30, {"g": "8"})
        stream.codec_context.width, stream.codec_context.height = 80, 64
        for left in range(24):
            pixels = np.asarray(image.crop((left, 0, left + 80, 64)))
            video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        video.mux(stream.encode())
    return file.getvalue()


def _found_in(folder: Path) -> Iterator[tuple[str, bytes]]:
    endings = (".jpg", ".jpeg", ".png")
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in endings)
    if not paths:
        raise SystemExit(f"{folder} holds no JPEG or PNG file.")
    return ((path.suffix.lower(), path.read_bytes()) for path in itertools.cycle(paths))
