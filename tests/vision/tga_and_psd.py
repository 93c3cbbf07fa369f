"""TGA and PSD files of every kind that pinfeed reads. Pillow writes few of the one, and no PSD."""

import itertools
import struct

import numpy as np

RANDOM = np.random.default_rng(2)
WIDTH, HEIGHT = 150, 7


def samples(*shape, below=256):
    """Noise in which every row has a stretch of one value, longer than a run can be in row 0."""
    values = RANDOM.integers(0, below, (HEIGHT, WIDTH, *shape), np.uint8)
    for y, row in enumerate(values):
        row[y * 9 : 140 - y * 9] = row[y * 9]
    return values


def packed(row, repeat_code):
    """Both formats write literals alike, and differ in the code for a repeat."""
    for repeats, group in itertools.groupby(
        ((len(list(same)), value) for value, same in itertools.groupby(map(bytes, row))),
        lambda run: run[0] > 1,
    ):
        runs = list(group)
        if not repeats:
            yield bytes([len(runs) - 1]) + b"".join(value for _, value in runs)
            continue
        for count, value in runs:
            for part in [count] if count <= 128 else [count // 2, count - count // 2]:
                yield bytes([repeat_code(part)]) + value


def tga(kind, bits, runs, descriptor=0, palette=(0, 0, 0), comment=b"", below=256):
    pixels = samples(bits // 8, below=below)
    head = struct.pack(
        "<3B2HB4H2B",
        len(comment),
        kind == 1,
        kind + 8 * runs,
        *palette,
        0,
        0,
        WIDTH,
        HEIGHT,
        bits,
        descriptor,
    )
    body = pixels.tobytes()
    if runs:
        body = b"".join(b"".join(packed(row, lambda count: 127 + count)) for row in pixels)
    return head + comment + RANDOM.bytes(palette[1] * palette[2] // 8) + body


def psd(mode, channels, runs, padding=b""):
    rows = [row for _ in range(channels) for row in samples(1)]
    head = b"8BPS" + struct.pack(">H6xHIIHH", 1, channels, HEIGHT, WIDTH, 8, mode)
    resource = b"8BIM" + struct.pack(">HHI", 1005, 0, 16) + bytes(16)
    sections = b"".join(struct.pack(">I", len(one)) + one for one in (b"", resource, bytes(8)))
    body = [row.tobytes() for row in rows]
    if runs:
        body = [b"".join(packed(row, lambda count: 257 - count)) + padding for row in rows]
        body.insert(0, struct.pack(f">{len(body)}H", *map(len, body)))
    return head + sections + struct.pack(">H", runs) + b"".join(body)


def files():
    for runs, coding in enumerate(["raw", "runs"]):
        for bits in 16, 24, 32:
            yield f"colour{bits}_{coding}.tga", tga(2, bits, runs, {16: 1, 24: 0, 32: 8}[bits])
        for bits in 8, 16:
            yield f"grey{bits}_{coding}.tga", tga(3, bits, runs)
        for bits in 16, 24:
            yield f"palette{bits}_{coding}.tga", tga(1, 8, runs, palette=(0, 256, bits))
        yield f"partial_palette_{coding}.tga", tga(1, 8, runs, palette=(5, 20, 24), below=25)
        for origin in 0x10, 0x20, 0x30:
            yield f"origin{origin}_{coding}.tga", tga(2, 24, runs, origin, comment=b"a comment")
        for name, mode, channels in ("grey", 1, 1), ("rgb", 3, 3), ("alpha", 3, 4):
            yield f"{name}_{coding}.psd", psd(mode, channels, runs)
    yield "padded_runs.psd", psd(3, 3, 1, padding=b"\x80")
    yield "grey_alpha.psd", psd(1, 2, 0)
    yield "spot_colours.psd", psd(3, 6, 0)


def tga_and_psd(folder):
    for name, content in files():
        (folder / name).write_bytes(content)
