"""Writes small images of many kinds: make_images.py KIND FOLDER. The kinds are at the end."""

import itertools
import struct
import sys
from pathlib import Path

import numpy as np
from odd_jpegs import odd_jpegs
from PIL import Image
from tga_and_psd import tga_and_psd

RANDOM = np.random.default_rng(1)


def picture(mode="RGB", width=61, height=45):
    coarse = RANDOM.integers(0, 256, (height // 6 + 2, width // 6 + 2, 4), np.uint8)
    bands = [Image.fromarray(coarse[..., i]).resize((width, height)) for i in range(4)]
    noisy = np.dstack(bands) + RANDOM.integers(-20, 20, (height, width, 4))
    pixels = noisy.clip(0, 255).astype(np.uint8)
    if mode == "I;16":
        return Image.frombytes(mode, (width, height), pixels[..., :2].tobytes())
    if mode in ("RGBA", "CMYK"):
        return Image.frombytes(mode, (width, height), pixels.tobytes())
    if mode == "LA":
        return picture("RGBA", width, height).convert(mode)
    return Image.fromarray(pixels[..., :3]).convert(mode)


def jpegs(folder):
    for subsampling, name in enumerate(["444", "422", "420"]):
        picture("RGB", 150, 131).save(folder / f"{name}.jpg", subsampling=subsampling, quality=90)
    picture("L", 150, 131).save(folder / "grey.jpg")
    picture("CMYK", 150, 131).save(folder / "cmyk.jpg")
    picture("RGB", 150, 131).save(folder / "progressive.jpg", progressive=True)


def progressive_jpegs(folder):
    kinds = itertools.product((30, 100), (0, 1, 2), (0, 5))
    for number, (quality, subsampling, restarts) in enumerate(kinds):
        options = {
            "quality": quality,
            "subsampling": subsampling,
            "restart_marker_blocks": restarts,
        }
        image = picture(("RGB", "RGB", "L", "RGB", "CMYK")[number % 5], 150 + number, 131)
        image.paste(0, (0, 0, 150, 40))
        image.save(folder / f"{number}.jpg", progressive=True, **options)


def plain_tiff(path, samples, photometric, extra=None, planar=False, tile=None):
    """The layouts that Pillow reads but does not write."""
    height, width, count = samples.shape
    pieces = [samples[..., i] for i in range(count)] if planar else [samples]
    if tile:
        padded = np.pad(samples, ((0, -height % tile), (0, -width % tile), (0, 0)))
        corners = [(y, x) for y in range(0, height, tile) for x in range(0, width, tile)]
        pieces = [padded[y : y + tile, x : x + tile] for y, x in corners]
    body = b"".join(piece.tobytes() for piece in pieces)
    places = list(range(8, 8 + len(body), pieces[0].nbytes)), [pieces[0].nbytes] * len(pieces)
    tags = {256: [width], 257: [height], 258: [8 * samples.itemsize] * count, 259: [1]}
    tags |= {262: [photometric], 277: [count], 284: [1 + planar]}
    tags |= {338: [extra]} if extra else {}
    if tile:
        tags |= {322: [tile], 323: [tile], 324: places[0], 325: places[1]}
    else:
        tags |= {273: places[0], 278: [height], 279: places[1]}
    entries = b""
    for tag, values in sorted(tags.items()):
        value = values[0] if len(values) == 1 else 8 + len(body)
        body += struct.pack(f"<{len(values)}I", *values)
        entries += struct.pack("<HHII", tag, 4, len(values), value)
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    path.write_bytes(b"II*\0" + struct.pack("<I", 8 + len(body)) + body + directory)


def tiffs(folder):
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"]:
        picture(mode).save(folder / f"{mode}.tif")
    for compression in ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]:
        picture().save(folder / f"{compression}.tif", compression=compression)
    picture("1").save(folder / "fax.tif", compression="group4")
    rgba = np.asarray(picture("RGBA"))
    plain_tiff(folder / "premultiplied.tif", rgba, 2, extra=1)
    plain_tiff(folder / "planar.tif", rgba[..., :3], 2, planar=True)
    plain_tiff(folder / "planar_cmyk.tif", rgba, 5, planar=True)
    plain_tiff(folder / "tiled.tif", rgba[..., :3], 2, tile=16)
    plain_tiff(folder / "tiled_grey.tif", rgba[..., :1], 1, tile=16)
    plain_tiff(folder / "white_is_zero.tif", rgba[..., :1], 0)
    wide = RANDOM.integers(0, 65536, (19, 21, 3), np.uint16)
    plain_tiff(folder / "wide.tif", wide, 2)
    plain_tiff(folder / "tiled_wide_grey.tif", wide[..., :1], 1, tile=16)


def bitmaps(folder):
    def write(name, bits, compression, extra, pixels, height=3):
        colours = len(extra) // 4 if bits <= 8 else 0
        info = struct.pack("<IiiHHI12xII", 40, 6, height, 1, bits, compression, colours, 0) + extra
        start = 14 + len(info)
        head = b"BM" + struct.pack("<I4xI", start + len(pixels), start)
        (folder / name).write_bytes(head + info + pixels)

    for mode in ["1", "L", "P", "RGB", "RGBA"]:
        picture(mode).save(folder / f"{mode}.bmp")
    write("555.bmp", 16, 0, b"", RANDOM.bytes(36))
    write("565.bmp", 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), RANDOM.bytes(36), height=-3)
    write("4.bmp", 4, 0, RANDOM.bytes(64), RANDOM.bytes(12))
    write(
        "runs8.bmp", 8, 1, RANDOM.bytes(64), bytes.fromhex("0605 0000 0003 01020300 0000 0609 0001")
    )
    write(
        "runs4.bmp",
        4,
        2,
        RANDOM.bytes(64),
        bytes.fromhex("0657 0000 0004 1234 0245 0000 069a 0001"),
    )


