import gzip
import os
import pty
import re
import shutil

import numpy as np
import pytest
from reference import SMALL, files_in


@pytest.fixture
def spoilt(photos, tmp_path):
    """The photos, of which sample 1 is empty and sample 8 cut short."""
    root = shutil.copytree(photos, tmp_path / "spoilt")
    files = files_in(root)
    files[1].write_bytes(b"")
    files[8].write_bytes(files[8].read_bytes()[:900])
    return root


def test_version_and_help_go_to_standard_output(pinfeed):
    assert re.fullmatch(r"pinfeed \d+\.\d+\.\d+\n", pinfeed("--version").stdout)
    assert "preview" in pinfeed("--help").stdout
    assert "--num-workers N|auto" in pinfeed("dump", "--help").stdout
    assert "preview" in pinfeed(code=2).stderr


@pytest.mark.parametrize(
    "flag",
    [
        "--batch-size 0",
        "--batch-size -1",
        "--batch-size 1e3",
        "--num-workers many",
        "--seed 99999999999999999999",
        "--device tpu",
        "--device cuda:x",
        "--dtype int4",
        "--timeout nan",
        "--max-file-bytes 3parsecs",
        "--world-size 2 --rank 2",
        "--unknown",
    ],
)
def test_a_wrong_flag_is_named_and_exits_with_2(pinfeed, photos, tmp_path, flag):
    result = pinfeed("dump", photos, "--out", tmp_path, *flag.split(), code=2)
    assert flag.split()[0] in result.stderr
    assert result.stdout == ""


def test_a_missing_argument_or_command_exits_with_2(pinfeed, photos):
    assert "--out" in pinfeed("dump", photos, code=2).stderr
    assert "DATA" in pinfeed("check", code=2).stderr
    assert "dumb" in pinfeed("dumb", code=2).stderr


def test_data_that_is_missing_or_empty_exits_with_1(pinfeed, tmp_path):
    assert "gone: No such file" in pinfeed("check", tmp_path / "gone", code=1).stderr
    (tmp_path / "notes.md").write_text("hello")
    result = pinfeed("check", tmp_path, "--json", code=1)
    assert all(part in result.stderr for part in ("no images", ".jpg", "notes.md"))
    assert result.stdout == ""


@pytest.mark.parametrize(
    "flag",
    [
        "--root /",
        "--label-column y",
        "--path-column x",
        "--encoding CP1251",
        "--image-member png",
        "--label-member y",
        "--split t10k",
        "--targets",
        "--stride 2",
        "--token-offset 8",
    ],
)
def test_a_flag_for_another_kind_of_data_is_not_ignored(pinfeed, photos, flag):
    assert f"{flag.split()[0]} is for" in pinfeed("check", photos, *flag.split(), code=2).stderr


def test_a_quoted_pattern_of_images_is_not_taken_for_shards(pinfeed, photos):
    assert "leave off the quotes" in pinfeed("check", photos / "*/*.jpg", code=1).stderr


def test_an_address_is_refused_as_no_local_path(pinfeed):
    assert "not a local path" in pinfeed("check", "gs://bucket/photos", code=1).stderr


def test_check_lists_each_unreadable_file(pinfeed, photos, spoilt):
    assert pinfeed.json("check", photos) == {"samples": 22, "unreadable": []}
    bad = [str(files_in(spoilt)[index]) for index in (1, 8)]
    report = pinfeed.json("check", spoilt, code=1)["unreadable"]
    assert [(one["index"], one["path"]) for one in report] == list(zip((1, 8), bad, strict=False))
    assert "empty" in report[0]["reason"]
    result = pinfeed("check", spoilt, code=1)
    assert [line.split(": ")[0] for line in result.stdout.splitlines()] == bad
    assert "2 of 22" in result.stderr
    assert len(pinfeed.json("check", photos, "--max-pixels", 100, code=1)["unreadable"]) == 22


def test_limits_on_headers_and_unpacking_can_be_set(pinfeed, tmp_path):
    rows, packed = tmp_path / "rows.npy", tmp_path / "rows.npy.gz"
    np.save(rows, np.arange(1000))
    packed.write_bytes(gzip.compress(rows.read_bytes()))
    assert "100 B" in pinfeed("check", rows, "--max-header-bytes", 100, code=1).stderr
    assert "4 KiB" in pinfeed("check", packed, "--max-unpacked-bytes", "4KiB", code=1).stderr
    assert pinfeed.json("check", packed, "--max-unpacked-bytes", "8kB")["samples"] == 1000


def test_check_shows_a_bar_only_on_a_terminal(pinfeed, photos):
    assert "\r" not in pinfeed("check", photos).stderr
    screen, terminal = pty.openpty()
    pinfeed("check", photos, stderr=terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert re.search(rb"checking \[#* *\] \d+/22", shown)


def test_a_file_name_cannot_steer_the_terminal(pinfeed, tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat" / "\x1b[2J\n\udcff.jpg").write_bytes(b"")
    assert "\\x1b[2J\\x0a\\xff.jpg" in pinfeed("check", tmp_path, code=1).stdout
    report = pinfeed.json("check", tmp_path, code=1)
    assert report["unreadable"][0]["path"].endswith("\x1b[2J\n\udcff.jpg")
    assert "\\x1b[2J" in pinfeed("dump", tmp_path, "--out", tmp_path / "out", code=1).stderr
    assert "\\x1b" in pinfeed("check", tmp_path, "--x\x1b", code=2).stderr


def test_a_failed_dump_names_the_file_and_keeps_the_earlier_dump(pinfeed, photos, spoilt, tmp_path):
    out = tmp_path / "out"
    assert pinfeed.json("dump", photos, *SMALL, "--out", out)["samples"] == 22
    before = {file: file.read_bytes() for file in out.iterdir()}
    result = pinfeed("dump", spoilt, *SMALL, "--batch-size", 1, "--out", out, code=1)
    assert str(files_in(spoilt)[1]) in result.stderr
    assert {file: file.read_bytes() for file in out.iterdir()} == before


def test_skipped_rows_are_marked_and_keep_their_labels_aligned(pinfeed, photos, spoilt, device):
    good = pinfeed.dump(photos, *SMALL)
    dump = pinfeed.dump(spoilt, *SMALL, "--on-error", "skip", "--device", device)
    assert np.flatnonzero(~dump["valid"]).tolist() == [1, 8]
    for field in "image", "label":
        assert np.array_equal(dump[field], good[field][dump["index"]])


def test_no_output_replaces_an_input(pinfeed, photos, tmp_path):
    np.save(tmp_path / "data.npy", np.arange(5))
    assert "replace" in pinfeed("dump", tmp_path, "--shuffle", "--out", tmp_path, code=2).stderr
    assert np.load(tmp_path / "data.npy").tolist() == list(range(5))
    photo = files_in(photos)[0]
    assert "replace" in pinfeed("preview", photo, "--out", photo, code=2).stderr
    assert ".png" in pinfeed("preview", photos, "--out", photo, code=2).stderr
    assert "not an index" in pinfeed("index", photos, "--out", photo, code=2).stderr


def test_output_that_cannot_be_written_exits_with_1(pinfeed, photos):
    assert "cannot make" in pinfeed("dump", photos, "--out", files_in(photos)[0], code=1).stderr
    with open("/dev/full", "w") as full:
        assert "No space" in pinfeed("check", photos, "--json", code=1, stdout=full).stderr
