"""Writes valid inputs for NAME_fuzzer into FOLDER/NAME. Usage: make_seeds.py FOLDER"""

import gzip
import io
import json
import runpy
import struct
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image


def array() -> Iterator[bytes]:
    values = np.arange(24).reshape(2, 3, 4)
    for number, dtype in enumerate(["?", "u1", ">i2", "<u4", ">f8", ">c8", "<U2"]):
        for order in "CF":
            file = io.BytesIO()
            np.lib.format.write_array(file, values.astype(dtype, order=order), (1 + number % 3, 0))
            yield file.getvalue()
    yield gzip.compress(file.getvalue())
    for code, dtype in (0x08, "u1"), (0x0C, ">i4"), (0x0E, ">f8"):
        idx = struct.pack(">HBB3I", 0, code, 3, *values.shape) + values.astype(dtype).tobytes()
        yield from (idx, gzip.compress(idx))


def tar() -> Iterator[bytes]:
    for kind in tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w", format=kind) as archive:
            for name in "./a.JPG", "d" * 110 + "/é.left.png", "a.cls":
                member = tarfile.TarInfo(name)
                member.size, member.pax_headers = 2, {"size": "2"} if "left" in name else {}
                archive.addfile(member, io.BytesIO(b"12"))
            link = tarfile.TarInfo("b.jpg")
            link.type, link.linkname = tarfile.LNKTYPE, "a.JPG"
            archive.addfile(link)
            plain = file.getvalue() + bytes(512)
        yield from (plain, gzip.compress(plain))


def lists() -> Iterator[bytes]:
    for text in (
        'Title\n,path,label,note\n0,a.jpg,1,"x\ny"\n1,".\\é b.png",2.0e+00,\n',
        "File;Class\r\na.jpg;cat\r\ne\u0301 b.png;Cat\r\n",
        "# comment\na.jpg 3\né b.png 4\n",
        "a.jpg\t1\r/b.jpg\t2\r",
        "a.jpg\né b.png\n",
        "Foto,Art\ngone,1\na,2\né b,3\n",
        "a sea lion\né b owl\n",
        "2\nBeard label Scarf\na.jpg -1  1 1\na 1 -1 1\n",
    ):
        for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252":
            yield text.encode(encoding, "ignore")


def index() -> Iterator[bytes]:
    def section(content: bytes) -> bytes:
        return struct.pack("<Q", len(content)) + content

    def numbers(*values: int) -> bytes:
        return section(struct.pack(f"<{len(values)}Q", *values))

    def texts(*values: bytes) -> bytes:
        return section(b"".join(values)) + numbers(*np.cumsum([len(text) for text in values]))

    names = section(b"/") + texts(b"a.jpg", b"b.jpg")
    yield b"pinfeed file list 1\n" + names + numbers(0, 1) + texts(b"ant", b"bee")
    shards = section(b"/") + texts(b"s.tar", b"s.tar") + numbers(4096, 4096) + numbers(1, 2)
    samples = texts(b"a", b"b") + numbers(1, 2) + numbers(512, 2, 0, 1536, 3, 1)
    yield b"pinfeed tar index 1\n" + shards + samples + texts(b"x", b"y")
    yield b"pinfeed tar index 2\n" + shards + samples + texts(b"x", b"y") + texts(b"", b'"v"')
    keys = section(b"s3://b") + texts(b"a.jpg") + numbers(0) + texts(b"ant")
    yield b"pinfeed file list 2\n" + keys + numbers(9) + texts(b'"v"')


def url() -> Iterator[bytes]:
    yield b"https://user:pass@host:8/a%20b/c.tar?sig=1&x=/y#end"
    yield "s3://bucket/a b+é?.tar".encode()
    yield b'cannot read "http://u@a/1?k": see http://b?k.\n  Why?'


def listing() -> Iterator[bytes]:
    yield (
        b'<?xml version="1.0"?><ListBucketResult><EncodingType>url</EncodingType><Contents>'
        b"<Key>a+%C3%A9</Key><Size>3</Size><ETag>&#34;e&quot;</ETag></Contents><CommonPrefixes>"
        b"<Prefix>d/</Prefix></CommonPrefixes><IsTruncated>true</IsTruncated>"
        b"<NextContinuationToken>t</NextContinuationToken></ListBucketResult>"
    )


def credentials() -> Iterator[bytes]:
    yield b"\xef\xbb\xbf[default]\na=b\n[profile work]\r\n# c\ns3 =\n  d = e\nregion = f"
    keys = {"AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": "c"}
    yield json.dumps(keys | {"Expiration": "2030-01-02T03:04:05.6+07:00"}).encode()


def cache_entry() -> Iterator[bytes]:
    for place, damage in [(0, b""), (16, b"512\n"), (21, b'"w"'), (256, bytes(4)), (900, b"x")]:
        yield struct.pack("<HH", 1568, place) + damage


