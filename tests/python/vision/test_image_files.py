"""What a file's metadata and layout do to its pixels, against a newer Pillow than ctest has."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from step_table import IS_PILLOW_13
from support import DATA
from torchvision import transforms

from pinfeed.vision import defer

pytestmark = [
    pytest.mark.skipif(not IS_PILLOW_13, reason="needs Pillow 13"),
    pytest.mark.filterwarnings("ignore::UserWarning:PIL"),
]

NOISE = np.random.default_rng(0).integers(0, 256, (14, 22, 6), np.uint8)
# Larger than each picture, so that it shows every pixel and the size.
FRAMED = transforms.Compose([transforms.CenterCrop(24), transforms.PILToTensor()])


def assert_as_pillow(file, is_turned=None):
    """With and without exif_transpose. `is_turned` says whether that should change anything."""
    plain = FRAMED(Image.open(io.BytesIO(file)).convert("RGB"))
    upright = FRAMED(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB"))
    assert is_turned in (None, not torch.equal(plain, upright))
    torch.testing.assert_close(defer(FRAMED)(file), plain)
    torch.testing.assert_close(defer(FRAMED, exif_orientation=True)(file), upright)


def saved(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(NOISE[..., :3]).convert(mode).save(file, kind, **options)
    return file.getvalue()


def exif(value, kind=3, count=1, tag=0x112):
    """`value` is a short, or the bytes of another type."""
    value = struct.pack(">H", value) if isinstance(value, int) else value
    field, rest = (value, b"") if len(value) <= 4 else (struct.pack(">I", 26), value)
    return b"MM\0*" + struct.pack(">IHHHI4sI", 8, 1, tag, kind, count, field, 0) + rest


def xmp(value):
    return b'<rdf:Description tiff:Orientation="%d"/>' % value


def jpeg_with(*segments, marker=0xE1, file=None):
    file = file or saved("JPEG")
    framed = [struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for body in segments]
    return file[:2] + b"".join(framed) + file[2:]


def png_with(*chunks, before=b"IDAT", file=None):
    file = file or saved("PNG")
    at = file.rindex(before) - 4
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return file[:at] + b"".join(framed) + file[at:]


def webp_with(*chunks, flags=0x0C):
    head = b"VP8X" + struct.pack("<IIHxHx", 10, flags, 21, 13)
    framed = [c[:4] + struct.pack("<I", len(c) - 4) + c[4:] + bytes(len(c) % 2) for c in chunks]
    body = b"WEBP" + head + saved("WEBP", lossless=True)[12:] + b"".join(framed)
    return b"RIFF" + struct.pack("<I", len(body)) + body


def tiff_of(samples, tags, is_planar=False, is_packed=False):
    height, width, count = samples.shape
    strips = [samples[..., i] for i in range(count)] if is_planar else [samples]
    strips = [zlib.compress(s.tobytes()) if is_packed else s.tobytes() for s in strips]
    sizes = [len(strip) for strip in strips]
    usual = {256: [width], 257: [height], 258: [8] * count, 259: [8 if is_packed else 1]}
    usual |= {273: list(itertools.accumulate([8, *sizes[:-1]])), 277: [count], 278: [height]}
    usual |= {279: sizes, 284: [1 + is_planar]}
    body, entries = b"".join(strips), []
    for tag, values in sorted((usual | tags).items()):
        kind, letter = (1, "B") if isinstance(values, bytes) else (3, "H")
        field = struct.pack(f"<{len(values)}{letter}", *values)
        if len(field) > 4:
            body, field = body + field, struct.pack("<I", 8 + len(body))
        entries.append(struct.pack("<HHI4s", tag, kind, len(values), field))
    directory = struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory


EXIF, XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
PNG_XMP, PROFILE_KEY = b"XML:com.adobe.xmp\0", b"Raw profile type exif\0"
PROFILE = b"\nexif\n      32\n" + (EXIF + exif(6)).hex("\n", -12).encode() + b"\n"
ANIMATION = saved("PNG", save_all=True, append_images=[Image.new("RGB", (22, 14))])

TURNED = {
    "XMP element": jpeg_with(XMP + b"tiff:Orientation <tiff:Orientation>8</tiff:Orientation>"),
    "XMP beside EXIF without the tag": jpeg_with(EXIF + exif(2, tag=0x128), XMP + xmp(6)),
    "EXIF before XMP": jpeg_with(XMP + xmp(3), EXIF + exif(6)),
    "two XMP segments": jpeg_with(XMP + xmp(3), XMP + xmp(6)),
    "EXIF in two segments": jpeg_with(EXIF + exif(6)[:9], EXIF + exif(6)[9:]),
    "two whole EXIF segments": jpeg_with(EXIF + exif(6), EXIF + exif(3)),
    "a long": jpeg_with(EXIF + exif(struct.pack(">I", 6), 4)),
    "a signed short": jpeg_with(EXIF + exif(6, 8)),
    "a signed long": jpeg_with(EXIF + exif(struct.pack(">i", 6), 9)),
    "a fraction": jpeg_with(EXIF + exif(struct.pack(">II", 12, 2), 5)),
    "three shorts": jpeg_with(EXIF + exif(struct.pack(">3H", 6, 1, 1), count=3)),
    "PNG eXIf after the pixels": png_with(b"eXIf" + exif(6), before=b"IEND"),
    "PNG eXIf twice": png_with(b"eXIf" + exif(3), b"eXIf" + exif(6)),
    "PNG exif as text": png_with(b"tEXtexif\0" + exif(6)),
    "PNG profile": png_with(b"tEXt" + PROFILE_KEY + PROFILE, before=b"IEND"),
    "PNG packed profile": png_with(b"zTXt" + PROFILE_KEY + b"\0" + zlib.compress(PROFILE)),
    "PNG eXIf before profile": png_with(b"eXIf" + exif(3), b"tEXt" + PROFILE_KEY + PROFILE),
    "PNG XMP": png_with(b"iTXt" + PNG_XMP + b"\0\0en\0key\0" + xmp(6)),
    "PNG packed XMP": png_with(b"iTXt" + PNG_XMP + b"\1\0\0\0" + zlib.compress(xmp(6))),
    "PNG XMP as text": png_with(b"tEXt" + PNG_XMP + xmp(6)),
    "WebP XMP": webp_with(b"XMP " + xmp(6)),
    "WebP EXIF twice": webp_with(b"EXIF" + EXIF + exif(6), b"EXIF" + exif(3)),
}
NOT_TURNED = {
    "upright EXIF beside XMP": jpeg_with(EXIF + exif(1), XMP + xmp(6)),
    "EXIF of 0 beside XMP": jpeg_with(EXIF + exif(0), XMP + xmp(6)),
    "XMP of 9": jpeg_with(XMP + xmp(9)),
    "XMP in a comment": jpeg_with(XMP + xmp(6), marker=0xFE),
    "a byte": jpeg_with(EXIF + exif(b"\6", 1)),
    "no value": jpeg_with(EXIF + exif(6, count=0)),
    "PNG eXIf in a later frame": png_with(b"eXIf" + exif(6), before=b"IEND", file=ANIMATION),
    "PNG damaged XMP": png_with(b"zTXt" + PNG_XMP + b"\0" + xmp(6)),
    "WebP chunks that are not announced": webp_with(b"EXIF" + exif(6), b"XMP " + xmp(6), flags=0),
}


@pytest.mark.parametrize("name", TURNED | NOT_TURNED)
def test_the_orientation_is_found_where_pillow_finds_it(name):
    assert_as_pillow((TURNED | NOT_TURNED)[name], is_turned=name in TURNED)


@pytest.mark.parametrize("value", range(1, 9))
def test_xmp_gives_each_orientation(value):
    assert_as_pillow(jpeg_with(XMP + xmp(value)), is_turned=value > 1)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "tags",
    [
        *({274: [value]} for value in range(10)),
        {700: xmp(3)},
        {700: xmp(6)},
        {274: [1], 700: xmp(6)},
        {274: [0], 700: xmp(6)},
    ],
    ids=str,
)
def test_a_tiff_is_turned_unasked_by_its_tag_or_its_xmp(tags, is_packed):
    file = tiff_of(NOISE[..., :3], {262: [2]} | tags, is_packed=is_packed)
    assert_as_pillow(file, is_turned=False)


COLOUR_MAP = np.random.default_rng(1).integers(0, 65536, 768).tolist()
TIFF_LAYOUTS = {
    "grey and a spare channel": (2, {262: [1], 338: [0]}),
    "grey and alpha": (2, {262: [1], 338: [2]}),
    "no word on black and white": (1, {}),
    "palette": (1, {262: [3], 320: COLOUR_MAP}),
    "palette and alpha": (2, {262: [3], 320: COLOUR_MAP, 338: [2]}),
    "RGB and an unnamed channel": (4, {262: [2]}),
    "RGB and spare channels": (6, {262: [2], 338: [0, 0, 0]}),
    "RGB times alpha": (4, {262: [2], 338: [1]}),
    "RGB, alpha and a spare channel": (5, {262: [2], 338: [2, 0]}),
    "CMYK and a spare channel": (5, {262: [5], 338: [0]}),
    "YCbCr": (3, {262: [6], 530: [1, 1]}),
}
# Those that Pillow reads from compressed planes, and libtiff too.
PLANAR_LAYOUTS = ["grey and a spare channel", "grey and alpha", "RGB times alpha", "YCbCr"]


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("name", TIFF_LAYOUTS)
def test_the_channels_of_a_tiff_mean_what_they_do_to_pillow(name, is_packed):
    count, tags = TIFF_LAYOUTS[name]
    assert_as_pillow(tiff_of(NOISE[..., :count], tags, is_packed=is_packed))


@pytest.mark.parametrize("name", PLANAR_LAYOUTS)
def test_the_planes_of_a_tiff_mean_what_they_do_to_pillow(name):
    count, tags = TIFF_LAYOUTS[name]
    assert_as_pillow(tiff_of(NOISE[..., :count], tags, is_planar=True, is_packed=True))


def test_every_chroma_of_an_uncompressed_tiff_is_converted_as_by_pillow():
    whole = transforms.Compose([transforms.CenterCrop(256), transforms.PILToTensor()])
    samples = np.dstack([np.full((256, 256), 128), *np.mgrid[:256, :256]]).astype(np.uint8)
    file = io.BytesIO()
    Image.frombytes("YCbCr", (256, 256), samples.tobytes()).save(file, "TIFF")
    torch.testing.assert_close(defer(whole)(file), whole(Image.open(file).convert("RGB")))


def without_segment(file, marker):
    at = file.index(bytes([0xFF, marker]))
    return file[:at] + file[at + 2 + int.from_bytes(file[at + 2 : at + 4], "big") :]


@pytest.mark.parametrize("transform", [None, 0, 1, 2])
@pytest.mark.parametrize("kind", ["JFIF", "no JFIF", "CMYK"])
def test_an_adobe_segment_chooses_the_colours_as_for_pillow(kind, transform):
    file = without_segment(saved("JPEG", "CMYK"), 0xEE) if kind == "CMYK" else saved("JPEG")
    file = without_segment(file, 0xE0) if kind == "no JFIF" else file
    segments = [] if transform is None else [b"Adobe\0d\0\0\0\0" + bytes([transform])]
    assert_as_pillow(jpeg_with(*segments, marker=0xEE, file=file))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("PNG", "1", {"transparency": 1}),
        ("PNG", "L", {"transparency": 120}),
        ("PNG", "P", {"transparency": bytes(range(200))}),
        ("PNG", "RGB", {"transparency": tuple(NOISE[0, 0, :3].tolist())}),
        (
            "PNG",
            "RGB",
            {
                "save_all": True,
                "default_image": True,
                "append_images": [Image.new("RGB", (22, 14))],
            },
        ),
        ("PNG", "L", {"bits": 2}),
        ("GIF", "L", {"transparency": 120, "background": 3}),
        ("GIF", "P", {"transparency": 120, "background": 3}),
        ("TIFF", "YCbCr", {}),
        ("TIFF", "YCbCr", {"compression": "tiff_lzw"}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "CMYK", {"compression": "jpeg"}),
        ("JPEG", "RGB", {"keep_rgb": True}),
    ],
)
def test_transparency_and_colour_spaces_are_read_as_by_pillow(kind, mode, options):
    assert_as_pillow(saved(kind, mode, **options))


def test_gamma_background_and_significant_bits_change_no_pixel():
    chunks = b"gAMA" + struct.pack(">I", 20000), b"sBIT\3\3\3", b"bKGD" + bytes(6), b"sRGB\0"
    assert_as_pillow(png_with(*chunks, file=saved("PNG", "RGBA")))


@pytest.mark.parametrize("colours", [[0], [0, 0xFFFFFF], [0xFF, 0xFF00]], ids=str)
@pytest.mark.parametrize("bits", [4, 8])
def test_a_run_length_bmp_of_one_or_two_colours_is_read_as_by_pillow(bits, colours):
    last = len(colours) - 1
    row = bytes([2, last, 0, 3, last, 0]) + (b"" if bits == 4 else bytes([last, 0])) + b"\0\0"
    palette = struct.pack(f"<{len(colours)}I", *colours)
    info = struct.pack("<IiiHHI12xII", 40, 5, 2, 1, bits, 1 + (bits == 4), len(colours), 0)
    assert_as_pillow(b"BM" + struct.pack("<8xI", 54 + len(palette)) + info + palette + row * 2)


def test_a_real_four_bit_run_length_bmp_is_read_as_by_pillow():
    path = DATA / "images/pillow/bmp/g/pal4rle.bmp"
    if not path.exists():
        pytest.skip(f"needs {path}")
    whole = transforms.Compose([transforms.CenterCrop(130), transforms.PILToTensor()])
    with Image.open(path) as image:
        torch.testing.assert_close(defer(whole)(path), whole(image.convert("RGB")))