def portable_maps(folder):
    for mode, ending in [("1", "pbm"), ("L", "pgm"), ("RGB", "ppm")]:
        picture(mode).save(folder / f"binary.{ending}")
    (folder / "plain.pbm").write_bytes(b"P1\n# a comment\n3 2\n010\n1 1 0")
    (folder / "plain.pgm").write_bytes(b"P2 3 1 10 1 5 # here too\n10\n")
    (folder / "plain.ppm").write_bytes(b"P3\r\n1 2\r\n255\r\n1 2 3\r\n250 251 252\r\n")
    (folder / "31.ppm").write_bytes(b"P6 4 2 31\n" + bytes(range(24)))
    (folder / "wide.ppm").write_bytes(b"P6 9 7 65535\n" + RANDOM.bytes(9 * 7 * 6))
    (folder / "wide.pgm").write_bytes(b"P5 9 7 65535\n" + RANDOM.bytes(9 * 7 * 2))


def formats(folder):
    for write in jpegs, tiffs, bitmaps, portable_maps:
        write(folder)
    for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"]:
        picture(mode).save(folder / f"{mode}.png")
    picture("P").save(folder / "transparent.png", transparency=17)
    picture().save(folder / "png_named.JPEG", format="PNG")
    picture().save(folder / "lossy.webp")
    picture("RGBA").save(folder / "alpha.webp")
    picture().save(folder / "lossless.webp", lossless=True)
    for ending in "webp", "gif", "png":
        picture().save(folder / f"animated.{ending}", save_all=True, append_images=[picture()])
    picture("L").save(folder / "grey.gif", interlace=False)
    picture().quantize(20).save(folder / "transparent.gif", transparency=3, interlace=True)
    inset = bytearray((folder / "transparent.gif").read_bytes())
    inset[6:10] = struct.pack("<HH", 70, 50)
    (folder / "small_frame.gif").write_bytes(inset)


def orientations(folder):
    for tag in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = tag
        for ending in "jpg", "png", "webp":
            picture().save(folder / f"{tag}.{ending}", exif=exif.tobytes())
        square = picture("RGB", 45, 45)  # Pillow's releases disagree about the others
        square.save(folder / f"{tag}.tif", tiffinfo={0x0112: tag}, compression="tiff_lzw")


if __name__ == "__main__":
    makers = {
        make.__name__: make
        for make in (formats, orientations, jpegs, progressive_jpegs, odd_jpegs, tga_and_psd)
    }
    makers[sys.argv[1]](Path(sys.argv[2]))