def state() -> Iterator[bytes]:
    head = {"format": "pinfeed-state", "version": 1, "fingerprint": "ab", "seed": "3", "epoch": 1}
    place = {"position": 8, "samples": 20, "global_batch_size": 4, "sampler_state": "00ff"}
    yield json.dumps({**head, "kind": "indexed", "sampler": "shuffled", **place}).encode()
    parts = [{"samples": 3, "ended": False, "saved": "31"}] * 2
    place = {"rank": 0, "world_size": 2, "turn": 1, "parts": parts}
    yield json.dumps({**head, "kind": "stream", **place}).encode()


def allocator_settings() -> Iterator[bytes]:
    yield b"expandable_segments:False,max_split_size_mb:128,roundup_power2_divisions:[256:1,>:8]"
    yield b"per_process_memory_fraction:[0:0.5,>:1],garbage_collection_threshold:0.6,backend:native"


def trace() -> Iterator[bytes]:
    for encoding in "utf-8", "utf-16":
        yield 'op,id,bytes,tag\na,0,"1,536.00","x""y"\nf,0,1536,\n'.encode(encoding)


def jpeg() -> Iterator[bytes]:
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))

    def encode(mode: str, size: tuple[int, int], **options: int) -> bytes:
        file = io.BytesIO()
        grain.resize(size).convert(mode).save(file, "JPEG", **options)
        return file.getvalue()

    for mode, subsampling in [("L", 0), ("RGB", 0), ("RGB", 1), ("RGB", 2)]:
        for size, quality in [((1, 1), 75), ((5, 19), 100), ((40, 33), 20), ((40, 33), 90)]:
            yield encode(
                mode, size, subsampling=subsampling, quality=quality, optimize=quality > 80
            )
        # Three copies of one MCU, with restart markers between them.
        one = encode(mode, (8, 8), subsampling=subsampling)
        frame, start = one.index(b"\xff\xc0"), one.index(b"\xff\xda")
        scan = start + 2 + one[start + 3]
        height = struct.pack(">H", 48 if subsampling == 2 else 24)
        header = one[: frame + 5] + height + one[frame + 7 : start] + b"\xff\xdd\0\4\0\1"
        ends = (b"\xff\xd0", b"\xff\xd1", b"\xff\xd9")
        yield header + one[start:scan] + b"".join(one[scan:-2] + end for end in ends)


def image() -> Iterator[bytes]:
    makers = runpy.run_path(str(Path(__file__).parents[1] / "vision/tga_and_psd.py"))
    for _, content in makers["files"]():
        yield content


def coco() -> Iterator[bytes]:
    text = """{"info": {}, "categories": [{"id": 1, "name": "a"}], "annotations": [
      {"image_id": 2, "category_id": 1, "bbox": [1, 2.5, 3, 4], "iscrowd": 0, "segmentation": []},
      {"image_id": 1, "category_id": 1.0, "bbox": [0, 0, 1e3, 1], "keypoints": [1, 2, 2]}],
      "images": [
      {"id": 2, "file_name": "a.jpg", "width": 4, "height": 3}, {"id": 1, "file_name": "b.jpg"}]}"""
    yield text.encode()
    yield text.encode("utf-16")


def recipe() -> Iterator[bytes]:
    yield from (b"rand", b"rand-m9-mstd0.5-inc1", b"rand-m30-mmax30-n4-p1-mstd101")
    yield from (b"rand-p1-t3a", b"rand-n3-t3aw", b"rand-m1e1-tweights")


def png() -> Iterator[bytes]:
    grain = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    for mode in "1", "L", "P", "LA", "RGB", "RGBA":
        for size, level in ((1, 1), 6), ((5, 19), 0), ((40, 33), 1), ((40, 140), 9):
            # The strategies for the usual blocks, for runs alone, and for the fixed code.
            for strategy in 0, 3, 4:
                file = io.BytesIO()
                image = grain.resize(size).convert(mode)
                image.save(file, "PNG", compress_level=level, compress_type=strategy)
                yield file.getvalue()


def token() -> Iterator[bytes]:
    for options in 0, 1, 10:
        for magic, dtype in (20240520, "<u2"), (20240801, "<u4"):
            header = struct.pack("<3i1012x", magic, 1, 4)
            yield bytes([options]) + header + np.arange(4, dtype=dtype).tobytes()


SEEDS = {"array": array, "tar": tar, "list": lists, "index": index, "state": state, "jpeg": jpeg}
SEEDS |= {"url": url, "listing": listing, "credentials": credentials, "cache_entry": cache_entry}
SEEDS |= {"allocator_settings": allocator_settings, "trace": trace, "image": image, "coco": coco}
SEEDS |= {"recipe": recipe, "token": token, "png": png}


def main(root: Path) -> None:
    fuzzers = {file.stem.removesuffix("_fuzzer") for file in Path(__file__).parent.glob("*.cpp")}
    if unmatched := fuzzers ^ SEEDS.keys():
        sys.exit(f"These have a fuzzer or seeds, but not both: {sorted(unmatched)}")
    for name, make in SEEDS.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(make()):
            (root / name / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
