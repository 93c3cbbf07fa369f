"""Pillow's calls under offload, against the installed Pillow without it."""

import copy
import os
import pickle
import random
import struct
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import PIL
import pytest
import torch
from offloading import assert_as_without_offload, assert_calls_agree, encoded, load, opened, photo
from PIL import (
    Image,
    ImageChops,
    ImageDraw,
    ImageEnhance,
    ImageFile,
    ImageFilter,
    ImageOps,
    ImageStat,
    PngImagePlugin,
)
from support import ROOT, Made, run
from torchvision.transforms import functional

JPEG, PNG = encoded(photo(0)), encoded(photo(1), "PNG")
FILES = [
    JPEG,
    PNG,
    encoded(photo(2, (33, 91)), subsampling=0),
    encoded(photo(3, mode="L")),
    encoded(photo(4, mode="L"), "PNG"),
    encoded(photo(5), progressive=True),
    encoded(photo(6), "WEBP"),
]


def rgb(file=JPEG):
    return opened(file).convert("RGB")


def described(image):
    return type(image).__name__, image.mode, image.size, image.info, image.tobytes()


def as_tensor(image):
    return torch.from_numpy(np.array(image))


def colour(draw, image):
    levels = [draw.randrange(256) for _ in image.getbands()]
    return tuple(levels) if len(levels) > 1 else levels[0]


def size(draw):
    return draw.randint(1, 90), draw.randint(1, 90)


def box(draw, image):
    left, top = (draw.randint(-9, side) for side in image.size)
    return left, top, left + draw.randint(1, 70), top + draw.randint(1, 70)


def pasted(draw, image):
    """In place, so what was made of the image before must stay as it was."""
    piece = chain(draw, 2).convert(image.mode)
    before, place = image.copy(), box(draw, image)
    image.paste(*draw.choice([(piece, place[:2]), (colour(draw, image), place)]))
    return draw.choice([image, image, before])


def cut_out(draw, image):
    corners = [edge + draw.choice([0, 0.7]) for edge in box(draw, image)]
    ImageDraw.Draw(image).rectangle(corners, colour(draw, image))
    return image


