import gzip
import io
import os
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import SMALL, assert_same, eval_pixels, files_in


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def rows_of(dump, field):
    offsets = dump[f"{field}_offsets"]
    assert len(offsets) == len(dump["index"]) + 1
    return [
        dump[field][start:end].tobytes() for start, end in zip(offsets, offsets[1:], strict=False)
    ]


@pytest.fixture(scope="module")
def expected(pinfeed, photos):
    return pinfeed.dump(photos, *SMALL)


@pytest.fixture
def shards(photos, expected, tmp_path):
    """The photos in two shards, of which the second is gzipped."""
    members = [{}, {}]
    for number, (file, label) in enumerate(zip(files_in(photos), expected["label"], strict=False)):
        members[number // 11][file.name] = file.read_bytes()
        members[number // 11][f"{file.stem}.cls"] = b"%d\n" % label
    (tmp_path / "shards").mkdir()
    write_tar(tmp_path / "shards/00.tar", members[0])
    write_tar(tmp_path / "shards/01.tar", members[1], "w:gz")
    return tmp_path / "shards"


def test_a_list_gives_what_its_folder_gives(pinfeed, photos, expected, tmp_path):
    lines = [f"{file.parent.name}\\{file.name};{file.parent.name}" for file in files_in(photos)]
    listing = tmp_path / "list.csv"
    listing.write_bytes("\r\n".join(["My photos", "File;CLASS", *lines]).encode("utf-16"))
    assert_same(pinfeed.dump(listing, "--root", photos, *SMALL), expected)
    flipped = pinfeed.dump(listing, "--root", photos, "--classes", "cat,bee,ant", *SMALL)
    assert np.array_equal(flipped["label"], 2 - expected["label"])


def test_a_list_is_read_in_the_encoding_that_is_named(pinfeed, photos, tmp_path):
    names = ["猫", "表", "犬"]
    lines = [f"{file},{name}" for file, name in zip(files_in(photos), names, strict=False)]
    (tmp_path / "list.csv").write_bytes("\n".join(lines).encode("shift_jis"))
    flags = ["--encoding", "SHIFT_JIS", "--classes", "犬,猫,表"]
    assert pinfeed.dump(tmp_path / "list.csv", *flags, *SMALL)["label"].tolist() == [1, 2, 0]


def test_a_flat_folder_and_single_images_have_no_labels(pinfeed, photos, expected):
    first = {"image": expected["image"][:8], "index": np.arange(8)}
    assert_same(pinfeed.dump(photos / "ant", *SMALL), first)
    assert_same(pinfeed.dump(*files_in(photos)[:8], *SMALL), first)
    assert_same(pinfeed.dump(*files_in(photos)[:8], "--format", "flat", *SMALL), first)
    assert "no class folders" in pinfeed("check", photos / "ant").stderr
    assert pinfeed.dump(photos, "--format", "flat", *SMALL).keys() == {"image", "index"}


def test_files_beside_class_folders_do_not_hide_them(pinfeed, photos, expected, tmp_path):
    root = shutil.copytree(photos, tmp_path / "root")
    write_tar(root / "download.tar", {"a.txt": b"1"})
    np.save(root / "means.npy", np.zeros(3))
    assert_same(pinfeed.dump(root, *SMALL), expected)


def test_shards_are_named_by_pattern_folder_or_one_by_one(pinfeed, shards, expected, device):
    patterns = [[shards / "{00..01}.tar"], [shards / "*.tar"], [shards], sorted(shards.iterdir())]
    for data in patterns:
        assert_same(pinfeed.dump(*data, *SMALL, "--device", device), expected)


def test_members_of_other_names_are_shown_and_can_be_named(pinfeed, photos, expected, tmp_path):
    shard = tmp_path / "a.tar"
    write_tar(shard, {"0.left.jpg": files_in(photos)[0].read_bytes(), "0.y": b"7"})
    assert "has left.jpg, y" in pinfeed("check", shard).stderr
    assert "--label-member" in pinfeed("check", shard, "--image-member", "left.jpg").stderr
    dump = pinfeed.dump(shard, "--image-member", "left.jpg", "--label-member", "y", *SMALL)
    assert np.array_equal(dump["image"], expected["image"][:1])
    assert dump["label"].tolist() == [7]


@pytest.mark.parametrize("sizes", [(100, 100, 7), (7,)])
def test_uneven_shards_give_every_rank_as_many_batches(pinfeed, tmp_path, sizes):
    for shard, size in enumerate(sizes):
        members = {f"{n}.txt": b"%d/%d" % (shard, n) for n in range(size)}
        write_tar(tmp_path / f"{shard}.tar", members)
    flags = ("--shuffle", "--world-size", 2, "--rank")
    ranks = [rows_of(pinfeed.dump(tmp_path, *flags, rank), "txt") for rank in range(2)]
    assert len(ranks[0]) == len(ranks[1]) == (sum(sizes) + 1) // 2
    assert len(set(ranks[0] + ranks[1])) == sum(sizes)


def test_ranks_that_start_together_unpack_a_shard_once(pinfeed, shards):
    with ThreadPoolExecutor(4) as ranks:
        results = list(ranks.map(lambda _: pinfeed("check", shards), range(4)))
    assert sum("unpacking" in result.stderr for result in results) == 1


def test_a_saved_index_stands_for_its_data(pinfeed, photos, shards, expected, tmp_path):
    index = tmp_path / "index"
    for data in photos, shards:
        assert pinfeed.json("index", data, "--out", index)["samples"] == 22
        assert_same(pinfeed.dump(index, *SMALL), expected)
    assert_same(pinfeed.dump(index, "--root", shards.rename(tmp_path / "moved"), *SMALL), expected)


@pytest.mark.parametrize("kind", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_are_read_in_every_tar_format(pinfeed, tmp_path, kind):
    members = {f"{'d' * 120}/é{n}.txt": b"%d" % n * (n * 300) for n in range(7)}
    write_tar(tmp_path / "a.tar", members, format=kind, pax_headers={"comment": "global"})
    dump = pinfeed.dump(tmp_path / "a.tar", "--batch-size", 3)
    assert rows_of(dump, "txt") == list(members.values())

    write_tar(tmp_path / "a.tar", {**members, f"{'d' * 120}/last.json": b""}, format=kind)
    report = pinfeed.json("check", tmp_path / "a.tar", code=1)
    assert [bad["path"] for bad in report["unreadable"]] == [f"{tmp_path}/a.tar: {'d' * 120}/last"]


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_link_in_a_shard_is_its_target(pinfeed, tmp_path, kind):
    folder = tmp_path / ("d" * 120)
    folder.mkdir()
    (folder / "a.txt").write_bytes(b"same")
    os.link(folder / "a.txt", folder / "b.txt")
    (folder / "c.txt").symlink_to("a.txt")
    with tarfile.open(tmp_path / "a.tar", "w", format=kind) as archive:
        archive.add(folder, f"./{folder.name}")
    assert rows_of(pinfeed.dump(tmp_path / "a.tar"), "txt") == [b"same"] * 3


@pytest.mark.parametrize("kind", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_after_one_of_9_gib_are_found(pinfeed, tmp_path, kind):
    huge = tarfile.TarInfo("a.txt")
    huge.size = 9 << 30
    write_tar(tmp_path / "rest.tar", {"b.txt": b"after"})
    with open(tmp_path / "a.tar", "wb") as file:
        file.write(huge.tobuf(kind))
        file.seek(huge.size, os.SEEK_CUR)
        file.write((tmp_path / "rest.tar").read_bytes())
    report = pinfeed.json("check", tmp_path / "a.tar", code=1)
    (tmp_path / "a.tar").unlink()
    assert report["samples"] == 2
    assert [(bad["index"], "limit" in bad["reason"]) for bad in report["unreadable"]] == [(0, True)]


def test_real_shards_equal_what_tarfile_reads(pinfeed, real_data):
    folder = real_data("webdataset")
    with tarfile.open(folder / "sample.tgz") as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    keys = list(dict.fromkeys(name.split(".")[0] for name in members))
    dump = pinfeed.dump(folder / "sample.tgz", *SMALL)
    assert dump["label"].tolist() == [int(members[f"{key}.cls"]) for key in keys]
    pixels = [eval_pixels(io.BytesIO(members[f"{key}.png"]), 16) for key in keys]
    assert np.array_equal(dump["image"], pixels)

    with tarfile.open(folder / "compressed.tar") as archive:
        texts = [gzip.decompress(archive.extractfile(m).read()) for m in archive if m.isfile()]
    rows = rows_of(pinfeed.dump(folder / "compressed.tar", "--batch-size", 2), "txt.gz")
    assert [gzip.decompress(row) for row in rows] == texts


def test_messages_about_a_list_name_flags(pinfeed, tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 1 1 255 abc")
    (file := tmp_path / "list.csv").write_text("id,species,x,y\na,owl,10,220\n")
    assert "Set --label-column to" in pinfeed("check", file, code=1).stderr
    pinfeed("check", file, "--label-column", 2)
    assert (
        "Set --root to"
        in pinfeed("check", file, "--label-column", 2, "--root", "/dev", code=1).stderr
    )


def test_a_shard_with_two_images_in_a_sample_names_the_flag_that_chooses(pinfeed, tmp_path):
    images = {"cat.pgm": b"P5 1 1 255 \x07", "cat.1.pgm": b"P5 1 1 255 \x09"}
    write_tar(shard := tmp_path / "a.tar", images)
    assert "--image-member" in pinfeed("check", shard, code=1).stderr
    assert np.all(pinfeed.dump(shard, "--image-member", "1.pgm", *SMALL)["image"] == 9)


def test_splits_are_no_classes_unless_they_are_given(pinfeed, tmp_path):
    for name in "train/a.pgm", "val/b.pgm", "cover.pgm":
        (file := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"P5 1 1 255 x")
    assert "--classes" in pinfeed("check", tmp_path / "data", code=1).stderr
    dump = pinfeed.dump(tmp_path / "data", "--classes", "val,train", *SMALL)
    assert dump["label"].tolist() == [1, 0]
