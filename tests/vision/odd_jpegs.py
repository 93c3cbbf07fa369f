"""Baseline JPEGs that no usual encoder writes, made of random codes under random Huffman tables."""

import random
import struct

RANDOM = random.Random(1)
END_OF_BLOCK, SIXTEEN_ZEROS = 0x00, 0xF0
SAMPLINGS = [
    [(1, 1)],
    [(2, 2)],
    [(1, 1)] * 3,
    [(1, 1)] * 4,
    *([luma, (1, 1), (1, 1)] for luma in [(2, 1), (2, 2), (1, 2), (4, 1), (4, 2), (3, 1)]),
    [(1, 1), (2, 2), (1, 2)],
]


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def huffman_table(symbols):
    """As the file has it, and each symbol's code."""
    RANDOM.shuffle(symbols)
    shortest, longest = RANDOM.choice([(1, 1), (1, 16), (8, 8), (10, 16)])
    lengths, room = [], 2**16 - 1
    for to_come in reversed(range(len(symbols))):
        length = RANDOM.randint(shortest, longest)
        while room - 2 ** (16 - length) < to_come:
            length += 1
        room -= 2 ** (16 - length)
        lengths.append(length)
    codes, used = {}, 0
    for symbol, length in zip(symbols, sorted(lengths), strict=True):
        codes[symbol] = f"{used:016b}"[:length]
        used += 2 ** (16 - length)
    return bytes(map(lengths.count, range(1, 17))) + bytes(symbols), codes


def coded(codes, symbol):
    return codes[symbol] + f"{RANDOM.getrandbits(16):016b}"[: symbol & 15]


def block(dc, ac, chance_to_end, variety):
    """Its last run may pass the 64th coefficient, which libjpeg lets by."""
    bits, at = coded(dc, RANDOM.choice(list(dc))), 0
    usual = [symbol for symbol in ac if symbol != END_OF_BLOCK][:variety]
    while at < 63:
        if RANDOM.random() < chance_to_end:
            return bits + ac[END_OF_BLOCK]
        symbol = RANDOM.choice(usual)
        bits += coded(ac, symbol)
        at += (symbol >> 4) + 1
    return bits


def stuffed(bits):
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")


def odd_jpeg(sampling):
    width, height = RANDOM.randint(1, 120), RANDOM.randint(1, 120)
    interval, sizes = RANDOM.choice([0, 0, 1, 7]), range(1, RANDOM.choice([2, 4, 15]) + 1)
    frame = struct.pack(">BHHB", 8, height, width, len(sampling))
    file, scan, blocks = segment(0xDB, bytes([0] + [1] * 64)), bytes([len(sampling)]), []
    for number, (across, down) in enumerate(sampling):
        runs = [16 * zeros + size for zeros in RANDOM.choice([[0], range(16)]) for size in sizes]
        dc_table, dc = huffman_table([0, *sizes])
        ac_table, ac = huffman_table([END_OF_BLOCK, SIXTEEN_ZEROS, *runs])
        file += segment(0xC4, bytes([number]) + dc_table + bytes([16 + number]) + ac_table)
        frame += bytes([number + 1, 16 * across + down, 0])
        scan += bytes([number + 1, 17 * number])
        blocks += [(dc, ac)] * (across * down if len(sampling) > 1 else 1)
    file += segment(0xC0, frame) + segment(0xDD, struct.pack(">H", interval))
    file += segment(0xDA, scan + b"\0\x3f\0")

    across, down = map(max, zip(*sampling, strict=True)) if len(sampling) > 1 else (1, 1)
    style = RANDOM.choice([0, 0.03, 0.5]), RANDOM.choice([2, 6, 256])
    fill, bits = b"\xff" * RANDOM.choice([0, 0, 3]), ""
    for mcu in range(-(-width // (8 * across)) * -(-height // (8 * down))):
        if interval and mcu and mcu % interval == 0:
            file += stuffed(bits) + fill + bytes([0xFF, 0xD0 + (mcu // interval - 1) % 8])
            bits = ""
        bits += "".join(block(dc, ac, *style) for dc, ac in blocks)
    # A small file would be left to libjpeg.
    comment = segment(0xFE, bytes(max(8200 - len(file) - len(bits) // 8, 0)))
    return b"\xff\xd8" + comment + file + stuffed(bits) + fill + b"\xff\xd9"


def odd_jpegs(folder):
    for number, sampling in enumerate(SAMPLINGS * 10):
        (folder / f"{number}.jpg").write_bytes(odd_jpeg(sampling))