def merged(draw, image):
    bands = [*image.convert("RGB").split(), ImageOps.mirror(image).convert("L")]
    bands[0] = bands[0].point(lambda level: level // 2)
    return Image.merge("RGB", draw.choices(bands, k=3))


def in_perspective(draw, image):
    numbers = [draw.uniform(*each) for each in [(0.7, 1.3), (-0.3, 0.3), (-9, 9)] * 2]
    numbers[3:5] = numbers[4:2:-1]
    tilt = [*numbers, draw.uniform(-0.003, 0.003), draw.uniform(-0.003, 0.003)]
    fill = draw.choice([None, colour(draw, image)])
    return image.transform(size(draw), Image.PERSPECTIVE, tilt, draw.choice([0, 2, 3]), 1, fill)


ENHANCERS = (
    ImageEnhance.Color,
    ImageEnhance.Contrast,
    ImageEnhance.Brightness,
    ImageEnhance.Sharpness,
)
STEPS = [
    lambda d, i: i.crop(box(d, i)),
    lambda d, i: i.resize(size(d), d.randrange(6)),
    lambda d, i: i.transpose(d.randrange(7)),
    lambda d, i: i.convert(d.choice(["L", "RGB"])),
    lambda d, i: i.rotate(
        d.uniform(0, 360), d.choice([0, 2, 3]), d.random() < 0.5, fillcolor=colour(d, i)
    ),
    lambda d, i: i.transform(size(d), Image.EXTENT, box(d, i), d.choice([0, 2])),
    lambda d, i: d.choice(ENHANCERS)(i).enhance(d.choice([0, 1, d.uniform(-0.5, 2.5)])),
    lambda d, i: d.choice([ImageOps.autocontrast, ImageOps.equalize, ImageOps.invert])(i),
    lambda d, i: i.point([d.randint(-9, 270) for _ in range(256 * len(i.getbands()))]),
    lambda d, i: ImageOps.expand(i, d.randrange(9), colour(d, i)),
    lambda d, i: i.filter(
        d.choice([ImageFilter.GaussianBlur, ImageFilter.BoxBlur])(
            (d.uniform(0, 4), d.choice([0, 1.5]))
        )
    ),
    lambda d, i: i.filter(d.choice([ImageFilter.SMOOTH, ImageFilter.EMBOSS, ImageFilter.BLUR])),
    lambda d, i: i.filter(ImageFilter.Kernel((3, 3), [d.uniform(-1, 2) for _ in range(9)], 4.5, 3)),
    lambda d, i: i.filter(ImageFilter.UnsharpMask(d.uniform(0, 3), d.randrange(200), 3)),
    lambda d, i: ImageOps.fit(i, size(d), d.randrange(6), d.choice([0, 0.1]), (d.random(), 0.5)),
    lambda d, i: i.resize(
        i.size, d.randrange(6), (0.25, 0, i.width - d.choice([0, 0.5]), i.height)
    ),
    lambda d, i: i.resize((d.randint(3, 20), d.randint(3, 20)), reducing_gap=d.uniform(1, 3)),
    lambda d, i: i.reduce((d.randint(1, 7), d.randint(1, 7))),
    lambda d, i: i.getchannel(d.randrange(len(i.getbands()))),
    lambda d, i: Image.blend(i, chain(d, 1).convert(i.mode).resize(i.size), d.uniform(-0.5, 1.5)),
    lambda d, i: functional.adjust_hue(i, d.uniform(-0.5, 0.5)),
    lambda d, i: ImageOps.flip(i.convert("RGB").convert("HSV")).convert("RGB"),
    pasted,
    cut_out,
    merged,
    in_perspective,
]


def chain(draw, length):
    image = opened(draw.choice(FILES))
    for _ in range(length):
        image = draw.choice(STEPS)(draw, image)
    return image


def test_random_chains_of_known_calls_give_pillows_bytes_without_a_break(any_device):
    def make(index):
        draw = random.Random(index)
        return as_tensor(chain(draw, draw.randint(1, 6)))

    count = int(os.environ.get("PINFEED_TEST_CHAINS", 400))
    stats = assert_as_without_offload(Made(count, make), 20, any_device, collate_fn=list)
    assert stats["offload_breaks"] == {}
    assert stats["recorded_images"] >= count


def test_a_chain_may_be_of_any_length_and_share_its_steps():
    def long():
        image = rgb()
        for step in range(700):
            image = Image.blend(image, ImageOps.mirror(image), 0.01).rotate(
                90 * (step % 2), expand=True
            )
        return described(image)

    assert_calls_agree([long])


def test_photos_that_others_have_decoded_are_recorded_and_not_kept_at_their_size(any_device):
    large = photo(0, (1000, 1000))
    webp, pixels = encoded(large, "WEBP"), np.asarray(large)[::-1, :, ::-1]

    def make(index):
        image = Image.fromarray(pixels) if index % 2 else opened(webp)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return as_tensor(image.resize((64, 64)).rotate(index)), pages * os.sysconf("SC_PAGE_SIZE")

    ((ours, sizes),), stats = load(Made(40, make), 40, device=any_device, offload=True)
    assert torch.equal(ours, torch.stack([make(index)[0] for index in range(40)]))
    assert (stats["recorded_images"], stats["offload_breaks"]) == (40, {})
    # Each has 4 MB.
    assert sizes[-1] - sizes[9] < 40 << 20


def drawn_on():
    image = rgb()
    pen, before = ImageDraw.Draw(image), image.crop((0, 0, 50, 50))
    pen.line((0, 0, 40, 40))
    return described(image), described(before)


def through_access():
    image = rgb()
    pixels, before = image.load(), image.copy()
    image.paste(9, (0, 0, 9, 9))
    pixels[1, 1] = (1, 2, 3)
    return described(image), described(before), pixels[2, 2], pixels[30, 30]


def changed(image, change):
    change(image)
    return described(image)


def sharing_an_array():
    levels = np.array(opened(FILES[3]))
    image = Image.fromarray(levels)
    before = image.copy()
    levels[:9] = 0
    after = image.copy()
    image.paste(7, (0, 0, 20, 20))
    return described(before), described(after), described(image), levels.tobytes()


class OwnFilter(ImageFilter.MultibandFilter):
    def filter(self, core):
        return core.chop_add(core, 2.0, 0)


def test_calls_that_are_not_recorded_give_pillows_results_and_errors():
    real, canvas = photo(9), partial(Image.new, "RGB", (80, 64), "teal")
    images = [
        lambda: ImageChops.add(rgb(), rgb(PNG)),
        lambda: rgb().filter(ImageFilter.MedianFilter(3)),
        lambda: rgb().filter(ImageFilter.Kernel((1, 9), range(9))),
        lambda: rgb().filter(ImageFilter.Kernel((3, 3), [0] * 9)),
        lambda: rgb().filter(OwnFilter()),
        lambda: rgb().filter(ImageFilter.GaussianBlur(300)),
        lambda: rgb().convert("RGBA"),
        lambda: rgb().convert("P"),
        lambda: rgb().convert("nothing"),
        lambda: rgb().convert("L", (0.2, 0.3, 0.4, 0)),
        lambda: rgb().convert("L").point(lambda level: level > 99, "1"),
        lambda: rgb().point(range(256)),
        lambda: rgb().crop((5, 5, 5, 9)),
        lambda: rgb().resize((0, 5)),
        lambda: rgb().resize((5.5, 5)),
        lambda: rgb().resize((9, 9), box=(0.5, 1, 30, 99)),
        lambda: rgb().resize((9, 9), box=(5, 5, 5, 9)),
        lambda: rgb().reduce(0),
        lambda: rgb().reduce(2, (0, 0, 99, 9)),
        lambda: rgb().resize((3, 900)).resize((5, 20)),
        lambda: rgb().transpose(9),
        lambda: rgb().getchannel(3),
        lambda: rgb().transform((9, 9), Image.QUAD, (0, 0, 5, 50, 60, 60, 70, 3)),
        lambda: rgb().transform((9, 9), Image.AFFINE, (1, 0.5, 1e5, 0, 1, 0)),
        lambda: real.rotate(30),
        lambda: Image.blend(real, rgb(), 0.3),
        lambda: Image.blend(canvas(), real, 0.3),
        lambda: Image.blend(rgb(), rgb(FILES[2]), 0.3),
        lambda: Image.composite(rgb(), real, opened(FILES[3])),
        lambda: Image.merge("RGBA", [*rgb().split(), opened(FILES[3])]),
        lambda: Image.new("RGB", (-1, 4)),
        lambda: Image.new("L", (4, 4), (1, 2, 3)),
        lambda: Image.new("RGB", (4, 4), 0x030201),
        lambda: ImageOps.autocontrast(rgb(), 5),
        lambda: ImageOps.equalize(rgb(), opened(FILES[3])),
        lambda: opened(encoded(rgb())),
        lambda: pickle.loads(pickle.dumps(rgb())),
        lambda: copy.deepcopy(rgb()),
    ]
    changes = [
        (rgb, lambda image: image.paste(real.crop((0, 0, 9, 9)), (75, -3))),
        (rgb, lambda image: image.paste(image, (3, 3))),
        (rgb, lambda image: image.paste(real, (0, 0, 9, 9))),
        (rgb, lambda image: image.paste(real, None, opened(FILES[3]))),
        (rgb, lambda image: image.putalpha(opened(FILES[3]))),
        (rgb, lambda image: image.thumbnail((30, 30))),
        (rgb, lambda image: image.close()),
        (rgb, lambda image: ImageDraw.Draw(image).rectangle([(3, 3), (30, 20)], "red", "blue", 2)),
        (rgb, lambda image: ImageDraw.Draw(image).rectangle((9, 9, 3, 20), "red")),
        (rgb, lambda image: ImageDraw.Draw(image).rectangle((1, 1, 3, 3, 9, 9), "red")),
        (rgb, lambda image: ImageDraw.Draw(image, "RGBA").rectangle((3, 3, 30, 20), (9, 9, 9, 99))),
        (rgb, lambda image: ImageDraw.Draw(image).polygon((3, 3, 30, 9, 9, 40), "red", "blue", 3)),
        (rgb, lambda image: ImageDraw.Draw(image).text((3, 3), "text")),
        (real.copy, lambda image: image.paste(rgb(), (9, 9))),
        (canvas, lambda image: image.paste(real, (9, 9))),
        (partial(opened, JPEG), lambda image: image.draft("L", (20, 20))),
        (partial(opened, JPEG), lambda image: image.thumbnail((20, 20))),
    ]
    calls = [lambda make=make: described(make()) for make in images]
    calls += [lambda make=make, change=change: changed(make(), change) for make, change in changes]
    calls += [drawn_on, through_access, sharing_an_array]
    calls += [lambda: ImageStat.Stat(rgb()).mean, lambda: rgb() == rgb(), lambda: rgb().getbbox()]
    assert assert_calls_agree(calls)["offload_breaks"]


def test_drawing_on_a_new_image_is_no_break():
    def make():
        image = Image.new("RGB", (30, 20), (1, 2, 3))
        ImageDraw.Draw(image).ellipse((2, 2, 18, 18), "red")
        return described(image)

    assert assert_calls_agree([make])["offload_breaks"] == {}


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def test_files_of_every_kind_open_as_in_pillow():
    text = PngImagePlugin.PngInfo()
    text.add_text("before", "the pixels")
    late = chunk(b"eXIf", exif(6).tobytes()[6:]) + chunk(b"tEXt", b"after\0them")
    moving = ("PNG", "MPO", "GIF", "TIFF", "WEBP")
    files = [
        *FILES,
        *(encoded(photo(7), exif=exif(turn)) for turn in range(1, 9)),
        *(encoded(photo(7, mode=mode), "PNG") for mode in ("P", "RGBA", "LA", "1", "I;16")),
        *(encoded(photo(7), kind, save_all=True, append_images=[photo(8)]) for kind in moving),
        *(encoded(photo(7), kind) for kind in ("BMP", "PPM", "TIFF")),
        encoded(photo(7, mode="CMYK")),
        encoded(photo(7), keep_rgb=True),
        encoded(photo(7, (400, 300)), "PNG", pnginfo=text, transparency=(1, 2, 3)),
        PNG[:-12] + late + PNG[-12:],
        JPEG + b"\xff\xd8 more",
    ]

    def read(file):
        with opened(file) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
            facts = image.fp is None, image.tile, dict(image.getexif()), getattr(image, "text", 0)
            first = described(image)
            image.seek(getattr(image, "n_frames", 1) - 1)
            return described(upright), facts, first, described(image)

    stats = assert_calls_agree([partial(read, file) for file in files])
    assert stats["recorded_images"] >= len(files) - 5


@pytest.mark.parametrize("is_lenient", [False, True])
def test_damage_is_raised_or_passed_over_where_pillow_does_that(
    any_device, is_lenient, monkeypatch
):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", is_lenient)
    draw, files = random.Random(0), []
    for file in (JPEG, PNG):
        for _ in range(40):
            at = draw.randrange(len(file) // 2, len(file))
            spoiled = draw.choice([b"\xff\xc4\x00\x01", b"\xff\xd9", b"\xff\xd3", bytes(9)])
            files += [file[:at], file[:at] + spoiled + file[at + len(spoiled) :]]

    def read(file, through):
        try:
            image = through(opened(file))
        except (OSError, SyntaxError) as error:
            return repr(error)
        return as_tensor(image)

    ways = [ImageOps.equalize, np.asarray, lambda image: image.convert("RGB")]
    assert_calls_agree([partial(read, file, draw.choice(ways)) for file in files], any_device)


def test_a_file_is_read_when_pillow_would_decode_it(tmp_path):
    def make():
        (path := tmp_path / "gone.jpg").write_bytes(JPEG)
        image = Image.open(path)
        file = image.fp
        image.load()
        path.write_bytes(b"")
        return file.closed, described(image)

    assert assert_calls_agree([make])["recorded_images"] == 1


def test_all_of_that_holds_with_pillow_12_too():
    folder = Path(sys.prefix, "pillow-12")
    if PIL.__version__.startswith("12.") or not folder.is_dir():
        pytest.skip(f"needs {folder} and another Pillow, but has Pillow {PIL.__version__}")
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    flags = ["-q", "-rs", "-p", "no:cacheprovider", "-k", "not simulated"]
    output = run(
        sys.executable,
        "-m",
        "pytest",
        *flags,
        __file__,
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": path},
    )
    assert "has Pillow 12." in output
